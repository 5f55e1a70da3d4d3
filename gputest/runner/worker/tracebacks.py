"""Makes a failure lead with the user's own line, and folds libraries' frames away."""

import linecache
import os
import sysconfig
import traceback
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import Any

import pytest

import gputest
from gputest.plugin import outcomes
from gputest.private import pytest_names
from gputest.quantities import plural
from gputest.records.model import Cause, Site
from gputest.toolchains import registry
from gputest.toolchains.protocol import Refusal

_NOT_INSTALLED = (sysconfig.get_path("stdlib"), os.path.dirname(gputest.__file__) + os.sep, "<")
_INSTALLED = "-packages" + os.sep
_LONGEST_SOURCE = 200


def site_at(file: str, line: int, root: Path) -> Site:
    source = linecache.getline(file, line).strip()[:_LONGEST_SOURCE]
    return Site(_from(root, file), line, source)


def _from(root: Path, file: str) -> str:
    if _INSTALLED in file:
        return file.rpartition(_INSTALLED)[2]
    return file.removeprefix(os.path.join(root, "")) if root != root.parent else file


def _is_own(file: str, test_file: Path) -> bool:
    """An installed suite, as the bundled ones are, owns its package."""
    if _INSTALLED in file:
        folder, _, inside = file.rpartition(_INSTALLED)
        return test_file.is_relative_to(folder + _INSTALLED + inside.split(os.sep)[0])
    return not file.startswith(_NOT_INSTALLED)


class Tracebacks:
    def __init__(self, config: pytest.Config) -> None:
        self._root = config.rootpath
        asked = config.getoption("tbstyle", "auto") != "auto" or config.getoption(
            "fulltrace", False
        )
        self._folds = not asked
        self._shows_locals = config.getoption("showlocals", False)

    # Inside `Faults`, which has yet to find the cause, and outside all that may change the outcome.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        if call.excinfo is None:
            return (yield)
        error, folded = call.excinfo.value, list[Any]()

        def narrow(entries: Any) -> Any:
            own = entries.filter(lambda each: _is_own(str(each.path), item.path))
            folded.extend(each for each in entries if own and each not in own)
            return own or type(entries)(each.with_repr_style("short") for each in entries[-1:])

        with pytest_names.filtering_tracebacks(item, narrow if self._folds else lambda each: each):
            report = yield
        observed = outcomes.observation_on(report)
        if report.failed and observed.cause in (None, Cause.COMPILE_ERROR):
            frames = traceback.extract_tb(error.__traceback__)
            own = [each for each in frames if _is_own(each.filename, item.path)]
            own = [each for each in own if not each.name.startswith("pytest_")] or own
            refusal = registry.refusal_in(error)
            places = [*(refusal.places if refusal else ())]
            places += [(each.filename, each.lineno or 0) for each in reversed(own)]
            observed.site = site_at(*places[0], self._root) if places else None
            if refusal and refusal.places and self._folds and not self._shows_locals:
                report.longrepr = self._of_a_refusal(error, refusal, reversed(own))
            elif folded and hasattr(report.longrepr, "chain"):
                self._say_what_is_folded(report, folded)
        return report

    def _of_a_refusal(
        self, error: BaseException, refusal: Refusal, frames: Iterable[traceback.FrameSummary]
    ) -> str:
        """From the kernel's line outward."""
        places = [(*place, "the kernel") for place in refusal.places]
        places += [(each.filename, each.lineno or 0, each.name) for each in frames]
        lines = [f"{type(error).__name__}: {refusal.reason}"]
        for file, line, name in places:
            site = site_at(file, line, self._root)
            lines += [f"{site.file}:{line}: in {name}", f"    {site.source}"]
        return "\n".join(
            [*lines, *filter(None, [refusal.details]), *getattr(error, "__notes__", ())]
        )

    def _say_what_is_folded(self, report: Any, folded: list[Any]) -> None:
        last = site_at(str(folded[-1].path), folded[-1].lineno + 1, self._root)
        count = plural(len(folded), "library frame")
        text = f"[{count} folded, down to {last.file} line {last.line}. --tb=long shows all.]"
        shown = report.longrepr.chain[-1][0]
        shown.extraline = "\n".join(filter(None, [shown.extraline, text]))
