"""With `independent_files`: passes over the spared test files, or tells which could be spared."""

import os
import sys
from collections.abc import Callable, Generator, Sequence
from types import FrameType
from typing import Any

import pytest

from gputest.nodeids import file_of
from gputest.plugin.selector import SELECTING
from gputest.records import events
from gputest.runner.protocol import messages
from gputest.runner.protocol.link import Link
from gputest.runner.protocol.names import FROM_HISTORY


class Sparing:
    def __init__(self, config: pytest.Config, link: Link, is_own: Callable[[str], bool]) -> None:
        self._config, self._link, self._is_own = config, link, is_own
        self._order = messages.Spare()
        self._files: set[str] = set()
        self._folders: set[str] = set()
        #: The files that every run must collect.
        self._needed: set[str] = set()
        self._collected: list[pytest.Item] = []
        #: By `-k`, `-m` and `--deselect`, which judge each test alone.
        self._filtered: set[pytest.Item] = set()

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        if not any(self._config.getoption(name, False) for name in FROM_HISTORY):
            reply = self._link.ask(messages.AboutToCollect())
            self._order = reply if isinstance(reply, messages.Spare) else self._order

    @pytest.hookimpl(tryfirst=True, specname="pytest_make_collect_report")
    def pytest_pass_over(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        if str(collector.path) in self._order.files:
            return pytest.CollectReport(collector.nodeid, "passed", None, [])
        return None

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        if not self._order.traces or isinstance(collector, pytest.Session):
            return (yield)
        path = str(collector.path)
        if isinstance(collector, pytest.Directory):
            self._folders.add(path)
            return (yield)
        self._files.add(path)
        before = set(sys.modules) if isinstance(collector, pytest.File) else None
        report = yield
        is_python = collector.getparent(pytest.Module) is not None
        if not (report.passed and is_python) or (before and self._own_since(before) - {path}):
            self._needed.add(path)
        return report

    def _own_since(self, before: set[str]) -> set[str]:
        """The project's modules are all to be imported, so that an error in any of them shows."""
        modules = (sys.modules.get(name) for name in sys.modules.keys() - before)
        files = (getattr(each, "__dict__", {}).get("__file__") for each in modules)
        return {file for file in files if isinstance(file, str) and self._is_own(file)}

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected.append(item)

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        frame: FrameType | None = sys._getframe(1)
        while frame and frame.f_globals.get("__package__") == "pluggy":
            frame = frame.f_back
        if frame and frame.f_globals.get("__name__") in ("_pytest.mark", "_pytest.main"):
            self._filtered.update(items)

    def tell_of(self, description: messages.Described) -> None:
        """Nothing is told of a suite that chooses among its tests, as it may choose otherwise."""
        if not self._order.traces:
            return
        selecting = self._config.stash[SELECTING]
        candidates = selecting.candidates.values()
        is_as_collected = {each.item for each in candidates} == {*self._collected} - self._filtered
        if not is_as_collected or selecting.suite_samples_itself:
            return
        here = self._config.invocation_params.dir
        needed = [here / file_of(arg) for arg in self._config.args if "::" in arg]
        needed += {here / test.file for test in description.selection.tests if test.groups}
        needed += {each.item.path for each in candidates if each.group_marks}
        needed += {here / each.filename for each in description.warnings}
        unfit = self._needed.union(map(str, needed))
        unfit = set(map(os.path.realpath, unfit))
        fit = (file for file in self._files if os.path.realpath(file) not in unfit)
        files = {file: events.FileCollected() for file in fit}
        for each in candidates:
            if file := files.get(str(each.item.path)):
                file.cases.append(each.case)
        for item in self._filtered:
            if file := files.get(str(item.path)):
                file.filtered.append(item.nodeid)
        self._link.tell(events.CollectionTraced(files, self._folders, description.notes))
