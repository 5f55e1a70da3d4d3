"""Scans a vector of any length in one pass, which moves each element in and out once."""

import functools
from typing import Any, NamedTuple

import cuda.tile as ct
import torch

from gputest_kernels import _checks
from gputest_kernels.scan import look_back, operators
from gputest_kernels.scan.tiling import launch


class _Tiling(NamedTuple):
    #: Of accumulators in one block: enough loads in flight to cover the wait for earlier blocks.
    tile_bytes: int
    #: Left to itself, the compiler spends so many registers that fewer blocks fit.
    occupancy: int
    #: Each block stays for many tiles, and holds two at a time.
    pipelined: bool = False


_SHORT = _Tiling(32 * 1024, occupancy=4)
_LONG = _Tiling(32 * 1024, occupancy=3, pipelined=True)
#: For elements of 8 bytes, one large tile is faster than two small ones.
_LONG_AND_WIDE = _Tiling(64 * 1024, occupancy=2)
#: From here on, those fill a Hopper too.
LONG_FROM = 2**22


def device_scan(
    x: torch.Tensor, op: str = "add", *, exclusive: bool = True, out: torch.Tensor | None = None
) -> torch.Tensor:
    """The running add, min or max of a vector. An exclusive scan starts with the identity.

    Narrow floats accumulate in float32, and a NaN spreads to everything after it. How a float sum
    is grouped depends on timing, so its last bits can differ from run to run.
    """
    _checks.check_choice("op", op, ("add", "min", "max"))
    _checks.check_tensor("x", x, dtypes=operators.DTYPES, ndim=1)
    out = _checks.output_tensor(out, x.shape, operators.result_dtype(x.dtype), x.device)
    _checks.check_apart("out", out, x=x)
    tile, tiling = tile_length(out.dtype, len(x)), _tiling(out.dtype, len(x))
    blocks = tiles = ct.cdiv(len(x), tile)
    if tiling.pipelined:
        multiprocessors = torch.cuda.get_device_properties(x.device).multi_processor_count
        blocks = min(tiles, tiling.occupancy * multiprocessors)
    board = look_back.new_board(tiles, out.dtype, x.device)
    arguments = x.detach(), out.detach(), board, tile, bool(exclusive)
    launch(_kernel(op, out.dtype, tiling), blocks, x.device, *arguments)
    return out


def tile_length(dtype: torch.dtype, length: int = 0) -> int:
    """How many elements a block scans at once, in a vector of this length."""
    return _tiling(dtype, length).tile_bytes // max(4, dtype.itemsize)


def _tiling(dtype: torch.dtype, length: int) -> _Tiling:
    if length < LONG_FROM:
        return _SHORT
    return _LONG_AND_WIDE if dtype.itemsize == 8 else _LONG


@functools.cache
def _kernel(op: str, dtype: torch.dtype, tiling: _Tiling) -> Any:
    combine, identity = operators.OPERATORS[op], operators.identity_of(op, dtype)
    accumulator = operators.accumulator_of(dtype)
    per_access = 16 // dtype.itemsize

    def scan_tile(x: ct.Array, board: ct.Array, index: Any, tile: int) -> tuple[ct.Tile, ct.Tile]:
        """Its total and its own scan. The total is posted first, since other blocks wait for it."""
        # The padding need not be the identity: it reaches only results past the end, and a total
        # that nobody reads. Zeros compile to loads without branches.
        values = ct.load(x, (index,), (tile,), padding_mode=ct.PaddingMode.ZERO, allow_tma=False)
        values = values.astype(accumulator)
        total = ct.reduce(values, 0, combine, identity)
        look_back.post_total(board, index, total)
        return total, ct.scan(values, 0, combine, identity)

    def store_identity(out: ct.Array, exclusive: bool) -> None:
        if exclusive and ct.bid(0) == 0:
            ct.store(out, (0,), ct.full((1,), identity, out.dtype))

    def store(out: ct.Array, index: Any, scanned: ct.Tile, tile: int, exclusive: bool) -> None:
        results = scanned.reshape((tile,)).astype(out.dtype)
        if exclusive:
            # Shifting the stores keeps the loads aligned, and the scan in the cheaper layout.
            first = ct.int64(index) * tile + 1
            ct.scatter(out, first + ct.arange(tile, dtype=ct.int64), results)
        else:
            ct.store(out, (index,), results, allow_tma=False)

    @ct.kernel(occupancy=tiling.occupancy)
    def device_wide_scan(
        x: ct.IndexedWithInt64,
        out: ct.IndexedWithInt64,
        board: ct.Array,
        tile: ct.Constant[int],
        exclusive: ct.Constant[bool],
    ) -> None:
        """A block for each tile. Like CUB's scan, it relies on blocks starting in order."""
        store_identity(out, exclusive)
        index = ct.bid(0)
        total, within_tile = scan_tile(x, board, index, tile)
        before = look_back.exchange_prefix(board, index, total, combine, identity)
        store(out, index, combine(before, within_tile), tile, exclusive)

    @ct.kernel(occupancy=tiling.occupancy)
    def pipelined_scan(
        x: ct.IndexedWithInt64,
        out: ct.IndexedWithInt64,
        board: ct.Array,
        tile: ct.Constant[int],
        exclusive: ct.Constant[bool],
    ) -> None:
        """Finishes each tile after it has scanned the next, when the earlier totals have come.

        A block posts a claimed tile's total before it waits for any other, so none waits for ever.
        """
        store_identity(out, exclusive)
        tiles = ct.cdiv(x.shape[0], tile).astype(ct.int32)
        # In rows of one access, the held tile keeps the load's layout and stays in registers.
        rows = (tile // per_access, per_access)
        held, held_total, held_scan = -1, ct.zeros((), accumulator), ct.zeros(rows, accumulator)
        while held < tiles:
            index = look_back.claim_tile(board)
            total, within_tile = ct.zeros((), accumulator), ct.zeros(rows, accumulator)
            if index < tiles:
                total, flat = scan_tile(x, board, index, tile)
                within_tile = flat.reshape(rows)
            if held >= 0:
                before = look_back.exchange_prefix(board, held, held_total, combine, identity)
                store(out, held, combine(before, held_scan), tile, exclusive)
            held, held_total, held_scan = index, total, within_tile

    return pipelined_scan if tiling.pipelined else device_wide_scan
