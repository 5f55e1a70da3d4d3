"""What can be known of a kernel before it runs."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gputest.interpreter.tileir.program import Op, Program, Region, TileType

_READS = {"load_ptr": 0, "load_view": 0, "atomic_cas": 0, "atomic_rmw": 0, "atomic_red_view": 0}
#: With the position of the operand that says where.
_WRITES = {"store_ptr": 0, "store_view": 1, "atomic_cas": 0, "atomic_rmw": 0, "atomic_red_view": 0}
_JUMPS = ("break", "continue", "return")
_EFFECTS = {*_READS, *_WRITES, "assert"}
#: Stands for a parameter in the case of a pointer that was made from a number.
ANY_ARRAY = -1


@dataclass(frozen=True)
class Facts:
    largest_tile: int
    #: Whether some loop goes on until memory changes. Blocks then run one at a time.
    may_wait: bool
    #: The positions of the parameters through which it may do so.
    reads: frozenset[int]
    writes: frozenset[int]


def analyse(program: Program) -> Facts:
    """Also completes the program's regions and operations."""
    _find_uses(program.body)
    ops, sources = list(program.body.walk()), _sources(program.body)
    shapes = (kind.shape for op in ops for kind in op.types if isinstance(kind, TileType))
    waits = [_look_at_loop(op, sources) for op in ops if op.name == "loop"]
    reads, writes = (_parameters(program, ops, sources, kinds) for kinds in (_READS, _WRITES))
    return Facts(max(map(math.prod, shapes), default=1), any(waits), reads, writes)


def _find_uses(region: Region) -> None:
    used_later: set[int] = set()
    for op in reversed(region.ops):
        for inner in op.regions:
            _find_uses(inner)
        used = {*op.operands, *(value for inner in op.regions for value in inner.captures)}
        op.last_uses = tuple((used | {*op.results}) - used_later)
        used_later = (used_later | used) - {*op.results}
    region.captures = tuple(used_later - {*region.arguments})


def _exits(
    region: Region, name: str, conditions: tuple[int, ...] = ()
) -> Iterator[tuple[int, ...]]:
    """For each such exit from the region: its operands, and then the conditions that lead to it."""
    for op in region.ops:
        if op.name == name:
            yield op.operands + conditions
        elif op.name == "if" and name != "yield":
            for branch in op.regions:
                yield from _exits(branch, name, conditions + op.operands)
            if any(each.name in _JUMPS for branch in op.regions for each in branch.walk()):
                conditions += tuple(
                    each.operands[0]
                    for each in (op, *(each for branch in op.regions for each in branch.walk()))
                    if each.name == "if"
                )


def _sources(body: Region) -> dict[int, set[int]]:
    """The values that each value is made of, or that decide which value it is."""
    sources: dict[int, set[int]] = defaultdict(set)

    def link(targets: tuple[int, ...], given: tuple[int, ...]) -> None:
        for at, target in enumerate(targets):
            sources[target] |= {given[at], *given[len(targets) :]}

    for op in body.walk():
        if op.name == "if":
            for given in (each for region in op.regions for each in _exits(region, "yield")):
                link(op.results, given + op.operands)
        elif op.name in ("for", "loop"):
            [region] = op.regions
            bounds = op.operands[: 3 * (op.name == "for")]
            carried = region.arguments[bool(bounds) :]
            link(region.arguments[: bool(bounds)], bounds)
            for given in (op.operands[len(bounds) :], *_exits(region, "continue")):
                link(carried, given + bounds)
            for given in [carried] if bounds else _exits(region, "break"):
                link(op.results, given)
        else:
            inputs = {*op.operands, *(value for each in op.regions for value in each.captures)}
            for result in op.results:
                sources[result] |= inputs
    return sources


def _behind(values: Iterable[int], sources: dict[int, set[int]], among: set[int]) -> set[int]:
    found, waiting = set(), list(values)
    while waiting:
        if (value := waiting.pop()) in among and value not in found:
            found.add(value)
            waiting += sources.get(value, ())
    return found


def _look_at_loop(loop: Op, sources: dict[int, set[int]]) -> bool:
    """Returns whether memory decides when it ends.

    Notes the carried values that steer it and, if they alone decide that, those that do.
    """
    [body] = loop.regions
    ops = list(body.walk())
    inside = {*body.arguments, *(value for op in ops for value in op.results)}
    inside |= {value for op in ops for region in op.regions for value in region.arguments}
    conditions = [op.operands[0] for op in ops if op.name == "if"]
    conditions += [value for op in ops if op.name == "for" for value in op.operands[:3]]
    effects = [value for op in ops if op.name in _EFFECTS for value in op.operands]
    steering = _behind(conditions + effects, sources, inside)
    loop.attributes["steering"] = [at for at, each in enumerate(body.arguments) if each in steering]
    ending = [value for given in _exits(body, "break") for value in given[len(loop.results) :]]
    ending += [value for given in _exits(body, "return") for value in given]
    deciding = _behind(ending, sources, inside)
    waits = any(op.name in _READS and deciding.intersection(op.results) for op in ops)
    if not waits:
        carried = enumerate(body.arguments)
        loop.attributes["deciding"] = [at for at, each in carried if each in deciding]
    return waits


def _is_pointer(kind: object) -> bool:
    return not isinstance(kind, TileType) or kind.pointee is not None


def _parameters(
    program: Program, ops: list[Op], sources: dict[int, set[int]], kinds: dict[str, int]
) -> frozenset[int]:
    pointers = {
        value
        for op in ops
        for value, kind in zip(op.operands + op.results, op.operand_types + op.types, strict=True)
        if _is_pointer(kind)
    }
    targets = (op.operands[kinds[op.name]] for op in ops if op.name in kinds)
    behind = _behind(targets, sources, pointers)
    found = {at for at, value in enumerate(program.body.arguments) if value in behind}
    makers = (op for op in ops if op.name in ("int_to_ptr", "load_ptr", "load_view", "bitcast"))
    if any(behind.intersection(op.results) for op in makers):
        found.add(ANY_ARRAY)
    return frozenset(found)
