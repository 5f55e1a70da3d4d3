"""The options that the commands share, and the line between gputest's and pytest's."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click
from click.shell_completion import CompletionItem

from gputest.app.request import ISOLATIONS, SANITIZER_TOOLS
from gputest.debug import swallow
from gputest.errors import UsageError
from gputest.hardware.architectures import parse_arch
from gputest.nodeids import as_utf8
from gputest.quantities import parse_duration
from gputest.records.picks import Autotune
from gputest.selection.seeds import parse_seed
from gputest.selection.shards import MAX_SHARDS, parse_shard

F = TypeVar("F", bound=Callable[..., Any])

#: They keep their meaning after `--`, since gputest hands them to a conftest anyway.
_SHARED = ("--sample-seed", "--no-sample", "--run-slow", "--error-on-import-skip")


class PytestCommand(click.Command):
    """Takes its own options by their exact names. click would also pick `-n` out of `-kname`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [param for param in self.get_params(ctx) if isinstance(param, click.Option)]
        takes_value = {name: not option.is_flag for option in options for name in option.opts}
        own, theirs = [], []
        waiting, past_dashes = list(args), False
        while waiting:
            arg = waiting.pop(0)
            name = arg.partition("=")[0] if arg.startswith("--") else arg[:2]
            if arg == "--":
                past_dashes = True
            elif name in takes_value and (not past_dashes or name in _SHARED):
                own.append(arg.replace("-n=", "-n", 1) if name == "-n" else arg)
                if takes_value[name] and arg == name and waiting:
                    own.append(waiting.pop(0))
            else:
                theirs.append(arg)
        super().parse_args(ctx, own)
        ctx.params["pytest_args"] = tuple(map(_as_in_sources, ["", *theirs], theirs))
        return []

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        if incomplete.startswith("-"):
            return super().shell_complete(ctx, incomplete)
        return [CompletionItem(incomplete, type="file")]

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["[OPTIONS] [PATHS AND NODE IDS] [PYTEST OPTIONS]"]


def _as_in_sources(before: str, arg: str) -> str:
    """Tests are named in UTF-8 whatever the locale. Their files are named as it has them."""
    file, separator, name = arg.partition("::")
    return as_utf8(arg) if "-k" in (before, arg[:2]) else file + separator + as_utf8(name)


def checked(parse: Callable[[Any], Any]) -> Callable[[click.Context, click.Parameter, Any], Any]:
    def check(_: click.Context, option: click.Parameter, value: Any) -> Any:
        try:
            if isinstance(value, tuple):
                return tuple(
                    dict.fromkeys(parse(part) for each in value for part in each.split(","))
                )
            return None if value is None else parse(value)
        except UsageError as error:
            raise UsageError(f"{option.opts[0]}: {error}") from None

    return check


def _lanes_beginning_with(_: click.Context, __: click.Parameter, start: str) -> list[str]:
    from gputest.config import load_config
    from gputest.selection.lanes import BUILT_IN_LANES

    lanes: Iterable[str] = BUILT_IN_LANES
    with swallow(UsageError):
        lanes = load_config(Path.cwd()).lanes
    return sorted(name for name in lanes if name.startswith(start))


def _all_of(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


arch_option = click.option(
    "--arch",
    multiple=True,
    metavar="ARCH",
    callback=checked(parse_arch),
    help="With no GPU, the target (default sm_90 and sm_100); else use only such GPUs.",
)
require_gpu_option = click.option("--require-gpu", is_flag=True, help="Fail if there is no GPU.")
report_json_option = click.option(
    "--report-json",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    help="Write the run's record here too.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")

selection_options: Callable[[Any], Any] = _all_of(
    click.option(
        "--lane",
        metavar="NAME",
        shell_complete=_lanes_beginning_with,
        help="fast, slow, all, or one of the configuration's.",
    ),
    click.option("--run-slow", is_flag=True, help="The same as --lane all."),
    click.option(
        "--sample-seed",
        metavar="S",
        callback=checked(parse_seed),
        help="The seed of the sample and of the inputs.",
    ),
    click.option("--no-sample", is_flag=True, help="Run every case."),
    click.option(
        "--sample",
        type=click.IntRange(min=1),
        metavar="N",
        help="Run N cases of every parametrized test, marked or not.",
    ),
    arch_option,
    require_gpu_option,
    click.option(
        "--error-on-import-skip", is_flag=True, help="Fail what is skipped for a missing import."
    ),
    click.option(
        "--compile-only",
        is_flag=True,
        help="Launch nothing: one pass for each architecture, as though that GPU were present.",
    ),
    click.option(
        "--interpret",
        is_flag=True,
        help="Run kernels on the CPU, without compiling them, as though a GPU were present.",
    ),
    click.option("--bundled", is_flag=True, help="Use gputest's bundled cuTile suites."),
)

worker_options: Callable[[Any], Any] = _all_of(
    click.option(
        "-n",
        "--numprocesses",
        "workers",
        metavar="N|auto",
        help="Workers. auto fits them to the cores and the free GPU memory.",
    ),
    click.option(
        "--timeout",
        metavar="TIME",
        callback=checked(parse_duration),
        help="The limit for each test, such as 90s (default 10m; 0 for none).",
    ),
    click.option(
        "--retries",
        type=click.IntRange(min=0),
        metavar="N",
        help="Try a failed test again in a fresh process, up to N times.",
    ),
    click.option(
        "--start-method",
        type=click.Choice(["fork", "spawn"]),
        help="Fork workers from a server with the libraries imported, or start each anew.",
    ),
    click.option(
        "--isolate",
        type=click.Choice(ISOLATIONS),
        help="Give each test, or each file, a fresh process.",
    ),
    click.option(
        "--strict-hazards",
        is_flag=True,
        help="Fail a test in which the interpreter finds a hazard.",
    ),
    click.option(
        "--autotune",
        type=click.Choice(list(map(str, Autotune))),
        help="Tune each key once and keep the pick, let the seed pick, or leave tuners alone.",
    ),
    click.option("--no-compile-cache", is_flag=True, help="Leave each toolchain to its own cache."),
)
execution_options: Callable[[Any], Any] = _all_of(worker_options, report_json_option)

shard_options: Callable[[Any], Any] = _all_of(
    click.option(
        "--shard",
        metavar="I/N",
        callback=checked(parse_shard),
        help="Take part I of N, from 1. `gputest merge` joins the parts' records.",
    ),
    click.option(
        "--durations-from",
        metavar="RECORD",
        type=click.Path(path_type=Path),
        help="Balance shards by this record's durations. Give every shard the same one.",
    ),
)
budget_option = click.option(
    "--budget",
    metavar="TIME",
    callback=checked(parse_duration),
    help="In place of the sample, run what matters most and fits this time, such as 5m.",
)
changed_option = click.option(
    "--changed",
    is_flag=True,
    help="Leave out each case that last went well, if nothing that it depends on has changed.",
)
slurm_option = click.option(
    "--slurm",
    type=click.IntRange(1, MAX_SHARDS),
    metavar="N",
    help="Run as a Slurm array of N shards, and merge them.",
)
sanitize_option = click.option(
    "--sanitize",
    type=click.Choice(SANITIZER_TOOLS),
    help="Run under this tool of NVIDIA's compute-sanitizer. A finding fails its test.",
)
