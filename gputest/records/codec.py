"""Turns records into JSON, and checks what comes back. A record may come from anywhere."""

import dataclasses
import functools
import json
import types
import typing
from enum import Enum
from pathlib import Path
from typing import Any, TypeVar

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
        "target",
        "attempts",
        "compiling",
        "last_passed",
        "fixture_seed",
        "part",
        "arch",
    ),
    WorkerEntry: ("part",),
    Record: ("shard", "selection", "gpu_rates", "coverage", "debt", "diagnosis", "parts"),
}


def encode(value: object) -> str:
    return json.dumps(value, default=_fields, separators=(",", ":"))


def _fields(value: Any) -> dict[str, object]:
    fields = {name: getattr(value, name) for name in value.__dataclass_fields__}
    for name in _RARE_FIELDS.get(type(value), ()):
        if not fields[name] and (name != "part" or fields[name] is None):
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
    too_deep = ValueError(f"it is nested more than {MAX_NESTING} deep")
    try:
        document = json.loads(content)  # Bytes, so that json sees to the encoding and any BOM.
    except RecursionError:
        raise too_deep from None
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not whole JSON ({error})") from None
    level = [document]
    for _ in range(MAX_NESTING):
        inner = (
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, dict | list)
        )
        level = [value for values in inner for value in values if isinstance(value, dict | list)]
    if level:
        raise too_deep
    return document


def decode(kind: type[T], value: Any, where: str = "") -> T:
    """Builds a dataclass from JSON data, ignoring fields that it does not know."""
    return typing.cast(T, _decode(kind, value, where))


_hints = functools.cache(typing.get_type_hints)


def _decode(kind: Any, value: Any, where: str) -> Any:
    if type(value) in (int, float) and kind in (int, float):
        if abs(value) < _LARGEST_NUMBER and (kind is float or value == int(value)):
            return kind(value)
    elif type(value) is kind:
        return value
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:
        return None if value is None else _decode(inner[0], value, where)
    if origin is list and isinstance(value, list):
        return [_decode(inner[0], each, f"{where}[{at}]") for at, each in enumerate(value)]
    if origin is dict and isinstance(value, dict):
        return {key: _decode(inner[1], each, f"{where}.{key}") for key, each in value.items()}
    if isinstance(kind, type) and issubclass(kind, Enum) and value in list(kind):
        return kind(value)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(value, dict):
        return _decode_fields(kind, value, where)
    raise ValueError(f"{where.lstrip('.') or 'it'} cannot be {value!r:.60}")


def _decode_fields(kind: type, value: dict[str, Any], where: str) -> Any:
    fields = {}
    for field in dataclasses.fields(kind):
        if value.get(field.name) is not None:
            hint = _hints(kind)[field.name]
            fields[field.name] = _decode(hint, value[field.name], f"{where}.{field.name}")
        elif field.default is field.default_factory is dataclasses.MISSING:
            raise ValueError(f"{where}.{field.name} is missing".lstrip("."))
    return kind(**fields)
