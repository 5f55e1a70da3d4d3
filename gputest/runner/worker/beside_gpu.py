"""On a machine with a GPU, a test whose kernels a toolchain interprets has not passed on it."""

from collections.abc import Generator

import pytest

from gputest.plugin import outcomes
from gputest.toolchains.registry import TOOLCHAINS


class InterpretedBesideGpu:
    def __init__(self) -> None:
        self._has_interpreted = False
        for toolchain in TOOLCHAINS:
            toolchain.when_it_interprets(lambda: setattr(self, "_has_interpreted", True))

    def pytest_runtest_logstart(self) -> None:
        self._has_interpreted = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self._has_interpreted:
            outcomes.observation_on(report).interpreted = True
        return report
