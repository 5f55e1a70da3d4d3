"""Finds which of the steps before a test makes it fail."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")

#: Tries several sequences of steps at once, and says after which of them the test failed.
FailsAfter = Callable[[list[Sequence[T]]], list[bool]]

#: Runs beyond plain halving that may be spent on trying more parts at once.
_SPARE_RUNS = 2


def _halvings(count: int) -> int:
    return (count - 1).bit_length()


def lone_suspect(steps: Sequence[T], fails_after: FailsAfter[T], workers: int) -> T:
    """Supposes that one step is enough, so the last part is never tried. Confirm the answer."""
    runs_left = _halvings(len(steps)) + _SPARE_RUNS
    while len(steps) > 1:
        count = max(
            parts
            for parts in range(2, min(workers + 1, len(steps)) + 1)
            if parts - 1 + _halvings(math.ceil(len(steps) / parts)) <= runs_left
        )
        ends = [len(steps) * at // count for at in range(count + 1)]
        *tried, last = (steps[start:end] for start, end in itertools.pairwise(ends))
        failed = fails_after(tried)
        steps = tried[failed.index(True)] if any(failed) else last
        runs_left -= len(tried)
    return steps[0]


def last_needed(steps: Sequence[T], fails_after: FailsAfter[T], workers: int) -> T:
    """For a failure that takes several steps: the one that completes it."""
    passes, fails = 0, len(steps)
    while fails - passes > 1:
        count = min(workers + 1, fails - passes)
        lengths = [passes + (fails - passes) * at // count for at in range(1, count)]
        for length, failed in zip(lengths, fails_after([steps[:n] for n in lengths]), strict=True):
            if failed:
                fails = length
                break
            passes = length
    return steps[fails - 1]
