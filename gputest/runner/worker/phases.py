"""Turns pytest's reports into messages of bounded size that any process can read."""

from pathlib import Path
from typing import Any

import pytest

from gputest.debug import log_swallowed
from gputest.plugin import outcomes
from gputest.processes import output
from gputest.records.model import Cause, Outcome
from gputest.runner.protocol.messages import BEYOND_RERUNS, FileReport, PhaseEnded

_MAX_HEADLINE = 300
_MAX_DEPTH = 20


def plain(value: object, depth: int = 0) -> Any:
    """Only built-in types: the controller may be unable to import a test's own."""
    if value is None or type(value) in (str, int, float, bool, bytes):
        return value
    if depth < _MAX_DEPTH:
        if isinstance(value, dict):
            return {plain(key, _MAX_DEPTH): plain(each, depth + 1) for key, each in value.items()}
        if isinstance(value, list | tuple):
            items = [plain(each, depth + 1) for each in value]
            return items if isinstance(value, list) else tuple(items)
    for base in (int, float):
        if isinstance(value, base):
            return base(value)
    try:
        return "".join([str(value), ""])
    except Exception:
        log_swallowed()
        return object.__repr__(value)


def _outcome_of(report: pytest.TestReport, observed: outcomes.Observation) -> Outcome | None:
    if report.failed or observed.cause in BEYOND_RERUNS:
        return Outcome.FAILED
    if observed.compiled:
        return Outcome.COMPILED
    if report.skipped:
        return Outcome.XFAILED if hasattr(report, "wasxfail") else Outcome.SKIPPED
    if report.passed:
        return Outcome.XPASSED if hasattr(report, "wasxfail") else Outcome.PASSED
    return None


def _went_wrong(report: outcomes.Report) -> bool:
    return str(report.outcome) in ("failed", "rerun")


def _subtest_label(report: pytest.TestReport) -> str:
    """The class is pytest's own from 9.0 on, and pytest-subtests' before."""
    if type(report).__name__.lower() != "subtestreport":
        return ""
    return (report.head_line or "").removeprefix(report.location[2]).strip()[:_MAX_HEADLINE]


def _property_value(value: object) -> object:
    """What JSON has no form for is text, as in JUnit."""
    is_number = type(value) in (int, float) and abs(value) < 2**63  # type: ignore[arg-type]
    if is_number or value is None or type(value) is bool:
        return value
    return output.clip(str(plain(value)), output.MAX_OUTPUT_KEPT)


class PhaseWriter:
    def __init__(self, config: pytest.Config, log_dir: Path) -> None:
        self._config = config
        self._log_dir = log_dir
        self._spilled: dict[str, str] = {}
        self.test_failed = False

    def begin_test(self) -> None:
        self._spilled.clear()
        self.test_failed = False

    def phase(self, report: pytest.TestReport, observed: outcomes.Observation) -> PhaseEnded:
        self.test_failed |= _went_wrong(report)
        details = self._bound(report)
        phase = PhaseEnded(
            when=report.when,
            outcome=_outcome_of(report, observed),
            duration=report.duration,
            data=self._serialise(report),
            subtest=_subtest_label(report),
            is_rerun=str(report.outcome) == "rerun" and observed.cause not in BEYOND_RERUNS,
            properties=tuple(
                (str(plain(name)), _property_value(value)) for name, value in report.user_properties
            ),
            cause=observed.cause,
            site=observed.site,
            details=details,
            output="".join(output.section(*each) for each in report.sections),
            gpu_unavailable=observed.gpu_unavailable,
            by_sanitizer=observed.by_sanitizer,
            interpreted=observed.interpreted,
            hazards=observed.hazards,
        )
        if _went_wrong(report):
            # pytest-forked has no phase for a child that died.
            phase.cause = phase.cause or (Cause.CRASH if phase.when == "???" else Cause.ASSERTION)
            phase.headline = (observed.headline or details.strip().partition("\n")[0])[
                :_MAX_HEADLINE
            ]
        elif hasattr(report, "wasxfail"):
            phase.headline = str(report.wasxfail).removeprefix("reason: ")[:_MAX_HEADLINE]
        elif report.skipped:
            phase.headline = output.clip(outcomes.skip_reason(report), output.MAX_OUTPUT_KEPT)
        return phase

    def file_report(self, report: pytest.CollectReport) -> FileReport:
        self.begin_test()
        self.test_failed = report.failed
        text = self._bound(report) if report.failed else outcomes.skip_reason(report)
        if report.failed:
            text += "\n" + "".join(output.section(*each) for each in report.sections)
        return FileReport(report.nodeid, report.failed, text.strip(), self._serialise(report))

    def _bound(self, report: outcomes.Report) -> str:
        """Clips the report's long texts, and returns its traceback."""
        report.sections = [(title, self._clip(title, text)) for title, text in report.sections]
        if not _went_wrong(report):
            return ""
        whole = report.longreprtext
        text = output.clip(whole, output.MAX_TRACEBACK_KEPT, self._log_dir)
        if text is not whole:
            report.longrepr = text
        return text

    def _clip(self, title: str, text: str) -> str:
        if not self.test_failed or len(text) <= output.MAX_OUTPUT_KEPT:
            return output.clip(text, output.MAX_OUTPUT_KEPT)
        if title not in self._spilled:  # Each later phase repeats the earlier ones' sections.
            self._spilled[title] = output.clip(text, output.MAX_OUTPUT_KEPT, self._log_dir)
        return self._spilled[title]

    def _serialise(self, report: outcomes.Report) -> dict[str, Any]:
        config = self._config
        data: dict[str, Any] = plain(
            config.hook.pytest_report_to_serializable(config=config, report=report)
        )
        return data
