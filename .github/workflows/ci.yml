# gputest's own checks. The pipelines for a project that uses gputest are in ci/.
name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    # ci/install-tools needs Debian's packages. This image also has git and a C compiler.
    container:
      image: python:3.11-bookworm
      options: --init # Tests kill processes, and something must reap their orphans.
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      # ci/install-tools fetches actionlint with it.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Prepare the container
        run: |
          # The checkout belongs to the runner's user, and steps run as root.
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          # ci/with-slurm starts only where Slurm would listen on loopback.
          echo "127.0.0.1 localhost $(hostname)" >/etc/hosts
      - run: .ci/run
