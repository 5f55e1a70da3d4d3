"""The backward kernels.

Each rebuilds the softmax weights from the forward pass's `log_sums`. Every gradient has one
owner and there are no atomics, so results are the same from run to run. The price is that the
query and key kernels both compute the scores.
"""

import math

import cuda.tile as ct

from gputest_kernels.attention._tiles import (
    FAR,
    LOG2_E,
    Heads,
    Statistics,
    load_rows,
    load_statistic,
    masked_scores,
    positions,
    row_products,
    store_rows,
    store_statistic,
)
from gputest_kernels.attention.indexing import (
    KEY_HEADS_AT_ONCE,
    ROWS,
    count_blocks,
    first_query_block,
    is_visible,
    key_blocks_seen,
    key_head_of,
    locate,
    locate_last_first,
    locate_side_by_side,
    needs_mask,
    query_head_of,
)


@ct.kernel(occupancy=1, num_worker_warps=8)
def attention_query_gradient(
    q: Heads,
    k: Heads,
    v: Heads,
    grad_out: Heads,
    log_sums: Statistics,
    row_dots: Statistics,
    out: Heads,
    grad_q: Heads,
    scale: float,
    lookahead: int,
    tile_q: ct.Constant[int],
    tile_k: ct.Constant[int],
) -> None:
    """Also stores `row_dots`, the term that the softmax's gradient subtracts from a whole row."""
    heads, queries, keys = q.shape[1], q.shape[2], k.shape[2]
    group = heads // k.shape[1]
    entry, head, block = locate_last_first(ct.bid(0), q.shape[0], heads, queries, tile_q, group)
    key_head = key_head_of(head, group)
    scale2 = scale * LOG2_E

    q_tile = load_rows(q, entry, head, block, tile_q)
    grad_tile = load_rows(grad_out, entry, head, block, tile_q)
    log_sum = load_statistic(log_sums, entry, head, block, tile_q)[:, None]
    # The diagonal of a whole product costs less than moving both tiles into registers.
    all_dots = row_products(grad_tile, load_rows(out, entry, head, block, tile_q))
    rows = positions(0, tile_q)
    row_dot = ct.sum(ct.where(rows[:, None] == rows[None, :], all_dots, 0), 1, keepdims=True)
    store_statistic(row_dots, entry, head, block, row_dot)
    total = ct.zeros(q_tile.shape, ct.float32)
    for key_block in range(key_blocks_seen(block, queries, keys, lookahead, tile_q, tile_k)):
        k_tile = load_rows(k, entry, key_head, key_block, tile_k)
        v_tile = load_rows(v, entry, key_head, key_block, tile_k)
        grad_weights = row_products(grad_tile, v_tile)
        scores = masked_scores(q_tile, k_tile, block, key_block, keys, lookahead)
        weights = ct.exp2(scores * scale2 - log_sum, flush_to_zero=True)
        grad_scores = weights * (grad_weights - row_dot)
        total = ct.mma(grad_scores.astype(k.dtype), k_tile, total)
    store_rows(grad_q, entry, head, block, total * scale)


# On Blackwell two blocks do not fit, and asking for them triples the time to compile.
@ct.kernel(occupancy=ct.ByTarget(sm_100=1, default=2))
def attention_key_partials(
    q: Heads,
    k: Heads,
    v: Heads,
    grad_out: Heads,
    log_sums: Statistics,
    row_dots: Statistics,
    partial_k: Heads,
    partial_v: Heads,
    scale: float,
    lookahead: int,
    tile_q: ct.Constant[int],
    tile_k: ct.Constant[int],
) -> None:
    """The share of one or more query heads in the gradients of a block of keys and values.

    If the partials have as many heads as `k`, they are the gradients. Scores are held transposed,
    a row for each key, so that they feed the next product from registers.
    """
    heads, queries, keys, owners = q.shape[1], q.shape[2], k.shape[2], partial_k.shape[1]
    entry, owner, block = locate_side_by_side(
        ct.bid(0), q.shape[0], owners, keys, tile_k, KEY_HEADS_AT_ONCE
    )
    members = heads // owners
    shared_head = key_head_of(query_head_of(owner, 0, members), heads // k.shape[1])
    scale2 = scale * LOG2_E

    k_tile = load_rows(k, entry, shared_head, block, tile_k)
    v_tile = load_rows(v, entry, shared_head, block, tile_k)
    total_k = ct.zeros(k_tile.shape, ct.float32)
    total_v = ct.zeros(v_tile.shape, ct.float32)
    first, end = first_query_block(block, lookahead, tile_q, tile_k), count_blocks(queries, tile_q)
    for member in range(members):
        head = query_head_of(owner, member, members)
        for step in range(first, end):
            # From the last query on, so that blocks which start together read the same tiles.
            query_block = end - 1 - (step - first)
            # Queries past the end need no mask: their rows of q and grad_out load as zeros.
            q_tile = load_rows(q, entry, head, query_block, tile_q, FAR)
            grad_tile = load_rows(grad_out, entry, head, query_block, tile_q, FAR)
            log_sum = load_statistic(log_sums, entry, head, query_block, tile_q, FAR)[None, :]
            row_dot = load_statistic(row_dots, entry, head, query_block, tile_q, FAR)[None, :]
            scores = row_products(k_tile, q_tile)
            grad_weights = row_products(v_tile, grad_tile)
            if needs_mask(query_block, block, keys, lookahead, tile_q, tile_k):
                query = positions(query_block, tile_q)[None, :]
                key = positions(block, tile_k)[:, None]
                scores = ct.where(is_visible(query, key, keys, lookahead), scores, -math.inf)
            weights = ct.exp2(scores * scale2 - log_sum, flush_to_zero=True)
            total_v = ct.mma(weights.astype(q.dtype), grad_tile, total_v)
            grad_scores = weights * (grad_weights - row_dot)
            total_k = ct.mma(grad_scores.astype(q.dtype), q_tile, total_k)
    # Keys that no query sees still get their zeros.
    store_rows(partial_k, entry, owner, block, total_k * scale)
    store_rows(partial_v, entry, owner, block, total_v)


@ct.kernel
def attention_sum_partials(partial: Heads, gradient: Heads) -> None:
    """Adds up the shares of the query heads in each group."""
    key_heads = gradient.shape[1]
    group = partial.shape[1] // key_heads
    entry, key_head, block = locate(ct.bid(0), key_heads, gradient.shape[2], ROWS)
    total = ct.zeros((ROWS, gradient.shape[3]), ct.float32)
    for member in range(group):
        total += load_rows(partial, entry, query_head_of(key_head, member, group), block, ROWS)
    store_rows(gradient, entry, key_head, block, total)
