"""A run's summary in Markdown. Whatever a test or a record wrote is inside a code block."""

import io
import re
from collections.abc import Iterator

from gputest.quantities import format_duration, plural
from gputest.records.model import Outcome, Record, Result
from gputest.reports.header import sampling_of
from gputest.reports.repro import repro_line
from gputest.reports.screen import Screen, harmless
from gputest.reports.shared_errors import shared_errors
from gputest.reports.summary import (
    FAILURES_IN_FULL,
    counts_in_words,
    is_a_pass,
    show_findings,
    show_hazards,
    show_unchecked,
)

_LONGEST_MESSAGE = 8000
_ROOM_FOR_THE_END = 100


def code_block(text: str, language: str = "text") -> str:
    text = harmless(text)
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text}\n{fence}\n\n"


def shortened(text: str, limit: int) -> str:
    """Its start and its end."""
    half = max(1, (limit - 7) // 2)
    return text if len(text) <= limit else f"{text[:half]}\n[...]\n{text[-half:]}"


def title_of(result: Result) -> str:
    where = f" on {result.arch}" if result.arch else ""
    cause = f" ({result.cause})" if result.cause else ""
    return f"{result.outcome.upper()} {result.nodeid}{where}{cause}"


def markdown_of(record: Record, max_bytes: int) -> str:
    """Whole entries only, so that no repro line is cut and no block left open."""
    room, kept, left_out = max_bytes - _ROOM_FOR_THE_END, [], 0
    for entry in _entries(record):
        if (size := len(entry.encode())) <= room:
            kept.append(entry)
            room -= size
        else:
            left_out += 1
    if kept and left_out:
        kept.append(f"There is no room for {left_out:,} more. The record has them all.\n\n")
    return "".join(kept)


def _entries(record: Record) -> Iterator[str]:
    verdict = "passed" if is_a_pass(record.counts()) else "found no failures"
    if record.exit_code != 0:
        verdict = f"failed with exit code {record.exit_code}"
    yield f"\n### gputest {verdict}: {counts_in_words(record.counts())}\n\n"
    yield code_block(shortened("\n".join(_facts(record)), _LONGEST_MESSAGE))
    show_findings(Screen(findings := io.StringIO()), record)
    show_unchecked(Screen(findings), record)
    show_hazards(Screen(findings), record)
    if text := findings.getvalue().strip():
        yield code_block(shortened(text, _LONGEST_MESSAGE))
    for problem in record.problems:
        yield code_block(shortened(f"ERROR {problem.message}", _LONGEST_MESSAGE))
    listed = [each for each in record.tests if each.outcome.is_bad]
    listed += [each for each in record.tests if each.outcome is Outcome.FLAKY]
    for index, shared in enumerate(shared_errors(record, listed)):
        result = shared.cases[0]
        lines = [title_of(result), result.headline, *[f"at {result.site}"] * bool(result.site)]
        entry = code_block("\n".join([*lines, *shared.lines]))
        entry += code_block(repro_line(record, result), "sh")
        if index < FAILURES_IN_FULL:
            details = code_block(shortened(result.message, _LONGEST_MESSAGE))
            entry += f"<details><summary>Details</summary>\n\n{details}</details>\n\n"
        yield f"---\n\n{entry}"


def _facts(record: Record) -> Iterator[str]:
    shard = f", shard {record.shard}" if record.shard else ""
    yield f"{record.command}{shard}: lane {record.lane}, {sampling_of(record)}"
    archs, duration = ", ".join(record.arch), format_duration(record.duration)
    if record.gpu:
        yield f"{duration} on {archs}"
    elif record.about_gpus:
        yield f"Nothing ran on a GPU (targets: {archs})."
    if deselected := sum(record.deselected.values()):
        yield f"{plural(deselected, 'case')} deselected"
    yield from filter(None, [record.stop_reason, *record.notes])
