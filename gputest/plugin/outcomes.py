"""Changes the outcome of one of pytest's reports, in a form that every plugin understands."""

from dataclasses import asdict, dataclass
from typing import Any

import pytest

from gputest.records.codec import decode
from gputest.records.model import Cause, Hazard, Site

Report = pytest.TestReport | pytest.CollectReport

#: Where a report carries its `Observation` from the hook that makes it to the one that logs it.
_OBSERVATION = "gputest_observation"


@dataclass
class Observation:
    """What gputest saw in a phase that pytest's report does not say."""

    cause: Cause | None = None
    headline: str = ""
    site: Site | None = None
    compiled: bool = False
    interpreted: bool = False
    hazards: tuple[Hazard, ...] = ()
    gpu_unavailable: bool = False
    compiler_missing: bool = False
    by_sanitizer: bool = False


def observation_on(report: pytest.TestReport) -> Observation:
    observed: Observation = report.__dict__.setdefault(_OBSERVATION, Observation())
    return observed


def make_portable(report: pytest.TestReport) -> None:
    """For a plugin that sends reports between processes, and knows only built-in types."""
    if _OBSERVATION in report.__dict__:
        report.__dict__[_OBSERVATION] = asdict(observed := report.__dict__[_OBSERVATION])
        report.__dict__[_OBSERVATION]["cause"] = observed.cause and observed.cause.value


def take_observation(report: pytest.TestReport) -> Observation:
    observed: Observation | dict[str, Any] = report.__dict__.pop(_OBSERVATION, Observation())
    return decode(Observation, observed) if isinstance(observed, dict) else observed


def fail(report: Report, text: str) -> None:
    report.outcome, report.longrepr = "failed", text
    report.__dict__.pop("wasxfail", None)


def skip(report: Report, reason: str) -> None:
    file, line, _ = getattr(report, "location", None) or (report.nodeid, 0, "")
    report.outcome, report.longrepr = "skipped", (file, (line or 0) + 1, f"Skipped: {reason}")
    report.__dict__.pop("wasxfail", None)


def skip_reason(report: Report) -> str:
    text = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr
    return str(text or "").removeprefix("Skipped: ")
