"""`gputest repro`."""

from pathlib import Path
from typing import Any

import click

from gputest.app.request import Request
from gputest.cli.options import (
    PytestCommand,
    checked,
    execution_options,
    sanitize_option,
    selection_options,
)
from gputest.errors import UsageError
from gputest.quantities import parse_duration
from gputest.records.model import Command
from gputest.records.picks import parse_pin
from gputest.selection.seeds import parse_seed


def _parse_variables(
    _: click.Context, __: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    from gputest.records.provenance import CARRIED_VARIABLES

    variables = {}
    for text in given:
        name, equals, variables[name] = text.partition("=")
        if not equals or name not in CARRIED_VARIABLES:
            raise UsageError(
                f"--env takes NAME=VALUE, for one of {', '.join(CARRIED_VARIABLES)}. "
                "Set any other variable in your shell."
            )
    return variables


@click.command(cls=PytestCommand)
@click.option(
    "--run",
    "record_file",
    metavar="RECORD",
    type=click.Path(path_type=Path),
    help="Take the seed and gputest's own options from this record.",
)
@click.option(
    "--diagnose",
    is_flag=True,
    help="Find out whether it is flaky, which test pollutes it, or for which parameters it fails.",
)
@click.option(
    "--budget",
    metavar="TIME",
    callback=checked(parse_duration),
    help="The time limit of --diagnose (default 10m).",
)
@click.option(
    "--env",
    "variables",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_parse_variables,
    help="Set one of the variables that records hold, such as OMP_NUM_THREADS.",
)
@click.option(
    "--fixture-seed",
    type=click.IntRange(0, 2**32),
    metavar="N",
    help="Let wider fixtures draw from `random` what they drew on that worker.",
)
@click.option(
    "--input-seed",
    metavar="S",
    callback=checked(parse_seed),
    help="Draw the test's own inputs from this seed, as for a failure that was already open.",
)
@click.option(
    "--pick",
    multiple=True,
    metavar="PICK",
    callback=checked(parse_pin),
    help="Give a tuned kernel the configuration that it failed with.",
)
@click.option("--kept", metavar="KEY", help="Use the values that this machine kept of a run.")
@click.option("--failed-on-gpu", is_flag=True, help="Without a GPU, never exit with 0.")
@click.option(
    "--failed-in-interpreter", is_flag=True, help="Unless it is interpreted, never exit with 0."
)
@click.option(
    "--root",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Seek gputest's configuration from this folder, and not from the test's.",
)
@selection_options
@execution_options
@sanitize_option
def repro(
    record_file: Path | None,
    diagnose: bool,
    variables: dict[str, str],
    kept: str | None,
    failed_on_gpu: bool,
    failed_in_interpreter: bool,
    **options: Any,
) -> int:
    """Run one case again as it ran before.

    Give its node id. Without --sample-seed, the seed comes from the latest record in which it
    failed. With a seed and no node id, that whole sample runs.
    """
    from gputest.app.diagnose import session
    from gputest.app.repro.lookup import Carried, recall
    from gputest.app.run import run_tests

    request = Request(**options)
    if request.budget is not None and not diagnose:
        raise UsageError(
            "Here --budget is the time limit of --diagnose. "
            "To replay a budgeted run, give its record with --run."
        )
    carried = Carried(variables, kept, failed_on_gpu, failed_in_interpreter)
    recalled = recall(request, record_file, carried, diagnose)
    if diagnose:
        return session.diagnose(recalled)
    return run_tests(
        Command.REPRO,
        recalled.request,
        recalled.notes,
        repeats=recalled.named_run,
        gaps_in=recalled.expected.gaps_in,
    )
