"""Cholesky factors: of a matrix that fits one tile, and of a larger one in 16 x 16 blocks."""

import math

import cuda.tile as ct
import torch

from gputest_kernels.linalg import _batches, _panels
from gputest_kernels.linalg._steps import (
    column_numbers,
    extent,
    load_matrices,
    product,
    row_numbers,
    store_matrices,
    substitute,
    take_column,
    take_row,
    transposed,
)

BLOCK = 16
#: From this batch on, 16 x 16 tiles fill a Hopper even when more of them share a block.
LARGE_BATCH = 2048


def _factor(tile: ct.Tile, size: ct.Tile) -> ct.Tile:
    """Turns the first `size` columns into the factor's, one at a time."""
    rows, columns = row_numbers(tile), column_numbers(tile)
    for j in range(size):
        column = take_column(tile, j)
        column = ct.where(rows >= j, column * ct.rsqrt(take_row(column, j)), 0)
        ahead = ct.where(columns > j, transposed(column), 0)
        tile = ct.where(columns == j, column, tile - column * ahead)
    return tile


@ct.kernel
def tile_cholesky(
    a: ct.IndexedWithInt64,
    out: ct.IndexedWithInt64,
    count: ct.Constant[int],
    side: ct.Constant[int],
) -> None:
    store_matrices(out, 0, 0, _factor(load_matrices(a, 0, 0, (count, side, side)), extent(a, 1)))


def _remainder(a: ct.Array, out: ct.Array, i: int, k: int, shape: tuple[int, int, int]) -> ct.Tile:
    """Block (i, k) of the matrix, less what the factor's finished columns account for."""
    block = load_matrices(a, i, k, shape)
    for j in range(k):
        left, right = load_matrices(out, i, j, shape), load_matrices(out, k, j, shape)
        block -= product(left, transposed(right))
    return block


# Left to itself, the compiler spends so many registers that few blocks fit.
@ct.kernel(occupancy=4)
def blocked_cholesky(
    a: ct.IndexedWithInt64, out: ct.IndexedWithInt64, count: ct.Constant[int]
) -> None:
    shape = (count, BLOCK, BLOCK)
    size = extent(a, 1)
    blocks = ct.cdiv(size, BLOCK)
    for k in range(blocks):
        diagonal = _factor(_remainder(a, out, k, k, shape), ct.minimum(size - k * BLOCK, BLOCK))
        store_matrices(out, k, k, diagonal)
        for i in range(k + 1, blocks):
            below = transposed(_remainder(a, out, i, k, shape))
            store_matrices(out, i, k, transposed(substitute(diagonal, below, BLOCK, upper=False)))
            store_matrices(out, k, i, ct.zeros(shape, out.dtype))


def cholesky(a: torch.Tensor, *, out: torch.Tensor | None = None) -> torch.Tensor:
    """The lower triangular L with `L @ L.mT == a`, by the kernel that suits the size.

    Only the lower triangle of `a` is used. If it is not positive definite, L holds NaN.
    """
    fits = _batches.square_size("a", a) <= _batches.MAX_SIZE
    return (cholesky_tile if fits else cholesky_blocked)(a, out=out)


def cholesky_tile(a: torch.Tensor, *, out: torch.Tensor | None = None) -> torch.Tensor:
    """`cholesky` with each matrix in registers, up to 32 x 32."""
    size = _batches.square_size("a", a)
    _batches.check_fits(a=a)
    out = _batches.output(out, a.shape, a=a)
    side = _batches.tile_side(size)
    if _panels.suits(size) and a.dtype == torch.float32 and _is_large(a):
        elements = _panels.MATRICES * side * side
        _batches.launch(_panels.panel_cholesky, [a], out, side * side, block_elements=elements)
    else:
        elements = _block_elements(a, side, tiles=4)
        _batches.launch(tile_cholesky, [a], out, side * side, side, block_elements=elements)
    return out


def cholesky_blocked(a: torch.Tensor, *, out: torch.Tensor | None = None) -> torch.Tensor:
    """`cholesky` for any size. One block works through a matrix, so it suits large batches."""
    _batches.square_size("a", a)
    out = _batches.output(out, a.shape, a=a)
    elements = _block_elements(a, BLOCK, tiles=8)
    _batches.launch(blocked_cholesky, [a], out, BLOCK * BLOCK, block_elements=elements)
    return out


def _block_elements(a: torch.Tensor, side: int, tiles: int) -> int:
    return tiles * side * side if side == BLOCK and _is_large(a) else _batches.BLOCK_ELEMENTS


def _is_large(a: torch.Tensor) -> bool:
    return math.prod(a.shape[:-2]) >= LARGE_BATCH
