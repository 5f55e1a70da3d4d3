"""Arithmetic on integers and pointers, which wraps around."""

from collections.abc import Callable

import numpy as np

from gputest.interpreter.findings import CannotInterpret
from gputest.interpreter.formats import I1, Data, as_integers, wrapped
from gputest.interpreter.tileir.float_ops import COMPARISONS
from gputest.interpreter.tileir.program import Op
from gputest.interpreter.tileir.state import Group, handles
from gputest.interpreter.tiles import Tile, doubt_in, or_none

_DOWN, _UP = 2, 3


def _high_product(left: Data, right: Data) -> Data:
    bits = 8 * left.dtype.itemsize
    if bits < 64:
        return left.astype(np.uint64) * right >> bits
    (left_high, left_low), (right_high, right_low) = divmod(left, 1 << 32), divmod(right, 1 << 32)
    middle = left_high * right_low + (left_low * right_low >> 32)
    carried = left_low * right_high + (middle & 0xFFFFFFFF)
    high: Data = left_high * right_high + (middle >> 32) + (carried >> 32)
    return high


_SIGNLESS: dict[str, Callable[..., Data]] = {
    "addi": np.add,
    "subi": np.subtract,
    "negi": np.negative,
    "xori": np.bitwise_xor,
    "shli": np.left_shift,
    "mulhii": _high_product,
    "trunci": np.asarray,
}
_SIGNED: dict[str, Callable[..., Data]] = {
    "maxi": np.maximum,
    "mini": np.minimum,
    "remi": np.fmod,
    "shri": np.right_shift,
    "absi": np.abs,
    "exti": np.asarray,
}
#: With the value of one operand that settles the result whatever the other is.
_ABSORBING: dict[str, tuple[np.ufunc, int]] = {
    "andi": (np.bitwise_and, 0),
    "ori": (np.bitwise_or, -1),
    "muli": (np.multiply, 0),
}


def _integers(op: Op, tiles: tuple[Tile, ...], signed: bool) -> list[Data]:
    form = op.operand_types[0].form
    return [as_integers(each.data, form, signed) for each in tiles]


@handles(*_SIGNLESS)
def _signless(op: Op, group: Group, *tiles: Tile) -> Tile:
    data = _SIGNLESS[op.name](*_integers(op, tiles, signed=False))
    return Tile(wrapped(data, op.types[0].form), doubt_in(*tiles))


@handles(*_SIGNED)
def _signed(op: Op, group: Group, *tiles: Tile) -> Tile:
    data = _SIGNED[op.name](*_integers(op, tiles, op.attributes.get("signed", True)))
    return Tile(wrapped(data, op.types[0].form), doubt_in(*tiles))


@handles(*_ABSORBING)
def _absorbing(op: Op, group: Group, left: Tile, right: Tile) -> Tile:
    (function, settles), form = _ABSORBING[op.name], op.types[0].form
    data = function(left.data, right.data)
    if (doubt := doubt_in(left, right)) is not None:
        for tile in (left, right):
            is_open = as_integers(tile.data, form, signed=True) != settles
            doubt = doubt * (is_open if tile.doubt is None else is_open | (tile.doubt != 0))
        doubt = or_none(doubt)
    return Tile(data if form is I1 else wrapped(data, form), doubt)


@handles("divi")
def _divide(op: Op, group: Group, *tiles: Tile) -> Tile:
    left, right = _integers(op, tiles, op.attributes["signed"])
    rounding, floor = op.attributes["rounding"], left // right
    if rounding != _DOWN:
        is_inexact = floor * right != left
        floor = floor + (is_inexact if rounding == _UP else is_inexact & (floor < 0))
    return Tile(wrapped(floor, op.types[0].form), doubt_in(*tiles))


@handles("cmpi")
def _compare(op: Op, group: Group, *tiles: Tile) -> Tile:
    compare = COMPARISONS[op.attributes["predicate"]]
    return Tile(compare(*_integers(op, tiles, op.attributes["signed"])), doubt_in(*tiles))


@handles("offset")
def _offset(op: Op, group: Group, pointer: Tile, offset: Tile) -> Tile:
    if (bits := op.types[0].pointee.bits) < 8:
        raise CannotInterpret(f"{op.site} moves a pointer by half a byte")
    steps = as_integers(offset.data, op.operand_types[1].form, signed=True).astype(np.int64)
    return Tile(pointer.data + steps * (bits // 8), doubt_in(pointer, offset), pointer.origin)


@handles("int_to_ptr", "ptr_to_int", "ptr_to_ptr")
def _cast_pointer(op: Op, group: Group, tile: Tile) -> Tile:
    origins = {"int_to_ptr": tile.data, "ptr_to_ptr": tile.origin}
    return Tile(tile.data, tile.doubt, origins.get(op.name))
