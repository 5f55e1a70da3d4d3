"""What a run would select, and why the rest is left out."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import asdict

from gputest.nodeids import split_id
from gputest.records.events import TestsSelected
from gputest.records.model import Record
from gputest.reports.header import WHY_LEFT_OUT, show_selection
from gputest.reports.screen import Screen

LIST_SCHEMA = 1
#: None without `--changed`.
WhyItRuns = Callable[[str], str | None]


def show_bare_ids(screen: Screen, selection: TestsSelected) -> None:
    """As they are typed in this folder, so that pytest's `@file` takes them back."""
    for test in selection.tests:
        screen.line(test.target, whole=True)


def show_listing(
    screen: Screen, record: Record, selection: TestsSelected, verbose: bool, why_it_runs: WhyItRuns
) -> None:
    screen.line()
    for test in selection.tests:
        remark = "  (failed before)" if test.failed_before else ""
        if reason := why_it_runs(test.id):
            remark = f"  ({reason})"
        if test.skip_reason is not None:
            remark = f"  (will be skipped: {test.skip_reason})"
        screen.line(test.id, (remark, "yellow"), whole=True)
    if selection.left_out:
        screen.line("\n", ("Left out" if verbose else "Left out (-v shows each case)", "bold"))
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    for nodeid, why in selection.left_out.items():
        reasons[nodeid if verbose else split_id(nodeid)[0]][WHY_LEFT_OUT[why]] += 1
    for name, counts in reasons.items():
        whys = (why if verbose else f"{count:,} {why}" for why, count in counts.items())
        screen.line((f"  {name}: {', '.join(whys)}", "dim"))
    screen.line()
    for file, reason in record.skipped_files.items():
        screen.field("Skipped", f"{file}: {reason}")
    for note in record.notes:
        screen.field("Note", note)
    show_selection(screen, record, workers=0)


def listing_as_data(
    record: Record, selection: TestsSelected | None, why_it_runs: WhyItRuns
) -> dict[str, object]:
    tests, left_out = (selection.tests, selection.left_out) if selection else ([], {})
    return {
        "schema": LIST_SCHEMA,
        "seed": record.seed,
        "lane": record.lane,
        "arch": record.arch,
        "gpu": record.gpu,
        "selected": [
            {
                "nodeid": test.id,
                "skip_reason": test.skip_reason,
                "failed_before": test.failed_before,
                "changed": why_it_runs(test.id),
            }
            for test in tests
        ],
        "left_out": [{"nodeid": nodeid, "reason": why} for nodeid, why in left_out.items()],
        "skipped_files": record.skipped_files,
        "problems": list(map(asdict, record.problems)),
    }
