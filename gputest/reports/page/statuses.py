"""What became of a case: its outcome, or why it was left out. Each has a sign besides a colour."""

from typing import NamedTuple

from gputest.records.model import Outcome
from gputest.reports.header import WHY_LEFT_OUT


class Status(NamedTuple):
    label: str
    sign: str
    #: Names a colour in theme.css.
    tone: str


#: The gravest first: where several cases share a pixel, the first of these shows.
OUTCOMES = {
    Outcome.FAILED: Status("failed", "\N{MULTIPLICATION X}", "bad"),
    Outcome.ERROR: Status("error", "!", "bad"),
    Outcome.FLAKY: Status("flaky", "~", "flaky"),
    Outcome.NOT_RUN: Status("not run", "?", "missing"),
    Outcome.XPASSED: Status("xpassed", "X", "skipped"),
    Outcome.PASSED: Status("passed", "\N{CHECK MARK}", "passed"),
    Outcome.INTERPRETED: Status("interpreted", "i", "interpreted"),
    Outcome.COMPILED: Status("compiled", "c", "compiled"),
    Outcome.XFAILED: Status("xfailed", "x", "skipped"),
    Outcome.SKIPPED: Status("skipped", "s", "skipped"),
}
_SIGNS = {
    "sample": "\N{MIDDLE DOT}",
    "lane": "L",
    "filter": "F",
    "shard": "S",
    "budget": "B",
    "unchanged": "=",
}


def left_out(why: str) -> Status:
    return Status(WHY_LEFT_OUT.get(why, f"left out: {why}"), _SIGNS.get(why, "-"), "left")
