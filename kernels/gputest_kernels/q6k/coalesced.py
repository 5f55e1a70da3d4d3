"""Multiplies by repacked Q6_K weights.

On fast memory the instructions for each weight set the speed. A conversion to f32 runs at an eighth
of the rate of an addition, so a code stays where it is, as part of a float's mantissa.
"""

import cuda.tile as ct

from gputest_kernels.q6k.layout import GROUP_VALUES, GROUPS, SUPERBLOCK_VALUES, ZERO_CODE
from gputest_kernels.q6k.packing import (
    CODE_BITS,
    LAST,
    PANEL_ROWS,
    SPARE_BIT,
    WORDS,
    Factors,
    Scales,
    Words,
)

Packed = tuple[ct.Array, ct.Array, ct.Array]

#: The lowest bit of a subnormal f32 is worth 2^-149.
_SUBNORMAL_EXPONENT = 149
#: Times 2^100, any f16 is still finite in f32, and its product with a subnormal is normal.
_LIFT = 100
_SUBNORMAL_UNIT = 2.0 ** (_LIFT - _SUBNORMAL_EXPONENT)


def _centred(word: ct.Tile, bit: int) -> ct.Tile:
    """`code - 32` as f32, by way of the exponent that gives the code's lowest bit the value 1."""
    shift = 18 * (bit // 18)
    exponent = 23 - (bit - shift)
    # The factor is 1. It keeps this in a register, where a constant is made anew for each weight.
    exponent_bits = ct.astype(ct.num_blocks(1) * ((127 + exponent) << 23), ct.uint32)
    biased = ct.bitcast(((word >> shift) & (63 << bit - shift)) | exponent_bits, ct.float32)
    return biased - ((1 << exponent) + ZERO_CODE)


def _add_term(dots: ct.Tile, word: ct.Tile, bit: int, value: ct.Tile, subnormal: bool) -> ct.Tile:
    """Adds `(code - 32) * value`, or with `subnormal`, `code * value * _SUBNORMAL_UNIT`."""
    if not subnormal:
        return dots + _centred(word, bit) * value
    shift = bit * (bit > SPARE_BIT)
    code = ct.bitcast((word >> shift) & (63 << bit - shift), ct.float32)
    return dots + code * (value * 2.0 ** (_LIFT - (bit - shift)))


def _load(array: ct.Array, index: tuple[int, ...], shape: tuple[int, ...], pad: bool) -> ct.Tile:
    padding = ct.PaddingMode.ZERO if pad else ct.PaddingMode.UNDETERMINED
    # Each value is used once, by one thread, so a detour through shared memory gains nothing.
    return ct.load(array, index, shape, padding_mode=padding, allow_tma=False)


def _input(x: ct.Array, vector: ct.Tile, column: ct.Tile, pad: bool) -> ct.Tile:
    return ct.gather(x, (vector, column), check_bounds=pad).astype(ct.float32)


def _scales(packed: Packed, at: tuple[int, int, int], rows: int, depth: int, pad: bool) -> ct.Tile:
    (_, scales, factors), (panel, step, part) = packed, at
    scale = _load(scales, (panel, step, 0, part), (1, depth, GROUPS, rows), pad)
    factor = _load(factors, (panel, step, part), (1, depth, rows), pad)[:, :, None, :]
    return (scale.astype(ct.float32) * factor.astype(ct.float32)).reshape((1, depth * GROUPS, rows))


def _strip_product(
    packed: Packed,
    x: ct.Array,
    vector: ct.Tile,
    strip: int,
    rows: int,
    depth: int,
    pad: bool,
    subnormal: bool = False,
) -> ct.Tile:
    """A (vector, row) tile, for one strip of a panel's rows, `depth` super-blocks at a step.

    `vector` names rows of `x` that exist, in a tile of shape (n, 1, 1). `subnormal` saves an
    instruction for each weight, as it takes 32 times a group's sum of `x` off only once. It needs
    an `x` in f16's range, and turns an infinity there into NaN.
    """
    words = packed[0]
    panel, part = strip // (PANEL_ROWS // rows), strip % (PANEL_ROWS // rows)
    shape, plane = (1, depth, 1, GROUPS, rows), (1, depth * GROUPS, rows)
    group_start = ct.arange(depth * GROUPS, dtype=ct.int32)[None, :, None] * GROUP_VALUES
    total = ct.zeros((vector.shape[0], depth * GROUPS, rows), ct.float32)
    for step in range(ct.cdiv(words.shape[1], depth)):
        # Sums that start from the scales make their loads go first. Else a step waits twice.
        dots = ct.zeros(total.shape, ct.float32)
        if subnormal:
            dots = _scales(packed, (panel, step, part), rows, depth, pad) * 0.0
        loaded = tuple(
            _load(words, (panel, step, index, 0, part), shape, pad).reshape(plane)
            for index in ct.static_iter(range(WORDS))
        )
        column = step * depth * SUPERBLOCK_VALUES + group_start
        last = ct.zeros(plane, ct.uint32)
        sum_of_x = ct.zeros((1, 1, 1), ct.float32)
        for index, word in ct.static_iter(enumerate(loaded)):
            last |= (word >> SPARE_BIT - 2 * index) & (3 << 2 * index)
            for slot, bit in ct.static_iter(enumerate(CODE_BITS)):
                value = _input(x, vector, column + index * len(CODE_BITS) + slot, pad)
                dots = _add_term(dots, word, bit, value, subnormal)
                sum_of_x += value
        value = _input(x, vector, column + LAST, pad)
        dots = _add_term(dots, last, 0, value, subnormal)
        if subnormal:
            dots -= (sum_of_x + value) * (ZERO_CODE * _SUBNORMAL_UNIT)
        total += dots * _scales(packed, (panel, step, part), rows, depth, pad)
    return ct.sum(total, 1) * (1 / _SUBNORMAL_UNIT if subnormal else 1)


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
    packed, first = (words, scales, factors), ct.zeros((1, 1, 1), ct.int32)
    subnormal = x.dtype == ct.float16
    product = _strip_product(packed, x, first, ct.bid(0), rows, depth, ragged, subnormal)
    ct.store(out, (0, ct.bid(0)), product, allow_tma=False)
    # An infinity in `x` is rare, so the store does not wait for this.
    if subnormal and ct.max(ct.isnan(product)):
        product = _strip_product(packed, x, first, ct.bid(0), rows, depth, ragged)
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
