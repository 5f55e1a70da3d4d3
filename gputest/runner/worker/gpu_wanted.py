"""Notices a selected test that wants a GPU, in a run that has none and does not pretend to."""

import ast
import functools
import re
import sys
import unittest.case
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import pytest

from gputest.nogpu import sources
from gputest.nogpu.asks import Asks
from gputest.nogpu.doings import Doings
from gputest.nogpu.refusals import refusal_behind
from gputest.plugin import outcomes
from gputest.plugin.settings import PLAN
from gputest.private import pytest_names

_A_GPU = r"\b(GPUs?|CUDA)\b(?![-._ ]?(toolkit|python|tile|compiler|\d))"
#: For a question that gputest cannot hear, such as one to nvidia-smi or to another library.
_FOR_WANT_OF_A_GPU = re.compile(
    rf"\b(needs?|requires?|no|only runs on) (\w+ ){{0,3}}?{_A_GPU}"
    rf"|{_A_GPU} (\w+ ){{0,2}}?(not (available|found|detected)|unavailable|required|needed)",
    re.IGNORECASE,
)
#: A `skipif` may have its condition as a string.
_ASKS_IN_TEXT = re.compile(r"\b(cuda|accelerator)\.\w+\(")
SKIPS = "skips after asking for a GPU"


class GpuWanted:
    def __init__(self, asks: Asks, tell: Callable[[str], None]) -> None:
        self._asks = asks
        self._tell = tell
        self._matters = False
        #: The reasons of the marks that skip because of an answer, and of those that always skip.
        self._reasons: set[str] = set()
        self._unconditional: set[str] = set()
        #: The `parametrize` marks that an answer has left with no cases.
        self._emptied: list[pytest.Mark] = []
        self._files: list[tuple[pytest.Collector, str]] = []

    def pytest_configure(self, config: pytest.Config) -> None:
        plan = config.stash[PLAN]
        runs_tests = not (plan.list_only or config.option.collectonly)
        self._matters = runs_tests and not plan.machine.pretends
        if not self._matters:
            return
        self._find_earlier_marks()
        with_args, skip = pytest.MarkDecorator.with_args, unittest.case.skip
        add_marker = pytest.Item.add_marker

        @functools.wraps(with_args)
        def make_mark(decorator: Any, /, *args: Any, **kwargs: Any) -> Any:
            made = with_args(decorator, *args, **kwargs)
            if (reason := _reason_of(made.mark)) is not None:
                self._note_mark(reason, always=made.name == "skip")
            elif made.name == "skipif" and args and _ASKS_IN_TEXT.search(str(args[0])):
                self._reasons.add(kwargs.get("reason", f"condition: {args[0]}"))
            elif _has_no_cases(made.mark) and self._asks.led_to(sources.running_frames()):
                self._emptied.append(made.mark)
            return made

        @functools.wraps(skip)
        def make_skip(reason: Any) -> Any:
            self._note_mark(str(reason), always=False)
            return skip(reason)

        @functools.wraps(add_marker)
        def add_mark(item: Any, /, marker: Any, *args: Any, **kwargs: Any) -> None:
            add_marker(item, marker, *args, **kwargs)
            if isinstance(marker, pytest.MarkDecorator) and (reason := _reason_of(marker.mark)):
                self._note_mark(reason, always=False)

        patch = pytest.MonkeyPatch()
        patch.setattr(pytest.Item, "add_marker", add_mark)
        patch.setattr(pytest.MarkDecorator, "with_args", make_mark)
        patch.setattr(unittest.case, "skip", make_skip)  # `skipIf` and `skipUnless` call it.
        config.add_cleanup(patch.undo)

    def _find_earlier_marks(self) -> None:
        """Those that the first conftests have made."""
        words = self._asks.words()
        for module in list(sys.modules.values()) if words else ():
            for held in map(getattr(module, "__dict__", {}).get, words):
                if type(held) is pytest.MarkDecorator and (reason := _reason_of(held.mark)):
                    self._reasons.add(reason)

    def _note_mark(self, reason: str, always: bool) -> None:
        if reason in self._reasons:
            return
        frames = sources.running_frames()
        site = sources.site_of(frames[-1][0]) if frames else None
        if self._asks.led_to(frames):
            self._reasons.add(reason)
        elif always and site and isinstance(site.statement, sources.Function | ast.ClassDef):
            self._unconditional.add(reason)

    def _is_for_a_gpu(self, error: BaseException | None, reason: str) -> bool:
        if reason in self._reasons:
            return True
        if _FOR_WANT_OF_A_GPU.search(reason) and reason not in self._unconditional:
            return True
        if error is None or reason.startswith("could not import"):
            return False
        return bool(refusal_behind(error)) or self._asks.led_to(sources.frames_of(error))

    def file_skipped(self, collector: pytest.Collector, error: BaseException, reason: str) -> None:
        if self._matters and self._is_for_a_gpu(error, reason):
            self.file_needs_one(collector, SKIPS)

    def file_needs_one(self, collector: pytest.Collector, how: str) -> None:
        self._files.append((collector, how))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self) -> None:
        for collector, how in self._files if self._matters else ():
            if _may_hold_a_selected_test(collector):
                self._tell(f"{collector.nodeid or collector.name} {how}")

    def test_needs_one(self, item: pytest.Item, how: str) -> None:
        self._tell(f"{item.nodeid} {how}")

    def after_phase(
        self,
        item: pytest.Item,
        doings: Sequence[Doings],
        report: pytest.TestReport,
        error: BaseException | None,
    ) -> None:
        if not self._matters:
            return
        if any(each.launched or each.interpreted or each.launch_errors for each in doings):
            self.test_needs_one(item, "launches a kernel")
        elif any(each.used_the_device for each in doings):
            self.test_needs_one(item, 'uses "cuda"')
        elif item.get_closest_marker("gpu"):
            self.test_needs_one(item, "is marked `gpu`")
        elif report.skipped and not hasattr(report, "wasxfail"):
            reason = outcomes.skip_reason(report)
            is_emptied = any(mark is each for mark in item.iter_markers() for each in self._emptied)
            if is_emptied or self._is_for_a_gpu(error, reason):
                self.test_needs_one(item, SKIPS)


def _reason_of(mark: pytest.Mark) -> str | None:
    """None unless it skips."""
    if mark.name == "skip":
        reason = mark.kwargs.get("reason", mark.args[0] if mark.args else None)
        return reason if isinstance(reason, str) else None
    conditions = [mark.kwargs["condition"]] if "condition" in mark.kwargs else mark.args
    if mark.name == "skipif" and any(each is True for each in conditions):
        return str(mark.kwargs.get("reason"))
    return None


def _has_no_cases(mark: pytest.Mark) -> bool:
    cases = mark.args[1] if mark.name == "parametrize" and len(mark.args) > 1 else None
    return isinstance(cases, list | tuple | range) and not cases


def _may_hold_a_selected_test(collector: pytest.Collector) -> bool:
    """Its tests were never made, so `-k` and `-m` are tried on its source."""
    option = collector.config.option
    tree = sources.tree_of(str(collector.path)) if collector.path.is_file() else None
    headings = list(_headings(tree.body, collector.nodeid)) if tree else []
    return any(
        _matches(option.keyword, "(?i){}", heading)
        and _matches(option.markexpr, r"\bmark\.{}\b", heading)
        for heading in headings or [collector.nodeid]
    )


def _headings(body: Sequence[ast.stmt], around: str) -> Iterator[str]:
    """For each test: its name and decorators, with those of its class and file."""
    assignments = (ast.unparse(each) for each in body if isinstance(each, ast.Assign))
    around = " ".join([around, *(each for each in assignments if each.startswith("pytestmark"))])
    for node in body:
        if isinstance(node, sources.Function | ast.ClassDef):
            heading = " ".join([around, node.name, *map(ast.unparse, node.decorator_list)])
            if isinstance(node, ast.ClassDef):
                yield from _headings(node.body, heading)
            elif node.name.startswith("test"):
                yield heading


def _matches(expression: str, pattern: str, heading: str) -> bool:
    if not expression.strip():
        return True
    words = re.findall(r"[^\s()]+", expression)
    found = [word for word in words if re.search(pattern.format(re.escape(word)), heading)]
    marks = [SimpleNamespace(name=word, kwargs={}) for word in found]
    test: Any = SimpleNamespace(iter_markers=lambda: marks)
    return pytest_names.mark_filter(expression)(test)
