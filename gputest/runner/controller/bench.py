"""Hands the workers' timings to the controller's pytest-benchmark, which writes its files.

A worker would write only its own, and none at all if it crashed.
"""

from pathlib import Path
from typing import Any

import pytest

from gputest.private import pytest_benchmark_names
from gputest.runner.protocol.names import TIMINGS


class BenchController:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        option = config.option
        if not hasattr(option, "benchmark_disable"):
            raise pytest.UsageError(
                "gputest bench builds on pytest-benchmark, which is not loaded. Run `pip install "
                "pytest-benchmark`; with autoloading off, also add `-p benchmark`."
            )
        if option.benchmark_compare_fail:
            raise pytest.UsageError("In place of --benchmark-compare-fail, use --compare RECORD.")
        file = option.benchmark_json
        if isinstance(file, Path) and (file.is_dir() or not file.parent.is_dir()):
            raise pytest.UsageError(
                f"--benchmark-json: {file} must be a file in a folder that exists."
            )
        # It times nothing here. Told so, it does not object to xdist.
        option.benchmark_disable, option.benchmark_enable = True, False
        option.benchmark_only = False

    @property
    def _session(self) -> Any:
        return pytest_benchmark_names.session_of(self._config)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if timings := getattr(report, TIMINGS, None):
            self._session.benchmarks.append(pytest_benchmark_names.revive(timings))

    def pytest_sessionfinish(self) -> None:
        """Its table would repeat gputest's, unless it was asked for more."""
        if not (self._session.compare or self._session.histogram):
            self._session.groups = None
