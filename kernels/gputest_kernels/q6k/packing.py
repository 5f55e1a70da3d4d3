"""Repacks Q6_K weights for wide, aligned loads.

Rows go in panels, and the row is the fastest axis, so a block reads one contiguous stream. The
repacked weights take the same 210 bytes a super-block:

    words    u32  (panel, super-block, 3, group, row)
    scales   i8   (panel, super-block, group, row)
    factors  f16  (panel, super-block, row)

The 16 codes of a group fill three words. Each word has five of them, and two bits of the last
code. So one thread holds a whole group, and scales it once.
"""

from typing import Annotated

import cuda.tile as ct

from gputest_kernels.q6k.layout import GROUP_VALUES, GROUPS, read_codes, read_factors, read_scales

PANEL_ROWS = 32
WORDS = 3
#: Where a word's whole codes start. Four need only a mask, and the top one only a shift.
CODE_BITS = (0, 6, 12, 18, 26)
#: Where its two bits of the last code start.
SPARE_BIT = 24
LAST = GROUP_VALUES - 1

# Fixed inner extents spare the loop most of its bounds checks.
Words = Annotated[ct.Array, ct.ArrayAnnotation(static_shape_dims=(2, 3, 4))]
Scales = Annotated[ct.Array, ct.ArrayAnnotation(static_shape_dims=(2, 3))]
Factors = Annotated[ct.Array, ct.ArrayAnnotation(static_shape_dims=(2,))]


@ct.kernel
def repack_q6k(raw: ct.Array, words: Words, scales: Scales, factors: Factors) -> None:
    panel, superblock = ct.bid(0) // words.shape[1], ct.bid(0) % words.shape[1]
    row = (panel * PANEL_ROWS + ct.arange(PANEL_ROWS, dtype=ct.int32))[None, :]
    group = ct.arange(GROUPS, dtype=ct.int32)[:, None]
    last = read_codes(raw, row, superblock, group * GROUP_VALUES + LAST)
    for index in range(WORDS):
        word = ((last >> 2 * index) & 3) << SPARE_BIT
        position = group * GROUP_VALUES + index * len(CODE_BITS)
        for slot, bit in ct.static_iter(enumerate(CODE_BITS)):
            word |= read_codes(raw, row, superblock, position + slot) << bit
        packed = ct.bitcast(word, ct.uint32)
        ct.store(words, (panel, superblock, index, 0, 0), packed[None, None, None, :, :])
    group_scales = read_scales(raw, row, superblock, group)
    ct.store(scales, (panel, superblock, 0, 0), group_scales[None, None, :, :])
    ct.store(factors, (panel, superblock, 0), read_factors(raw, row, superblock)[None, :, :])
