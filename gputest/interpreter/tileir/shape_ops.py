"""Operations that make tiles, or only move their elements."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from gputest.interpreter.findings import OutsideArray
from gputest.interpreter.formats import I1, TF32, Data, as_integers, from_bits, to_bits
from gputest.interpreter.tileir.program import Op
from gputest.interpreter.tileir.state import Group, handles
from gputest.interpreter.tiles import Shape, Tile, combined, doubt_in, in_full, or_none

_TF32_DROPPED_BITS = 13


@handles("constant")
def _constant(op: Op, group: Group) -> Tile:
    form, shape, _ = op.types[0]
    content = np.frombuffer(op.attributes["content"], np.uint8)
    bits: Data
    if form is TF32:
        triples = np.pad(content.reshape(-1, 3), ((0, 0), (0, 1)))
        bits = triples.view(np.uint32).ravel() << _TF32_DROPPED_BITS
    elif form is I1 and content.size != math.prod(shape) and content.tobytes() not in b"\0\xff":
        bits = np.unpackbits(content, count=math.prod(shape), bitorder="little")
    else:
        bits = content.view(form.raw)
    lengths = (1,) * len(shape) if bits.size == 1 else shape
    return Tile(from_bits(bits, form).reshape(1, *lengths))


@handles("iota")
def _iota(op: Op, group: Group) -> Tile:
    form, [length], _ = op.types[0]
    return Tile(np.arange(length).astype(form.dtype)[None])


@handles("get_tile_block_id")
def _block_id(op: Op, group: Group) -> list[Tile]:
    width, height, _ = grid = group.run.grid
    rest, x = np.divmod(group.blocks.astype(np.int32), width)
    z, y = np.divmod(rest, height)
    return [
        Tile(each if size > 1 else each[:1]) for each, size in zip((x, y, z), grid, strict=True)
    ]


@handles("get_num_tile_blocks")
def _grid(op: Op, group: Group) -> list[Tile]:
    return [Tile(np.array([size], np.int32)) for size in group.run.grid]


@handles("reshape")
def _reshape(op: Op, group: Group, tile: Tile) -> Tile:
    before, after = op.operand_types[0].shape, op.types[0].shape

    def reshape(data: Data) -> Data:
        if (held := _held_as(data.shape[1:], before, after)) is None:
            data, held = in_full(data, before), after
        return data.reshape(len(data), *held)

    return tile.moved(reshape)


@functools.lru_cache(maxsize=4096)
def _held_as(held: Shape, before: Shape, after: Shape) -> Shape | None:
    """None if the repeated values must be spelt out first."""
    if math.prod(held) == 1:
        return (1,) * len(after)
    if [size for size in before if size > 1] != [size for size in after if size > 1]:
        return None
    lengths = (length for length, size in zip(held, before, strict=True) if size > 1)
    return tuple(next(lengths) if size > 1 else 1 for size in after)


@handles("permute")
def _permute(op: Op, group: Group, tile: Tile) -> Tile:
    axes = 0, *(axis + 1 for axis in op.attributes["axes"])
    return tile.moved(lambda data: data.transpose(axes))


@handles("cat")
def _cat(op: Op, group: Group, *tiles: Tile) -> Tile:
    def join(arrays: list[Data]) -> Data:
        count, kinds = max(map(len, arrays)), op.operand_types
        parts = zip(arrays, kinds, strict=True)
        whole = [np.broadcast_to(data, (count, *kind.shape)) for data, kind in parts]
        return np.concatenate(whole, op.attributes["axis"] + 1)

    return combined(tiles, join)


@handles("select")
def _select(op: Op, group: Group, condition: Tile, *choices: Tile) -> Tile:
    def choose(arrays: list[Data]) -> Data:
        raw = f"u{arrays[0].dtype.itemsize}"  # NumPy is quick only with its own types.
        one, other = (each.view(raw) for each in arrays)
        return np.where(condition.data, one, other).view(arrays[0].dtype)

    result = combined(choices, choose)
    result.doubt = doubt_in(result, condition)
    return result


def _slots(op: Op, group: Group, indices: Sequence[Tile], whole: Shape, part: Shape) -> list[Data]:
    group.run.hazards.decides(doubt_in(*indices), group.blocks, "an address", op.site)
    kinds = op.operand_types[len(op.operands) - len(indices) :]
    slots = []
    for index, kind, length, size in zip(indices, kinds, whole, part, strict=True):
        slot = as_integers(index.data, kind.form, signed=False)
        if (outside := slot >= length // size).any():
            what = f"takes part {index.data[outside][0]} of a tile that has {length // size}"
            raise OutsideArray(what, op.site, group.run.hazards.first_block(outside, group.blocks))
        slots.append(slot.astype(np.intp))
    return slots


def _in_parts(data: Data, whole: Shape, part: Shape) -> Data:
    """With two axes for each of the tile's: which part, and where in it."""
    pairs = ((length // size, size) for length, size in zip(whole, part, strict=True))
    return data.reshape(len(data), *(each for pair in pairs for each in pair))


def _choice(count: int, slots: list[Data]) -> tuple[Data | slice, ...]:
    return np.arange(count), *(each for slot in slots for each in (slot, slice(None)))


@handles("extract")
def _extract(op: Op, group: Group, tile: Tile, *indices: Tile) -> Tile:
    whole, part = op.operand_types[0].shape, op.types[0].shape
    slots = _slots(op, group, indices, whole, part)
    return tile.moved(
        lambda data: _in_parts(in_full(data, whole), whole, part)[_choice(len(data), slots)]
    )


@handles("insert")
def _insert(op: Op, group: Group, source: Tile, target: Tile, *indices: Tile) -> Tile:
    part, whole = op.operand_types[0].shape, op.types[0].shape
    slots = _slots(op, group, indices, whole, part)

    def insert(arrays: list[Data]) -> Data:
        count = max(map(len, (*arrays, *slots)))
        result = np.broadcast_to(arrays[1], (count, *whole)).copy()
        _in_parts(result, whole, part)[_choice(count, slots)] = arrays[0]
        return result

    return combined((source, target), insert)


@handles("bitcast")
def _bitcast(op: Op, group: Group, tile: Tile) -> Tile:
    data = from_bits(to_bits(tile.data, op.operand_types[0].form), op.types[0].form)
    return Tile(data, tile.doubt, data if op.types[0].pointee else None)


@handles("repack")
def _repack(op: Op, group: Group, tile: Tile) -> Tile:
    """`pack` and `unpack`: the same bytes, as elements of another size."""
    (before, shape, _), (after, [length], _) = op.operand_types[0], op.types[0]
    bits = np.ascontiguousarray(in_full(to_bits(tile.data, before), shape))
    if before.bits == 4:
        bits = bits[:, ::2] | bits[:, 1::2] << 4
    if after.bits == 4:
        bits = np.stack((bits & 15, bits >> 4), axis=2).reshape(len(bits), length)
    doubt = None
    if tile.doubt is not None:
        spread = np.repeat(in_full(tile.doubt, shape), max(1, length // shape[0]), axis=1)
        doubt = or_none(spread.reshape(len(spread), length, -1).max(axis=2))
    return Tile(from_bits(bits.view(after.raw), after), doubt)
