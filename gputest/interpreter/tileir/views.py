"""Tensors in memory, and the addresses of the tiles that views cut from them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gputest.interpreter.findings import HazardKind, OutsideArray
from gputest.interpreter.formats import Data, as_integers
from gputest.interpreter.memory import Access, Order
from gputest.interpreter.tileir.program import DYNAMIC, Op, ViewType
from gputest.interpreter.tileir.state import Group, handles
from gputest.interpreter.tiles import Tile, doubt_in


class Tensor(NamedTuple):
    """The value of a tensor and of any view of it. The rest of a view is in its type."""

    base: Tile
    lengths: Sequence[Tile]
    strides: Sequence[Tile]

    def take(self, lanes: Data) -> "Tensor":
        lengths, strides = ([each.take(lanes) for each in part] for part in self[1:])
        return Tensor(self.base.take(lanes), lengths, strides)


@handles("make_tensor_view")
def _make_tensor(op: Op, group: Group, base: Tile, *given: Tile) -> list[Tensor]:
    dynamic = (Tile(each.data.astype(np.int64), each.doubt) for each in given)
    lengths, strides = (
        [next(dynamic) if size == DYNAMIC else Tile(np.array([size])) for size in sizes]
        for sizes in (op.types[0].shape, op.types[0].strides)
    )
    return [Tensor(base, lengths, strides)]


@handles("make_view")
def _make_view(op: Op, group: Group, tensor: Tensor) -> list[Tensor]:
    return [tensor]


@handles("get_tensor_shape", "get_index_space_shape")
def _shape(op: Op, group: Group, tensor: Tensor) -> list[Tile]:
    lengths, view = tensor.lengths, op.operand_types[0]
    if isinstance(view, ViewType):
        lengths = [
            Tile(-(-lengths[axis].data // step), lengths[axis].doubt)
            for axis, step in zip(view.axes, view.steps, strict=True)
        ]
    parts = zip(lengths, op.types, strict=True)
    return [Tile(each.data.astype(kind.form.dtype), each.doubt) for each, kind in parts]


def tile_access(
    op: Op, group: Group, position: int, tensor: Tensor, indices: Sequence[Tile], order: Order
) -> Access:
    """The view is the operand at `position`, and its indices follow. The mask is its bounds."""
    view: ViewType = op.operand_types[position]
    hazards, blocks, form = group.run.hazards, group.blocks, view.tensor.form
    for tile in (tensor.base, *tensor.lengths, *tensor.strides, *indices):
        hazards.decides(tile.doubt, blocks, "an address", op.site)
    spread = (-1,) + (1,) * len(view.shape)
    terms, mask = [tensor.base.data.reshape(spread) * 8 // form.bits], None
    promises = op.attributes.get("inbounds", ())
    for at, (index, size, axis) in enumerate(zip(indices, view.shape, view.axes, strict=True)):
        along = (*spread[: at + 1], size, *spread[at + 2 :])
        slots = as_integers(index.data, op.operand_types[position + 1 + at].form, signed=True)
        if at == view.sparse_axis:
            places = np.broadcast_to(slots, (len(slots), size)).astype(np.int64).reshape(along)
        else:
            start = slots.astype(np.int64).reshape(spread) * view.steps[at]
            places = start + np.arange(size).reshape(along)
        inside = (places >= 0) & (places < tensor.lengths[axis].data.reshape(spread))
        if not inside.all():
            if at < len(promises) and promises[at]:
                what = f"leaves its array along axis {axis}, with the bounds check turned off"
                raise OutsideArray(what, op.site, hazards.first_block(~inside, blocks))
            misses = ~np.logical_or.reduce(inside, axis=at + 1)
            if view.sparse_axis is None and misses.any():
                what = f"has a tile wholly outside its array, along axis {axis}"
                block = hazards.first_block(misses, blocks)
                hazards.report(HazardKind.TILE_OUTSIDE, op.site, block, what)
            mask = inside if mask is None else mask & inside
        terms.append(places * tensor.strides[axis].data.reshape(spread))
    origin = tensor.base.data if tensor.base.origin is None else tensor.base.origin
    return Access(op.site, blocks, view.shape, form, terms, origin.reshape(spread), mask, order)


def pointer_access(op: Op, group: Group, pointers: Tile, mask: Tile | None, order: Order) -> Access:
    _, shape, form = op.operand_types[0]
    chosen = None if mask is None or mask.data.all() else mask.data
    doubt = pointers.doubt
    if doubt is not None and chosen is not None:
        doubt = doubt * chosen
    doubt = doubt_in(Tile(pointers.data, doubt), mask)
    group.run.hazards.decides(doubt, group.blocks, "an address", op.site)
    terms = [pointers.data * 2 if form.bits == 4 else pointers.data >> form.bits.bit_length() - 4]
    origin = pointers.data if pointers.origin is None else pointers.origin
    return Access(op.site, group.blocks, shape, form, terms, origin, chosen, order)
