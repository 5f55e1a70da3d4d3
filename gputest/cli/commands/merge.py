"""`gputest merge`."""

import math
from pathlib import Path

import click

from gputest.cli.options import report_json_option
from gputest.errors import UsageError


@click.command()
@click.argument(
    "files", metavar="RECORD...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@report_json_option
@click.option(
    "--junitxml",
    "--junit-xml",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    help="Write the merged results here as JUnit XML.",
)
@click.option(
    "--cov-report",
    multiple=True,
    metavar="KIND[:PATH]",
    help="Report coverage as term (the default), term-missing, xml, html, json or lcov.",
)
@click.option(
    "--cov-fail-under",
    type=click.FloatRange(0, 100),
    metavar="PERCENT",
    help="Fail if the whole run covers less. By default, what the shards were given.",
)
@click.option(
    "--cov-config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="coverage's configuration, if it is not in a usual place.",
)
@click.option(
    "--cov-add",
    multiple=True,
    metavar="RECORD",
    type=click.Path(path_type=Path),
    help="Count this run's coverage too, such as the kernel lines of an interpreted one.",
)
@click.option(
    "--require-open-failures",
    is_flag=True,
    help="Fail if the shards' sample left out a failure that is open on their GPU.",
)
def merge(
    files: tuple[Path, ...],
    report_json: Path | None,
    junitxml: Path | None,
    cov_report: tuple[str, ...],
    cov_fail_under: float | None,
    cov_config: Path | None,
    cov_add: tuple[Path, ...],
    require_open_failures: bool,
) -> int:
    """Join the records of shards, and check that they are whole.

    Runs of one commit on different architectures merge into one report too. The exit code is the
    whole run's, and the history learns from it.
    """
    from gputest.app.ending import conclude_merged, keep_failures_of
    from gputest.app.merged_coverage import CoverageOptions, parse_report
    from gputest.config import load_config
    from gputest.records import merger
    from gputest.records.state import load_record, refuse_to_overwrite_record
    from gputest.records.wholeness import Source
    from gputest.reports import github
    from gputest.reports.screen import Screen
    from gputest.reports.warning import warn
    from gputest.reports.whole import show_before_summary

    if cov_fail_under is not None and math.isnan(cov_fail_under):
        raise UsageError("--cov-fail-under: give a percentage from 0 to 100.")
    if junitxml is not None:
        refuse_to_overwrite_record(junitxml, "--junitxml")
    reports = tuple(map(parse_report, cov_report))
    coverage = CoverageOptions(reports, cov_fail_under, cov_config, cov_add)
    config, screen = load_config(Path.cwd()), Screen()
    try:
        record = merger.merge([Source(str(file), load_record(file)) for file in files])
    except UsageError as error:
        keep_failures_of(files, config)
        github.report_refusal(screen, "gputest cannot merge these records", str(error), warn)
        raise
    show_before_summary(screen, record)
    return conclude_merged(
        record, config, screen, report_json, junitxml, coverage, require_open_failures
    )
