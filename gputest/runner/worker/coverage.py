"""A plugin for workers under pytest-cov, which expects all to start at once and none to die.

PYTEST_DONT_REWRITE: the fork server has imported it already.
"""

import os
import warnings
from collections.abc import Generator
from typing import Any

import pytest

from gputest.private.pytest_cov_names import cov_plugin_of
from gputest.runner.protocol.names import PRELOADED_FILES


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None]:
    # Or a worker that starts late would erase what all the others have written.
    early_config.known_args_namespace.cov_append = True
    return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    """pytest-cov now drops what it has seen here, and relies on the controller having seen it."""
    config: Any = session.config
    if (files := config.workerinput[PRELOADED_FILES]) and (plugin := cov_plugin_of(config)):
        with warnings.catch_warnings(action="ignore"):  # That nothing has been measured yet.
            data = plugin.coverage.get_data()
        others = [each for each in data.measured_files() if os.path.realpath(each) not in files]
        data.purge_files(others)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, Any, Any]:
    """Writes out all that was measured so far, in case this test takes the worker down."""
    plugin = cov_plugin_of(item.config)
    # A switch of context does that cheaply, and --cov-context makes one for each test itself.
    if plugin and plugin.is_measuring and not plugin.options.cov_context:
        with warnings.catch_warnings(action="ignore"):  # That some tracers have no contexts.
            plugin.coverage.switch_context("")
    return (yield)
