"""The coverage of a merged run: one data file, its reports, and the verdict on its total."""

import argparse
import io
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from gputest.errors import UsageError
from gputest.quantities import plural
from gputest.records.coverage import Coverage, file_named
from gputest.records.coverage_data import add_measurements
from gputest.records.model import Objection, Record
from gputest.records.state import load_record
from gputest.records.verdict import decide
from gputest.reports.screen import Screen
from gputest.reports.warning import warn
from gputest.selection.cases import LeftOut

if TYPE_CHECKING:
    import coverage

_ON_SCREEN = ("term", "term-missing")
_IN_FILES = ("xml", "html", "json", "lcov")
_MOST_DECIMALS = 9


@dataclass(frozen=True)
class CoverageOptions:
    """From the command line, and never from a record: they name files to write and to obey."""

    #: Each a kind and what follows its colon, as in pytest-cov.
    reports: tuple[tuple[str, str], ...] = ()
    fail_under: float | None = None
    config_file: Path | None = None
    #: Records of which only the coverage counts.
    added: tuple[Path, ...] = ()


def parse_report(text: str) -> tuple[str, str]:
    kind, _, detail = text.partition(":")
    if not text or kind in _IN_FILES or (kind in _ON_SCREEN and detail in ("", "skip-covered")):
        return kind, detail
    raise UsageError(
        f"--cov-report: {text!r} is not a report of merged coverage. Write term or term-missing, "
        "perhaps with :skip-covered, or xml, html, json or lcov, perhaps with :PATH."
    )


def options_among(pytest_args: Sequence[str]) -> CoverageOptions:
    """For a command that both starts the shards and merges them. Their records hold the rest."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--cov-report", action="append", default=[], nargs="?", const="")
    parser.add_argument("--cov-config", type=Path, nargs="?")
    given = parser.parse_known_args(pytest_args)[0]
    return CoverageOptions(tuple(map(parse_report, given.cov_report)), None, given.cov_config)


class _Unusable(Exception):
    """Says why, and what to do."""


def conclude_coverage(
    record: Record,
    options: CoverageOptions,
    root: Path,
    screen: Screen,
) -> None:
    """May raise the record's exit code. What was asked for and cannot be done is no success."""
    measured = [part.coverage for part in record.parts if part.coverage is not None]
    fail_under = options.fail_under
    if fail_under is None:
        fail_under = max((each.fail_under for each in measured), default=0.0)
    if fail_under and LeftOut.UNCHANGED in record.left_out:
        record.notes.append(f"Coverage is held to {fail_under:g}% only when no case is unchanged.")
        fail_under = 0.0
    is_required = fail_under > 0 or bool(options.added) or any(kind for kind, _ in options.reports)
    if not measured and not is_required:
        return
    if 0 < len(measured) < len(record.parts):
        warn(f"Coverage is from only {len(measured)} of the {len(record.parts)} records.")
    try:
        if not measured:
            raise _Unusable("these records hold none. Run the shards with --cov.")
        measured += [each for file in options.added for each in _coverage_in(file, record)]
        # Its own would bypass the screen. They name the files that the total leaves out.
        with warnings.catch_warnings(record=True, action="always") as warned:
            total, is_enough = _report(measured, options, fail_under, root, screen)
        for each in dict.fromkeys(str(each.message) for each in warned if _is_coverages(each)):
            warn(f"Coverage: {each}")
    except _Unusable as error:
        warn(f"Coverage is not reported: {error}")
        if is_required:
            record.notes.append(f"Coverage is not reported: {error}")
            decide(record, Objection.NO_COVERAGE)
        return
    verdict = f", {'which reaches' if is_enough else 'less than'} the required {fail_under:g}%"
    record.notes.append(f"Coverage of the whole run is {total}%{verdict * (fail_under > 0)}.")
    if not is_enough:
        decide(record, Objection.LOW_COVERAGE)


def _coverage_in(file: Path, merged: Record) -> list[Coverage]:
    try:
        other = load_record(file)
    except UsageError as error:
        raise _Unusable(f"--cov-add: {error}") from None
    if other.commit != merged.commit:
        raise _Unusable(f"{file} is of another commit. Add a run of the same one.")
    if not (found := [run.coverage for run in other.runs if run.coverage is not None]):
        raise _Unusable(f"{file} holds none. Run it with --cov.")
    return found


def _is_coverages(warning: warnings.WarningMessage) -> bool:
    return warning.category.__name__ == "CoverageWarning"


def _report(
    measured: Sequence[Coverage],
    options: CoverageOptions,
    fail_under: float,
    root: Path,
    screen: Screen,
) -> tuple[str, bool]:
    """The total, and whether it is enough."""
    try:
        import coverage
        from coverage.results import display_covered, should_fail_under
    except ImportError:
        raise _Unusable(
            "the coverage library is not installed. Run `pip install coverage`, and merge again."
        ) from None
    files = _files_here(measured, root, must_be_whole=fail_under > 0)
    precision = min(max(0, *(each.precision for each in measured)), _MOST_DECIMALS)
    try:
        library = coverage.Coverage(config_file=str(options.config_file or ".coveragerc"))
        library.set_option("run:parallel", False)
        library.set_option("report:precision", precision)
        library.set_option("report:ignore_errors", True)
        _combine(library, measured, files)
        total = library.report(file=io.StringIO())
        for kind, detail in options.reports or [("term", "")]:
            _write(library, kind, detail, screen)
        is_enough = not should_fail_under(total, fail_under, precision)
    except (coverage.CoverageException, OSError, ValueError) as error:
        advice = "Check the records, coverage's configuration and the paths of the reports."
        raise _Unusable(f"{str(error).rstrip('.')}. {advice}") from None
    return display_covered(total, precision), is_enough


def _files_here(measured: Sequence[Coverage], root: Path, must_be_whole: bool) -> dict[str, Path]:
    names = {name for each in measured for name in each.files}
    files = {name: file for name in names if (file := file_named(name, root))}
    if missing := names - files.keys():
        text = (
            f"this checkout lacks {plural(len(missing), 'measured file')}, such as {min(missing)}. "
            "Merge in a checkout of the same commit, or have coverage omit generated files."
        )
        if must_be_whole or not files:
            raise _Unusable(text)
        warn(f"Coverage is incomplete: {text}")
    return files


def _combine(
    library: "coverage.Coverage",
    measured: Sequence[Coverage],
    files: dict[str, Path],
) -> None:
    as_arcs = all(each.branch for each in measured)
    if not as_arcs and any(each.branch for each in measured):
        warn("Only lines are counted, since some records lack branches. Give all --cov-branch.")
    spell = os.path.relpath if library.get_option("run:relative_files") else str
    paths = {name: spell(file) for name, file in files.items()}
    library.erase()
    data = library.get_data()
    for each in measured:
        add_measurements(data, each, paths, as_arcs)


def _write(library: "coverage.Coverage", kind: str, detail: str, screen: Screen) -> None:
    if kind in _ON_SCREEN:
        table = io.StringIO()
        missing, skip = kind == "term-missing", detail == "skip-covered"
        library.report(file=table, show_missing=missing or None, skip_covered=skip or None)
        screen.line(table.getvalue().rstrip(), whole=True)
    elif kind:
        setting = "html:directory" if kind == "html" else f"{kind}:output"
        if detail:
            library.set_option(setting, detail)
        getattr(library, f"{kind}_report")()
        screen.field("Coverage", str(library.get_option(setting)))
