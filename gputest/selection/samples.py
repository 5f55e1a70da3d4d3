"""Draws one test's sample. Seeds go in rounds, and every round runs every case."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from gputest.selection.seeds import stable_hash
from gputest.selection.spread import Point, deal


@dataclass(frozen=True)
class SampleSize:
    n: int | None = None
    fraction: float = 1.0

    def of(self, total: int) -> int:
        wanted = self.n if self.n is not None else round(total * self.fraction)
        return min(total, max(1, wanted))


def draw(test: str, cases: Mapping[str, tuple[Hashable, ...]], n: int, seed: int) -> set[str]:
    """The names of the `n` cases that this seed runs, given each case's value on each axis."""
    if n >= len(cases):
        return set(cases)
    round_number, turn = divmod(seed, math.ceil(len(cases) / n))
    names = sorted(cases, key=lambda name: stable_hash(round_number, test, name))
    samples = deal(_number_axes([cases[name] for name in names]), n)
    # A fresh order too, or the padded last sample would always fall on the same turn.
    order = sorted(range(len(samples)), key=lambda index: stable_hash(round_number, test, index))
    return {names[case] for case in samples[order[turn]]}


def _number_axes(values: list[tuple[Hashable, ...]]) -> list[Point]:
    """Numbers each axis's values by first appearance, and drops axes that say nothing new."""
    columns: dict[tuple[int, ...], None] = {}
    for axis in range(max(map(len, values))):
        numbers: dict[Hashable, int] = {}
        column = tuple(numbers.setdefault(row[axis : axis + 1], len(numbers)) for row in values)
        if len(numbers) > 1:
            columns[column] = None
    # Sorted, because the order of the axes may follow the order of collection.
    return list(zip(*sorted(columns), strict=True)) or [()] * len(values)
