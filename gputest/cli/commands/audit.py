"""`gputest audit`."""

from dataclasses import replace
from typing import Any

import click

from gputest.app.request import Request
from gputest.cli.options import (
    PytestCommand,
    checked,
    execution_options,
    sanitize_option,
    selection_options,
    shard_options,
    slurm_option,
)
from gputest.errors import UsageError
from gputest.quantities import parse_duration
from gputest.records.model import Command


@click.command(cls=PytestCommand)
@click.option("--report-only", is_flag=True, help="Report coverage debt, and run nothing.")
@click.option(
    "--max-age",
    metavar="TIME",
    callback=checked(parse_duration),
    help="Exit with 1 if a case has not really run for this long, such as 7d.",
)
@click.option(
    "--track-changes", is_flag=True, help="Learn what each case depends on, for run --changed."
)
@selection_options
@execution_options
@shard_options
@slurm_option
@sanitize_option
def audit(report_only: bool, **options: Any) -> int:
    """Run every case of every lane, and report coverage debt.

    An audit never samples; --no-sample only says so.
    """
    from gputest.app.run import report_debt, run_tests

    request = Request(**options)
    if request.sample is not None or "--budget" in (a.split("=")[0] for a in request.pytest_args):
        raise UsageError(
            "An audit never samples. Take out --sample or --budget, or use `gputest run`."
        )
    if report_only and (request.shard or request.slurm):
        raise UsageError("--report-only runs nothing. Take out --shard and --slurm.")
    request = replace(request, lane=request.lane or "all", no_sample=True)
    return report_debt(request) if report_only else run_tests(Command.AUDIT, request)


for option in audit.params:  # It is taken only to be refused with a reason.
    if isinstance(option, click.Option) and option.name == "sample":
        option.hidden = True
