"""pytest's reporter in a worker. It calls its hooks as under xdist, and the controller's speaks."""

from collections.abc import Generator
from typing import Any

import pytest

from gputest.debug import swallow
from gputest.private import pytest_names
from gputest.runner.protocol.names import REPORTER_BEFORE_TESTS, REPORTER_FOR_EACH_TEST


class WorkerTerminal:
    """What else is written still shows where a worker has the terminal, as for pdb."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        config = session.config
        pytest_names.silence(config, ["pytest_sessionstart", *REPORTER_BEFORE_TESTS])
        pytest_names.skip_own_header(config)
        if reporter := config.pluginmanager.get_plugin("terminalreporter"):
            pytest_names.show_no_percentages(reporter)
        if not config.getoption("setupshow", False):  # Its lines are woven into the reporter's.
            pytest_names.silence(config, REPORTER_FOR_EACH_TEST)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self) -> Generator[None, Any, Any]:
        """Such hooks are written for the controller. xdist never hears of their errors here."""
        with swallow(Exception):
            return (yield)
        return []

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, Any, Any]:
        if reporter := session.config.pluginmanager.get_plugin("terminalreporter"):
            if session.config.getoption("setupshow", False):
                reporter.write("\n", flush=True)
            pytest_names.silence_for_good(session.config)
        return (yield)
