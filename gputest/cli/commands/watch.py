"""`gputest watch`."""

from dataclasses import replace
from typing import Any

import click

from gputest.app.request import Request
from gputest.cli.options import (
    PytestCommand,
    budget_option,
    changed_option,
    execution_options,
    sanitize_option,
    selection_options,
)


@click.command(cls=PytestCommand)
@selection_options
@execution_options
@changed_option
@budget_option
@sanitize_option
def watch(**options: Any) -> int:
    """Stay up, and run what each saved edit affects.

    Keys: a runs all, f the failures, Enter what has changed, and q quits.
    """
    from gputest.app.watch.session import watch as keep_watching

    return keep_watching(replace(Request(**options), changed=True))
