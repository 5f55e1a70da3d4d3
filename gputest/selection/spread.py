"""Splits a grid's cases into samples that each spread evenly over every axis."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator

#: A case's value on each axis, numbered from 0.
Point = tuple[int, ...]

# These two bound the work on huge grids. They are part of what a seed means: a change to either
# changes samples.
_CANDIDATES = 24
_MAX_TRADES_WEIGHED = 60_000


def deal(points: list[Point], n: int) -> list[list[int]]:
    """ceil(len(points) / n) samples of `n` distinct indices, which together hold every index."""
    lengths = [max(column) + 1 for column in zip(*points, strict=True)]
    if len(set(points)) == len(points) == math.prod(lengths):
        samples = _deal_diagonally(points, lengths, n)
    else:
        samples = _deal_greedily(points, n)
    _trade_until_even(samples, lengths)
    return [sample.cases for sample in samples]


class _Sample:
    def __init__(self, points: list[Point]) -> None:
        self._points = points
        self.cases: list[int] = []
        self._counts: list[Counter[int]] = [Counter() for _ in points[0]]

    def add(self, case: int) -> None:
        self.cases.append(case)
        for counts, value in zip(self._counts, self._points[case], strict=True):
            counts[value] += 1

    def replace(self, leaving: int, joining: int) -> None:
        self.cases.remove(leaving)
        for counts, value in zip(self._counts, self._points[leaving], strict=True):
            counts[value] -= 1
        self.add(joining)

    def crowding(self, case: int) -> int:
        """How often the sample already holds this case's values."""
        pairs = zip(self._counts, self._points[case], strict=True)
        return sum(counts[value] for counts, value in pairs)

    def cost_of_replacing(self, leaving: int, joining: int) -> int:
        """Half the change in the sum of squared counts, which is least when they are even."""
        axes = zip(self._counts, self._points[leaving], self._points[joining], strict=True)
        return sum(counts[new] - counts[old] + 1 for counts, old, new in axes if old != new)

    def is_even(self, lengths: list[int]) -> bool:
        for counts, length in zip(self._counts, lengths, strict=True):
            held = [count for count in counts.values() if count]
            if max(held) - (min(held) if len(held) == length else 0) > 1:
                return False
        return True


def _deal_diagonally(points: list[Point], lengths: list[int], n: int) -> list[_Sample]:
    """Walks a full grid with all axes stepping together, and cuts the walk into samples.

    An axis skips one value whenever the walk would repeat itself. That happens only at multiples
    of the longest axis, so a sample of that length holds every value of every axis.
    """
    periods, skips, walked = {}, {}, 1
    for axis in sorted(range(len(lengths)), key=lambda axis: -lengths[axis]):
        periods[axis] = math.lcm(walked, lengths[axis])
        skips[axis] = math.gcd(walked, lengths[axis])
        walked *= lengths[axis]
    case_at = {point: case for case, point in enumerate(points)}
    samples = [_Sample(points) for _ in range(0, len(points), n)]
    for position in range(len(samples) * n):
        step = position % len(points)
        point = tuple(
            (step + step // periods[axis] % skips[axis]) % length
            for axis, length in enumerate(lengths)
        )
        samples[position // n].add(case_at[point])
    return samples


def _deal_greedily(points: list[Point], n: int) -> list[_Sample]:
    undealt = list(range(len(points)))
    samples = []
    while undealt:
        sample = _Sample(points)
        pool = undealt
        while len(sample.cases) < n:
            if not pool:  # The last sample is filled up from the others.
                held = set(sample.cases)
                pool = [case for case in range(len(points)) if case not in held]
            window = range(max(0, len(pool) - _CANDIDATES), len(pool))
            sample.add(pool.pop(min((sample.crowding(pool[at]), at) for at in window)[1]))
        samples.append(sample)
    return samples


def _trade_until_even(samples: list[_Sample], lengths: list[int]) -> None:
    """Swaps cases between samples for as long as that evens them out."""
    budget = _MAX_TRADES_WEIGHED
    improved = True
    while improved:
        improved = False
        for index, sample in enumerate(samples):
            if sample.is_even(lengths):
                continue
            for other, mine, theirs in _trades(sample, samples, index):
                budget -= 1
                if budget < 0:
                    return
                cost = sample.cost_of_replacing(mine, theirs) + other.cost_of_replacing(
                    theirs, mine
                )
                if cost < 0 and theirs not in sample.cases and mine not in other.cases:
                    sample.replace(mine, theirs)
                    other.replace(theirs, mine)
                    improved = True
                    break


def _trades(
    sample: _Sample, samples: list[_Sample], index: int
) -> Iterator[tuple[_Sample, int, int]]:
    for offset in range(1, len(samples)):
        other = samples[(index + offset) % len(samples)]
        for mine, theirs in itertools.product(sample.cases, other.cases):
            yield other, mine, theirs
