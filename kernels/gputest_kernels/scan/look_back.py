"""Passes running totals from block to block within one launch: a decoupled look-back.

A block posts its tile's total on a board, folds those before it back to the nearest finished
prefix, and posts the tile's prefix. A word of the board holds 32 bits of a value under a flag, so
a reader never sees one without the other and no fence is needed. A 64-bit value takes two words.
"""

from typing import Any

import cuda.tile as ct
import torch

from gputest_kernels.scan.operators import Combine

#: How many earlier tiles are read at once. With fewer than a block has threads, several threads
#: would read the same word, and could disagree on it.
WINDOW = 256

_NOTHING, _TOTAL, _PREFIX = 0, 1, 2
_RELAXED, _DEVICE = ct.MemoryOrder.RELAXED, ct.MemoryScope.DEVICE


def new_board(tiles: int, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """Begins with a window of spare slots, so that no look-back starts out of bounds."""
    words = 2 if dtype.itemsize == 8 else 1
    # Whole windows, so that every length runs the same compiled kernel.
    slots = WINDOW * (1 + ct.cdiv(tiles, WINDOW))
    return torch.zeros((words, slots), dtype=torch.int64, device=device)


def claim_tile(board: ct.Array) -> ct.Tile:
    """The lowest index that no block has yet. The first spare slot counts, as no window has it."""
    claimed = ct.atomic_add(board, (0, 0), 1, check_bounds=False, memory_order=_RELAXED)
    return claimed.astype(ct.int32)


def post_total(board: ct.Array, index: Any, total: ct.Tile) -> None:
    _post(board, index, total, ct.where(index == 0, _PREFIX, _TOTAL))


def exchange_prefix(
    board: ct.Array, index: Any, total: ct.Tile, combine: Combine, identity: float
) -> ct.Tile:
    """Waits for the fold of all earlier tiles and returns it, after posting this one's prefix."""
    neutral = ct.full((), identity, total.dtype)
    lanes = ct.arange(WINDOW, dtype=ct.int32)[None, :]
    before, start, searching = neutral, index, index > 0
    while searching:
        flags, values = _read_window(board, start, total.dtype)
        # The nearest slot that is more than a total: odd for a prefix, even if empty, -1 for none.
        stop = ct.max(ct.where(flags == _TOTAL, -1, 2 * lanes + (flags == _PREFIX)))
        if stop & 1:
            needed = ct.where(lanes >= stop >> 1, values, neutral)
            before = combine(ct.reduce(needed, 1, combine, identity).item(), before)
            start -= WINDOW
            searching = stop < 0
            if not searching:  # After the loop, the compiler would put it behind the tile's stores.
                _post(board, index, combine(before, total), _PREFIX)
    return before


def _post(board: ct.Array, index: Any, value: ct.Tile, flag: Any) -> None:
    wide = ct.static_eval(value.dtype.bitwidth == 64)
    bits = ct.bitcast(value, ct.uint64 if wide else ct.uint32)
    for word in ct.static_iter(range(2 if wide else 1)):
        half = (bits >> 32 * word).astype(ct.uint32).astype(ct.int64)
        entry = ct.astype(flag, ct.int64) << 32 | half
        ct.store(board, (word, WINDOW + index), entry, memory_order=_RELAXED, memory_scope=_DEVICE)


def _read_window(board: ct.Array, start: Any, dtype: Any) -> tuple[ct.Tile, ct.Tile]:
    window = board.slice(1, start, start + WINDOW)
    flags, low = _read_words(window, 0)
    if ct.static_eval(dtype.bitwidth == 32):
        return flags, ct.bitcast(low, dtype)
    high_flags, high = _read_words(window, 1)
    bits = high.astype(ct.uint64) << 32 | low.astype(ct.uint64)
    # Flags that differ are halves of two different posts.
    return ct.where(flags == high_flags, flags, _NOTHING), ct.bitcast(bits, dtype)


def _read_words(window: ct.Array, word: int) -> tuple[ct.Tile, ct.Tile]:
    words = ct.load(window, (word, 0), (1, WINDOW), memory_order=_RELAXED, memory_scope=_DEVICE)
    return (words >> 32).astype(ct.int32), words.astype(ct.uint32)
