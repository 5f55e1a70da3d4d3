"""What only an audit tells: the kernels that no test launched, and the hungriest tests."""

from collections.abc import Callable

from gputest.nodeids import split_id
from gputest.quantities import format_size, plural
from gputest.records.model import Record, Result
from gputest.reports.debt import show_lines
from gputest.reports.screen import Screen

_HUNGRIEST = 3


def unlaunched_in(record: Record) -> list[str]:
    return [kernel for kernel, was_launched in record.kernels.items() if not was_launched]


def show_audit(screen: Screen, record: Record) -> None:
    if (unlaunched := unlaunched_in(record)) and record.complete:
        count = f"{len(unlaunched):,} of the {plural(len(record.kernels), 'kernel')}"
        screen.line(("Unlaunched", "bold"), f" No test here launched {count} that were imported:")
        show_lines(screen, unlaunched)
    _show_hungriest(screen, record, "GPU", lambda each: each.gpu_memory or 0)
    _show_hungriest(screen, record, "host", lambda each: each.host_memory or 0)


def _show_hungriest(
    screen: Screen, record: Record, where: str, peak: Callable[[Result], int]
) -> None:
    """One case for each test."""
    by_test = {
        split_id(each.nodeid)[0]: each for each in sorted(filter(peak, record.tests), key=peak)
    }
    if most := sorted(by_test.values(), key=peak, reverse=True)[:_HUNGRIEST]:
        screen.line((f"Most {where} memory", "bold"))
        show_lines(screen, [f"{format_size(peak(each))}  {each.nodeid}" for each in most])
