# A GitLab pipeline. Copy it to .gitlab-ci.yml, change the lines marked EDIT, and add a schedule.
#
# A merge request, or a push to the default branch: compile and interpret on a CPU, run what has
# changed of the fast lane in shards on GPUs, and merge.
# The schedule: audit every case on Hopper and Blackwell, and merge into one report.
stages: [build, test, report]

variables:
  # EDIT: a file that pins gputest, pytest-cov, diff-cover and your libraries.
  REQUIREMENTS: ci/requirements.txt
  # EDIT: the architecture of the shards' runners.
  GPU: hopper
  GPUTEST_CACHE_DIR: .gputest-kernels
  PIP_CACHE_DIR: .package-cache

.job: &job
  image: python:3.12 # EDIT
  before_script:
    - python3 -m venv .venv
    - . .venv/bin/activate
    - mkdir -p .package-cache
    - echo "*" | tee .venv/.gitignore >.package-cache/.gitignore
    - pip install --requirement "$REQUIREMENTS" --editable .

.changes: &changes >-
  $CI_PIPELINE_SOURCE == "merge_request_event" ||
  ($CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH)
.schedules: &schedules $CI_PIPELINE_SOURCE == "schedule"

# Each branch has caches of its own, and starts from those of the default branch.
# The history holds the open failures, so the runners of `compile` and `merge` must share a cache.
.kernels: &kernels
  key: gputest-kernels-$GPU-$CI_COMMIT_REF_SLUG
  fallback_keys: [gputest-kernels-$GPU-$CI_DEFAULT_BRANCH]
  paths: [.gputest-kernels]
  when: always

.packages: &packages
  key: gputest-packages
  paths: [.package-cache]

.history: &history
  key: gputest-history-$CI_COMMIT_REF_SLUG
  fallback_keys: [gputest-history-$CI_DEFAULT_BRANCH]
  paths: [.gputest]
  when: always

# A record does not tell of all that can fail its job.
.reports: &reports
  after_script:
    - |
      if [ "$CI_JOB_STATUS" != success ]; then
        mkdir -p ci-out/records
        echo "$CI_JOB_NAME" >"ci-out/records/$CI_JOB_ID.failed"
      fi
  artifacts:
    paths: [ci-out/records]
    when: always
    expire_in: 7 days

.failed-jobs: &failed-jobs |
  for job in ci-out/records/*.failed; do
    if [ -f "$job" ]; then
      echo "The job $(cat "$job") did not pass. See its log."
      verdict=1
    fi
  done

.page-and-history: &page-and-history |
  test -f ci-out/report/run.json || exit "$verdict"
  cp ci-out/report/run.json .gputest/last-merged.json
  rm -rf .gputest/runs
  gputest report ci-out/report/run.json --html ci-out/report/index.html >/dev/null

compile:
  <<: *job
  stage: build
  rules:
    - if: *changes
  interruptible: true
  resource_group: &one-writer gputest-history-$CI_COMMIT_REF_SLUG
  cache: [*packages, *kernels, *history]
  script:
    - gputest compile --lane fast --arch "$GPU" --report-json ci-out/handover/durations.json
    # Wrong numbers fail here, before they take a GPU. Only this run covers the kernels' lines.
    - |
      gputest run --interpret --lane fast --arch "$GPU" \
        --report-json ci-out/handover/interpreted.json --cov-report= --cov-fail-under=0 --cov
    - gputest cache export ci-out/handover/kernels.tgz
    - mkdir -p .gputest/dependencies
    - tar -cf ci-out/handover/dependencies.tar .gputest/dependencies
    # Caches can differ between runners, so the shards' one record is chosen here.
    # Either one has the open failures. The merged one has better durations.
    - |
      if gputest report .gputest/last-merged.json >/dev/null 2>&1; then
        cp .gputest/last-merged.json ci-out/handover/durations.json
      fi
  artifacts:
    paths: [ci-out/handover]
    expire_in: 7 days

# Not interruptible: a pipeline that is cancelled has no merge, and would forget what failed in it.
shard:
  <<: [*job, *reports]
  stage: test
  rules:
    - if: *changes
  tags: [gpu-$GPU] # EDIT: your runners' tags.
  parallel: 3 # EDIT
  dependencies: [compile]
  cache: [*packages]
  script:
    - gputest cache import ci-out/handover/kernels.tgz
    - tar -xf ci-out/handover/dependencies.tar
    - |
      gputest run --changed --lane fast --require-gpu --arch "$GPU" \
        --shard "$CI_NODE_INDEX/$CI_NODE_TOTAL" --durations-from ci-out/handover/durations.json \
        --report-json "ci-out/records/shard-$CI_NODE_INDEX.json" --cov-report= --cov

merge:
  <<: *job
  stage: report
  rules:
    - if: *changes
      when: always
  resource_group: *one-writer
  variables:
    GIT_DEPTH: "0" # diff-cover needs the commit that the branch began from.
  dependencies: [compile, shard]
  cache: [*packages, *history]
  script:
    - |
      if [ ! -f ci-out/handover/kernels.tgz ]; then
        echo "No GPU job ran: the compile job failed on the CPU runner. If a test fails there only"
        echo "for want of a GPU, mark it with pytest.mark.gpu."
      fi
    # A merge that is refused may still add open failures, which the last record lacks.
    - if [ -d ci-out/records ]; then rm -f .gputest/last-merged.json; fi
    - |
      verdict=0
      gputest merge ci-out/records/*.json --require-open-failures \
        --report-json ci-out/report/run.json --junitxml ci-out/report/junit.xml \
        --cov-add ci-out/handover/interpreted.json \
        --cov-report term --cov-report xml:ci-out/report/coverage.xml || verdict=$?
    - *failed-jobs
    - *page-and-history
    - |
      test -f ci-out/report/coverage.xml || exit "$verdict"
      diff-cover ci-out/report/coverage.xml \
        --compare-branch "${CI_MERGE_REQUEST_DIFF_BASE_SHA:-HEAD^1}" \
        --format html:ci-out/report/changed-lines.html
    - exit "$verdict"
  artifacts:
    paths: [ci-out/report]
    when: always
    reports:
      junit: ci-out/report/junit.xml
      coverage_report:
        coverage_format: cobertura
        path: ci-out/report/coverage.xml

audit:
  <<: [*job, *reports]
  stage: test
  rules:
    - if: *schedules
  tags: [gpu-$GPU] # EDIT: your runners' tags.
  parallel:
    matrix:
      - GPU: [hopper, blackwell] # EDIT: as for --arch, here and in the next job.
  timeout: 4h
  cache: [*packages, *kernels]
  script:
    - |
      gputest audit --no-sample --track-changes --require-gpu --arch "$GPU" \
        --report-json "ci-out/records/$GPU.json"

merge-audits:
  <<: *job
  stage: report
  rules:
    - if: *schedules
      when: always
  dependencies: [audit]
  cache: [*packages, *history]
  script:
    - |
      verdict=0
      gputest merge ci-out/records/*.json --report-json ci-out/report/run.json \
        --junitxml ci-out/report/junit.xml || verdict=$?
    - *failed-jobs
    - *page-and-history
    # One architecture's record is whole by itself, so the merge does not miss the other.
    - |
      for gpu in hopper blackwell; do
        if [ ! -f "ci-out/records/$gpu.json" ]; then
          echo "The audit on $gpu failed to report. See its job."
          verdict=1
        fi
      done
    - exit "$verdict"
  artifacts:
    paths: [ci-out/report]
    when: always
    reports:
      junit: ci-out/report/junit.xml
