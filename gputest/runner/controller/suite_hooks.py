"""The hooks with which a suite steers xdist's session. Each is obeyed, or refused by its name."""

import os
from collections.abc import Callable, Generator
from typing import Any

import pytest

from gputest.plan import Plan
from gputest.private import xdist_names


def workers_for_auto(config: pytest.Config) -> int | None:
    """None if the suite and the environment leave it to gputest."""
    name, plugins = "pytest_xdist_auto_num_workers", config.pluginmanager
    hook = getattr(config.hook, name)
    if not os.environ.get(name.upper()):
        hook = plugins.subset_hook_caller(name, [plugins.get_plugin("xdist")])
    count = hook(config=config)
    return None if count is None else max(1, int(count))


def refuse_another_worker_module(config: pytest.Config, ours: object) -> None:
    for each in config.hook.pytest_xdist_getremotemodule.get_hookimpls():
        if not (each.plugin is ours or each.wrapper or each.hookwrapper):
            raise pytest.UsageError(
                f"{each.plugin_name} has pytest_xdist_getremotemodule, and gputest's workers can "
                "run only its own module. Take that hook out, or use plain pytest."
            )


def scheduler_of(config: pytest.Config, plan: Plan) -> Any:
    scheduler = xdist_names.own_scheduler_of(config)
    if scheduler is not None and plan.budget is not None:
        raise pytest.UsageError(
            "The suite orders its tests in pytest_xdist_make_scheduler, and so would --budget. "
            "Take out one."
        )
    return scheduler


class Interruption:
    """Tells the suite's hooks of a run that was interrupted, as pytest does."""

    def __init__(self, reason: Callable[[], str | None]) -> None:
        self._reason = reason

    # Outermost, so that plugins such as pytest-cov still finish their part of the loop.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, Any]:
        result = yield
        if reason := self._reason():
            raise session.Interrupted(reason)
        return result
