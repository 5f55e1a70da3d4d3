"""Repacks Q6_K weights for wide, aligned loads, and multiplies by the result.

Rows go in panels, and the row is the fastest axis, so a block reads one contiguous stream. The
repacked weights take the same 210 bytes a super-block:

    words    i32  (panel, super-block, 3, group, row)
    scales   i8   (panel, super-block, group, row)
    factors  f16  (panel, super-block, row)

The 16 codes of a group fill three words. Each word has five of them in its low 30 bits, and two
bits of the last code on top. So one thread holds a whole group, and scales it once.
"""

from typing import Annotated

import cuda.tile as ct

from gputest_kernels.q6k.layout import (
    GROUP_VALUES,
    GROUPS,
    SUPERBLOCK_VALUES,
    ZERO_CODE,
    read_codes,
    read_factors,
    read_scales,
)

PANEL_ROWS = 32
WORDS = 3
_CODES_PER_WORD = 5
_LAST = GROUP_VALUES - 1

# Fixed inner extents spare the loop most of its bounds checks.
Words = Annotated[ct.Array, ct.ArrayAnnotation(static_shape_dims=(2, 3, 4))]
Scales = Annotated[ct.Array, ct.ArrayAnnotation(static_shape_dims=(2, 3))]
Factors = Annotated[ct.Array, ct.ArrayAnnotation(static_shape_dims=(2,))]


@ct.kernel
def repack_q6k(raw: ct.Array, words: Words, scales: Scales, factors: Factors) -> None:
    panel, superblock = ct.bid(0) // words.shape[1], ct.bid(0) % words.shape[1]
    row = (panel * PANEL_ROWS + ct.arange(PANEL_ROWS, dtype=ct.int32))[None, :]
    group = ct.arange(GROUPS, dtype=ct.int32)[:, None]
    last = read_codes(raw, row, superblock, group * GROUP_VALUES + _LAST)
    for index in range(WORDS):
        word = (last >> 2 * index) << 30
        for slot in range(_CODES_PER_WORD):
            position = group * GROUP_VALUES + index * _CODES_PER_WORD + slot
            word |= read_codes(raw, row, superblock, position) << 6 * slot
        ct.store(words, (panel, superblock, index, 0, 0), word[None, None, None, :, :])
    group_scales = read_scales(raw, row, superblock, group)
    ct.store(scales, (panel, superblock, 0, 0), group_scales[None, None, :, :])
    ct.store(factors, (panel, superblock, 0), read_factors(raw, row, superblock)[None, :, :])


def _centred(word: ct.Tile, bit: int) -> ct.Tile:
    """`code - 32` as f32, for the code that starts at this bit, which is at most 17.

    A conversion runs at an eighth of the rate of an addition, and would cost as much as the
    memory traffic. So the code stays where it is, as part of a float's mantissa, under the
    exponent that gives its lowest bit the value 1.
    """
    exponent = 23 - bit
    biased = ct.bitcast((word & (63 << bit)) | ((127 + exponent) << 23), ct.float32)
    return biased - ((1 << exponent) + ZERO_CODE)


def _load(array: ct.Array, index: tuple[int, ...], shape: tuple[int, ...], pad: bool) -> ct.Tile:
    padding = ct.PaddingMode.ZERO if pad else ct.PaddingMode.UNDETERMINED
    # Each value is used once, by one thread, so a detour through shared memory gains nothing.
    return ct.load(array, index, shape, padding_mode=padding, allow_tma=False)


def _input(x: ct.Array, vector: ct.Tile, column: ct.Tile, pad: bool) -> ct.Tile:
    return ct.gather(x, (vector, column), check_bounds=pad).astype(ct.float32)


def _strip_product(
    packed: tuple[ct.Array, ct.Array, ct.Array],
    x: ct.Array,
    vector: ct.Tile,
    strip: int,
    rows: int,
    depth: int,
    pad: bool,
) -> ct.Tile:
    """A (vector, row) tile, for one strip of a panel's rows, `depth` super-blocks at a step.

    `vector` names rows of `x` that exist, in a tile of shape (n, 1, 1).
    """
    words, scales, factors = packed
    panel, part = strip // (PANEL_ROWS // rows), strip % (PANEL_ROWS // rows)
    plane = (1, depth * GROUPS, rows)
    group_start = ct.arange(depth * GROUPS, dtype=ct.int32)[None, :, None] * GROUP_VALUES
    total = ct.zeros((vector.shape[0], depth * GROUPS, rows), ct.float32)
    for step in range(ct.cdiv(words.shape[1], depth)):
        column = step * depth * SUPERBLOCK_VALUES + group_start
        dots = ct.zeros(total.shape, ct.float32)
        last = ct.zeros(plane, ct.int32)
        for index in ct.static_iter(range(WORDS)):
            word = _load(words, (panel, step, index, 0, part), (1, depth, 1, GROUPS, rows), pad)
            word = word.reshape(plane)
            last |= (word >> 30 - 2 * index) & (3 << 2 * index)
            for slot in ct.static_iter(range(_CODES_PER_WORD)):
                code = _centred(word >> 18 * (slot // 3), 6 * (slot % 3))
                dots += code * _input(x, vector, column + index * _CODES_PER_WORD + slot, pad)
        dots += _centred(last, 0) * _input(x, vector, column + _LAST, pad)
        scale = _load(scales, (panel, step, 0, part), (1, depth, GROUPS, rows), pad)
        factor = _load(factors, (panel, step, part), (1, depth, rows), pad)[:, :, None, :]
        total += dots * (scale.astype(ct.float32) * factor.astype(ct.float32)).reshape(plane)
    return ct.sum(total, 1)


@ct.kernel
def coalesced_q6k_gemv(
    words: Words,
    scales: Scales,
    factors: Factors,
    x: ct.Array,
    out: ct.Array,
    rows: ct.Constant[int],
    depth: ct.Constant[int],
    ragged: ct.Constant[bool],
) -> None:
    """`x` is (1, K) and `out` is (1, N). `ragged` says that `depth` leaves a last, short step."""
    first = ct.zeros((1, 1, 1), ct.int32)
    product = _strip_product((words, scales, factors), x, first, ct.bid(0), rows, depth, ragged)
    ct.store(out, (0, ct.bid(0)), product, allow_tma=False)


@ct.kernel
def batched_q6k_gemv(
    words: Words,
    scales: Scales,
    factors: Factors,
    x: ct.Array,
    out: ct.Array,
    tile_vectors: ct.Constant[int],
) -> None:
    """`x` is (batch, K) and `out` is (batch, N). Each decoded weight serves `tile_vectors`."""
    # Neighbouring blocks share a panel, so that all but the first find it in L2.
    chunks = ct.cdiv(x.shape[0], tile_vectors)
    panel, chunk = ct.bid(0) // chunks, ct.bid(0) % chunks
    vector = chunk * tile_vectors + ct.arange(tile_vectors, dtype=ct.int32)
    # Places past the batch repeat its last vector, and the store drops them.
    vector = ct.minimum(vector, x.shape[0] - 1)[:, None, None]
    product = _strip_product((words, scales, factors), x, vector, panel, PANEL_ROWS, 1, False)
    ct.store(out, (chunk, panel), product, allow_tma=False)
