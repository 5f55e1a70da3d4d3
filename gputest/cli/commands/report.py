"""`gputest report`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gputest.debug import log_swallowed
from gputest.errors import UsageError
from gputest.records.model import Command

if TYPE_CHECKING:
    from gputest.records.findings import Debt
    from gputest.records.model import Record
    from gputest.records.state import StateFolder


@click.command()
@click.argument("record_file", metavar="[RECORD]", required=False, type=click.Path(path_type=Path))
@click.option(
    "--html",
    "page_file",
    metavar="FILE",
    type=click.Path(path_type=Path, readable=False),
    help="Write the report as one page that works offline.",
)
def report(record_file: Path | None, page_file: Path | None) -> None:
    """Show a run's record again, by default the latest that is no repro."""
    from gputest.config import load_config
    from gputest.records.state import StateFolder, load_record
    from gputest.reports import summary
    from gputest.reports.screen import Screen
    from gputest.reports.whole import show_before_summary

    screen = Screen()
    if record_file is None:
        state = StateFolder(load_config(Path.cwd()).root)
        record_file, record = _latest_run(state)
    else:
        record = load_record(record_file)
    if page_file is None:
        show_before_summary(screen, record)
        summary.show_summary(screen, record, str(record_file))
    else:
        _write_page(record, record_file, page_file)
        screen.line(f"Wrote {os.path.abspath(page_file)}", whole=True)


def _latest_run(state: "StateFolder") -> tuple[Path, "Record"]:
    """A repro is one case of a run, and adds only its diagnosis to that."""
    from gputest.records.state import load_record

    repros: list[tuple[Path, Record]] = []
    for file in state.record_files():
        record = load_record(file)
        if record.command != Command.REPRO:
            failed = {each.nodeid for each in record.tests if each.outcome.went_wrong}
            found = (each.diagnosis for _, each in repros if each.diagnosis)
            record.diagnosis = next((each for each in found if each.nodeid in failed), None)
            return file, record
        repros.append((file, record))
    if not repros:
        raise UsageError(f"There is no record in {state.path}. Do a `gputest run`, or name one.")
    return repros[0]


def _write_page(record: "Record", record_file: Path, page_file: Path) -> None:
    from gputest.records.state import refuse_to_overwrite_record, replace_file
    from gputest.reports.page.document import page_of

    record.debt = record.debt or _debt_from_history(record)
    page = page_of(record)
    try:
        if page_file.exists() and page_file.samefile(record_file):
            raise UsageError(f"{page_file} is the record itself. Give --html another file.")
        refuse_to_overwrite_record(page_file, "--html")
        replace_file(page_file, page)
    except (OSError, RuntimeError) as error:  # The latter is Python 3.11's for a loop of links.
        why = error.strerror if isinstance(error, OSError) else error
        raise UsageError(
            f"The page cannot be written to {page_file}: {why}. Give --html another file."
        ) from None


def _debt_from_history(record: "Record") -> "Debt | None":
    from gputest.app.history_update import debt_for
    from gputest.config import load_config

    if record.command in (Command.BENCH, Command.REPRO):
        return None
    try:
        debt = debt_for(record, load_config(Path.cwd()))
    except UsageError:  # A record can be read in any folder, whatever its configuration.
        log_swallowed()
        return None
    # For a record from elsewhere, this history would claim that nothing in it has ever run.
    is_known = debt and any(len(each.never_run) < each.cases for each in debt.archs)
    return debt if is_known else None
