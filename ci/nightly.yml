# A GitHub Actions workflow: audit every case on Hopper and Blackwell, and merge into one report.
# Copy it to .github/workflows/, and change the lines marked EDIT. Pull requests read its caches.
name: nightly audit

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: nightly-audit

defaults:
  run:
    shell: bash

env:
  # EDIT: a file that pins gputest and your libraries.
  REQUIREMENTS: ci/requirements.txt
  GPUTEST_CACHE_DIR: .gputest-kernels

jobs:
  audit:
    runs-on: [self-hosted, "gpu-${{ matrix.gpu }}"] # EDIT: your runners' labels.
    timeout-minutes: 240
    strategy:
      fail-fast: false
      matrix:
        gpu: [hopper, blackwell] # EDIT: as for --arch, so sm_120 will do too.
    steps:
      - &checkout
        uses: actions/checkout@v6
        with:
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
          key: &kernels gputest-kernels-${{ matrix.gpu }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: gputest-kernels-${{ matrix.gpu }}-
      - name: Audit
        env:
          GPU: ${{ matrix.gpu }}
          GPUTEST_GITHUB: "0" # The merge annotates each failure.
        run: |
          gputest audit --no-sample --track-changes --require-gpu --arch "$GPU" \
            --report-json "ci-out/attempts/$GITHUB_RUN_ATTEMPT/$GPU.json"
      - uses: actions/cache/save@v5
        if: ${{ !cancelled() }}
        with:
          path: .gputest-kernels
          key: *kernels
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: record-${{ matrix.gpu }}-${{ github.run_attempt }}
          path: ci-out/attempts
          if-no-files-found: error
          retention-days: 7

  merge:
    needs: audit
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - *checkout
      - *python
      - *install
      - uses: actions/cache/restore@v5
        with:
          path: .gputest
          key: &history gputest-history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: gputest-history-
      - uses: actions/download-artifact@v7
        with:
          pattern: record-*
          merge-multiple: true
          path: ci-out/attempts
      # An audit that failed may have left no record, and an earlier one must not stand for it.
      - name: Choose each audit's record
        env:
          AUDITS: ${{ needs.audit.result }}
        run: |
          shopt -s nullglob
          mkdir -p ci-out/records
          first=$GITHUB_RUN_ATTEMPT
          [[ $AUDITS != success ]] || first=1
          for ((attempt = first; attempt <= GITHUB_RUN_ATTEMPT; attempt++)); do
            for record in "ci-out/attempts/$attempt"/*.json; do
              cp "$record" ci-out/records
            done
          done
      - name: Merge, with coverage debt
        run: |
          gputest merge ci-out/records/*.json --report-json ci-out/report/run.json \
            --junitxml ci-out/report/junit.xml
      # One architecture's record is whole by itself, so the merge does not miss the other.
      - name: Check that every audit ended well
        if: ${{ !cancelled() && needs.audit.result != 'success' }}
        run: |
          echo "The audit of one architecture failed, or failed to report. See its job."
          exit 1
      - name: Make the page, and keep the record for the next run
        if: &merged ${{ !cancelled() && hashFiles('ci-out/report/run.json') != '' }}
        run: |
          gputest report ci-out/report/run.json --html ci-out/report/index.html >/dev/null
          cp ci-out/report/run.json .gputest/last-merged.json
          rm -rf .gputest/runs
      - uses: actions/cache/save@v5
        if: *merged
        with:
          path: .gputest
          key: *history
      - uses: actions/upload-artifact@v6
        if: *merged
        with:
          name: report
          path: ci-out/report
          overwrite: true
