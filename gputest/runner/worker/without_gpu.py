"""The verdicts of a run with no GPU, for tests that have done something that takes one."""

import functools
import traceback
import warnings
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from gputest.hardware.architectures import Arch
from gputest.nogpu.doings import Doings
from gputest.nogpu.dry_run import DryRun
from gputest.nogpu.escapes import Kind
from gputest.nogpu.refusals import refusal_behind
from gputest.nogpu.wording import RESULTS, TIMING
from gputest.plugin import outcomes
from gputest.private import pytest_names
from gputest.records.model import NOT_INTERPRETED
from gputest.runner.worker import kernel_findings
from gputest.runner.worker.excuses import Excuse, excuse_for, where_and_why
from gputest.runner.worker.faults import cause_of, headline_of
from gputest.runner.worker.gpu_wanted import GpuWanted

_NOT_RUN = "not run, for want of a GPU"


@dataclass
class _Source:
    """An import or a wider fixture, which bears on later tests."""

    doings: Doings
    #: One that does not, such as a warm-up, bears only on a test that reads what it wrote.
    passes_results_on: bool


def _keeps_values(doings: Doings) -> bool:
    return any(
        escape.kind in (Kind.VALUE, Kind.SIZE) and not escape.is_contained
        for escape in doings.escapes
    )


class WithoutGpu:
    def __init__(
        self,
        dry_run: DryRun,
        archs: Sequence[Arch],
        allows: Callable[[Arch], bool],
        on_gpu_wanted: Callable[[str], None],
        strict_hazards: bool,
    ) -> None:
        self._strict_hazards = strict_hazards
        #: Told, before the report is logged, who wanted a GPU and how: "ID launches a kernel".
        self._wanted = GpuWanted(dry_run.asks, on_gpu_wanted)
        self._dry_run = dry_run
        self._archs = archs
        #: Whether the marks of the test under way allow an architecture.
        self._allows = allows
        #: By a file's or folder's path, or a fixture's name. The first conftests bear on all.
        self._sources: dict[Path | str, _Source] = {}
        self._item: pytest.Item | None = None
        #: Those that do not bear on the test under way. A wider fixture may only look for a GPU.
        self._earlier_child_refusals = dry_run.refusals_in_children
        #: Why wider fixtures failed. pytest raises the same error again for their other tests.
        self._excused_fixtures: dict[int, tuple[BaseException, Excuse]] = {}
        #: One that the test under way took for the error that it expected.
        self._mistaken_refusal: BaseException | None = None
        #: Where a subtest of it stopped, and what for.
        self._stop: tuple[str, Excuse] | None = None
        self._has_passed = self._blamed_hazards = False

    def pytest_configure(self, config: pytest.Config) -> None:
        self._root = config.rootpath
        config.pluginmanager.register(self._wanted, "gputest-gpu-wanted")
        context, pattern = pytest_names.raises_context()
        enter, leave = context.__enter__, context.__exit__

        @functools.wraps(enter)
        def enter_and_count(raises: Any) -> Any:
            self._dry_run.expected_errors += 1
            return enter(raises)

        @functools.wraps(leave)
        def leave_and_look(raises: Any, kind: Any, error: Any, traceback: Any) -> bool:
            __tracebackhide__ = True
            self._dry_run.expected_errors -= 1
            is_expected: bool = leave(raises, kind, error, traceback)
            if is_expected and getattr(raises, pattern) is None:
                self._mistaken_refusal = self._mistaken_refusal or refusal_behind(error)
            return is_expected

        patch = pytest.MonkeyPatch()
        patch.setattr(context, "__enter__", enter_and_count)
        patch.setattr(context, "__exit__", leave_and_look)
        config.add_cleanup(patch.undo)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        self._add_import(Path("/"))

    def _add_import(self, path: Path) -> None:
        if (doings := self._dry_run.doings) != Doings():
            self._sources[path] = _Source(doings, _keeps_values(doings))

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        self._begin(self._archs, collector)
        report = yield
        if isinstance(collector, pytest.File | pytest.Directory):
            self._add_import(collector.path)
        excinfo = getattr(getattr(report, "call", None), "excinfo", None)
        if excinfo is None or report.passed:
            return report
        error = excinfo.value
        if isinstance(error, pytest.Collector.CollectError):
            error = error.__cause__ or error
        if report.failed and (excuse := self._excuse_for(error)):
            outcomes.skip(report, f"its import {where_and_why(error, excuse, self._root)}")
            self._wanted.file_needs_one(collector, f"needs {excuse.lacking}")
        elif report.skipped:
            self._wanted.file_skipped(collector, error, outcomes.skip_reason(report))
        return report

    def _begin(self, targets: Sequence[Arch], node: pytest.Item | pytest.Collector) -> None:
        self._dry_run.begin(targets)
        self._earlier_child_refusals = self._dry_run.refusals_in_children
        self._mistaken_refusal = self._stop = None
        self._has_passed = self._blamed_hazards = False
        self._item = node if isinstance(node, pytest.Item) else None
        self._inherit(node)

    def _sources_of(self, node: pytest.Item | pytest.Collector) -> list[_Source]:
        if not self._sources:
            return []
        names = (node.path, *node.path.parents, *getattr(node, "fixturenames", ()))
        return [self._sources[name] for name in names if name in self._sources]

    def _inherit(self, node: pytest.Item | pytest.Collector) -> None:
        escapes = self._dry_run.escapes
        escapes.inherited = [
            escape
            for source in self._sources_of(node)
            for escape in source.doings.escapes
            if escape.kind is not Kind.REFUSAL or source.passes_results_on
        ]
        parameters = getattr(getattr(node, "callspec", None), "params", ())
        escapes.handed = set(getattr(node, "fixturenames", ())).difference(parameters)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        self._begin(list(filter(self._allows, self._archs)) or self._archs, item)
        self._dry_run.expected_errors += item.get_closest_marker("xfail") is not None
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        self._dry_run.escapes.handed = ()

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        self._sources.pop(fixturedef.argname, None)
        if fixturedef.scope == "function":
            return (yield)
        passes_results_on = True
        with self._dry_run.apart() as doings:
            try:
                value = yield
                in_globals = _keeps_values(doings) and fixturedef.scope != "session"
                passes_results_on = value is not None or in_globals
                return value
            except (Exception, pytest.fail.Exception) as error:
                if excuse := self._excuse_for(error):
                    self._excused_fixtures[id(error)] = error, excuse
                raise
            finally:
                self._earlier_child_refusals = self._dry_run.refusals_in_children
                if doings != Doings():
                    self._sources[fixturedef.argname] = _Source(doings, passes_results_on)
                if self._item:
                    self._inherit(self._item)

    def _excuse_for(self, error: BaseException, captured: str = "") -> Excuse | None:
        if id(error) in self._excused_fixtures:
            return self._excused_fixtures[id(error)][1]
        self._dry_run.hear_from_children()
        was_refused = self._dry_run.refusals_in_children > self._earlier_child_refusals
        return excuse_for(error, self._dry_run, was_refused, captured)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        raised = call.excinfo  # pytest swaps unittest's skip for its own, and loses what led to it.
        report = yield
        error = excinfo.value if (excinfo := raised or call.excinfo) else None
        self._dry_run.hear_from_children()
        doings = [self._dry_run.doings, *(source.doings for source in self._sources_of(item))]
        self._wanted.after_phase(item, doings, report, error)
        if self._dry_run.doings.fault is None:
            self._judge(item, report, error)
        if self._dry_run.interprets:
            self._add_what_the_interpreter_saw(item, report, doings)
        return report

    def _judge(
        self, item: pytest.Item, report: pytest.TestReport, error: BaseException | None
    ) -> None:
        if error is None:
            if report.when == "call":
                self._judge_without_an_error(item, report)
                self._has_passed = report.passed
            elif self._has_passed and self._rests_on_a_launch(item):
                self._call_it_compiled(item, report)
            return
        is_skip = report.skipped and not hasattr(report, "wasxfail")
        has_launched = self._rests_on_a_launch(item) or self._has_interpreted(item)
        if is_skip and not self._rests_on_a_launch(item):
            return
        if (excuse := self._excuse_for(error, report.capstderr)) is None:
            return
        self._wanted.test_needs_one(item, f"needs {excuse.lacking}")
        stop = where_and_why(error, excuse, self._root)
        self._stop = self._stop or (stop, excuse)
        if report.when == "teardown" and not (self._has_passed and has_launched):
            _excuse_teardown(item, report, stop)
        elif has_launched:
            self._call_it_compiled(item, report, stop)
        else:
            outcomes.skip(report, f"needs a GPU ({excuse.detail})")

    def _add_what_the_interpreter_saw(
        self, item: pytest.Item, report: pytest.TestReport, doings: Sequence[Doings]
    ) -> None:
        observed, own = outcomes.observation_on(report), self._dry_run.doings
        has_read = any(each.read_from_device for each in self._bearing_on(item))
        observed.interpreted = self._has_interpreted(item) or (has_read and not own.launch_errors)
        hazards = [hazard for each in doings for hazard in each.hazards.values()]
        kernel_findings.add_hazards(report, hazards, self._root)
        fault, own.fault = own.fault, None
        if fault is not None:
            kernel_findings.fail_for_fault(report, fault, self._root)
        elif self._strict_hazards and report.when != "setup" and not self._blamed_hazards:
            self._blamed_hazards = kernel_findings.fail_for_hazards(report)

    def _judge_without_an_error(self, item: pytest.Item, report: pytest.TestReport) -> None:
        stop = self._stop[0] if self._stop else ""
        if self._rests_on_a_launch(item):
            self._call_it_compiled(item, report, stop)
        elif (why := self._what_went_unchecked(item)) and self._has_interpreted(item):
            self._call_it_compiled(item, report, stop or f"{NOT_INTERPRETED}{why}")
        elif why:
            self._wanted.test_needs_one(item, f"needs a GPU ({why})")
            outcomes.skip(report, f"needs a GPU ({why})")

    def _call_it_compiled(
        self, item: pytest.Item, report: pytest.TestReport, how_far: str = ""
    ) -> None:
        try:
            self._dry_run.compile_the_rest()
        except Exception as error:
            outcomes.fail(report, "".join(traceback.format_exception_only(error)))
            observed = outcomes.observation_on(report)
            observed.cause, observed.headline = cause_of(error), headline_of(error)
            return
        fallback = next(filter(None, (each.fallback for each in self._bearing_on(item))), "")
        parts = [f"compiled for {' and '.join(map(str, self._dry_run.targets))}"]
        parts += [fallback and f"{NOT_INTERPRETED}{fallback}", how_far]
        parts += [] if fallback or how_far else [_NOT_RUN]
        outcomes.skip(report, kernel_findings.shortened("; ".join(filter(None, parts)), self._root))
        outcomes.observation_on(report).compiled = True

    def _bearing_on(self, item: pytest.Item) -> list[Doings]:
        passed_on = (each.doings for each in self._sources_of(item) if each.passes_results_on)
        return [self._dry_run.doings, *passed_on]

    def _has_interpreted(self, item: pytest.Item) -> bool:
        return any(each.interpreted for each in self._bearing_on(item))

    def _rests_on_a_launch(self, item: pytest.Item) -> bool:
        """On one whose results nothing computed."""
        return any(
            doings.launched or any(escape.lacking == RESULTS for escape in doings.escapes)
            for doings in self._bearing_on(item)
        )

    def _what_went_unchecked(self, item: pytest.Item) -> str:
        own = self._dry_run.doings
        if self._stop:
            return self._stop[1].detail
        if self._mistaken_refusal:
            return headline_of(self._mistaken_refusal)
        # A test that only looks at the clock has still checked its values.
        if lacking := [each.lacking for each in own.escapes if each.lacking != TIMING]:
            return f"it needs {lacking[0]}"
        has_read = any(doings.read_from_device for doings in self._bearing_on(item))
        is_unchecked = has_read and not (own.launch_errors or self._dry_run.interprets)
        return "it checks values that a GPU would have computed" if is_unchecked else ""


def _excuse_teardown(item: pytest.Item, report: pytest.TestReport, stop: str) -> None:
    """The test has its outcome by now, so the summary hears of it as a warning."""
    report.outcome, report.longrepr = "passed", None
    report.__dict__.pop("wasxfail", None)
    warning = pytest.PytestWarning(f"A teardown {stop}")
    message = warnings.WarningMessage(warning, type(warning), str(item.path), 0)
    details = {"when": "runtest", "nodeid": item.nodeid, "location": None}
    item.ihook.pytest_warning_recorded.call_historic(kwargs={"warning_message": message, **details})
