"""Refuses a plugin that takes the place of gputest's loop, in the controller or a worker."""

from collections.abc import Callable, Generator
from typing import Any

import pytest


class LoopGuard:
    def __init__(self, was_ours_called: Callable[[], bool]) -> None:
        self._was_ours_called = was_ours_called

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Generator[None, Any, Any]:
        result = yield
        if not self._was_ours_called():
            raise pytest.UsageError(
                "A plugin or conftest runs the tests itself, in pytest_runtestloop, so gputest "
                "cannot hand them out. Make that hook a wrapper, or use plain pytest."
            )
        return result
