"""Which cases matter most, when there is time for only some."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from gputest.nodeids import file_of, split_id
from gputest.selection.seeds import stable_hash


class Past(NamedTuple):
    """A case's latest result."""

    when: float
    failed: bool
    #: Its own seconds if it was ever timed, and the compiler's when it last had to build.
    seconds: float | None
    compiling: float
    #: The digest that its file had.
    source: str


def with_failures(past: Mapping[str, Past], failing: Iterable[str]) -> dict[str, Past]:
    """A failure is open whatever its latest result was, such as a skip, and also if it had none."""
    unknown = Past(0.0, True, None, 0.0, "")
    return {**past, **{name: past.get(name, unknown)._replace(failed=True) for name in failing}}


@dataclass(frozen=True)
class Budget:
    seconds: float
    past: Mapping[str, Past]


class Claim(IntEnum):
    """Why a case should run, the strongest first."""

    FAILED = 0
    NEW_OR_CHANGED = 1
    ONE_OF_ITS_TEST = 2
    LONGEST_UNRUN = 3


def ranked(
    nodeids: Iterable[str], past: Mapping[str, Past], sources: Mapping[str, str], seed: int
) -> dict[str, Claim]:
    """The most deserving first. Among equals the tests take turns, so no wide grid crowds out."""
    when = {nodeid: past[nodeid].when if nodeid in past else 0.0 for nodeid in nodeids}
    oldest_first = sorted(when, key=lambda nodeid: (when[nodeid], stable_hash(seed, nodeid)))
    claims = {nodeid: _claim(nodeid, past.get(nodeid), sources) for nodeid in oldest_first}
    tests = {nodeid: split_id(nodeid)[0] for nodeid in oldest_first}
    spoken_for = {tests[name] for name, claim in claims.items() if claim < Claim.ONE_OF_ITS_TEST}
    turns: Counter[tuple[str, Claim, float]] = Counter()
    keys = {}
    for nodeid, test in tests.items():
        if test not in spoken_for:
            spoken_for.add(test)
            claims[nodeid] = Claim.ONE_OF_ITS_TEST
        claim = claims[nodeid]
        age = when[nodeid] if claim > Claim.NEW_OR_CHANGED else 0.0
        turns[test, claim, age] += 1
        keys[nodeid] = claim, age, turns[test, claim, age]
    return {nodeid: claims[nodeid] for nodeid in sorted(keys, key=keys.__getitem__)}


def _claim(nodeid: str, past: Past | None, sources: Mapping[str, str]) -> Claim:
    if past is not None and past.failed:
        return Claim.FAILED
    if past is None or past.source != sources.get(file_of(nodeid), ""):
        return Claim.NEW_OR_CHANGED
    return Claim.LONGEST_UNRUN


def fitting(costs: Iterable[tuple[float, float]], room: float, longest: float) -> list[int]:
    """The indices of those that fit, taken in order.

    A cost is in seconds and in workers kept busy. `room` is in all workers' time together.
    """
    taken = []
    for at, (seconds, workers) in enumerate(costs):
        if seconds <= longest and seconds * workers <= room:
            taken.append(at)
            room -= seconds * workers
    return taken
