"""Coverage debt, on the terminal."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from gputest.debug import swallow
from gputest.history.debt import SUGGESTED_SAMPLE
from gputest.nodeids import split_id
from gputest.quantities import format_duration, plural
from gputest.records.findings import NO_GPU, ArchDebt, Debt, Saving
from gputest.records.model import Record
from gputest.reports.header import arch_label
from gputest.reports.screen import Screen
from gputest.selection.cases import LeftOut

_SHOWN = 8


def show_by_test(screen: Screen, nodeids: Collection[str]) -> None:
    """A few cases by name, or else the tests with most of them."""
    counts = Counter(split_id(nodeid)[0] for nodeid in nodeids)
    lines = [
        f"{test} ({plural(count, 'case')})" if "::" in test else test
        for test, count in counts.most_common()
    ]
    show_lines(screen, list(nodeids) if len(nodeids) <= _SHOWN else lines)


def show_lines(screen: Screen, lines: Sequence[str]) -> None:
    for line in lines[:_SHOWN]:
        screen.line("    ", line, whole=True)
    if len(lines) > _SHOWN:
        screen.line(f"    ... and {len(lines) - _SHOWN:,} more in the record")


def show_debt(screen: Screen, record: Record, debt: Debt) -> None:
    screen.line(("Coverage debt", "bold"), f" (stale after {format_duration(debt.max_age)})")
    screen.line(f"  {scope_of(record, debt)}")
    for owed in debt.archs:
        _show_arch(screen, owed)
    if debt.always_skipped:
        kinds = Counter("case" if "::" in each else "whole file" for each in debt.always_skipped)
        count = " and ".join(plural(number, kind) for kind, number in kinds.items())
        screen.line(f"  Skipped on every architecture seen: {count}")
        show_by_test(screen, debt.always_skipped)
    for lane, runs in debt.rotation.items():
        screen.line(
            f"  The {lane} lane's rotation needs {plural(runs, 'run')} to reach every case."
        )
    _show_savings(screen, "Mark these slow", debt.should_be_slow)
    _show_savings(screen, f"Mark these sample(n={SUGGESTED_SAMPLE})", debt.should_be_sampled)
    screen.line()


def _show_arch(screen: Screen, owed: ArchDebt) -> None:
    where = "With no GPU" if owed.arch == NO_GPU else arch_label(owed.arch)
    counts = f"{len(owed.never_run):,} never run, {len(owed.stale):,} stale"
    style = "yellow" if owed.never_run or owed.stale else "green"
    screen.line(f"  {where}: ", (counts, style), f", of {plural(owed.cases, 'case')}")
    if owed.never_run:
        screen.line("  Never run:")
        show_by_test(screen, owed.never_run)
    if owed.stale:
        screen.line(f"  Stale, the oldest since {min(owed.stale.values())}:")
        show_by_test(screen, owed.stale)
    if owed.failing:
        screen.line("  Failing:")
        show_lines(screen, [_failure(*each) for each in owed.failing.items()])


def _failure(nodeid: str, commit: str | None) -> str:
    return f"{nodeid} ({f'last passed at {commit[:12]}' if commit else 'no pass is on record'})"


def _show_savings(screen: Screen, advice: str, savings: Sequence[Saving]) -> None:
    if savings:
        screen.line(f"  {advice}, to save in each fast run:")
        show_lines(
            screen,
            [
                f"{format_duration(each.seconds)}  {each.test} ({plural(each.cases, 'case')})"
                for each in savings
            ],
        )


def scope_of(record: Record, debt: Debt) -> str:
    """Debt says nothing of any other case."""
    when = record.started[:10]
    with swallow(ValueError, OverflowError, OSError):
        when = f"{datetime.fromtimestamp(debt.as_of, UTC):%Y-%m-%d}" if debt.as_of else when
    narrowed = "" if record.whole_lane else ", within this run's paths and filters"
    words = [f"Checked{f' on {when}' * bool(when)}: lane {record.lane}{narrowed}."]
    checked = set(record.cases_in_scope())
    for why, where in ((LeftOut.LANE, "in another lane"), (LeftOut.FILTER, "filtered out")):
        if unchecked := set(record.left_out.get(why, ())) - checked:
            words.append(f"Not checked: {plural(len(unchecked), 'case')} {where}.")
    return " ".join(words)
