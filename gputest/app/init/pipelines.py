"""The smallest pipelines that work: one job on a GPU runner."""

import json
import shlex
import sys
from collections.abc import Sequence
from string import Template

from gputest.errors import UsageError


class _Text(Template):
    delimiter = "%"


_GITHUB = _Text("""\
# Runs what a change affects on a GPU, and every case each night.
name: GPU tests

on:
  pull_request:
  merge_group:
  push:
    branches: [%branch]
  schedule:
    - cron: "17 2 * * *"

permissions:
  contents: read

defaults:
  run:
    shell: bash
    working-directory: %folder

jobs:
  gputest:
    # Set the variable GPU_RUNNER to your runner's label. Have forks' runs approved first.
    runs-on: [self-hosted, "${{ vars.GPU_RUNNER || 'gpu' }}"]
    timeout-minutes: 240
    env:
      GPUTEST_CACHE_DIR: .gputest/kernels
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "%python"
      - name: Install
        run: |
          python -m venv "$RUNNER_TEMP/venv"
          # shellcheck source=/dev/null
          . "$RUNNER_TEMP/venv/bin/activate"
          %install
          echo "$RUNNER_TEMP/venv/bin" >>"$GITHUB_PATH"
      # Kernels, open failures, and what each case depends on.
      - uses: actions/cache/restore@v5
        with:
          path: %state
          key: &key gputest-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: gputest-
      - name: Test
        run: |
          rm -rf .gputest/runs
          if [[ $GITHUB_EVENT_NAME == schedule ]]; then
            exec gputest audit --track-changes --require-gpu
          fi
          exec gputest run --changed --require-gpu
      - uses: actions/cache/save@v5
        if: ${{ always() }}
        with:
          path: %state
          key: *key
""")
_GITLAB = _Text("""\
# Runs what a change affects on a GPU. A schedule, if you add one, runs every case.
gputest:
  image: python:%python
  tags: [gpu] # Your runner's tag.
  timeout: 4h
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" || $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    GPUTEST_CACHE_DIR: .gputest/kernels
    PIP_CACHE_DIR: $CI_PROJECT_DIR/.package-cache/pip
    UV_CACHE_DIR: $CI_PROJECT_DIR/.package-cache/uv
  cache:
    # Kernels, open failures, and what each case depends on.
    - key: gputest-$CI_COMMIT_REF_SLUG
      fallback_keys: [gputest-$CI_DEFAULT_BRANCH]
      paths: [%state]
      when: always
    - key: gputest-packages
      paths: [.package-cache]
  before_script:
    - |
      mkdir -p .package-cache && echo '*' >.package-cache/.gitignore
      python3 -m venv --clear /tmp/venv-"$CI_JOB_ID"
      . /tmp/venv-"$CI_JOB_ID"/bin/activate
      cd %folder_word
      %install
  script:
    - |
      rm -rf .gputest/runs
      if [ "$CI_PIPELINE_SOURCE" = schedule ]; then
        gputest audit --track-changes --require-gpu --junitxml "$CI_PROJECT_DIR/junit.xml"
      else
        gputest run --changed --require-gpu --junitxml "$CI_PROJECT_DIR/junit.xml"
      fi
  artifacts:
    when: always
    reports:
      junit: junit.xml
""")


def pipeline_for(service: str, install: Sequence[str], folder: str, branch: str) -> str:
    """`folder` is the project's, from the top of its repository."""
    for text in (*install, folder, branch):
        if "${{" in text or not text.isprintable():
            raise UsageError(f"A pipeline cannot hold {text!r}. Rename that, and try again.")
    template, depth = (_GITHUB, 10) if service == "github" else (_GITLAB, 6)
    return template.substitute(
        python=f"{sys.version_info.major}.{sys.version_info.minor}",
        install=("\n" + " " * depth).join(install),
        branch=_quoted(branch),
        folder=_quoted(folder),
        folder_word=shlex.quote(f"./{folder}".removesuffix("/.")),
        state=_quoted(f"{folder}/.gputest".removeprefix("./")),
    )


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
