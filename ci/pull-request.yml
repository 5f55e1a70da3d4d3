# A GitHub Actions workflow: compile and interpret on a CPU, run shards on GPUs, and merge.
# Copy it to .github/workflows/, change the lines marked EDIT, and require the check `merge`.
name: GPU tests

on:
  pull_request:
  merge_group:
  push:
    branches: [main] # EDIT

permissions:
  contents: read

concurrency:
  group: gputest-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  # EDIT: a file that pins gputest, pytest-cov, diff-cover and your libraries.
  REQUIREMENTS: ci/requirements.txt
  # EDIT: the architecture of the shards' runners.
  GPU: hopper
  GPUTEST_CACHE_DIR: .gputest-kernels

jobs:
  compile:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    outputs:
      attempt: ${{ github.run_attempt }}
    steps:
      - &checkout
        uses: actions/checkout@v6
        with:
          fetch-depth: 2 # HEAD merges the pull request into HEAD^1.
          persist-credentials: false
      - &python
        uses: actions/setup-python@v6
        with:
          python-version: "3.12"
          cache: pip
          cache-dependency-path: ${{ env.REQUIREMENTS }}
      - &install
        name: Install
        run: |
          python -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --requirement "$REQUIREMENTS" --editable .
          echo "$RUNNER_TEMP/venv/bin" >>"$GITHUB_PATH"
      - uses: actions/cache/restore@v5
        with:
          path: .gputest-kernels
          key: &kernels gputest-kernels-${{ env.GPU }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: gputest-kernels-${{ env.GPU }}-
      # The pull request's own newest, or else the night's.
      - &restore-history
        uses: actions/cache/restore@v5
        with:
          path: .gputest
          key: &history gputest-history-${{ github.run_id }}-${{ github.run_attempt }}-${{ github.job }}
          restore-keys: gputest-history-
      # GitHub drops a cache after a week without use, and a merge job may die before it saves one.
      # Only a run of every case can then find what had failed.
      - name: Sample only if the pull request's open failures are known
        env:
          ACTION: ${{ github.event.action }}
        run: |
          mkdir -p .gputest ci-out/handover
          rm -f .gputest/awaits-*
          known=$(cat .gputest/knows-its-failures 2>/dev/null || true)
          rm -f .gputest/knows-its-failures
          if [[ $known == "$GITHUB_REF" || $ACTION/$GITHUB_RUN_ATTEMPT == opened/1 ]]; then
            touch ".gputest/awaits-$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT" ci-out/handover/options
          else
            echo --no-sample | tee ci-out/handover/options
          fi
      - name: Compile
        run: |
          mapfile -t options <ci-out/handover/options
          exec gputest compile --lane fast --arch "$GPU" "${options[@]}" \
            --report-json ci-out/handover/durations.json
      # Wrong numbers fail here, before they take a GPU. Only this run covers the kernels' lines.
      - name: Interpret
        run: |
          mapfile -t options <ci-out/handover/options
          exec gputest run --interpret --lane fast --arch "$GPU" "${options[@]}" \
            --report-json "ci-out/attempts/interpreted/$GITHUB_RUN_ATTEMPT.json" \
            --cov-report= --cov-fail-under=0 --cov
      - &save-history
        uses: actions/cache/save@v5
        if: ${{ always() && hashFiles('.gputest/history.json') != '' }}
        with:
          path: .gputest
          key: *history
      - uses: actions/cache/save@v5
        if: ${{ !cancelled() }}
        with:
          path: .gputest-kernels
          key: *kernels
      # Caches can change while a run goes on, so the shards' one record is chosen here.
      # Either one has the open failures. The merged one has better durations.
      - name: Hand over the kernels, the cases' dependencies and the last merged record
        run: |
          mkdir -p .gputest/dependencies
          tar -cf ci-out/handover/dependencies.tar .gputest/dependencies
          gputest cache export ci-out/handover/kernels.tgz
          if gputest report .gputest/last-merged.json >/dev/null 2>&1; then
            cp .gputest/last-merged.json ci-out/handover/durations.json
          fi
      - uses: actions/upload-artifact@v6
        with:
          name: handover-${{ github.run_attempt }}
          path: ci-out/handover
          retention-days: 7
      - uses: actions/upload-artifact@v6
        with:
          name: record-interpreted-${{ github.run_attempt }}
          path: ci-out/attempts
          retention-days: 7

  shard:
    needs: compile
    # EDIT: your runners' labels. They run the pull request's code, so have forks' runs approved.
    runs-on: [self-hosted, "${{ vars.GPU_RUNNER || 'gpu-hopper' }}"]
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3] # EDIT: from 1 to as many as you like.
    steps:
      - *checkout
      - *python
      - *install
      - uses: actions/download-artifact@v7
        with:
          name: handover-${{ needs.compile.outputs.attempt }}
          path: ci-out/handover
      - name: Run
        env:
          SHARD: ${{ matrix.shard }}
          SHARDS: ${{ strategy.job-total }}
          GPUTEST_GITHUB: "0" # The merge annotates each failure.
        # With exec, gputest gets the signal of a cancellation, and finishes its record.
        run: |
          gputest cache import ci-out/handover/kernels.tgz
          tar -xf ci-out/handover/dependencies.tar
          mapfile -t options <ci-out/handover/options
          exec gputest run --changed --lane fast --require-gpu --arch "$GPU" --shard "$SHARD/$SHARDS" \
            "${options[@]}" --durations-from ci-out/handover/durations.json \
            --report-json "ci-out/attempts/$GITHUB_RUN_ATTEMPT/shard-$SHARD.json" --cov-report= --cov
      - name: Mark the record as that of a job that passed
        env:
          SHARD: ${{ matrix.shard }}
        run: touch "ci-out/attempts/$GITHUB_RUN_ATTEMPT/shard-$SHARD.passed"
      - uses: actions/upload-artifact@v6
        if: ${{ always() }} # What failed before a cancellation stays open.
        with:
          name: record-${{ matrix.shard }}-${{ github.run_attempt }}
          path: ci-out/attempts
          if-no-files-found: error
          retention-days: 7

  merge:
    needs: [compile, shard]
    if: ${{ always() }} # A required check that is skipped counts as passed.
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - *checkout
      - *python
      - *install
      - *restore-history
      - uses: actions/download-artifact@v7
        with:
          pattern: record-*
          merge-multiple: true
          path: ci-out/attempts
      # An earlier attempt's record stands only for a shard that passed, and was not run again.
      - name: Choose each shard's record
        env:
          COMPILED_IN: ${{ needs.compile.outputs.attempt }}
          SHARDS: ${{ needs.shard.result }}
        run: |
          shopt -s nullglob
          mkdir -p ci-out/records
          now=$GITHUB_RUN_ATTEMPT first=${COMPILED_IN:-$GITHUB_RUN_ATTEMPT}
          # If one failed and none has reported, there is no telling which was run again.
          [[ $SHARDS == success || -d ci-out/attempts/$now ]] || first=$now
          for ((attempt = first; attempt <= now; attempt++)); do
            for record in "ci-out/attempts/$attempt"/*.json; do
              rm -f "ci-out/records/${record##*/}"
              if [[ $attempt == "$now" || -e ${record%.json}.passed ]]; then
                cp "$record" ci-out/records
              fi
            done
          done
      - name: Merge
        env:
          COMPILED_IN: ${{ needs.compile.outputs.attempt }}
        run: |
          # A merge that is refused may still add open failures, which the last record lacks.
          if compgen -G 'ci-out/records/*.json' >/dev/null; then
            rm -f .gputest/last-merged.json
          fi
          verdict=0
          gputest merge ci-out/records/*.json --require-open-failures \
            --report-json ci-out/report/run.json --junitxml ci-out/report/junit.xml \
            --cov-add "ci-out/attempts/interpreted/$COMPILED_IN.json" \
            --cov-report term --cov-report xml:ci-out/report/coverage.xml || verdict=$?
          if [[ $verdict == 0 || -e .gputest/awaits-$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT ]]; then
            echo "$GITHUB_REF" >.gputest/knows-its-failures
          fi
          exit "$verdict"
      - name: Say why no GPU job ran
        if: ${{ always() && needs.compile.result != 'success' }}
        run: |
          echo "::error title=No GPU job ran::The compile job failed on the CPU runner. If a test" \
            "fails there only for want of a GPU, mark it with pytest.mark.gpu."
      - name: Check that every job ended well
        if: ${{ always() && needs.shard.result != 'success' }}
        run: |
          echo "The compile job or a shard did not pass. See its log."
          exit 1
      - name: Keep the record for the next run, and make the page
        if: &merged ${{ always() && hashFiles('ci-out/report/run.json') != '' }}
        run: |
          cp ci-out/report/run.json .gputest/last-merged.json
          rm -rf .gputest/runs
          gputest report ci-out/report/run.json --html ci-out/report/index.html >/dev/null
      - *save-history
      - name: Coverage of changed lines
        if: ${{ !cancelled() && hashFiles('ci-out/report/coverage.xml') != '' }}
        run: |
          diff-cover ci-out/report/coverage.xml --compare-branch HEAD^1 \
            --format html:ci-out/report/changed-lines.html |
            sed 's/^/    /' | tee --append "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        if: *merged
        with:
          name: report
          path: ci-out/report
          overwrite: true
