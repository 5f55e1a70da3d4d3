"""On GitHub Actions: annotations, and the step's summary."""

import contextlib
import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from gputest.nodeids import file_of
from gputest.records.model import Outcome, Problem, Record
from gputest.reports import markdown
from gputest.reports.locations import Location, locate
from gputest.reports.repro import repro_line
from gputest.reports.screen import Screen, harmless, without_commands
from gputest.reports.shared_errors import SharedError, shared_errors

#: GitHub's limits: for each level in one step, in UTF-16 units, and for one step's file.
MAX_ANNOTATIONS = 10
MAX_MESSAGE = 4096
MAX_SUMMARY_BYTES = 1 << 20
_MAX_TITLE = 255


def is_wanted() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true" and os.environ.get("GPUTEST_GITHUB") != "0"


@contextlib.contextmanager
def commands_paused(screen: Screen) -> Iterator[None]:
    """For while tests may write to the log themselves, as under -s."""
    token = secrets.token_hex(16) if os.environ.get("GITHUB_ACTIONS") == "true" else None
    if token:
        screen.raw(f"::stop-commands::{token}\n")
    try:
        yield
    finally:
        if token:
            screen.raw(f"\n::{token}::\n")


def report_run(screen: Screen, record: Record, warn: Callable[[str], None]) -> None:
    # A task of a Slurm array inherits the step's variables, and the step reports for it.
    if not is_wanted() or (record.shard and "SLURM_ARRAY_TASK_ID" in os.environ):
        return
    failures = [each for each in record.tests if each.outcome.is_bad]
    flaky = [each for each in record.tests if each.outcome is Outcome.FLAKY]
    errors: list[Problem | SharedError] = [*record.problems, *shared_errors(record, failures)]
    commands = [*_annotations("error", record, errors)]
    commands += _annotations("warning", record, shared_errors(record, flaky))
    if record.exit_code and not errors:
        reasons = [record.stop_reason, *record.notes, f"The exit code is {record.exit_code}."]
        commands.append(_command("error", "gputest", "\n".join(filter(None, reasons))))
    if commands:  # The live view, or a test under -s, may have left a line unfinished.
        screen.raw("".join(["\n", *commands]))
    _add_to_summary(lambda room: markdown.markdown_of(record, room), warn)


def report_refusal(screen: Screen, title: str, reason: str, warn: Callable[[str], None]) -> None:
    """For a command that ends with no record."""
    if is_wanted():
        screen.raw(_command("error", title, reason))
        text = f"\n### {title}\n\n{markdown.code_block(reason)}"
        _add_to_summary(lambda room: text if len(text.encode()) <= room else "", warn)


def _annotations(
    level: str, record: Record, found: Sequence[Problem | SharedError]
) -> Iterator[str]:
    checkout = Path(os.environ.get("GITHUB_WORKSPACE") or ".")
    shown = found if len(found) <= MAX_ANNOTATIONS else found[: MAX_ANNOTATIONS - 1]
    for each in shown:
        if isinstance(each, SharedError):
            result = each.cases[0]
            title, message = markdown.title_of(result), result.message
            ending = "\n".join([*each.lines, repro_line(record, result)])
            file, site = file_of(result.target or result.nodeid), result.site
        else:
            title, message, ending = each.message.partition("\n")[0], each.message, ""
            file, site = title.partition(" cannot be collected")[0], None
        yield _command(level, title, message, ending, locate(message, file, checkout, site))
    if rest := len(found) - len(shown):
        yield _command(level, "gputest", f"And {rest:,} more. The step's summary lists them.")


def _command(
    level: str, title: str, message: str, ending: str = "", location: Location | None = None
) -> str:
    """`ending` comes whole or not at all."""
    message, ending = _plain(message), _plain(f"\n\n{ending}" if ending else "")
    if _units(ending) > MAX_MESSAGE // 2:
        ending = ""
    limit = room = MAX_MESSAGE - _units(ending)
    while _units(data := without_commands(markdown.shortened(message, limit))) > room:
        limit = limit * 3 // 4
    properties = {"title": _plain(title)[:_MAX_TITLE]}
    if location is not None:
        properties["file"] = location.file
        properties |= {"line": str(location.line)} if location.line else {}
    listed = ",".join(
        f"{name}={_escaped(value).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in properties.items()
    )
    return f"::{level} {listed}::{_escaped(data + ending)}\n"


def _plain(text: str) -> str:
    """The runner writes an annotation's text back into the log."""
    return without_commands(harmless(text))


def _units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def _escaped(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _add_to_summary(text_for_room: Callable[[int], str], warn: Callable[[str], None]) -> None:
    """GitHub drops the whole of a summary that is too large."""
    if file := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(file, "a", encoding="utf-8") as summary:
                room = MAX_SUMMARY_BYTES - os.fstat(summary.fileno()).st_size
                summary.write(text_for_room(room))
        except OSError as error:
            warn(f"GITHUB_STEP_SUMMARY: cannot write {file} ({error.strerror}).")
