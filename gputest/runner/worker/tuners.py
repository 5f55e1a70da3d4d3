"""Tells the tuners which test is under way, and keeps the picks of a good one."""

import functools
from collections.abc import Callable
from pathlib import Path

import pytest

from gputest.cache.store import KernelStore
from gputest.nogpu.dry_run import DryRun
from gputest.plan import Plan
from gputest.records.model import Command, Mode
from gputest.records.picks import Autotune
from gputest.runner.protocol import messages
from gputest.runner.protocol.link import Link
from gputest.toolchains import reach
from gputest.toolchains.registry import TOOLCHAINS
from gputest.toolchains.tuning import Places, Tuning, Turn


def _places(plan: Plan, order: messages.Order, scratch: str | None) -> Places:
    if plan.machine.mode is not Mode.GPU:
        return Places()
    gpu = plan.machine.devices.gpus[order.gpus[0] if order.gpus else 0]
    # A failure is repeated from its line alone, whatever has been kept since.
    is_repro = plan.command in (Command.REPRO, Command.DIAGNOSE)
    return Places(
        f"{gpu.name} {gpu.arch}",
        shared=KernelStore(Path(scratch, "picks")) if scratch else None,
        lasting=KernelStore(plan.cache_dir) if plan.cache_dir and not is_repro else None,
        adds_to_lasting=plan.sanitize is None,
    )


@functools.lru_cache(maxsize=1)
def _names_in(function: object) -> set[str]:
    """Its attributes, and the keywords of its calls."""
    while hasattr(function, "__wrapped__"):
        function = function.__wrapped__
    if (code := getattr(function, "__code__", None)) is None:
        return set()
    constants = (each for inner in reach.codes_in(code) for each in inner.co_consts)
    keywords = (name for each in constants if type(each) is tuple for name in each)
    return {*reach.names_in(code), *(name for name in keywords if type(name) is str)}


class Tuners:
    def __init__(
        self,
        plan: Plan,
        order: messages.Order,
        scratch: str | None,
        dry_run: DryRun | None,
        link: Link,
        on_wait: Callable[[float], None],
    ) -> None:
        """Made before any conftest can import a tuner."""
        self._plan = plan
        self._is_good = True
        self._tuning = Tuning(
            Turn(plan.autotune, plan.seed, pins=plan.pins),
            _places(plan, order, scratch),
            on_pick=lambda pick: link.tell(messages.Picked(pick)),
            note=lambda text: link.tell(messages.Remark(text)),
            on_wait=on_wait,
            compiles_all=plan.command is Command.COMPILE,
        )
        for toolchain in TOOLCHAINS if plan.command is not Command.BENCH else ():
            toolchain.use_tuning(self._tuning, dry_run)

    def begin(self, nodeid: str, item: pytest.Item, mark: Autotune | None) -> None:
        plan, mode = self._plan, self._plan.autotune
        if mark is Autotune.OFF or (mark and plan.machine.mode is Mode.GPU):
            mode = mark
        pins = plan.pins or plan.pins_by_test.get(nodeid, ())
        names = functools.partial(_names_in, getattr(item, "function", None))
        self._tuning.begin(Turn(mode, plan.seed, nodeid, pins, names))
        self._is_good = True

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._is_good &= report.passed

    def end(self) -> None:
        if self._is_good:
            self._tuning.keep_picks()
