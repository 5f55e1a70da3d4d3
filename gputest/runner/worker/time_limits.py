"""Finds each test's time limit. The controller enforces it, so pytest-timeout's timer is off."""

import os

import pytest

from gputest.errors import UsageError
from gputest.plan import DEFAULT_TIMEOUT
from gputest.plugin.settings import is_debugging
from gputest.private import pytest_names
from gputest.quantities import parse_duration
from gputest.runner.protocol.messages import TestBegan

DECLARATION = "timeout(seconds, func_only=False): this test's time limit under gputest."
_YES = ("true", "1", "yes", "on")


class TimeLimits:
    def __init__(self, config: pytest.Config, chosen: float | None) -> None:
        self._off = chosen == 0 or is_debugging(config)
        self._func_only = str(pytest_names.ini_setting(config, "timeout_func_only")).lower() in _YES
        self._usual = chosen if chosen is not None else _pytest_timeouts_limit(config)

    def of(self, nodeid: str, item: pytest.Item) -> TestBegan:
        limit, func_only = self._usual, self._func_only
        if mark := item.get_closest_marker("timeout"):
            func_only = mark.kwargs.get("func_only", func_only)
            value = mark.args[0] if mark.args else mark.kwargs.get("timeout")
            try:
                limit = limit if value is None else parse_duration(value)
            except UsageError as error:
                raise pytest.UsageError(f"{nodeid} has a bad timeout mark: {error}") from None
        if self._off:
            return TestBegan(nodeid, 0)
        if func_only:
            return TestBegan(nodeid, max(limit, DEFAULT_TIMEOUT), call_limit=limit)
        return TestBegan(nodeid, limit)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self) -> bool:
        return True

    pytest_timeout_cancel_timer = pytest_timeout_set_timer


def _pytest_timeouts_limit(config: pytest.Config) -> float:
    settings = (
        config.getoption("timeout", None),
        os.environ.get("PYTEST_TIMEOUT"),
        pytest_names.ini_setting(config, "timeout"),
    )
    value = next((each for each in settings if each not in (None, "")), DEFAULT_TIMEOUT)
    try:
        return parse_duration(value)
    except UsageError as error:
        raise pytest.UsageError(f"pytest's timeout setting: {error}") from None
