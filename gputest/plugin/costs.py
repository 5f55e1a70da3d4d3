"""Measures the parts of a test's time that the next run can plan around."""

import time
from collections.abc import Generator
from typing import Any

import pytest


class FixtureCosts:
    """Module and class fixtures, which every worker that visits a file sets up and tears down."""

    def __init__(self) -> None:
        self._seconds = 0.0
        self._depth = 0
        self._torn_down_since: dict[pytest.FixtureDef[Any], float] = {}

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: Any
    ) -> Generator[None, Any, Any]:
        if self._depth or request.scope not in ("module", "class"):
            return (yield)
        start = time.perf_counter()
        self._depth += 1
        try:
            return (yield)
        finally:
            self._depth -= 1
            self._seconds += time.perf_counter() - start
            # Finalisers run last first, so this one comes before the fixture's own.
            fixturedef.addfinalizer(lambda: self._teardown_begins(fixturedef))

    def _teardown_begins(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        self._torn_down_since[fixturedef] = time.perf_counter()

    def pytest_fixture_post_finalizer(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        if (start := self._torn_down_since.pop(fixturedef, None)) is not None:
            self._seconds += time.perf_counter() - start

    def take(self) -> float:
        seconds, self._seconds = self._seconds, 0.0
        return seconds
