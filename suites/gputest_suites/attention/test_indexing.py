"""The index functions that the kernels call, checked on the host."""

import itertools
import math

import pytest
import torch

from gputest.testing import assert_exactly_once, captured_launches, shape_id
from gputest_kernels.attention import attention_backward, attention_forward, indexing
from gputest_suites.attention.reference import random_inputs

SM_100_FORWARD = indexing.forward_tiling((10, 0))

each_mask = pytest.mark.parametrize("causal", [True, False], ids=["causal", "full"])
each_grouping = pytest.mark.parametrize("heads", [(2, 2), (28, 4), (14, 2), (6, 2)], ids=shape_id)
each_tiling = pytest.mark.parametrize(
    "tiling",
    [indexing.FORWARD, indexing.QUERY_GRADIENT, indexing.KEY_GRADIENT, SM_100_FORWARD],
    ids=["forward", "query-gradient", "key-gradient", "sm_100-forward"],
)
LENGTHS = list(itertools.product([1, 31, 64, 65, 127, 128, 333, 512], repeat=2))


def blocks_of_mask(queries, keys, causal, tiling):
    """Each block of the true mask, with the keys past the end as hidden ones."""
    mask = torch.zeros(queries, keys + -keys % tiling.keys, dtype=torch.bool)
    mask[:, :keys] = True
    return {
        (query_block, key_block): block
        for query_block, rows in enumerate((mask.tril() if causal else mask).split(tiling.queries))
        for key_block, block in enumerate(rows.split(tiling.keys, dim=1))
    }


@each_grouping
def test_query_head_h_reads_key_head_h_over_group(heads):
    query_heads, key_heads = heads
    group = query_heads // key_heads
    expected = [key_head for key_head in range(key_heads) for _ in range(group)]
    assert [indexing.key_head_of(head, group) for head in range(query_heads)] == expected


@each_grouping
def test_key_head_sums_the_partials_of_its_own_readers(heads):
    query_heads, key_heads = heads
    group = query_heads // key_heads
    summed = []
    for key_head, member in itertools.product(range(key_heads), range(group)):
        summed.append(indexing.query_head_of(key_head, member, group))
        assert summed[-1] // group == key_head
    assert_exactly_once(summed, query_heads)


@each_grouping
@pytest.mark.parametrize(
    ("batch", "lengths"),
    [(1, (512, 512)), (2, (333, 333)), (3, (70, 200)), (9, (3, 1000))],
    ids=shape_id,
)
def test_every_row_written_has_one_owner(batch, lengths, heads):
    q, k, v, grad_out = random_inputs(batch, heads, lengths, 64, torch.bfloat16)
    with captured_launches() as launches:
        saved = attention_forward(q, k, v, causal=True)
        attention_backward(grad_out, q, k, v, *saved, causal=True)

    def by_query(block_id, *sizes):
        return indexing.locate_last_first(block_id, batch, *sizes, heads[0] // heads[1])

    def by_key(block_id, *sizes):
        return indexing.locate_side_by_side(block_id, batch, *sizes, indexing.KEY_HEADS_AT_ONCE)

    of_q, of_k, of_partials = q.shape[:3], k.shape[:3], (batch, heads[0], lengths[1])
    forward = indexing.forward_tiling(torch.cuda.get_device_capability())
    in_parts = indexing.needs_partials(batch, *heads, lengths[1], causal=True)
    writes = [
        (of_q, by_query, forward.queries),  # out and log_sums
        (of_q, by_query, indexing.QUERY_GRADIENT.queries),  # row_dots and grad_q
        (of_partials if in_parts else of_k, by_key, indexing.KEY_GRADIENT.keys),
        *[(of_k, indexing.locate, indexing.ROWS)] * (2 * in_parts),  # grad_k and grad_v
    ]
    for launch, (shape, locate, tile) in zip(launches, writes, strict=True):
        _, head_count, length = shape
        rows = []
        for block_id in range(*launch.grid):
            entry, head, block = locate(block_id, head_count, length, tile)
            assert 0 <= block * tile < length  # A store clips a tile, but needs part of it inside.
            first = (entry * head_count + head) * length
            rows += range(first, first + length)[block * tile :][:tile]
            assert 0 <= head < head_count
        assert_exactly_once(rows, math.prod(shape))


@each_mask
@pytest.mark.parametrize(
    "tiling",
    [indexing.FORWARD, indexing.QUERY_GRADIENT, SM_100_FORWARD],
    ids=["forward", "query-gradient", "sm_100-forward"],
)
def test_key_blocks_are_skipped_exactly_when_wholly_masked(tiling, causal):
    for queries, keys in LENGTHS:
        lookahead = indexing.lookahead_of(causal, keys)
        visited = {
            (query_block, key_block)
            for query_block in range(indexing.count_blocks(queries, tiling.queries))
            for key_block in range(
                indexing.key_blocks_seen(query_block, queries, keys, lookahead, *tiling)
            )
        }
        blocks = blocks_of_mask(queries, keys, causal, tiling)
        assert visited == {at for at, block in blocks.items() if block.any()}, (queries, keys)


@each_mask
def test_query_blocks_are_skipped_exactly_when_wholly_masked(causal):
    tiling = indexing.KEY_GRADIENT
    for queries, keys in LENGTHS:
        lookahead = indexing.lookahead_of(causal, keys)
        visited = {
            (query_block, key_block)
            for key_block in range(indexing.count_blocks(keys, tiling.keys))
            for query_block in range(
                indexing.first_query_block(key_block, lookahead, *tiling),
                indexing.count_blocks(queries, tiling.queries),
            )
        }
        blocks = blocks_of_mask(queries, keys, causal, tiling)
        assert visited == {at for at, block in blocks.items() if block.any()}, (queries, keys)


@each_mask
@each_tiling
def test_the_mask_is_right_and_applied_exactly_where_it_hides_something(tiling, causal):
    for queries, keys in LENGTHS:
        lookahead = indexing.lookahead_of(causal, keys)
        for (row, column), block in blocks_of_mask(queries, keys, causal, tiling).items():
            where = (queries, keys, row, column)
            query = row * tiling.queries + torch.arange(len(block))[:, None]
            key = column * tiling.keys + torch.arange(tiling.keys)
            assert torch.equal(indexing.is_visible(query, key, keys, lookahead), block), where
            assert indexing.needs_mask(row, column, keys, lookahead, *tiling) != block.all(), where


@pytest.mark.use_mlir
def test_partials_are_stored_even_when_every_block_is_skipped():
    q, k, v, grad_out = random_inputs(1, (6, 2), (70, 333), 64, torch.bfloat16)
    with captured_launches() as launches:
        saved = attention_forward(q, k, v, causal=True)
        attention_backward(grad_out, q, k, v, *saved, causal=True)
    [ir] = [ir for each in launches if "@attention_key_partials(" in (ir := each.tile_ir())]

    # The IR is indented by depth, and the kernel's one return is outside every loop and branch.
    def depths(operation):
        return [len(line) - len(line.lstrip()) for line in ir.splitlines() if operation in line]

    [outermost] = depths(" return")
    assert depths("store_view_tko") == [outermost, outermost]
