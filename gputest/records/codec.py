"""Turns records into JSON, and checks what comes back. A record may come from anywhere."""

import json
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from gputest.debug import log_swallowed
from gputest.errors import UsageError
from gputest.quantities import GIB, format_size
from gputest.records.model import SCHEMA, Record, Result, WorkerEntry

MAX_SIZE = GIB
MAX_NESTING = 32
_LARGEST_NUMBER = 2**64

T = TypeVar("T")

#: Written only where they hold something.
_RARE_FIELDS: dict[type, tuple[str, ...]] = {
    Result: (
        "phase",
        "signal",
        "site",
        "target",
        "attempts",
        "compiling",
        "last_passed",
        "fixture_seed",
        "input_seed",
        "interpreted",
        "hazards",
        "picks",
        "gpu_memory",
        "host_memory",
        "stress",
        "subtests",
        "properties",
        "part",
        "arch",
    ),
    WorkerEntry: ("part",),
    Record: (
        "shard",
        "selection",
        "gpu_rates",
        "coverage",
        "debt",
        "diagnosis",
        "parts",
        "dependencies",
        "kernels",
    ),
}


def encode(value: object) -> str:
    return json.dumps(value, default=_fields, separators=(",", ":"))


def _fields(value: Any) -> dict[str, object]:
    fields = {name: getattr(value, name) for name in value.__dataclass_fields__}
    for name in _RARE_FIELDS.get(type(value), ()):
        if not fields[name] and (name not in ("part", "input_seed") or fields[name] is None):
            del fields[name]
    return fields


def read_record(file: Path) -> Record:
    try:
        document = read_json(file)
        schema = document.get("schema") if isinstance(document, dict) else None
        if not isinstance(schema, int | float):
            raise ValueError('it has no "schema" number')
        if schema > SCHEMA:
            raise UsageError(
                f"{file} has schema {schema}, from a newer gputest. Upgrade to read it."
            )
        return decode(Record, document)
    except OSError as error:
        raise UsageError(f"The record {file} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise UsageError(
            f"{file} is not a gputest record: {error}. Give a file written by --report-json, "
            "or one from .gputest/runs."
        ) from None


def peek(file: Path) -> dict[str, Any] | None:
    """The fields of the record that this file holds, of whatever schema. None for anything else."""
    try:
        document = read_json(file) if file.is_file() else None
    except (OSError, ValueError):
        log_swallowed()
        return None
    is_record = isinstance(document, dict) and {"schema", "seed", "tests"} <= document.keys()
    return document if is_record else None


def read_json(file: Path) -> Any:
    """Raises OSError, or ValueError with the cause."""
    if file.stat().st_size > MAX_SIZE:
        raise ValueError(f"it is larger than {format_size(MAX_SIZE)}")
    with file.open("rb") as stream:
        # A pipe or a device has no size to check.
        content = stream.read() if file.is_file() else stream.read(MAX_SIZE)
    return parse(content)


def parse(content: bytes) -> Any:
    """Raises ValueError with the cause."""
    too_deep = ValueError(f"it is nested more than {MAX_NESTING} deep")
    try:
        document = json.loads(content)  # Bytes, so that json sees to the encoding and any BOM.
    except RecursionError:
        raise too_deep from None
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not whole JSON ({error})") from None
    level = [document]
    for _ in range(MAX_NESTING):
        values = [
            value
            for each in level
            if isinstance(each, dict | list)
            for value in (each.values() if isinstance(each, dict) else each)
            if not isinstance(value, str)
        ]
        for value in values:
            if type(value) in (int, float) and not abs(value) < _LARGEST_NUMBER:
                raise ValueError(f"it holds the impossible number {value!r:.30}")
        level = [value for value in values if isinstance(value, dict | list)]
    if level:
        raise too_deep
    return document


def decode(kind: type[T], value: Any) -> T:
    """Builds a dataclass from JSON data, ignoring fields that it does not know."""
    try:
        return msgspec.convert(value, kind, strict=False)  # Some tools write 7 as 7.0.
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None
