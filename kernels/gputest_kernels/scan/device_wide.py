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
    #: A block totals the tile this far ahead of the one that it scans, which it then finds in L2.
    #: So the totals that it needs are there already, and it seldom waits.
    lead: int = 0


_SHORT = _Tiling(32 * 1024, occupancy=4)
#: By the size of an element. Narrow types move fewer bytes for each register, and stay short.
#: With a lead, two blocks post to one slot, which could tear a value of two words.
_LONG = {4: _Tiling(32 * 1024, occupancy=3, lead=192), 8: _Tiling(64 * 1024, occupancy=2)}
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
    tile = tile_length(out.dtype, len(x))
    blocks = ct.cdiv(len(x), tile)
    board = look_back.new_board(blocks, out.dtype, x.device)
    arguments = x.detach(), out.detach(), board, tile, bool(exclusive)
    _, occupancy, lead = _tiling(out.dtype, len(x))
    launch(_kernel(op, out.dtype, occupancy, lead), blocks + lead, x.device, *arguments)
    return out


def tile_length(dtype: torch.dtype, length: int = 0) -> int:
    """How many elements one block scans, in a vector of this length."""
    return _tiling(dtype, length).tile_bytes // max(4, dtype.itemsize)


def _tiling(dtype: torch.dtype, length: int) -> _Tiling:
    return _LONG.get(dtype.itemsize, _SHORT) if length >= LONG_FROM else _SHORT


@functools.cache
def _kernel(op: str, dtype: torch.dtype, occupancy: int, lead: int) -> Any:
    combine, identity = operators.OPERATORS[op], operators.identity_of(op, dtype)
    accumulator = operators.accumulator_of(dtype)

    def load(x: ct.Array, block: int, tile: int) -> ct.Tile:
        # The padding need not be the identity: it reaches only results past the end, and a total
        # that nobody reads. Zeros compile to loads without branches.
        values = ct.load(x, (block,), (tile,), padding_mode=ct.PaddingMode.ZERO, allow_tma=False)
        return values.astype(accumulator)

    @ct.kernel(occupancy=occupancy)
    def device_wide_scan(
        x: ct.IndexedWithInt64,
        out: ct.IndexedWithInt64,
        board: ct.Array,
        tile: ct.Constant[int],
        exclusive: ct.Constant[bool],
    ) -> None:
        block = ct.bid(0) - lead
        if lead:
            blocks = ct.num_blocks(0) - lead
            # Outside the branches, both loads are in flight at once.
            ahead, values = load(x, min(ct.bid(0), blocks - 1), tile), load(x, max(block, 0), tile)
            if ct.bid(0) < blocks:
                look_back.post_total(board, ct.bid(0), ct.reduce(ahead, 0, combine, identity))
            if block < 0:
                return
            total = ct.reduce(values, 0, combine, identity)
        else:
            values = load(x, block, tile)
            total = ct.reduce(values, 0, combine, identity)
            look_back.post_total(board, block, total)
        within_tile = ct.scan(values, 0, combine, identity)
        before = look_back.exchange_prefix(board, block, total, combine, identity)
        scanned = combine(before, within_tile).astype(out.dtype)
        if exclusive:
            # Shifting the stores keeps the loads aligned, and the scan in the cheaper layout.
            first = ct.int64(block) * tile + 1
            ct.scatter(out, first + ct.arange(tile, dtype=ct.int64), scanned)
            if block == 0:
                ct.store(out, (0,), ct.full((1,), identity, out.dtype))
        else:
            ct.store(out, (block,), scanned, allow_tma=False)

    return device_wide_scan
