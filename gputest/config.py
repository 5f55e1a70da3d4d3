"""Reads `gputest.toml`, or `[tool.gputest]` in `pyproject.toml`."""

import math
import os
import re
import shlex
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gputest.errors import UsageError, nearest
from gputest.hardware.architectures import Arch, parse_arch
from gputest.quantities import GIB, parse_duration, parse_size
from gputest.records.picks import Autotune
from gputest.selection.lanes import BUILT_IN_LANES, Lane

START_METHODS = ("fork", "spawn")
MAX_FILE_SIZE = 4 << 20


@dataclass(frozen=True)
class SlurmSettings:
    """What each task of `--slurm` asks for. None leaves it to the cluster."""

    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    constraint: str | None = None
    #: A count, or a type and a count such as `h100:2`.
    gpus: str | None = None
    cpus: int | None = None
    memory: int | None = None
    #: As sbatch reads it.
    time: str | None = None
    max_running: int | None = None
    sbatch_args: tuple[str, ...] = ()
    setup: tuple[str, ...] = ()
    resubmissions: int = 2


@dataclass(frozen=True)
class Config:
    root: Path
    file: Path | None = None
    suites: tuple[str, ...] = ()
    lanes: Mapping[str, Lane] = field(default_factory=lambda: BUILT_IN_LANES)
    arch: tuple[Arch, ...] = ()
    workers: int | None = None
    worker_memory: int = 2 * GIB
    timeout: float | None = None
    collect_timeout: float | None = None
    shutdown_timeout: float | None = None
    retries: int = 0
    #: None when it is not written out. Written as false, it excuses a CI job that has no GPU.
    require_gpu: bool | None = None
    isolate_gpus: bool = False
    error_on_import_skip: bool = False
    seed_inputs: bool = True
    independent_files: bool = False
    public_options: tuple[str, ...] = ()
    preload: tuple[str, ...] | None = None
    start_method: str = "fork"
    interpret_budget: int | None = None
    autotune: str = Autotune.ONCE
    compile_cache: bool = True
    cache_size: int = 2 * GIB
    slurm: SlurmSettings = field(default_factory=SlurmSettings)


def load_config(folder: Path, paths: Sequence[Path] = ()) -> Config:
    """The nearest configuration above these paths, or else in or above this folder."""
    file = find_config(paths, folder)
    if file is None:
        return Config(root=folder)
    return _parse(file, _gputest_table(_read(file), whole_file=file.name == "gputest.toml"))


def find_config(paths: Sequence[Path], folder: Path | None = None) -> Path | None:
    """As pytest does, it starts from what the paths have in common."""
    starts = [Path(os.path.abspath(path)) for path in paths]
    common = [Path(os.path.commonpath(starts))] if starts else []
    starts = [*common, *starts, folder or Path.cwd()]
    for root in dict.fromkeys(each for start in starts for each in (start, *start.parents)):
        own, shared = root / "gputest.toml", root / "pyproject.toml"
        if os.path.isfile(own):
            return own
        if os.path.isfile(shared) and _gputest_table(_read(shared)) is not None:
            return shared
    return None


def parse_workers(value: object) -> int | None:
    """A number of workers, or None for `auto`. pytest's `-n 0` means one."""
    text = str(value).strip().lower()
    if text in ("auto", "logical"):
        return None
    if not text.isdecimal():
        raise UsageError(f"{value!r} is not a number of workers. Write a whole number or auto.")
    return max(1, int(text))


def _read(file: Path) -> dict[str, Any]:
    try:
        if file.stat().st_size > MAX_FILE_SIZE:
            raise UsageError(f"{file} is larger than 4 MiB, which no configuration is.")
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{file} is not valid TOML: {error}. Correct that line.") from None
    except RecursionError:
        raise UsageError(f"{file} is nested too deeply to be a configuration.") from None
    except OSError as error:
        raise UsageError(f"{file} cannot be read: {error.strerror}.") from None


def _gputest_table(document: dict[str, Any], whole_file: bool = False) -> Any:
    tools = document.get("tool")
    table = tools.get("gputest") if isinstance(tools, dict) else None
    # gputest.toml may keep the heading that its text had in pyproject.toml.
    return document if whole_file and (table is None or len(document) > 1) else table


def _parse(file: Path, table: Any) -> Config:
    try:
        return Config(root=file.parent, file=file, **_parse_table(table, _KEYS))
    except UsageError as error:
        raise UsageError(f"{file}: {error}") from None


def _parse_table(table: Any, parsers: Mapping[str, Callable[[Any], Any]]) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise UsageError(f"expected a table of {', '.join(parsers)}, not {table!r}.")
    values = {}
    for key, value in table.items():
        if key not in parsers:
            raise UsageError(f"unknown key {key!r}. Did you mean {nearest(key, parsers)!r}?")
        try:
            values[key] = parsers[key](value)
        except UsageError as error:
            raise UsageError(f"{key}: {error}") from None
    return values


def _lanes(table: Any) -> dict[str, Lane]:
    if not isinstance(table, dict):
        raise UsageError("expected one table for each lane, such as [tool.gputest.lanes.smoke].")
    keys = {"marks": _expression, "sample": _whole_number(1), "timeout": parse_duration}
    settings = _parse_table(table, dict.fromkeys(table, lambda lane: _parse_table(lane, keys)))
    return BUILT_IN_LANES | {
        name: replace(BUILT_IN_LANES.get(name, Lane(name)), **values)
        for name, values in settings.items()
    }


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise UsageError(f"expected text in quotes, not {value!r}.")
    return value.strip()


def _expression(value: Any) -> str:
    return " ".join(_text(value).split())  # Pasted text may hold no-break spaces.


def _flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise UsageError(f"expected true or false without quotes, not {value!r}.")
    return value


def _whole_number(lowest: int) -> Callable[[Any], int]:
    def parse(value: Any) -> int:
        if not str(value).strip().isdecimal() or int(value) < lowest:
            raise UsageError(f"expected a whole number of at least {lowest}, not {value!r}.")
        return int(value)

    return parse


def _one_or_more(parse: Callable[[Any], Any]) -> Callable[[Any], tuple[Any, ...]]:
    return lambda value: tuple(map(parse, value if isinstance(value, list) else [value]))


def _one_of(*choices: str) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        if value not in choices:
            quoted = [f'"{each}"' for each in choices]
            raise UsageError(f"expected {', '.join(quoted[:-1])} or {quoted[-1]}, not {value!r}.")
        return str(value)

    return parse


def _argument(value: Any) -> str:
    if not _text(value) or "\0" in value:
        raise UsageError(f"expected text that is not empty and has no NUL, not {value!r}.")
    return _text(value)


def _option_name(value: Any) -> str:
    if not re.fullmatch(r"-{0,2}\w[^\s=,]*", _text(value)):
        raise UsageError(f'expected the name of one option, such as "--sort-key", not {value!r}.')
    return _text(value)


def _arguments(value: Any) -> tuple[str, ...]:
    if not isinstance(value, str):
        return _one_or_more(_argument)(value)
    try:
        return tuple(map(_argument, shlex.split(value)))
    except ValueError:
        raise UsageError(f"{value!r} has an open quote. Write a list of arguments.") from None


def _gpus(value: Any) -> str:
    if not (match := re.fullmatch(r"([\w.-]+:)?(\d{1,6})", str(value).strip(), re.ASCII)):
        raise UsageError(f'expected a count, or a type and a count ("h100:2"), not {value!r}.')
    return f"{match[1] or ''}{int(match[2])}" if int(match[2]) else "0"


def _time_limit(value: Any) -> str:
    if re.fullmatch(r"(\d+-)?\d+(:\d+){0,2}", text := str(value).strip(), re.ASCII):
        return text
    if not isinstance(value, str):
        raise UsageError(f'expected a time such as "30m" or "1:30:00", not {value!r}.')
    return str(math.ceil(parse_duration(value) / 60))


_SLURM_KEYS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("partition", "account", "qos", "constraint"), _argument),
    "gpus": _gpus,
    "cpus": _whole_number(1),
    "memory": lambda value: parse_size(str(value)),  # To Slurm, a bare number is not bytes.
    "time": _time_limit,
    "max_running": _whole_number(1),
    "sbatch_args": _arguments,
    "setup": _one_or_more(_argument),
    "resubmissions": _whole_number(0),
}

_KEYS: dict[str, Callable[[Any], Any]] = {
    "suites": _one_or_more(_text),
    "lanes": _lanes,
    "arch": _one_or_more(parse_arch),
    "workers": parse_workers,
    "worker_memory": parse_size,
    "timeout": parse_duration,
    "collect_timeout": parse_duration,
    "shutdown_timeout": parse_duration,
    "retries": _whole_number(0),
    "require_gpu": _flag,
    "isolate_gpus": _flag,
    "error_on_import_skip": _flag,
    "seed_inputs": _flag,
    "independent_files": _flag,
    "public_options": _one_or_more(_option_name),
    "preload": _one_or_more(_text),
    "start_method": _one_of(*START_METHODS),
    "autotune": _one_of(*Autotune),
    "interpret_budget": _whole_number(1),
    "compile_cache": _flag,
    "cache_size": parse_size,
    "slurm": lambda table: SlurmSettings(**_parse_table(table, _SLURM_KEYS)),
}
