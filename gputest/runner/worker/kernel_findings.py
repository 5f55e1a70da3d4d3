"""Puts what the interpreter found in a kernel into the report of the test that launched it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pytest

from gputest.interpreter.findings import Deadlock, DeviceAssert, KernelFault, OutsideArray
from gputest.plugin import outcomes
from gputest.records.model import Cause, Hazard, Site
from gputest.runner.worker.tracebacks import site_at

_CAUSES = {OutsideArray: Cause.SANITIZER, DeviceAssert: Cause.DEVICE_FAULT, Deadlock: Cause.TIMEOUT}
_MOST_HAZARDS = 20


def shortened(text: str, root: Path) -> str:
    """With the project's files named from its root."""
    return text.replace(os.path.join(root, ""), "") if root != root.parent else text


def add_hazards(report: pytest.TestReport, hazards: Sequence[Hazard], root: Path) -> None:
    outcomes.observation_on(report).hazards = tuple(
        replace(each, file=shortened(each.file, root), message=shortened(each.message, root))
        for each in hazards[:_MOST_HAZARDS]
    )


def fail_for_fault(report: pytest.TestReport, fault: KernelFault, root: Path) -> None:
    """Also if the test caught it, or was expected to fail: a GPU would not have gone on."""
    text = shortened(str(fault), root)
    _fail(report, _CAUSES[type(fault)], text.partition("\n")[0], text)
    outcomes.observation_on(report).site = site_at(fault.site.file, fault.site.line, root)


def fail_for_hazards(report: pytest.TestReport) -> bool:
    hazards = outcomes.observation_on(report).hazards
    if hazards and not report.failed:
        text = "\n".join(map(str, hazards))
        _fail(report, Cause.SANITIZER, f"Hazard: {hazards[0].headline}", text)
        outcomes.observation_on(report).site = Site(
            hazards[0].file, hazards[0].line, hazards[0].source
        )
    return bool(hazards)


def _fail(report: pytest.TestReport, cause: Cause, headline: str, text: str) -> None:
    observed = outcomes.observation_on(report)
    observed.cause, observed.headline, observed.compiled = cause, headline, False
    outcomes.fail(report, f"{text}\n\n{report.longreprtext if report.failed else ''}".strip())
