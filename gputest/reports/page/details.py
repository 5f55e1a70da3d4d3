"""Messages and repro lines, in chunks that the page unpacks only when it needs them."""

from collections.abc import Sequence
from typing import NamedTuple

from gputest.records.model import Record, Result
from gputest.reports.page.sheets import SheetCase
from gputest.reports.repro import repro_line

_CHUNK_CHARACTERS = 400_000


class Detail(NamedTuple):
    """data.js reads these in order."""

    message: str
    repro: str | None
    last_passed: str | None
    phase: str | None
    signal: str | None
    #: The worker, cause and message of each earlier try.
    attempts: tuple[tuple[str | None, str | None, str], ...]
    site: str | None
    stress: str | None


class Details:
    def __init__(self, record: Record, cases: Sequence[SheetCase]) -> None:
        self.chunks: list[list[Detail]] = []
        #: The number of each chunk's first detail.
        self.starts: list[int] = []
        self._numbers: dict[Detail, int] = {}
        self._room = 0
        #: For each case, or -1 where there is nothing to say.
        self.numbers = [self._add(_detail(record, case.result)) for case in cases]

    def _add(self, detail: Detail | None) -> int:
        if detail is None:
            return -1
        if detail not in self._numbers:
            if self._room <= 0:
                self.chunks.append([])
                self.starts.append(len(self._numbers))
                self._room = _CHUNK_CHARACTERS
            self._room -= len(detail.message) + len(detail.repro or "")
            self._room -= sum(len(message) for *_, message in detail.attempts)
            self.chunks[-1].append(detail)
            self._numbers[detail] = len(self._numbers)
        return self._numbers[detail]


def _detail(record: Record, result: Result | None) -> Detail | None:
    if result is None:
        return None
    is_listed = result.outcome.went_wrong
    hazards = (f"Hazard: {each}" for each in result.hazards if str(each) not in result.message)
    message = "\n\n".join(filter(None, [result.message, *hazards]))
    if not (is_listed or message or result.attempts):
        return None
    return Detail(
        message,
        repro_line(record, result) if is_listed else None,
        result.last_passed,
        result.phase,
        result.signal,
        tuple((each.worker, each.cause, each.message) for each in result.attempts),
        str(result.site) if result.site else None,
        "{:,} of {:,} rounds".format(*result.stress) if result.stress else None,
    )
