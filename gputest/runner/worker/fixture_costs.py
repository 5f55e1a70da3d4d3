"""Measures the parts of a test's time that the next run can plan around."""

import time
from collections import defaultdict
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

#: Every worker comes to need a fixture that more than this share of the files use.
_RARE = 0.25


class FixtureCosts:
    """Fixtures that a worker pays for by visiting a file: its own, and wider ones that are rare."""

    def __init__(self) -> None:
        self._seconds = 0.0
        self._depth = 0
        self._torn_down_since: dict[pytest.FixtureDef[Any], float] = {}
        self._rare: set[str] = set()

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        users: dict[str, set[Path]] = defaultdict(set)
        # A test's cases have the same fixtures.
        tests = {(item.parent, getattr(item, "originalname", item)): item for item in session.items}
        for item in tests.values():
            for name in getattr(item, "fixturenames", ()):
                users[name].add(item.path)
        most = _RARE * len({item.path for item in tests.values()})
        self._rare = {name for name, files in users.items() if len(files) <= most}

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: Any
    ) -> Generator[None, Any, Any]:
        is_own = request.scope in ("module", "class")
        is_rare = request.scope != "function" and fixturedef.argname in self._rare
        if self._depth or not (is_own or is_rare):
            return (yield)
        start = time.perf_counter()
        self._depth += 1
        try:
            return (yield)
        finally:
            self._depth -= 1
            self._seconds += time.perf_counter() - start
            if is_own:  # A wider one is torn down after another file's test.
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
