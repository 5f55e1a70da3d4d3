"""Loads, stores and masked scores, shared by the forward and backward kernels."""

import math
from typing import Annotated

import cuda.tile as ct

from gputest_kernels.attention.indexing import is_visible, needs_mask

#: (batch, heads, length, head size), compiled for one head size.
Heads = Annotated[ct.Array, ct.ArrayAnnotation(static_shape_dims=(3,))]
#: (batch, heads, length): one f32 for each query.
Statistics = ct.Array

# The kernels work in base 2, where the exponential is one instruction.
LOG2_E = math.log2(math.e)
#: A load's latency, as a hint to start it as many steps ahead as will fit.
FAR = 10


def load_rows(
    array: ct.Array, entry: int, head: int, block: int, rows: int, latency: int | None = None
) -> ct.Tile:
    size = array.shape[3]
    index, shape = (entry, head, block, 0), (1, 1, rows, size)
    # A weight of zero would not cancel a NaN in the padding.
    tile = ct.load(array, index, shape, padding_mode=ct.PaddingMode.ZERO, latency=latency)
    return tile.reshape((rows, size))


def store_rows(array: ct.Array, entry: int, head: int, block: int, tile: ct.Tile) -> None:
    ct.store(array, (entry, head, block, 0), tile.astype(array.dtype)[None, None, :, :])


def load_statistic(
    array: ct.Array, entry: int, head: int, block: int, rows: int, latency: int | None = None
) -> ct.Tile:
    index, shape = (entry, head, block), (1, 1, rows)
    tile = ct.load(array, index, shape, padding_mode=ct.PaddingMode.ZERO, latency=latency)
    return tile.reshape((rows,))


def store_statistic(array: ct.Array, entry: int, head: int, block: int, tile: ct.Tile) -> None:
    ct.store(array, (entry, head, block), tile.reshape((1, 1, tile.shape[0])))


def positions(block: int, tile: int) -> ct.Tile:
    return block * tile + ct.arange(tile, dtype=ct.int32)


def row_products(left: ct.Tile, right: ct.Tile) -> ct.Tile:
    """The dot product of each row of `left` with each row of `right`, in f32."""
    zeros = ct.zeros((left.shape[0], right.shape[0]), ct.float32)
    return ct.mma(left, ct.transpose(right), zeros)


def masked_scores(
    q: ct.Tile, k: ct.Tile, query_block: int, key_block: int, keys: int, lookahead: int
) -> ct.Tile:
    tile_q, tile_k = q.shape[0], k.shape[0]
    scores = row_products(q, k)
    if needs_mask(query_block, key_block, keys, lookahead, tile_q, tile_k):
        query = positions(query_block, tile_q)[:, None]
        key = positions(key_block, tile_k)[None, :]
        # Adding -inf instead would let a NaN in a hidden key through.
        scores = ct.where(is_visible(query, key, keys, lookahead), scores, -math.inf)
    return scores
