"""`reduce` and `scan`. Their bodies run on many pairs at once, each pair as if it were a block."""

from collections.abc import Generator

import numpy as np

from gputest.interpreter.formats import Data
from gputest.interpreter.scheduler import Pause
from gputest.interpreter.tileir import control
from gputest.interpreter.tileir.control import Exit, Running, Values
from gputest.interpreter.tileir.program import Op
from gputest.interpreter.tileir.state import Group
from gputest.interpreter.tiles import Tile, combined, in_full

#: Tiles whose arrays have two axes: along the fold, and over all the rest, blocks first.
Rows = list[Tile]
Folding = Generator[Pause, None, Rows]


class _Fold:
    def __init__(self, op: Op, group: Group, values: Values, operands: list[Tile]) -> None:
        [self._body] = op.regions
        self._group = group
        self._captures = control.scope_of(self._body, values)
        self._axis = op.attributes["axis"] + 1
        shape = op.operand_types[0].shape
        tiles = [*operands, *self._captures.values()]
        arrays = (each for tile in tiles for each in (tile.data, tile.doubt) if each is not None)
        self._count = max(map(len, arrays))
        whole = self._count, *shape
        self.length = whole[self._axis]
        self._rest = whole[: self._axis] + whole[self._axis + 1 :]
        self._is_plain = all(len(each.data) == 1 for each in self._captures.values()) and all(
            each.name not in ("if", "for", "loop", "get_tile_block_id") for each in self._body.ops
        )

        def to_rows(data: Data) -> Data:
            along = np.moveaxis(np.broadcast_to(in_full(data, shape), whole), self._axis, 0)
            return along.reshape(self.length, -1)

        self.rows = [each.moved(to_rows) for each in operands]

    def combine(self, earlier: Rows, later: Rows) -> Folding:
        count, width = earlier[0].data.shape
        pairs = zip(earlier, later, strict=True)
        arguments = [each.moved(np.ravel) for pair in pairs for each in pair]
        group, captures = self._group, dict(self._captures)
        if not self._is_plain:
            lanes = np.tile(np.repeat(np.arange(self._count), width // self._count), count)
            group, captures = group.take(lanes), control.scope_of(self._body, captures, lanes)
        exits = yield from control.run_region(self._body, group, captures, arguments)

        def to_rows(data: Data) -> Data:
            is_whole = len(data) == count * width
            return data.reshape(count, width) if is_whole else np.broadcast_to(data, (count, width))

        return [each.moved(to_rows) for each in control.joined(exits, count * width).values]

    def total_of(self, rows: Rows) -> Rows:
        return [each.moved(lambda data: data.reshape(self._rest)) for each in rows]

    def tiles_of(self, rows: Rows) -> Rows:
        def from_rows(data: Data) -> Data:
            return np.moveaxis(data.reshape(self.length, *self._rest), 0, self._axis)

        return [each.moved(from_rows) for each in rows]


def _cut(rows: Rows, start: int | None, stop: int | None, step: int) -> Rows:
    return [each.moved(lambda data: data[start:stop:step]) for each in rows]


def run_reduce(op: Op, group: Group, values: Values, operands: list[Tile]) -> Running:
    """A balanced tree of neighbours. Lengths are powers of two."""
    fold = _Fold(op, group, values, operands)
    rows = fold.rows
    while len(rows[0].data) > 1:
        rows = yield from fold.combine(_cut(rows, 0, None, 2), _cut(rows, 1, None, 2))
    return [Exit("yield", None, fold.total_of(rows))]


def run_scan(op: Op, group: Group, values: Values, operands: list[Tile]) -> Running:
    fold, way = _Fold(op, group, values, operands), -1 if op.attributes["reverse"] else 1
    rows = yield from _prefixes(fold, _cut(fold.rows, None, None, way))
    return [Exit("yield", None, fold.tiles_of(_cut(rows, None, None, way)))]


def _prefixes(fold: _Fold, rows: Rows) -> Folding:
    """Scans the totals of pairs, which gives the odd places, and then fills in the even ones."""
    if (length := len(rows[0].data)) == 1:
        return rows
    pairs = yield from fold.combine(_cut(rows, 0, None, 2), _cut(rows, 1, None, 2))
    odd = yield from _prefixes(fold, pairs)
    even = first = _cut(rows, 0, 1, 1)
    if length > 2:
        even = yield from fold.combine(_cut(odd, 0, -1, 1), _cut(rows, 2, None, 2))

    def interleave(parts: list[Data]) -> Data:
        whole = np.empty(rows[0].data.shape, parts[0].dtype)
        whole[:1], whole[2::2], whole[1::2] = parts
        return whole

    return [combined(parts, interleave) for parts in zip(first, even, odd, strict=True)]


control.NESTED |= {"reduce": run_reduce, "scan": run_scan}
