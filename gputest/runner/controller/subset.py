"""Cuts what workers have collected down to this run's part: a shard, what has changed, a budget."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from gputest.plan import Plan
from gputest.records.events import SelectedTest, TestsSelected
from gputest.runner.controller.placement import Placement
from gputest.runner.controller.scheduling.pacer import Pacer
from gputest.runner.controller.scheduling.units import groups_of
from gputest.runner.protocol.messages import Described
from gputest.selection.cases import LeftOut
from gputest.selection.shards import digest_of, partition


def narrowed(description: Described, plan: Plan, unwanted: Mapping[str, LeftOut]) -> Described:
    selection = description.selection
    if plan.only is not None:
        by_id = {test.id: test for test in selection.tests}
        tests = [by_id[nodeid] for nodeid in plan.only if nodeid in by_id]
        gone = [name for name in plan.only if not (name in by_id or name in selection.left_out)]
        selection = replace(_keeping(selection, tests, LeftOut.FILTER), missing=gone)
    if plan.shard is not None:
        groups = ([test.id for test in group] for group in groups_of(selection.tests))
        own = partition(groups, plan.shard.count, plan.shard_durations)[plan.shard.index - 1]
        selection = replace(selection, whole=digest_of(test.id for test in selection.tests))
        tests = [test for test in selection.tests if test.id in own]
        selection = _keeping(selection, tests, LeftOut.SHARD)
    if unwanted:  # After the shard's share is settled, since shards may know different things.
        whole_groups = (
            each for each in groups_of(selection.tests) if all(test.id in unwanted for test in each)
        )
        dropped = {test.id: unwanted[test.id] for group in whole_groups for test in group}
        tests = [test for test in selection.tests if test.id not in dropped]
        selection = replace(selection, tests=tests, left_out=selection.left_out | dropped)
    if plan.budget is not None and plan.list_only:  # A run makes this choice as it goes.
        placement = Placement(plan.machine.devices.gpus, plan.workers, plan.worker_memory)
        over = set(Pacer(plan, plan.budget, selection, placement).left_out())
        tests = [test for test in selection.tests if test.id not in over]
        selection = _keeping(selection, tests, LeftOut.BUDGET)
    return replace(description, selection=selection)


def _keeping(
    selection: TestsSelected, tests: Sequence[SelectedTest], why: LeftOut
) -> TestsSelected:
    kept = {test.id for test in tests}
    dropped = {test.id: why for test in selection.tests if test.id not in kept}
    return replace(selection, tests=list(tests), left_out=selection.left_out | dropped)
