"""`gputest compile`."""

from dataclasses import replace
from typing import Any

import click

from gputest.app.request import Request
from gputest.cli.options import PytestCommand, execution_options, selection_options, shard_options
from gputest.records.model import Command


@click.command("compile", cls=PytestCommand)
@selection_options
@execution_options
@shard_options
def compile_(**options: Any) -> int:
    """Build the selected tests' kernels into the cache. Needs no GPU.

    It makes one pass for each architecture, as though that GPU were present, and uses the lane's
    next seed, and leaves it for the next run.
    """
    from gputest.app.run import run_tests

    return run_tests(Command.COMPILE, replace(Request(**options), compile_only=True))
