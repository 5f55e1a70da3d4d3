"""Sorts every case onto a sheet: its test's if it has parameters, and else its file's."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, repeat

from gputest.nodeids import split_id, unescaped
from gputest.records.findings import NO_GPU
from gputest.records.model import Outcome, Record, Result
from gputest.reports.page import statuses
from gputest.reports.page.layout import Axis, Layout, lay_out
from gputest.selection.grids import Grid

_VERDICTS: tuple[Outcome, ...] = (Outcome.FAILED, Outcome.ERROR, Outcome.FLAKY, Outcome.PASSED)
_VERDICTS += (Outcome.INTERPRETED, Outcome.COMPILED)


@dataclass(slots=True)
class SheetCase:
    #: Its node id is the title and then the name.
    title: str
    name: str
    status: statuses.Status
    #: Only in a record that joins several architectures.
    arch: str | None
    result: Result | None = None


@dataclass
class Sheet:
    title: str
    cases: list[SheetCase]
    layout: Layout


def sheets_of(record: Record) -> list[Sheet]:
    """Those with most failures first, and those in which nothing ran last."""
    groups = defaultdict(list)
    for case in _cases(record):
        # A grid lacks the cases that were filtered out, so those get a sheet of their own.
        is_in_grid = case.title in record.grids and case.name in record.grids[case.title].cases
        groups[case.title, is_in_grid].append(case)
    sheets = [
        Sheet(title, cases, _layout(cases, record.grids[title] if is_in_grid else None))
        for (title, is_in_grid), cases in groups.items()
    ]
    return sorted(sheets, key=_urgency)


def _urgency(sheet: Sheet) -> tuple[int, int, bool]:
    tones = Counter(case.status.tone for case in sheet.cases)
    return -tones["bad"], -tones["flaky"], tones["left"] == len(sheet.cases)


def _cases(record: Record) -> Iterator[SheetCase]:
    is_by_arch = any(result.arch for result in record.tests)
    archs: dict[str | None, set[str]] = defaultdict(set)
    for result in record.tests:
        arch = (result.arch or NO_GPU) if is_by_arch else None
        archs[arch].add(result.nodeid)
        yield SheetCase(*_split(result.nodeid), statuses.OUTCOMES[result.outcome], arch, result)
    reasons = defaultdict(list)
    for why, nodeids in record.left_out.items():
        status = statuses.left_out(why)
        for nodeid in nodeids:
            reasons[nodeid].append(status)
    # A merged record lists a case once for each architecture that left it out.
    for nodeid, whys in reasons.items():
        lacking = [arch for arch, ran in archs.items() if nodeid not in ran] if archs else [None]
        for arch, status in zip(lacking, chain(whys, repeat(whys[-1])), strict=False):
            yield SheetCase(*_split(nodeid), status, arch)


def _split(nodeid: str) -> tuple[str, str]:
    test, case = split_id(nodeid)
    if case:
        return test, case
    file, colons, name = nodeid.partition("::")
    return file, colons + name


def _layout(cases: list[SheetCase], grid: Grid | None) -> Layout:
    axes = (grid and _parameters(cases, grid)) or [_names(cases)]
    if cases[0].arch:
        axes.insert(0, _axis("GPU", (case.arch or "" for case in cases)))
    failed = {
        at: case.result.outcome.is_bad
        for at, case in enumerate(cases)
        if case.result and case.result.outcome in _VERDICTS
    }
    return lay_out(axes, failed, len(cases))


def _parameters(cases: list[SheetCase], grid: Grid) -> list[Axis] | None:
    """None if the grid contradicts itself."""
    points = [grid.cases[case.name] for case in cases]
    if any(len(point) != len(grid.axes) for point in points):
        return None
    pairs = zip(grid.axes.items(), zip(*points, strict=True), strict=True)
    axes = [Axis(name, values, picks) for (name, values), picks in pairs]
    fits = all(0 <= min(axis.picks) <= max(axis.picks) < len(axis.values) for axis in axes)
    return axes if fits else None


def _names(cases: list[SheetCase]) -> Axis:
    if cases[0].name.startswith("["):
        return _axis("case", (unescaped(case.name[1:-1]) for case in cases))
    return _axis("test", (case.name.removeprefix("::") or case.title for case in cases))


def _axis(name: str, labels: Iterable[str]) -> Axis:
    numbers: dict[str, int] = {}
    picks = [numbers.setdefault(label, len(numbers)) for label in labels]
    return Axis(name, list(numbers), picks)
