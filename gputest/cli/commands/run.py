"""`gputest run`."""

from typing import Any

import click

from gputest.app.request import Request
from gputest.cli.options import (
    PytestCommand,
    budget_option,
    changed_option,
    checked,
    execution_options,
    sanitize_option,
    selection_options,
    shard_options,
    slurm_option,
)
from gputest.quantities import parse_rounds
from gputest.records.model import Command


@click.command(cls=PytestCommand)
@selection_options
@execution_options
@changed_option
@click.option(
    "--stress",
    metavar="N|TIME",
    callback=checked(parse_rounds),
    help="Repeat the selection with fresh seeds, N times or for that long, and give failure rates.",
)
@budget_option
@shard_options
@slurm_option
@sanitize_option
def run(**options: Any) -> int:
    """Run one lane, sampled, on parallel workers.

    The default lane is fast. Paths, node ids, unknown options and all after -- go to pytest.
    """
    from gputest.app.head_start import head_start

    request = Request(**options)
    if request.stress is not None:
        from gputest.app.stress import stress

        return stress(request)
    with head_start(request) as early:
        from gputest.app.run import run_tests

        return run_tests(Command.RUN, request, early=early)
