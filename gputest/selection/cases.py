"""Decides, for every collected case, whether this run leaves it out."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from enum import StrEnum

from gputest.selection.samples import SampleSize, draw


class LeftOut(StrEnum):
    FILTER = "filter"
    LANE = "lane"
    SAMPLE = "sample"
    SHARD = "shard"
    BUDGET = "budget"
    UNCHANGED = "unchanged"


#: A shard leaves these out of its own share, so no other shard has them.
OF_ITS_OWN_SHARE = (LeftOut.BUDGET, LeftOut.UNCHANGED)


@dataclass(frozen=True, slots=True)
class Case:
    id: str
    #: What the cases of one test share, and no other test does.
    test: tuple[str, str]
    #: The test's and the case's names, the same from any working directory.
    test_name: str
    name: str
    axes: tuple[str, ...] = ()
    sample: SampleSize | None = None
    in_lane: bool = True
    #: False when it is known to be skipped.
    runnable: bool = True
    #: Asked for by its full node id.
    named: bool = False
    #: An earlier failure, which runs on top of the sample.
    failed_before: bool = False


def leave_out(cases: Iterable[Case], seed: int) -> dict[str, LeftOut]:
    """The ids of the cases that do not run, with the reason."""
    left_out = {}
    sampled_tests: dict[Hashable, list[Case]] = defaultdict(list)
    for case in cases:
        if not case.in_lane:
            if not case.named:
                left_out[case.id] = LeftOut.LANE
        elif case.sample is not None and case.runnable:
            sampled_tests[case.test].append(case)
    for first, *rest in sampled_tests.values():
        runnable = [first, *rest]
        n = (first.sample or SampleSize()).of(len(runnable))
        drawn = draw(first.test_name, {case.name: case.axes for case in runnable}, n, seed)
        for case in runnable:
            if not (case.name in drawn or case.named or case.failed_before):
                left_out[case.id] = LeftOut.SAMPLE
    return left_out
