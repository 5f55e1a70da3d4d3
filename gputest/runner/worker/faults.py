"""Finds the cause of each failure, and blames a device fault on the test that set it off."""

import sys
from collections.abc import Callable, Generator
from typing import Any

import pytest

from gputest.hardware.cuda_driver import Contexts
from gputest.plugin import outcomes
from gputest.records.model import Cause
from gputest.runner.worker import symptoms
from gputest.sanitizer.log import Finding
from gputest.sanitizer.watch import Watch
from gputest.toolchains import registry


def cause_of(error: BaseException) -> Cause:
    if symptoms.shows(symptoms.DEVICE_FAULT, error):
        return Cause.DEVICE_FAULT
    if symptoms.shows(symptoms.OUT_OF_MEMORY, error):
        return Cause.OUT_OF_MEMORY
    if registry.is_compile_error(error):
        return Cause.COMPILE_ERROR
    is_assertion = isinstance(error, AssertionError | pytest.fail.Exception)
    return Cause.ASSERTION if is_assertion else Cause.EXCEPTION


def headline_of(error: BaseException) -> str:
    refusal = registry.refusal_in(error)
    text = refusal.reason if refusal else symptoms.text_of(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {text}".removesuffix(": ")


class Faults:
    def __init__(
        self,
        contexts: Contexts,
        on_fault_outside_tests: Callable[[str], None],
        has_timed_out: Callable[[], bool],
        sanitizer: Watch | None = None,
    ) -> None:
        self._has_timed_out = has_timed_out
        self._on_fault_outside_tests = on_fault_outside_tests
        self._contexts = contexts
        self._fault: str | None = None
        self._blamed = False
        self._sanitizer = sanitizer
        self._found: Finding | None = None
        self._found_is_blamed = False

    def _wait_for_the_gpu(self) -> None:
        if self._has_timed_out():
            return  # Its kernel may never end, and its fixtures are still to be torn down.
        was_sound = self._fault is None
        self._fault = self._fault or self._contexts.wait_for_the_gpu()
        if self._sanitizer is not None and self._found is None:
            self._found = self._sanitizer.findings(expected=was_sound and self._fault is not None)

    # Innermost, so that what a kernel prints as it fails is captured with the test.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        try:
            return (yield)
        finally:
            if not isinstance(sys.exception(), KeyboardInterrupt):
                self._wait_for_the_gpu()

    pytest_runtest_teardown = pytest_runtest_call

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        report = yield
        if isinstance(collector, pytest.File | pytest.Directory):
            self._check_outside_tests()
        return report

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self) -> None:
        self._check_outside_tests()

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, exitstatus: int) -> None:
        if exitstatus != pytest.ExitCode.INTERRUPTED:  # A kernel may still be running.
            self._check_outside_tests()

    def check_between_tests(self, previous: str) -> None:
        """So that what the sanitizer says too late is not blamed on the next test."""
        if self._sanitizer is not None:
            self._check_outside_tests(f"It came after the end of {previous}.")

    def _check_outside_tests(self, when: str = "It came while no test ran.") -> None:
        if not self._blamed:
            self._wait_for_the_gpu()
            if found := self._found:
                self._on_fault_outside_tests(f"{found.headline}\n\n{when}\n\n{found.text}")
            if self._fault:
                self._on_fault_outside_tests(f"Device fault: {self._fault}")

    # Outermost, so that neither xfail nor skip can excuse a fault.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        raised = call.excinfo  # pytest swaps unittest's skip for its own, and loses what led to it.
        report = yield
        observed = outcomes.observation_on(report)
        is_settled = observed.compiled or observed.cause is not None
        if (raised := raised or call.excinfo) is not None and not is_settled:
            self._examine(report, observed, raised.value)
        if self._found and not self._found_is_blamed:
            self._found_is_blamed = observed.by_sanitizer = True
            observed.cause, observed.headline = Cause.DEVICE_FAULT, self._found.headline
            earlier = report.longreprtext if report.failed else ""
            outcomes.fail(report, f"{self._found.text}\n\n{earlier}".strip())
        if self._fault and not self._blamed and observed.cause is not Cause.DEVICE_FAULT:
            observed.cause = Cause.DEVICE_FAULT
            observed.headline = f"Device fault: {self._fault}"
            seen = "The GPU reported it when gputest waited for this test's work to finish."
            earlier = report.longreprtext if report.failed else ""
            outcomes.fail(report, f"{earlier}\n\n{observed.headline}\n{seen}".strip())
        self._blamed |= observed.cause is Cause.DEVICE_FAULT
        return report

    def _examine(
        self, report: pytest.TestReport, observed: outcomes.Observation, error: BaseException
    ) -> None:
        cause = cause_of(error)
        observed.gpu_unavailable = symptoms.shows(symptoms.GPU_UNAVAILABLE, error)
        observed.compiler_missing = report.failed and registry.DEFAULT.is_missing_compiler(error)
        expected_to_fail = hasattr(report, "wasxfail")
        if report.failed or cause in (Cause.DEVICE_FAULT, Cause.OUT_OF_MEMORY):
            observed.cause, observed.headline = cause, headline_of(error)
            if not report.failed and not (expected_to_fail and cause is Cause.OUT_OF_MEMORY):
                chain = "\n".join(map(headline_of, symptoms.chain_of(error)))
                outcomes.fail(report, f"Neither a skip nor an xfail excuses this error:\n{chain}")
