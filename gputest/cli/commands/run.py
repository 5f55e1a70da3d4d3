"""`gputest run`."""

from typing import Any

import click

from gputest.app.request import Request
from gputest.cli.options import (
    PytestCommand,
    budget_option,
    execution_options,
    sanitize_option,
    selection_options,
    shard_options,
    slurm_option,
)
from gputest.records.model import Command


@click.command(cls=PytestCommand)
@selection_options
@execution_options
@budget_option
@shard_options
@slurm_option
@sanitize_option
def run(**options: Any) -> int:
    """Run one lane, sampled, on parallel workers.

    The default lane is fast. Paths, node ids, unknown options and all after -- go to pytest.
    """
    from gputest.app.run import run_tests

    return run_tests(Command.RUN, Request(**options))
