"""`gputest list`."""

from typing import Any

import click

from gputest.app.request import Request
from gputest.cli.options import (
    PytestCommand,
    budget_option,
    changed_option,
    json_option,
    selection_options,
    shard_options,
    worker_options,
)


@click.command("list", cls=PytestCommand)
@selection_options
@worker_options
@changed_option
@budget_option
@shard_options
@json_option
def list_(as_json: bool, **options: Any) -> int:
    """Show what a run would select, and why the rest is left out.

    It uses the lane's next seed, and leaves it for the next run.
    """
    from gputest.app.run import list_tests

    return list_tests(Request(**options), as_json)
