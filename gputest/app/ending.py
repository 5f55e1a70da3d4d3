"""The end of a run, made here or elsewhere: its record is kept, learnt from and shown."""

import os
from collections.abc import Iterable
from pathlib import Path

from gputest.app.history_update import learn_from
from gputest.app.merged_coverage import CoverageOptions, conclude_coverage
from gputest.config import Config
from gputest.debug import swallow
from gputest.errors import UsageError
from gputest.history.memory import History
from gputest.quantities import plural
from gputest.records.failures import add_all, open_in
from gputest.records.findings import OpenFailures, Way
from gputest.records.model import Command, Objection, Record
from gputest.records.state import StateFolder, load_record, replace_file
from gputest.records.verdict import decide
from gputest.records.writer import RecordWriter
from gputest.reports import github, summary
from gputest.reports.junit import junit_of
from gputest.reports.screen import Screen
from gputest.reports.warning import warn
from gputest.selection.cases import LeftOut


def show_ending(
    screen: Screen,
    record: Record,
    file: Path | None,
    quiet: bool = False,
    shows_warnings: bool = True,
) -> None:
    as_typed = min(str(file), os.path.relpath(file), key=len) if file else None
    github.report_run(screen, record, warn)
    summary.show_summary(screen, record, as_typed, quiet, shows_warnings)


def keep_failures_of(files: Iterable[Path], config: Config) -> None:
    """Records that are no whole run clear nothing, but what failed in them did fail."""
    failures: OpenFailures = {}
    for file in files:
        with swallow(UsageError):  # The refusal names such a file.
            if (record := load_record(file)).runs[0].command != Command.BENCH:
                add_all(failures, open_in(record))
    History(StateFolder(config.root), warn).add(failures)


def conclude_merged(
    record: Record,
    config: Config,
    screen: Screen,
    report_json: Path | None,
    junitxml: Path | None,
    coverage: CoverageOptions | None = None,
    needs_open_failures: bool = False,
) -> int:
    state = StateFolder(config.root)
    conclude_coverage(record, coverage or CoverageOptions(), config.root, screen)
    learn_from(record, config, History(state, warn))
    _check_open_failures(record, needs_open_failures)
    writer = RecordWriter(record, state, report_json, warn)
    show_ending(screen, record, writer.finish())
    errors = [f"--report-json: {writer.copy_error}."] if writer.copy_error else []
    if junitxml is not None:
        try:
            replace_file(junitxml, junit_of(record))
        except OSError as error:
            errors.append(f"--junitxml: cannot write {junitxml} ({error.strerror}).")
    for text in errors:
        warn(text)
    return decide(record, Objection.REPORT_UNWRITTEN) if errors else decide(record)


def _check_open_failures(record: Record, are_needed: bool) -> None:
    """The shards may have had no record of them, or one from before another run found them."""
    archs = {None, *(arch for run in record.runs if run.gpu for arch in run.arch)}
    passed_over = {
        nodeid
        for nodeid in record.left_out.get(LeftOut.SAMPLE, ())
        for each in record.open_failures.get(nodeid, ())
        if record.gpu and each.way is Way.ON_GPU and each.arch in archs
    }.difference(result.nodeid for result in record.tests)
    if passed_over and (are_needed or record.seed_source):
        record.notes.append(
            f"The sample left out {plural(len(passed_over), 'open failure')}, such as "
            f"{min(passed_over)}. Run the shards again with this record as --durations-from; "
            "in CI, run the whole pipeline again."
        )
        if are_needed:
            decide(record, Objection.OPEN_FAILURE_LEFT_OUT)
