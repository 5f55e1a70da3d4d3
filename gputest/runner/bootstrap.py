"""Puts the plan and gputest's plugin in place as pytest starts, in the controller and workers."""

import sys
from collections.abc import Generator

import pytest

from gputest.plan import Plan
from gputest.plugin import entry
from gputest.plugin.settings import PLAN
from gputest.private import pytest_names
from gputest.records.model import Command


class Bootstrap:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        if sys.getfilesystemencoding() != "utf-8":
            pytest_names.allow_any_name()

    def pytest_addhooks(self, pluginmanager: pytest.PytestPluginManager) -> None:
        # Its entry point is not enough: a suite may have turned autoloading off.
        pluginmanager.unblock("gputest")
        pluginmanager.register(entry, "gputest")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None]:
        early_config.stash[PLAN] = self._plan
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        if getattr(config.option, "randomly_seed", None) == "default":
            config.option.randomly_seed = self._plan.seed % 2**32  # pytest-randomly's.
        if self._plan.command is not Command.BENCH and hasattr(config.option, "benchmark_disable"):
            config.option.benchmark_disable = True  # As under xdist, where 5.1 warns of it.
        # What the command took for a path has turned out to be an option's value.
        if self._plan.suite_paths and not config.option.file_or_dir:
            config.args = list(self._plan.suite_paths)
