"""Cholesky factors of f32 matrices of up to 32 x 32, with a warp for each and a thread for a row.

A panel is a tile of (matrix, row, 4 columns). In that shape no value goes through shared memory.
"""

import cuda.tile as ct

from gputest_kernels.linalg._steps import (
    column_numbers,
    load_matrices,
    row_numbers,
    store_matrices,
    take_column,
)

SIDE = 32
#: One for each warp of a block.
MATRICES = 4
_WIDTH = 4
_PANELS = SIDE // _WIDTH


def _across(column: ct.Tile, first: ct.Tile, panel: ct.Tile) -> ct.Tile:
    """Four values of a column, from row `first` on, as a row."""
    wanted = row_numbers(panel) == first + column_numbers(panel)
    # A warp adds integers in one instruction, and floats in ten.
    bits = ct.where(wanted, ct.bitcast(column, ct.int32), 0)
    return ct.bitcast(ct.sum(bits, 1, keepdims=True), ct.float32)


def _factor(panel: ct.Tile, first: ct.Tile) -> ct.Tile:
    rows, columns = row_numbers(panel), column_numbers(panel)
    for j in ct.static_iter(range(_WIDTH)):
        column = take_column(panel, j)
        across = _across(column, first, panel)
        scale = ct.rsqrt(take_column(across, j))
        column = ct.where(rows >= first + j, column * scale, 0)
        ahead = ct.where(columns > j, across * scale, 0)
        panel = ct.where(columns == j, column, panel - column * ahead)
    return panel


@ct.kernel(occupancy=8)
def panel_cholesky(
    a: ct.IndexedWithInt64, out: ct.IndexedWithInt64, count: ct.Constant[int]
) -> None:
    """For more than 28 rows, so that every panel has a part inside the matrix."""
    panels: tuple[ct.Tile, ...] = ()
    for k in ct.static_iter(range(_PANELS)):
        panels += (load_matrices(a, 0, k, (count, SIDE, _WIDTH)),)
    # Each step moves the panels one place on, since unrolling it would take a minute to compile.
    for step in range(_PANELS):
        done = _factor(panels[0], step * _WIDTH)
        store_matrices(out, 0, step, done)
        later: tuple[ct.Tile, ...] = ()
        for k in ct.static_iter(range(1, _PANELS)):
            panel = panels[k]
            if step + k < _PANELS:
                for j in ct.static_iter(range(_WIDTH)):
                    column = ct.extract(done, (0, 0, j), (count, SIDE, 1))
                    panel -= column * _across(column, (step + k) * _WIDTH, panel)
            later += (panel,)
        panels = later + (done,)  # noqa: RUF005


def suits(size: int) -> bool:
    return SIDE - _WIDTH < size <= SIDE
