"""The verdicts of a run with no GPU, in which launches are compiled and not executed."""

import re
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import Any

import pytest

from gputest.architectures import Arch
from gputest.cutile import internals as cutile
from gputest.execution import symptoms
from gputest.nogpu.dry_run import DryRun
from gputest.plugin import outcomes
from gputest.plugin.faults import headline_of

#: Wrong whatever a kernel returns.
_NOT_FOR_WANT_OF_RESULTS = (NameError, ImportError, SyntaxError, pytest.FixtureLookupError)
_NOT_RAISED = re.compile(r"DID NOT RAISE.*|.* not raised")
_A_CHILD_FOUND_NONE = "a process that it starts found none"


class WithoutGpu:
    def __init__(
        self,
        dry_run: DryRun,
        archs: Sequence[Arch],
        allows: Callable[[Arch], bool],
        on_gpu_wanted: Callable[[str], None],
    ) -> None:
        #: Told, before the report is logged, who wanted a GPU and how: "ID launches a kernel".
        self._on_gpu_wanted = on_gpu_wanted
        self._dry_run = dry_run
        self._archs = archs
        #: Whether the marks of the test under way allow an architecture.
        self._allows = allows
        self._targets = list(archs)
        #: The modules and wider fixtures that launched, and whether each passes results on. One
        #: that does not, such as a warm-up, bears only on a test that reads device memory.
        self._launched: dict[Path | str, bool] = {}
        #: Those that do not bear on the test under way. A wider fixture may only look for a GPU.
        self._earlier_refusals = dry_run.refusals
        #: Why wider fixtures failed. pytest raises the same error again for their other tests.
        self._refused_fixtures: dict[int, tuple[BaseException, str]] = {}

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        self._begin(self._archs)
        report = yield
        launched = self._dry_run.has_launched
        if launched and isinstance(collector, pytest.File):
            self._launched[collector.path] = self._dry_run.read_from_device
        if report.failed and (excinfo := getattr(getattr(report, "call", None), "excinfo", None)):
            errors = list(symptoms.chain_of(excinfo.value))
            if lacking := next(filter(self._wants_a_device, errors), None):
                outcomes.skip(report, f"its import needs a GPU ({headline_of(lacking)})")
            elif launched and not any(map(self._is_real, errors)):
                outcomes.skip(report, "its import needs the results of a kernel, and so a GPU")
        return report

    def _begin(self, targets: Sequence[Arch]) -> None:
        self._targets = list(targets)
        self._dry_run.begin(targets)
        self._earlier_refusals = self._dry_run.refusals

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logstart(self) -> None:
        self._begin(list(filter(self._allows, self._archs)) or self._archs)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        self._launched.pop(fixturedef.argname, None)
        if fixturedef.scope == "function":
            return (yield)
        passes_results_on = True
        with self._dry_run.apart():
            try:
                value = yield
                in_globals = self._dry_run.read_from_device and fixturedef.scope != "session"
                passes_results_on = value is not None or in_globals
                return value
            except (Exception, pytest.fail.Exception) as error:
                if why := self._what_was_refused():
                    self._refused_fixtures[id(error)] = error, why
                raise
            finally:
                self._earlier_refusals = self._dry_run.refusals
                if self._dry_run.has_launched:
                    self._launched[fixturedef.argname] = passes_results_on

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        error = call.excinfo.value if call.excinfo else None
        if isinstance(error, pytest.skip.Exception) or (error is None and call.when != "call"):
            return report
        if error is not None and self._is_real(error):
            return report
        if self._rests_on_a_launch(item):
            targets = " and ".join(map(str, self._targets))
            outcomes.skip(report, f"compiled for {targets}; not run, for want of a GPU")
            outcomes.finding_on(report).compiled = True
        elif why := self._why_it_needs_a_gpu(error, report):
            outcomes.skip(report, f"needs a GPU ({why})")
        if call.when == "teardown" and report.skipped:
            report.outcome, report.longrepr = "passed", None
        return report

    def _rests_on_a_launch(self, item: pytest.Item) -> bool:
        sources = (item.path, *getattr(item, "fixturenames", ()))
        return self._dry_run.has_launched or any(
            self._launched[source] or self._dry_run.read_from_device
            for source in sources
            if source in self._launched
        )

    def _why_it_needs_a_gpu(self, error: BaseException | None, report: pytest.TestReport) -> str:
        dry_run = self._dry_run
        if error is None:
            has_checked = dry_run.read_from_device and not dry_run.launch_errors
            return "it checks values that a GPU would have computed" if has_checked else ""
        if lacking := next(filter(self._wants_a_device, symptoms.chain_of(error)), None):
            return headline_of(lacking)
        if dry_run.left_unfilled:
            return "its tensors are too large for the host"
        if dry_run.child_wanted_a_device(error, report.capstderr):
            return _A_CHILD_FOUND_NONE
        _, for_a_fixture = self._refused_fixtures.get(id(error), (None, ""))
        return for_a_fixture or self._what_was_refused()

    def _what_was_refused(self) -> str:
        now, before = self._dry_run.refusals, self._earlier_refusals
        if now.in_children > before.in_children:
            return _A_CHILD_FOUND_NONE
        if now.by_the_stub_driver > before.by_the_stub_driver:
            return "it asks the driver for more than a launch"
        return ""

    def _wants_a_device(self, error: BaseException) -> bool:
        return self._dry_run.wants_a_device(error, symptoms.text_of(error))

    def _is_real(self, error: BaseException) -> bool:
        """Whether it would be raised on a GPU too."""
        if self._wants_a_device(error):
            return False
        is_check = isinstance(error, pytest.fail.Exception | AssertionError)
        if is_check and (expected := _NOT_RAISED.match(symptoms.text_of(error))):
            return not cutile.error_names().isdisjoint(re.findall(r"\w+", expected[0]))
        return isinstance(error, _NOT_FOR_WANT_OF_RESULTS) or any(
            cutile.is_compile_error(type(each)) or each in self._dry_run.launch_errors
            for each in symptoms.chain_of(error)
        )
