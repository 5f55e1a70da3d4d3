"""Names pytest's items, and finds their axes, in ways that no process or folder changes."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import NamedTuple

import pytest

from gputest.private import pytest_names

_PLAIN = (str, bytes, int, float, complex, type(None), Enum, type)


def portable_name(node: pytest.Item | pytest.Collector) -> str:
    """The node id from its file's name on. The folders before that depend on the rootdir."""
    if isinstance(node, pytest.Session):
        return ""
    _, separator, rest = node.nodeid.partition("::")
    return f"{node.path.name}{separator}{rest}"


def unique_ids(items: Sequence[pytest.Item]) -> dict[str, pytest.Item]:
    """pytest lets two items share a node id. The second becomes `id#2`."""
    by_id: dict[str, pytest.Item] = {}
    repeats: Counter[str] = Counter()
    for item in items:
        nodeid = item.nodeid
        if nodeid in by_id:
            repeats[nodeid] += 1
            nodeid = f"{nodeid}#{repeats[nodeid] + 1}"
        by_id[nodeid] = item
    return by_id


class Generated(NamedTuple):
    """A case that PyTorch's `parametrize` or `dtypes` has made a method of its own."""

    test: str
    parameters: Mapping[str, object]


def generated_by_torch(item: pytest.Item) -> Generated | None:
    if getattr(item, "cls", None) is None or "torch.testing._internal" not in sys.modules:
        return None
    from gputest.private import torch_names

    method = getattr(item.cls, item.name, None)  # type: ignore[attr-defined]
    if (found := torch_names.generated_case(method)) is None or not found[1]:
        return None
    return Generated(f"{portable_name(item).rpartition('::')[0]}::{found[0]}", found[1])


def files_with_an_order(config: pytest.Config, items: Iterable[pytest.Item]) -> set[Path]:
    """By the marks of pytest-order, or of pytest-dependency, which needs the same."""
    plugins = {"order": "orderingplugin", "dependency": "dependency"}
    marks = [mark for mark, plugin in plugins.items() if config.pluginmanager.has_plugin(plugin)]
    return {item.path for item in items if any(map(item.get_closest_marker, marks))}


def axes_of(item: pytest.Item) -> tuple[str, ...]:
    if generated := generated_by_torch(item):
        given = (generated.parameters[name] for name in sorted(generated.parameters))
        return tuple(filter(None, map(_value_name, given)))
    ids = tuple(map(str, pytest_names.ids_by_axis(item)))
    if len(ids) != 1:
        return ids
    # A grid is often spelled as one list of tuples.
    params = item.callspec.params  # type: ignore[attr-defined]
    values = [_value_name(params[name]) for name in sorted(params)]
    return tuple(value for value in values if value is not None) if len(values) > 1 else ids


def _value_name(value: object) -> str | None:
    """None for a value whose text may hold an address, or be long."""
    if isinstance(value, tuple | list):
        names = list(map(_value_name, value))
        return None if None in names else str(names)
    if isinstance(value, _PLAIN) or "dtype" in type(value).__name__.lower():
        return repr(value)
    name = getattr(value, "__name__", None)
    return name if isinstance(name, str) else None


def named_cases(config: pytest.Config) -> set[tuple[str, str]]:
    """The node ids on the command line, each as its file's real path and the rest."""
    folder = config.invocation_params.dir
    parts = (arg.partition("::") for arg in config.args)
    return {(os.path.realpath(folder / file), rest) for file, _, rest in parts if rest}


def group_names(item: pytest.Item, marks: Sequence[pytest.Mark], dist: str) -> tuple[str, ...]:
    names = [
        f"group {mark.args[0] if mark.args else mark.kwargs.get('name', 'default')}"
        for mark in marks
    ]
    if dist == "loadfile":
        names.append(f"file {item.path}")
    elif dist == "loadscope" and item.parent is not None:
        names.append(f"scope {item.path} {item.parent.nodeid}")
    return tuple(names)


def parameters_of(parametrize: pytest.Mark) -> list[str]:
    names = parametrize.args[0] if parametrize.args else parametrize.kwargs.get("argnames", ())
    return re.findall(r"\w+", names) if isinstance(names, str) else list(names)
