"""Loads, stores and atomics."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gputest.interpreter.findings import HazardKind
from gputest.interpreter.formats import Data, Format, from_bits, rounded, to_bits, widened
from gputest.interpreter.memory import Access, Order
from gputest.interpreter.tileir.program import Op
from gputest.interpreter.tileir.state import Group, handles
from gputest.interpreter.tileir.views import Tensor, pointer_access, tile_access
from gputest.interpreter.tiles import Tile, combined

_WEAK, _RELAXED, _ACQUIRE, _RELEASE, _BOTH = range(5)
_OWN_BLOCK = 0
_ADD_FLOATS, _EXCHANGE = 4, 9


def _signed(function: np.ufunc) -> Callable[[Data, Data], Data]:
    def step(old: Data, given: Data) -> Data:
        signed = f"i{old.dtype.itemsize}"
        new: Data = function(old.view(signed), given.view(signed))
        return new.view(old.dtype)

    return step


#: By the mode's number. They take and give bits.
_STEPS: dict[int, Callable[[Data, Data], Data]] = {
    **dict(enumerate([np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.add])),
    **dict(enumerate([_signed(np.maximum), _signed(np.minimum), np.maximum, np.minimum], 5)),
    _EXCHANGE: lambda old, given: given,
}


def _order_of(op: Op) -> Order:
    order = op.attributes["order"]
    if order == _WEAK or op.attributes.get("scope") == _OWN_BLOCK:
        return Order()
    return Order(True, order in (_ACQUIRE, _BOTH), order in (_RELEASE, _BOTH))


def _padded(op: Op, group: Group, access: Access, bits: Tile, padding: Tile | None) -> Tile:
    """`padding` is None where its value is undefined. It is then zero, and followed."""
    if (mask := access.mask) is not None:
        if padding is None:
            doubt = group.run.hazards.doubt(~mask, HazardKind.UNDEFINED_PADDING, op.site)
            padding = Tile(np.zeros((1,) * mask.ndim, access.form.raw), doubt)
        else:
            padding = Tile(to_bits(padding.data, access.form), padding.doubt)
        bits = combined((bits, padding), lambda arrays: np.where(mask, *arrays))
    data = from_bits(bits.data, access.form)
    return Tile(data, bits.doubt, data if op.types[0].pointee else None)


def _bits_to_store(op: Op, group: Group, access: Access, tile: Tile) -> Data:
    if (doubt := tile.doubt) is not None:
        doubt = doubt if access.mask is None else doubt * access.mask
        group.run.hazards.decides(doubt, group.blocks, "what is stored", op.site)
    return to_bits(tile.data, access.form)


@handles("load_view")
def _load_tile(op: Op, group: Group, tensor: Tensor, *indices: Tile) -> Tile:
    access = tile_access(op, group, 0, tensor, indices, _order_of(op))
    value, form, padding = op.operand_types[0].padding, access.form, None
    if value is not None and access.mask is not None:
        filled = np.full((1,) * access.mask.ndim, value, np.float32)
        is_zero_bits = not filled.view(np.uint32).any()
        zeros = np.zeros(filled.shape, form.raw).view(form.dtype)
        padding = Tile(zeros if is_zero_bits else _special(filled, form))
    return _padded(op, group, access, group.run.memory.load(access), padding)


def _special(value: Data, form: Format) -> Data:
    """An infinity stays one in a type that has it, though a conversion would saturate."""
    plain = value.astype(form.dtype)
    return plain if np.isinf(widened(plain, form)).all() else rounded(value, form)


@handles("store_view")
def _store_tile(op: Op, group: Group, tile: Tile, tensor: Tensor, *indices: Tile) -> tuple[()]:
    access = tile_access(op, group, 1, tensor, indices, _order_of(op))
    group.run.memory.store(access, _bits_to_store(op, group, access, tile))
    return ()


@handles("load_ptr")
def _gather(op: Op, group: Group, pointers: Tile, *optional: Tile) -> Tile:
    mask = optional[0] if "mask" in op.attributes else None
    padding = optional[-1] if "padding" in op.attributes else None
    access = pointer_access(op, group, pointers, mask, _order_of(op))
    return _padded(op, group, access, group.run.memory.load(access), padding)


@handles("store_ptr")
def _scatter(
    op: Op, group: Group, pointers: Tile, tile: Tile, mask: Tile | None = None
) -> tuple[()]:
    access = pointer_access(op, group, pointers, mask, _order_of(op))
    group.run.memory.store(access, _bits_to_store(op, group, access, tile))
    return ()


def _update(op: Op, group: Group, access: Access, tile: Tile) -> Tile:
    form, mode = access.form, op.attributes["mode"]

    def add_floats(old: Data, given: Data) -> Data:
        one, other = (widened(from_bits(each, form), form) for each in (old, given))
        return to_bits(rounded(one + other, form), form)

    step = add_floats if mode == _ADD_FLOATS else _STEPS[mode]
    given = [_bits_to_store(op, group, access, tile)]
    return group.run.memory.update(access, step, given, ignores_old=mode == _EXCHANGE)


@handles("atomic_rmw")
def _atomic(op: Op, group: Group, pointers: Tile, tile: Tile, mask: Tile | None = None) -> Tile:
    access = pointer_access(op, group, pointers, mask, _order_of(op))
    return _padded(op, group, access, _update(op, group, access, tile), None)


@handles("atomic_red_view")
def _atomic_tile(op: Op, group: Group, tensor: Tensor, *operands: Any) -> tuple[()]:
    access = tile_access(op, group, 0, tensor, operands[:-1], _order_of(op))
    _update(op, group, access, operands[-1])
    return ()


def _swapped_if_equal(old: Data, wanted: Data, new: Data) -> Data:
    return np.where(old == wanted, new, old)


@handles("atomic_cas")
def _compare_and_swap(
    op: Op, group: Group, pointers: Tile, expected: Tile, tile: Tile, mask: Tile | None = None
) -> Tile:
    access = pointer_access(op, group, pointers, mask, _order_of(op))
    old = group.run.memory.update(
        access,
        _swapped_if_equal,
        [_bits_to_store(op, group, access, each) for each in (expected, tile)],
        succeeds=lambda old, wanted, _: old == wanted,
    )
    return _padded(op, group, access, old, expected)


@handles("get_global")
def _variable(op: Op, group: Group) -> Tile:
    address = np.array([group.run.variables[op.attributes["name"]].start])
    return Tile(address, origin=address)
