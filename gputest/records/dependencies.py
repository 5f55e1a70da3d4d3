"""What cases depended on when they last went well. A record and the store hold it alike."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")
#: A fact's name, and its digest.
Fact = tuple[str, str]
Group = frozenset[Fact]
Cases = dict[str, frozenset[Group]]


@dataclass
class Dependencies:
    """Each list holds indices into the one before it."""

    schema: int = 1
    facts: list[Fact] = field(default_factory=list)
    groups: list[list[int]] = field(default_factory=list)
    sets: list[list[int]] = field(default_factory=list)
    #: By node id, the oldest first.
    cases: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, cases: Mapping[str, frozenset[Group]]) -> "Dependencies":
        sets = _numbered(cases.values())
        groups = _numbered(group for each in sets for group in each)
        facts = _numbered(fact for each in groups for fact in each)
        return cls(
            facts=list(facts),
            groups=[sorted(map(facts.__getitem__, each)) for each in groups],
            sets=[sorted(map(groups.__getitem__, each)) for each in sets],
            cases={nodeid: sets[each] for nodeid, each in cases.items()},
        )

    @property
    def is_whole(self) -> bool:
        """It may come from anywhere. A case that depends on nothing would never run."""

        def within(lists: Iterable[Collection[int]], count: int) -> bool:
            return all(each and min(each) >= 0 and max(each) < count for each in lists)

        cases = [self.cases.values()] if self.cases else []
        return (
            within(self.groups, len(self.facts))
            and within(self.sets, len(self.groups))
            and within(cases, len(self.sets))
        )

    def unpacked(self) -> Cases:
        groups = [frozenset(map(self.facts.__getitem__, each)) for each in self.groups]
        sets = [frozenset(map(groups.__getitem__, each)) for each in self.sets]
        return {nodeid: sets[at] for nodeid, at in self.cases.items()}

    def first_by_case(self, judge: Callable[[list[Fact]], str]) -> dict[str, str]:
        """`judge` gives a group's fault, or nothing. The smallest group says most about a case."""
        faults = [judge([self.facts[at] for at in each]) for each in self.groups]

        def first(groups: list[int]) -> str:
            faulty = [at for at in groups if faults[at]]
            return faults[min(faulty, key=lambda at: len(self.groups[at]))] if faulty else ""

        by_set = list(map(first, self.sets))
        return {nodeid: by_set[at] for nodeid, at in self.cases.items()}


def _numbered(items: Iterable[T]) -> dict[T, int]:
    return {each: at for at, each in enumerate(dict.fromkeys(items))}
