"""The forward kernel: one pass over the keys, with a running softmax."""

import cuda.tile as ct

from gputest_kernels.attention._tiles import (
    FAR,
    LOG2_E,
    Heads,
    Statistics,
    load_rows,
    masked_scores,
    store_rows,
    store_statistic,
)
from gputest_kernels.attention.indexing import key_blocks_seen, key_head_of, locate_last_first

# Finite, so that a first block of scores that are all -inf does not give inf - inf.
_LOWEST = -3e38
#: A product's columns repeat over the threads at this step. Summed apart, none changes threads.
_COLUMNS = 8


@ct.kernel(occupancy=2)
def attention_output(
    q: Heads,
    k: Heads,
    v: Heads,
    out: Heads,
    log_sums: Statistics,
    scale: float,
    lookahead: int,
    tile_q: ct.Constant[int],
    tile_k: ct.Constant[int],
) -> None:
    heads, queries, keys = q.shape[1], q.shape[2], k.shape[2]
    group = heads // k.shape[1]
    entry, head, block = locate_last_first(ct.bid(0), q.shape[0], heads, queries, tile_q, group)
    key_head = key_head_of(head, group)
    scale2 = scale * LOG2_E

    q_tile = load_rows(q, entry, head, block, tile_q)
    peak = ct.full((tile_q, 1), _LOWEST, ct.float32)
    totals = ct.zeros((tile_q, _COLUMNS), ct.float32)
    weighted = ct.zeros(q_tile.shape, ct.float32)
    for key_block in range(key_blocks_seen(block, queries, keys, lookahead, tile_q, tile_k)):
        k_tile = load_rows(k, entry, key_head, key_block, tile_k, FAR)
        scores = masked_scores(q_tile, k_tile, block, key_block, keys, lookahead)
        new_peak = ct.maximum(peak, ct.max(scores, 1, keepdims=True) * scale2)
        weights = ct.exp2(scores * scale2 - new_peak, flush_to_zero=True)
        decay = ct.exp2(peak - new_peak, flush_to_zero=True)
        totals = totals * decay + ct.sum(weights.reshape((tile_q, tile_k // _COLUMNS, _COLUMNS)), 1)
        v_tile = load_rows(v, entry, key_head, key_block, tile_k, FAR)
        weighted = ct.mma(weights.astype(v.dtype), v_tile, weighted * decay)
        peak = new_peak

    total = ct.sum(totals, 1, keepdims=True)
    store_rows(out, entry, head, block, weighted * (1.0 / total))
    store_statistic(log_sums, entry, head, block, peak + ct.log2(total))
