"""For `--changed`: passes over the spared test files, or traces what each one's import does."""

import os
import sys
from collections import defaultdict
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from types import FrameType, ModuleType
from typing import Any

import pytest

from gputest.debug import swallow
from gputest.nodeids import file_of
from gputest.plugin.selector import SELECTING
from gputest.records import events
from gputest.runner.protocol import messages
from gputest.runner.protocol.link import Link
from gputest.runner.protocol.names import FROM_HISTORY
from gputest.runner.worker import meddling
from gputest.runner.worker.tracking import Tracking


@dataclass
class _Turn:
    """All that happened while one file was collected."""

    ran: set[tuple[str, str]] = field(default_factory=set)
    brought: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    is_plain: bool = True


class Sparing:
    def __init__(self, config: pytest.Config, link: Link, tracking: Tracking) -> None:
        self._config, self._link, self._tracking = config, link, tracking
        self._order = messages.Spare()
        self._turns: dict[str, _Turn] = defaultdict(_Turn)
        self._file: str | None = None
        self._settings = meddling.Settings({}, None)
        self._modules: set[str] = set()
        self._folders: set[str] = set()
        self._collected: list[pytest.Item] = []
        #: By `-k`, `-m` and `--deselect`, which judge each test alone.
        self._filtered: set[pytest.Item] = set()

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        if not any(self._config.getoption(name, False) for name in FROM_HISTORY):
            reply = self._link.ask(messages.AboutToCollect())
            self._order = reply if isinstance(reply, messages.Spare) else self._order

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> pytest.CollectReport | None:
        if (variables := self._order.files.get(str(collector.path))) is not None:
            os.environ.update(variables)
            return pytest.CollectReport(collector.nodeid, "passed", None, [])
        return None

    @pytest.hookimpl(tryfirst=True)
    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if not self._order.traces:
            return
        path = str(collector.path)
        if isinstance(collector, pytest.Session | pytest.Directory):
            if isinstance(collector, pytest.Directory):
                self._folders.add(path)
            self._turn_to(None)
        else:
            self._turn_to(path)
            self._turns[path].is_plain &= collector.getparent(pytest.Module) is not None

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if self._file is not None and not report.passed:  # Each run is to say so again.
            self._turns[self._file].is_plain = False

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected.append(item)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self) -> Generator[None, Any, Any]:
        self._turn_to(None)
        return (yield)

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        frame: FrameType | None = sys._getframe(1)
        while frame and frame.f_globals.get("__package__") == "pluggy":
            frame = frame.f_back
        if frame and frame.f_globals.get("__name__") in ("_pytest.mark", "_pytest.main"):
            self._filtered.update(items)

    def _turn_to(self, file: str | None) -> None:
        if file == self._file:
            return
        ran, settings = self._tracking.take_ran(), meddling.Settings.now(self._tracking.owns)
        brought = sys.modules.keys() - self._modules
        if self._file is not None:
            turn = self._turns[self._file]
            turn.ran |= ran
            turn.brought += brought
            added = settings.added_since(self._settings)
            turn.variables |= added or {}
            turn.is_plain &= added is not None
        self._file, self._settings = file, settings
        self._modules |= brought

    def tell_of(self, description: messages.Described) -> None:
        if self._order.traces:
            with swallow(Exception):  # It looks into any library, and is only for a cache.
                self._tell_of(description)

    def _tell_of(self, description: messages.Described) -> None:
        """Nothing is told of a suite that chooses among its tests, as it may choose otherwise."""
        selecting = self._config.stash[SELECTING]
        items = {each.item for each in selecting.candidates.values()}
        is_as_collected = items == set(self._collected) - self._filtered
        if not is_as_collected or selecting.suite_samples_itself:
            return
        here = self._config.invocation_params.dir
        needed = [here / file_of(arg) for arg in self._config.args if "::" in arg]
        needed += {here / test.file for test in description.selection.tests if test.groups}
        needed += {each.item.path for each in selecting.candidates.values() if each.group_marks}
        needed += {here / each.filename for each in description.warnings}
        unfit = set(map(os.path.realpath, needed)) | self._patchers()
        files = {}
        for file, turn in self._turns.items():
            bases = self._bases_in(file, turn)
            if (
                turn.is_plain
                and os.path.realpath(file) not in unfit
                and all(map(self._is_known, bases))
            ):
                files[file] = events.FileTraced(turn.ran, turn.brought, bool(bases), turn.variables)
        for each in selecting.candidates.values():
            if traced := files.get(str(each.item.path)):
                traced.cases.append(each.case)
        for item in self._filtered:
            if traced := files.get(str(item.path)):
                traced.filtered.append(item.nodeid)
        self._link.tell(events.CollectionTraced(files, self._folders, description.notes))

    def _bases_in(self, file: str, turn: _Turn) -> set[ModuleType | None]:
        modules = filter(None, map(sys.modules.get, turn.brought))
        own = (
            each
            for each in modules
            if type(each) is ModuleType and vars(each).get("__file__") == file
        )
        return {base for module in own for base in meddling.bases_in(module)}

    def _is_known(self, base: ModuleType | None) -> bool:
        """Another library's base class may keep a register of its subclasses."""
        top = getattr(base, "__name__", "").partition(".")[0]
        file = getattr(base, "__file__", None)
        return top in (*sys.stdlib_module_names, "torch") or bool(
            file and self._tracking.owns(file)
        )

    def _patchers(self) -> set[str]:
        files, turns = list(self._turns), dict[str, int]()
        for at, turn in enumerate(self._turns.values(), 1):
            turns |= dict.fromkeys(turn.brought, at)
        return {os.path.realpath(files[at - 1]) for at in meddling.patchers(turns)}
