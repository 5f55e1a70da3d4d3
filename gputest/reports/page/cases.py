"""The cases as columns, sheet after sheet. A case's number is its place in every column."""

from collections.abc import Hashable, Iterable, Sequence

from gputest.records.model import Outcome, Record, Result
from gputest.reports.page import statuses
from gputest.reports.page.details import Details
from gputest.reports.page.sheets import Sheet
from gputest.reports.shared_errors import shared_errors


def cases_data(record: Record, sheets: Sequence[Sheet], details: Details) -> dict[str, object]:
    cases = [case for sheet in sheets for case in sheet.cases]
    results = [case.result for case in cases]
    present = dict.fromkeys(case.status for case in cases)
    known = [status for status in statuses.OUTCOMES.values() if status in present]
    order = {status: at for at, status in enumerate(dict.fromkeys([*known, *present]))}
    bad = (each for each in record.tests if each.outcome.is_bad)
    shared = [each for each in shared_errors(record, bad) if each.whose]
    error_of = {id(case): at for at, each in enumerate(shared, 1) for case in each.cases}
    return {
        "statuses": [status._asdict() for status in order],
        "sheets": list(map(_sheet_data, sheets)),
        "detailStarts": details.starts,
        "cases": {
            "name": [case.name for case in cases],
            "status": [order[case.status] for case in cases],
            "cell": [cell for sheet in sheets for cell in sheet.layout.cells],
            "detail": details.numbers,
            "duration": [microseconds(each.duration) if each else 0 for each in results],
            "compiling": [microseconds(each.compiling) if each else 0 for each in results],
            "arch": _numbered(case.arch for case in cases),
            "cause": _numbered(each and _cause(each) for each in results),
            "worker": _numbered(each and each.worker for each in results),
            "error": {
                "values": [None, *(each.lines for each in shared)],
                "picks": [error_of.get(id(each), 0) for each in results],
            },
            "ran": [int(_has_run(each)) for each in results],
            "gpuMemory": [_mebibytes(each.gpu_memory if each else 0) for each in results],
            "hostMemory": [_mebibytes(each.host_memory if each else 0) for each in results],
        },
    }


def _has_run(result: Result | None) -> bool:
    return result is not None and not result.was_skipped and result.outcome is not Outcome.NOT_RUN


def _mebibytes(size: int | None) -> int:
    return -(-(size or 0) >> 20)


def microseconds(seconds: float) -> int:
    return max(0, round(seconds * 1e6))


def _cause(result: Result) -> str | None:
    """The heading that it is listed under, among the failures."""
    if result.outcome is Outcome.FLAKY:
        return "flaky"
    if not result.outcome.is_bad:
        return None
    return (result.cause or "unknown cause").replace("_", " ")


def _numbered(column: Iterable[Hashable]) -> dict[str, object]:
    numbers: dict[Hashable, int] = {}
    picks = [numbers.setdefault(value, len(numbers)) for value in column]
    return {"values": list(numbers), "picks": picks}


def _sheet_data(sheet: Sheet) -> dict[str, object]:
    layout = sheet.layout
    return {
        "title": sheet.title,
        "count": len(sheet.cases),
        "fixed": layout.fixed,
        "rows": vars(layout.rows),
        "columns": vars(layout.columns),
    }
