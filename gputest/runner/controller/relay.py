"""Tells the controller's pytest hooks each test's final result, for JUnit, `--lf` and plugins."""

import pkgutil
import sys
import warnings
from collections.abc import Sequence
from typing import Any, Literal
from xml.etree import ElementTree

import pytest

from gputest.debug import log_swallowed, swallow
from gputest.private import pytest_names
from gputest.records.model import Cause, Outcome, Problem, Result
from gputest.runner.protocol import messages

_OWN_HOOKS = ("_pytest.", "gputest.")


class Relay:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._hook = config.hook

    def _revive(self, data: dict[str, Any]) -> Any:
        return self._hook.pytest_report_from_serializable(config=self._config, data=data)

    def file(self, report: messages.FileReport) -> None:
        self._hook.pytest_collectreport(report=self._revive(report.data))

    def warning(self, raised: messages.WarningRaised) -> None:
        category = self._category(raised.categories)
        message = warnings.WarningMessage(
            _instance_of(category, raised.text), category, raised.filename, raised.line
        )
        self._hook.pytest_warning_recorded.call_historic(
            kwargs={
                "warning_message": message,
                "when": raised.when,
                "nodeid": raised.nodeid,
                "location": None,
            }
        )

    def _category(self, names: Sequence[tuple[str, str]]) -> type[Warning]:
        """The real class or, if that cannot be had here, one of its name below its real bases."""
        # Importing a library takes seconds, and only a hook of the suite's could tell.
        hooks = self._hook.pytest_warning_recorded.get_hookimpls()
        may_import = any(not each.function.__module__.startswith(_OWN_HOOKS) for each in hooks)
        found = [_find_class(module, name, may_import) for module, name in names]
        if found[0] is not None:
            return found[0]
        (module, name), bases = names[0], tuple(filter(None, found))
        return type(name.rpartition(".")[2], bases, {"__module__": module})

    def test(self, result: Result, phases: Sequence[messages.PhaseEnded], node: Any) -> None:
        reports = [self._revive(phase.data) for phase in phases]
        told_in_full = any(each.failed for each in reports) and phases[-1].when == "teardown"
        died = result.cause in (Cause.CRASH, Cause.TIMEOUT)
        if result.outcome.is_bad and (died or not told_in_full):
            reports = _made_up(result.nodeid, "failed", result.message, result.duration)
        if result.outcome in (Outcome.FLAKY, Outcome.INTERPRETED):
            reports[-1].user_properties.append(("gputest_outcome", str(result.outcome)))
        nodeid, location = reports[0].nodeid, reports[0].location
        self._hook.pytest_runtest_logstart(nodeid=nodeid, location=location)
        for report in reports:
            report.node, report.worker_id = node, result.worker
            self._hook.pytest_runtest_logreport(report=report)
        self._hook.pytest_runtest_logfinish(nodeid=nodeid, location=location)

    def add_to_earlier_junit(self) -> None:
        """Keeps the suites that are in the file now, which pytest will write anew."""
        junit = pytest_names.junit_writer(self._config)
        if junit is None:
            return
        try:
            earlier = ElementTree.parse(junit.logfile)
        except (OSError, ElementTree.ParseError):
            log_swallowed()
            return

        def join() -> None:
            earlier.getroot().extend(ElementTree.parse(junit.logfile).getroot())
            earlier.write(junit.logfile, encoding="utf-8", xml_declaration=True)

        self._config.add_cleanup(join)

    def unfinished(self, not_run: Sequence[str], reason: str, problems: Sequence[Problem]) -> None:
        """JUnit must not look whole and green when the run was neither."""
        junit = pytest_names.junit_writer(self._config)
        if junit is None:
            return
        for nodeid in not_run:
            for report in _made_up(nodeid, "skipped", (nodeid, 0, f"Not run: {reason}"), 0.0):
                junit.pytest_runtest_logreport(report)
        texts = [problem.message for problem in problems] + [reason] * bool(not_run)
        if texts:
            junit.pytest_internalerror("\n\n".join(texts))


def _find_class(module: str, name: str, may_import: bool) -> type[Warning] | None:
    if not (may_import or module in sys.modules):
        return None
    try:
        found = pkgutil.resolve_name(f"{module}:{name}")
    except (Exception, pytest.skip.Exception):  # It is local, or only a worker's path has it.
        log_swallowed()
        return None
    return found if isinstance(found, type) and issubclass(found, Warning) else None


def _instance_of(category: type[Warning], text: str) -> Warning | str:
    with swallow(Exception):  # Its arguments may be other than a text.
        if str(instance := category(text)) == text:
            return instance
    return text


def _made_up(
    nodeid: str, outcome: Literal["failed", "skipped"], longrepr: Any, duration: float
) -> list[pytest.TestReport]:
    file, _, name = nodeid.partition("::")
    location = (file, None, name)
    return [
        pytest.TestReport(nodeid, location, {}, "passed", None, "setup"),
        pytest.TestReport(nodeid, location, {}, outcome, longrepr, "call", duration=duration),
        pytest.TestReport(nodeid, location, {}, "passed", None, "teardown"),
    ]
