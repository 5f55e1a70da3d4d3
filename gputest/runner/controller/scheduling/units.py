"""Divides the selected tests into what is handed out whole: a test, or a group."""

import functools
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from gputest.nodeids import file_of
from gputest.records.events import SelectedTest
from gputest.records.model import Result
from gputest.runner.controller.placement import Demand
from gputest.selection.needs import Needs


@dataclass(frozen=True, slots=True)
class Unit:
    """Tests that run on one worker, in this order."""

    tests: tuple[str, ...]
    demand: Demand

    @property
    def file(self) -> str:
        return file_of(self.tests[0])


class Source(Protocol):
    """What hands units out: gputest's scheduler, or a suite's own."""

    @property
    def has_work(self) -> bool: ...

    def take(
        self, worker: str, may_run: Callable[[Demand], bool], new: bool = False
    ) -> Unit | None: ...

    def note(self, result: Result) -> None: ...

    def give_back(self, worker: str, unit: Unit) -> None: ...

    def add_for_new_worker(self, unit: Unit) -> None: ...

    def add_for_any_worker(self, unit: Unit) -> None: ...

    def forget(self, worker: str) -> None: ...


def units_of(
    tests: Sequence[SelectedTest], demand_of: Callable[[Needs], Demand | None]
) -> Iterator[Unit]:
    demand_of = functools.cache(demand_of)
    for group in groups_of(tests):
        needs = functools.reduce(operator.or_, (test.needs for test in group))
        apart = functools.partial(_apart_if, any(test.isolated for test in group))
        if demand := demand_of(needs):
            yield Unit(tuple(test.id for test in group), apart(demand))
            continue
        # No GPU suits the whole group, so it is split as little as its marks allow.
        parts = defaultdict(list)
        for test in group:
            parts[demand_of(test.needs) or demand_of(Needs())].append(test.id)
        yield from (Unit(tuple(ids), apart(demand)) for demand, ids in parts.items() if demand)


def _apart_if(is_isolated: bool, demand: Demand) -> Demand:
    return replace(demand, isolated=True) if is_isolated else demand


def groups_of(tests: Sequence[SelectedTest]) -> Iterator[list[SelectedTest]]:
    """A test in two groups joins them."""
    joined: dict[str, str] = {}

    def root(name: str) -> str:
        while joined.setdefault(name, name) != name:
            name = joined[name]
        return name

    for test in tests:
        for name in test.groups[1:]:
            joined[root(name)] = root(test.groups[0])
    groups: dict[str | int, list[SelectedTest]] = defaultdict(list)
    for index, test in enumerate(tests):
        groups[root(test.groups[0]) if test.groups else index].append(test)
    yield from groups.values()
