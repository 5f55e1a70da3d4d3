"""The `gputest` command."""

import gc
import os
import re
import shlex
import sys
import traceback
from typing import NoReturn

import click

import gputest
from gputest.cli.commands import (
    audit,
    bench,
    cache,
    compile_,
    doctor,
    init,
    list_,
    merge,
    report,
    repro,
    run,
    watch,
)
from gputest.debug import start_log
from gputest.errors import ExitCode, UsageError, as_exit_status

_FOLDER_IS_GONE = "The working folder has been deleted. Change to one that exists."


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        first = args[0] if args else "--help"
        is_known = first in (*self.commands, "-h", "--help", "--version")
        is_for_pytest = first.startswith(("-", "@")) or re.search(r"[/.]|::", first)
        if not (is_known or ctx.resilient_parsing) and (is_for_pytest or os.path.exists(first)):
            from gputest.records.arguments import Hider

            shown = shlex.join(Hider(()).hide(args))
            raise UsageError(f"Name a command first. You probably mean: gputest run {shown}")
        return super().parse_args(ctx, args)


@click.group(
    cls=_Commands,
    commands=[
        run.run,
        watch.watch,
        repro.repro,
        audit.audit,
        bench.bench,
        list_.list_,
        merge.merge,
        report.report,
        doctor.doctor,
        init.init,
        compile_.compile_,
        cache.cache,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
    invoke_without_command=True,
)
@click.version_option(gputest.__version__, prog_name="gputest")
@click.pass_context
def commands(context: click.Context) -> None:
    """Runs pytest suites of GPU kernels: sampled, in parallel, one failure for each fault."""
    if context.invoked_subcommand is None:
        click.echo(context.get_help())
    elif _folder_is_gone():
        raise UsageError(_FOLDER_IS_GONE)


def _folder_is_gone() -> bool:
    try:
        os.getcwd()
    except FileNotFoundError:
        return True
    return False


def main() -> NoReturn:
    status = as_exit_status(_exit_code())
    gc.freeze()  # Or Python would search the record for garbage on its way out.
    sys.exit(status)


def _exit_code() -> int:
    try:
        start_log("command")
        return int(commands.main(prog_name="gputest", standalone_mode=False) or ExitCode.OK)
    except click.ClickException as error:
        error.show()
        return ExitCode.USAGE
    except UsageError as error:
        from gputest.reports.screen import Screen

        Screen(sys.stderr).line(("Error:", "bold red"), f" {error}")
        return ExitCode.USAGE
    except (click.Abort, KeyboardInterrupt):
        return ExitCode.INTERRUPTED
    except Exception as error:
        if isinstance(error, FileNotFoundError) and _folder_is_gone():
            click.echo(f"Error: {_FOLDER_IS_GONE}", err=True)
            return ExitCode.USAGE
        traceback.print_exc()
        click.echo("This is a bug in gputest. Please report it, with the text above.", err=True)
        return ExitCode.BUG
