"""Matrix products. Each is summed in f32 or f64 and rounded once, unlike a tensor core's."""

import numpy as np

from gputest.interpreter.formats import Data, as_integers, rounded, widened
from gputest.interpreter.tileir.program import Op
from gputest.interpreter.tileir.state import Group, handles
from gputest.interpreter.tiles import Tile, doubt_in, in_full, or_none

_PRODUCTS_PER_STEP = 16


def _numbers(op: Op, position: int, tile: Tile) -> Data:
    form, shape, _ = op.operand_types[position]
    return np.ascontiguousarray(in_full(widened(tile.data, form), shape))


def _product(group: Group, left: Data, right: Data) -> Data:
    count = max(len(left), len(right)) * left[0].size * right.shape[-1]
    group.run.budget.spend(count // _PRODUCTS_PER_STEP + left.size + right.size)
    product: Data = left @ right
    return product


def _along(tile: Tile, axis: int) -> Tile:
    """An undefined float may be a NaN, which even a zero does not hide."""
    return Tile(tile.data, None if tile.doubt is None else tile.doubt.max(axis, keepdims=True))


@handles("mmaf", "mmaf_scaled")
def _multiply_floats(
    op: Op, group: Group, left: Tile, right: Tile, addend: Tile, *scales: Tile
) -> Tile:
    form = op.types[0].form
    factors, doubts = [_numbers(op, 0, left), _numbers(op, 1, right)], [addend]
    for side, axis in enumerate((-1, -2)):
        doubts.append(_along((left, right)[side], axis))
        if scales:
            scale = _numbers(op, 3 + side, scales[side]).astype(np.float64)
            span = factors[side].shape[axis] // scale.shape[axis]
            factors[side] = factors[side] * np.repeat(scale, span, axis)
            doubts.append(_along(scales[side], axis))
    total = _product(group, *factors) + widened(addend.data, form)
    return Tile(rounded(total, form), doubt_in(*doubts))


@handles("mmai")
def _multiply_integers(op: Op, group: Group, left: Tile, right: Tile, addend: Tile) -> Tile:
    signs = op.attributes["left_signed"], op.attributes["right_signed"]
    one, other = (
        in_full(as_integers(tile.data, kind.form, signed), kind.shape).astype(np.float64)
        for tile, kind, signed in zip((left, right), op.operand_types, signs, strict=False)
    )
    limits = np.iinfo(np.int32)
    total = np.clip(_product(group, one, other) + addend.data, limits.min, limits.max)
    doubt = doubt_in(_along(left, -1), _along(right, -2))
    if doubt is not None:  # A zero on the other side hides an undefined integer.
        unsure = [
            np.zeros(numbers.shape) if tile.doubt is None else (tile.doubt != 0) + 0 * numbers
            for tile, numbers in ((left, one), (right, other))
        ]
        reached = unsure[0] @ (np.abs(other) + unsure[1]) + np.abs(one) @ unsure[1]
        doubt = or_none(doubt * (reached > 0))
    return Tile(total.astype(np.int32), doubt_in(Tile(total, doubt), addend))
