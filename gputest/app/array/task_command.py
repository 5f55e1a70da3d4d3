"""The command line that each Slurm task runs, made from the request."""

import dataclasses
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from gputest.app.request import Request
from gputest.app.shards import FROM_OWN_HISTORY
from gputest.errors import UsageError
from gputest.hardware.architectures import Arch
from gputest.records.model import Command
from gputest.slurm.script import INDEX

#: The array sees to these. Every other field goes to the tasks, by the option of its name.
_NOT_PASSED_ON = ("pytest_args", "slurm", "report_json", "shard")
_JUNIT = ("--junitxml", "--junit-xml")
_FROM_THE_MERGED_RECORD = (*_JUNIT, "--cov-report")
#: Tasks would overwrite, or even delete, one another's.
_ONE_FOR_EACH_TASK = ("--basetemp", "--log-file", "--html", "--report-log")
_REFUSED = {
    "needs a terminal, which Slurm's tasks lack": (
        *("-s", "--capture=no", "--pdb", "--trace", "--setup-show"),
    ),
    "selects from this machine's history, which Slurm's tasks lack": FROM_OWN_HISTORY,
    "runs no test": (
        *("--co", "--collect-only", "--collectonly", "--setup-plan", "--markers", "--fixtures"),
    ),
}


def check_request(request: Request) -> None:
    if request.shard is not None:
        raise UsageError("--slurm makes the shards itself. Take out that or --shard.")
    request.check_sampling()
    given = flags_in(request.pytest_args)
    for why, options in _REFUSED.items():
        for option in filter(given.__contains__, options):
            raise UsageError(f"{option} {why}. Take out that or --slurm.")


def flags_in(args: Sequence[str]) -> set[str]:
    """With `-xs` taken apart, and each long option both with and without its value."""
    flags = set()
    for arg in _with_values_joined(args, ["--capture"]):
        if arg.startswith("--"):
            flags |= {arg, arg.partition("=")[0]}
        elif cluster := re.match(r"-([vqxsl]*.?)", arg):
            flags |= {f"-{letter}" for letter in cluster[1]}
    return flags


def junit_file(request: Request) -> Path | None:
    args = (arg.partition("=") for arg in _with_values_joined(request.pytest_args, _JUNIT))
    if not (files := [value for name, _, value in args if name in _JUNIT]):
        return None
    if not files[-1]:
        raise UsageError("--junitxml needs the name of a file.")
    return Path(os.path.expanduser(os.path.expandvars(files[-1])))  # As pytest does.


def task_command(command: Command, request: Request) -> list[str]:
    # `python -m` would add the working directory to the path, which the `gputest` script does not.
    python = [sys.executable] if os.getcwd() in sys.path else [sys.executable, "-P"]
    return [
        *(*python, "-m", "gputest", command, "--shard", f"{INDEX}/{request.slurm}"),
        *_own_options(request),
        "--",
        *_pytest_args(request.pytest_args),
    ]


def option_for(field: str) -> str:
    """The option that sets this field of a request."""
    return "--numprocesses" if field == "workers" else "--" + field.replace("_", "-")


def _own_options(request: Request) -> Iterator[str]:
    for field in dataclasses.fields(request):
        value = getattr(request, field.name)
        if field.name in _NOT_PASSED_ON or value == field.default:
            continue
        option = option_for(field.name)
        for each in value if isinstance(value, tuple) else [value]:
            yield option if each is True else f"{option}={_as_typed(each)}"


def _as_typed(value: object) -> str:
    if isinstance(value, Arch) and value.group:  # `blackwell` takes more GPUs than sm_100.
        return value.group
    return f"{value:f}" if isinstance(value, float) else str(value)


def _pytest_args(args: Sequence[str]) -> Iterator[str]:
    for arg in _with_values_joined(args, [*_FROM_THE_MERGED_RECORD, *_ONE_FOR_EACH_TASK]):
        name, _, value = arg.partition("=")
        if name in _ONE_FOR_EACH_TASK and value and not value.startswith("/dev/"):
            stem, suffix = os.path.splitext(value.rstrip("/"))
            yield f"{name}={stem}-{INDEX}{suffix}"
        elif name not in _FROM_THE_MERGED_RECORD:
            yield arg


def _with_values_joined(args: Sequence[str], options: Sequence[str]) -> Iterator[str]:
    waiting = iter(args)
    for arg in waiting:
        yield f"{arg}={next(waiting, '')}" if arg in options else arg
