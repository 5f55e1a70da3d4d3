"""Runs a region for a group of blocks, which may part at a branch and meet again after it."""

import functools
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gputest.interpreter.budget import STEPS_PER_OPERATION
from gputest.interpreter.findings import CannotInterpret, Deadlock
from gputest.interpreter.formats import Data, as_integers
from gputest.interpreter.scheduler import Pause
from gputest.interpreter.tileir.program import Op, Region
from gputest.interpreter.tileir.state import Group
from gputest.interpreter.tiles import Tile, doubt_in, merged

Values = dict[int, Any]
#: A loop that changes memory each time round may still be waiting, so it lets others run.
_ROUNDS_PER_TURN = 32


class Exit(NamedTuple):
    """How some blocks have left a region: by `yield`, `continue`, `break` or `return`."""

    way: str
    #: Among the group that entered. None stands for all of it.
    lanes: Data | None
    values: Sequence[Any]


Running = Generator[Pause, None, list[Exit]]


def _within(outer: Data | None, inner: Data | None) -> Data | None:
    return inner if outer is None else outer if inner is None else outer[inner]


def _taken(values: Sequence[Any], lanes: Data | None) -> list[Any]:
    return [each if lanes is None else each.take(lanes) for each in values]


def scope_of(region: Region, outer: Values, lanes: Data | None = None) -> Values:
    if lanes is None:
        return {number: outer[number] for number in region.captures}
    return {number: outer[number].take(lanes) for number in region.captures}


def joined(exits: Sequence[Exit], count: int) -> Exit:
    """One exit for the blocks of several, in the order of their lanes."""
    if len(exits) == 1:
        return exits[0]
    parts = [each.lanes for each in exits if each.lanes is not None]
    lanes = np.sort(np.concatenate(parts))
    places = [np.searchsorted(lanes, each) for each in parts]
    values = [
        merged(list(zip(places, column, strict=True)), len(lanes))
        for column in zip(*(each.values for each in exits), strict=True)
    ]
    return Exit(exits[0].way, None if len(lanes) == count else lanes, values)


def run_region(region: Region, group: Group, values: Values, arguments: Sequence[Any]) -> Running:
    """It uses up `values`, which hold the region's captures."""
    values.update(zip(region.arguments, arguments, strict=True))
    exits: list[Exit] = []
    lanes: Data | None = None
    budget, executed = group.run.budget, group.run.executed
    for op in region.ops:
        executed.add(op.site)
        if op.known is not None:
            values[op.results[0]] = op.known
            continue
        operands = [values[number] for number in op.operands]
        if op.run is not None:
            result = op.run(op, group, *operands)
            if type(result) is Tile:
                values[op.results[0]] = result
                budget.spend(STEPS_PER_OPERATION + result.data.size)
            else:
                values.update(zip(op.results, result, strict=True))
                budget.spend(STEPS_PER_OPERATION)
        elif not op.regions:
            budget.spend(STEPS_PER_OPERATION)
            return [*exits, Exit(op.name, lanes, operands)]
        else:
            ends = yield from NESTED[op.name](op, group, values, operands)
            exits += [
                Exit(each.way, _within(lanes, each.lanes), each.values)
                for each in ends
                if each.way != "yield"
            ]
            if not (going_on := [each for each in ends if each.way == "yield"]):
                return exits
            _, left, results = joined(going_on, len(group.blocks))
            if left is not None:
                values = {number: each.take(left) for number, each in values.items()}
                lanes, group = _within(lanes, left), group.take(left)
            values.update(zip(op.results, results, strict=True))
        for number in op.last_uses:
            del values[number]
    raise CannotInterpret("its bytecode has a region with no end")


def _run_if(op: Op, group: Group, values: Values, operands: list[Tile]) -> Running:
    [condition] = operands
    group.run.hazards.decides(condition.doubt, group.blocks, "a branch", op.site)
    holds, ends = condition.data, []
    for region, chosen in zip(op.regions, (holds, ~holds), strict=True):
        if not chosen.any():
            continue
        if region is op.regions[1]:
            group.run.passed_over.add(op.site)
        if chosen.all():
            return (yield from run_region(region, group, scope_of(region, values), ()))
        lanes = np.flatnonzero(chosen)
        exits = yield from run_region(
            region, group.take(lanes), scope_of(region, values, lanes), ()
        )
        ends += [Exit(each.way, _within(lanes, each.lanes), each.values) for each in exits]
    return ends


class _Rounds:
    """The blocks that are still in a loop, and what they carry."""

    def __init__(self, op: Op, group: Group, values: Values, carried: Sequence[Any]) -> None:
        [self._body] = op.regions
        self.group = group
        self.lanes: Data | None = None
        self.carried = carried
        self.ends: list[Exit] = []
        self._captures = scope_of(self._body, values)

    def go_round(self, *first: Tile) -> Generator[Pause, None, bool]:
        """Returns whether any block goes on."""
        arguments = [*first, *self.carried]
        exits = yield from run_region(self._body, self.group, dict(self._captures), arguments)
        for each in exits:
            if each.way != "continue":
                self.leave("yield" if each.way == "break" else each.way, each.lanes, each.values)
        if going_on := [each for each in exits if each.way == "continue"]:
            _, left, self.carried = joined(going_on, len(self.group.blocks))
            self.narrow(left)
        return bool(going_on)

    def leave(self, way: str, lanes: Data | None, values: Sequence[Any]) -> None:
        self.ends.append(Exit(way, _within(self.lanes, lanes), values))

    def narrow(self, left: Data | None) -> None:
        if left is not None:
            self._captures = scope_of(self._body, self._captures, left)
            self.lanes, self.group = _within(self.lanes, left), self.group.take(left)


def _run_for(op: Op, group: Group, values: Values, operands: list[Tile]) -> Running:
    group.run.hazards.decides(doubt_in(*operands[:3]), group.blocks, "a branch", op.site)
    form, signed = op.operand_types[0].form, "unsigned" not in op.attributes
    start, end, step = (
        as_integers(each.data, form, signed).astype(np.int64) for each in operands[:3]
    )
    if ((step <= 0) & (start < end)).any():
        raise CannotInterpret(f"the loop at {op.site} has a step that is not positive")
    rounds, count = _Rounds(op, group, values, operands[3:]), 0
    while True:
        first, limit, stride = (
            each if len(each) == 1 or rounds.lanes is None else each[rounds.lanes]
            for each in (start, end, step)
        )
        index = first + count * stride
        if not (within := index < limit).all():
            if not within.any():
                rounds.leave("yield", None, rounds.carried)
                return rounds.ends
            done, left = np.flatnonzero(~within), np.flatnonzero(within)
            rounds.leave("yield", done, _taken(rounds.carried, done))
            rounds.carried = _taken(rounds.carried, left)
            rounds.narrow(left)
            index = index if len(index) == 1 else index[left]
        if not (yield from rounds.go_round(Tile(index.astype(form.dtype)))):
            return rounds.ends
        count += 1


def _run_loop(op: Op, group: Group, values: Values, operands: list[Tile]) -> Running:
    rounds, memory, count = _Rounds(op, group, values, operands), group.run.memory, 0
    while True:
        before, version, members = rounds.carried, memory.version, rounds.group
        if not (yield from rounds.go_round()):
            return rounds.ends
        count += 1
        block = group.run.hazards.block_at(rounds.group.blocks[0])
        has_kept = functools.partial(_are_same, before, rounds.carried)
        is_stuck = False
        if rounds.group is members:
            if "deciding" in op.attributes and has_kept(op.attributes["deciding"]):
                raise Deadlock("never leaves this loop", op.site, block)
            is_stuck = memory.version == version and has_kept(op.attributes["steering"])
        if is_stuck or count % _ROUNDS_PER_TURN == 0:
            yield Pause(op.site, block, is_stuck)


def _are_same(before: Sequence[Tile], after: Sequence[Tile], positions: list[int]) -> bool:
    def bits(tile: Tile) -> Data:
        return tile.data.view(f"u{tile.data.dtype.itemsize}")

    return all((bits(before[at]) == bits(after[at])).all() for at in positions)


#: The operations that have regions. `folds` adds its own.
NESTED: dict[str, Any] = {"if": _run_if, "for": _run_for, "loop": _run_loop}
