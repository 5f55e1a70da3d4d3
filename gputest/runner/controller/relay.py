"""Tells the controller's pytest hooks each test's final result, for JUnit, `--lf` and plugins."""

import pkgutil
import sys
import warnings
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, Literal
from xml.etree import ElementTree

import pytest

from gputest.debug import log_swallowed, swallow
from gputest.private import pytest_names
from gputest.records.model import Cause, Outcome, Problem, Result
from gputest.runner.controller import allure
from gputest.runner.protocol import messages

_OWN_HOOKS = ("_pytest.", "gputest.")


class Relay:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._hook = config.hook
        self._index: dict[str, int] = {}
        self._crashes: dict[str, pytest.TestReport] = {}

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

    def collected(self, ids: Sequence[str]) -> None:
        self._index = {nodeid: at for at, nodeid in enumerate(ids)}

    def crash(self, result: Result, node: Any) -> bool:
        """Returns whether a plugin, such as pytest-rerunfailures, wants the test run again."""
        report = _made_up(result.nodeid, "failed", result.message, result.duration)[1]
        report.node, again = node, list[str]()  # type: ignore[attr-defined]
        scheduler = SimpleNamespace(config=self._config, mark_test_pending=again.append)
        self._hook.pytest_handlecrashitem(crashitem=result.nodeid, report=report, sched=scheduler)
        if again and not report.failed:
            self._log([report], result, node)
        else:
            report.outcome, self._crashes[result.nodeid] = "failed", report
        return bool(again)

    def test(self, result: Result, phases: Sequence[messages.PhaseEnded], node: Any) -> None:
        reports = [self._revive(phase.data) for phase in phases]
        told_in_full = any(each.failed for each in reports) and phases[-1].when == "teardown"
        crash = self._crashes.pop(result.nodeid, None)
        died = result.cause in (Cause.CRASH, Cause.TIMEOUT)
        if result.outcome.is_bad and (died or not told_in_full):
            properties = reports[-1].user_properties if reports else []
            reports = _made_up(result.nodeid, "failed", result.message, result.duration)
            reports[1] = crash if died and crash else reports[1]
            reports[-1].user_properties = properties
            if died and not any(phase.when in ("teardown", "???") for phase in phases):
                allure.report_death(self._config, result)
        if result.outcome in (Outcome.FLAKY, Outcome.INTERPRETED):
            reports[-1].user_properties.append(("gputest_outcome", str(result.outcome)))
        reports[-1].user_properties += [("failed_subtest", label) for label in result.subtests]
        self._log(reports, result, node)

    def _log(self, reports: Sequence[Any], result: Result, node: Any) -> None:
        """Each try that a plugin has made begins and ends, as it did in the worker."""
        place = {"nodeid": reports[0].nodeid, "location": reports[0].location}
        run = node.workerinput["testrunuid"] if node else None
        self._hook.pytest_runtest_logstart(**place)
        was_set_up = False
        for report in reports:
            if report.when == "setup" and was_set_up:
                self._hook.pytest_runtest_logfinish(**place)
                self._hook.pytest_runtest_logstart(**place)
            was_set_up |= report.when == "setup"
            report.node, report.worker_id = node, result.worker
            report.item_index, report.testrun_uid = self._index.get(result.nodeid), run
            self._hook.pytest_runtest_logreport(report=report)
        self._hook.pytest_runtest_logfinish(**place)

    def internal_error(self, text: str) -> None:
        """A worker's, for the hooks of plugins. Our own reports have it as a problem."""
        hooks = self._hook.pytest_internalerror.get_hookimpls()
        own = [each.plugin for each in hooks if each.function.__module__.startswith(_OWN_HOOKS)]
        try:
            raise AssertionError(text)
        except AssertionError:
            excinfo = pytest.ExceptionInfo.from_current()
        hook = self._config.pluginmanager.subset_hook_caller("pytest_internalerror", own)
        hook(excrepr=excinfo.getrepr(), excinfo=excinfo)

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
    location = (file, None, name.replace("::", "."))
    return [
        pytest.TestReport(nodeid, location, {}, "passed", None, "setup"),
        pytest.TestReport(nodeid, location, {}, outcome, longrepr, "call", duration=duration),
        pytest.TestReport(nodeid, location, {}, "passed", None, "teardown"),
    ]
