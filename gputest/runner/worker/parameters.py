"""Names each case's parameters and their values, as a person would."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import Enum

import pytest

from gputest.nodeids import split_id, unescaped
from gputest.plugin.cases import parameters_of
from gputest.private import pytest_names
from gputest.selection.grids import Grid
from gputest.selection.samples import SampleSize

_LONGEST_LABEL = 60
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_ONLY_NUMBERS = re.compile(r"[-\d\s.,x()]+")


def grids_of(
    items: Mapping[str, pytest.Item], samples: Mapping[str, SampleSize]
) -> dict[str, Grid]:
    """By test. `samples` has the size that each test's mark gives."""
    cases: dict[str, dict[str, dict[str, str]]] = defaultdict(dict)
    namers: dict[str, _Namer] = {}
    for nodeid, item in items.items():
        test, case = split_id(nodeid)
        if case and hasattr(item, "callspec"):
            if test not in namers:
                namers[test] = _Namer(item)
            cases[test][case] = namers[test].labels(item, case[1:-1])
    return {test: Grid.of(each, samples.get(test)) for test, each in cases.items()}


class _Namer:
    """For the cases of one test."""

    def __init__(self, item: pytest.Item) -> None:
        together: dict[str, tuple[str, ...]] = {}
        #: The parameters whose ids a function makes, value by value.
        self._named_singly: set[str] = set()
        for mark in item.iter_markers("parametrize"):
            names = parameters_of(mark)
            together |= dict.fromkeys(names, tuple(names))
            if callable(mark.kwargs.get("ids")):
                self._named_singly.update(names)
        params = item.callspec.params  # type: ignore[attr-defined]
        #: In the order of the case's id. A parametrized fixture stands alone.
        self._groups = list(dict.fromkeys(together.get(name, (name,)) for name in params))
        self._first_numbers: dict[tuple[str, int], str] = {}
        self._known: dict[tuple[str, str, int], str] = {}

    def labels(self, item: pytest.Item, case: str) -> dict[str, str]:
        params = item.callspec.params  # type: ignore[attr-defined]
        groups, ids = self._groups, pytest_names.ids_by_axis(item)
        if len(ids) != len(groups) or sum(map(len, groups)) != len(params):  # A hook made them.
            groups, ids = [tuple(params)], [case]
        labels = {}
        for names, given in zip(groups, ids, strict=True):
            parts = given.split("-") if len(names) > 1 else [given]
            if len(names) == 1 or self._has_a_part_for_each(parts, names, params):
                for name, part in zip(names, parts, strict=True):
                    value = params.get(name)
                    if (key := (name, part, id(value))) not in self._known:
                        self._known[key] = self._from_id(name, part, value)
                    labels[name] = self._known[key]
            else:
                labels |= {name: _label(params.get(name)) or unescaped(given) for name in names}
        return labels

    def _has_a_part_for_each(
        self, parts: Sequence[str], names: Sequence[str], params: Mapping[str, object]
    ) -> bool:
        """Rather than being one name for them all, such as "tiny-fast"."""
        if len(parts) != len(names):
            return False
        pairs = list(zip(names, parts, strict=True))
        spelled = [
            unescaped(part) == str(params.get(name))
            for name, part in pairs
            if isinstance(params.get(name), str | int | float)
        ]
        if spelled:
            return all(spelled)
        return names[0] in self._named_singly or any(_is_numbered(*pair) for pair in pairs)

    def _from_id(self, name: str, part: str, value: object) -> str:
        label = _label(value)
        if _is_numbered(name, part):
            # pytest numbers an object by its row, so one in several rows has several ids.
            return label or self._first_numbers.setdefault((name, id(value)), part)
        if label and _ONLY_NUMBERS.fullmatch(label) and not _ONLY_NUMBERS.fullmatch(part):
            # "M=1024" is 1024, which can be compared.
            return label if _NUMBER.findall(label) == _NUMBER.findall(part) != [] else part
        return part if isinstance(value, bytes) else unescaped(part)


def _is_numbered(name: str, part: str) -> bool:
    return part.startswith(name) and part[len(name) :].isdecimal()


def _label(value: object) -> str | None:
    """None for a value whose text may hold an address, or be long."""
    if isinstance(value, tuple | list):
        labels = list(map(_label, value[:_LONGEST_LABEL]))
        text = None if None in labels else f"({', '.join(map(str, labels))})"
    elif isinstance(value, Enum):
        text = value.name
    elif isinstance(value, str | int | float | None) or "dtype" in type(value).__name__.lower():
        text = str(value).removeprefix("torch.")
    else:
        text = getattr(value, "__name__", None) if callable(value) else None
    return text if isinstance(text, str) and len(text) <= _LONGEST_LABEL else None
