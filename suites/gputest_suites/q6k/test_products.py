"""Each product agrees with the `gguf` package's dequantiser."""

import pytest
import torch

from gputest.testing import assert_close, dtype_id, guarded, random_tensor, shape_id
from gputest_kernels.q6k import MAX_BATCH, BatchedGemv, CoalescedGemv, PlainGemv
from gputest_kernels.q6k.strips import STRIPS, rows_at_once
from gputest_suites.q6k.reference import (
    BLOCK_BYTES,
    BLOCK_VALUES,
    assert_product,
    dequantize,
    random_weights,
)
from gputest_suites.q6k.variants import each_variant, shape_for


def check(variant, k, n, dtype=torch.float32, batch=3):
    weights = random_weights(n, k)
    x = random_tensor(shape_for(variant, k, batch), dtype)
    with guarded(shape_for(variant, n, batch), torch.float32) as out:
        variant(weights, k)(x, out=out)
    assert_product(out, weights, x)


@each_variant
def test_ragged_last_rows(variant):
    check(variant, k=768, n=70)


@pytest.mark.sample(n=5)
@each_variant
@pytest.mark.parametrize("n", [1, 3, 32, 33, 257])
@pytest.mark.parametrize("k", [256, 2048, 2816], ids=shape_id)
def test_sizes(variant, k, n):
    check(variant, k, n)


@pytest.mark.sample(n=1)
@pytest.mark.parametrize("n", [rows_at_once(strip) + 3 for strip in STRIPS[:-1]])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=dtype_id)
def test_tall_matrices_in_wider_strips(n, dtype):
    check(CoalescedGemv, k=512, n=n, dtype=dtype)


@pytest.mark.sample(n=3)
@each_variant
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=dtype_id)
def test_narrow_vectors_are_summed_in_f32(variant, dtype):
    check(variant, k=768, n=70, dtype=dtype)


@pytest.mark.sample(n=2)
@pytest.mark.parametrize("k", [256, 2816], ids=shape_id)
@pytest.mark.parametrize(
    ("low", "high"), [(-65504, 65504), (-(2**-20), 2**-20), (1, 2)], ids=["huge", "tiny", "offset"]
)
def test_the_whole_range_of_f16(low, high, k):
    weights = random_weights(70, k)
    # A subnormal factor, so that the smallest products occur.
    weights.view(70, -1, BLOCK_BYTES)[0, :, -2:].view(torch.float16).fill_(2**-24)
    x = random_tensor(k, torch.float16, low=low, high=high)
    assert_product(CoalescedGemv(weights, k)(x), weights, x)


@each_variant
def test_an_infinite_input_keeps_the_sign_of_its_weight(variant):
    k, n = 256, 70
    weights, x = random_weights(n, k), random_tensor(shape_for(variant, k), torch.float16)
    x[..., 100] = torch.inf
    out = variant(weights, k)(x)
    expected = dequantize(weights)[:, 100] * torch.inf
    assert_close(out, expected.expand_as(out), operation="pick")


@pytest.mark.sample(n=4)
@pytest.mark.parametrize("batch", range(1, MAX_BATCH + 1))
def test_batch_sizes(batch):
    check(BatchedGemv, k=768, n=70, batch=batch)


@pytest.mark.slow
@pytest.mark.sample(n=3)
@each_variant
@pytest.mark.parametrize("size", [(4096, 4096), (4096, 11007), (4096, 32000)], ids=shape_id)
def test_full_size(variant, size):
    check(variant, *size, dtype=torch.float16, batch=MAX_BATCH)


@each_variant
@pytest.mark.parametrize("k", [256, pytest.param(768, marks=pytest.mark.slow)])
def test_unit_vectors_recover_each_weight_exactly(variant, k):
    n = 70
    weights = random_weights(n, k)
    # The extremes: codes 0 and 63, scales -128 and 127, the largest and a subnormal factor.
    blocks = weights.view(n, -1, BLOCK_BYTES)
    for row, (codes, scale, factor) in enumerate([(0, 0x80, 65504), (0xFF, 0x7F, -(2**-24))]):
        blocks[row, :, :192], blocks[row, :, 192:208] = codes, scale
        blocks[row, :, 208:].view(torch.float16).fill_(factor)

    gemv = variant(weights, k)
    units = torch.eye(k, device="cuda")
    if variant is BatchedGemv:
        columns = torch.cat([gemv(some) for some in units.split(MAX_BATCH)])
    else:
        columns = torch.stack([gemv(unit) for unit in units])
    assert_close(columns.T, dequantize(weights), operation="pick")


@each_variant
def test_nan_factor_spoils_its_own_row_only(variant):
    k, n = 768, 70
    weights = random_weights(n, k)
    weights[37, -2:].view(torch.float16).fill_(torch.nan)
    x = random_tensor(shape_for(variant, k), torch.float32)
    assert_product(variant(weights, k)(x), weights, x)


@pytest.mark.sample(n=2)
@each_variant
def test_strided_and_unaligned_views(variant):
    k, n = 512, 45
    backing = random_tensor((2 * n, 1 + 2 * BLOCK_BYTES + 8), torch.uint8)
    weights = backing[::2, 1:-8].copy_(random_weights(n, k))
    x = random_tensor(shape_for(variant, 2 * k), torch.float32)[..., 1::2]
    shape = shape_for(variant, n)
    with guarded(shape, torch.float32, strides=(200, 3)[-len(shape) :], offset=1) as out:
        variant(weights, k)(x, out=out)
    assert_product(out, weights, x)


@pytest.mark.parametrize("variant", [CoalescedGemv, BatchedGemv], ids=["coalesced", "batched"])
def test_repacked_weights_outlive_the_original(variant):
    k, n = 768, 70
    weights = random_weights(n, k)
    overwritten = weights.clone()
    gemv = variant(overwritten, k)
    overwritten.copy_(random_weights(n, k))
    x = random_tensor(shape_for(variant, k), torch.float32)
    assert_product(gemv(x), weights, x)


@pytest.mark.slow
@pytest.mark.gpu(memory="24GiB")
@pytest.mark.parametrize("variant", [PlainGemv, CoalescedGemv], ids=["plain", "coalesced"])
def test_more_than_2_to_the_31_elements(variant):
    # So many rows that even the repacked words, 48 to a block, pass 2^31.
    k, period, repeats = 4096, 1021, 2741
    assert period * repeats * (k // BLOCK_VALUES) * 48 > 2**31
    pattern = random_weights(period, k)
    x = random_tensor(k, torch.float32)
    with guarded(period * repeats, torch.float32) as out:
        variant(pattern.repeat(repeats, 1), k)(x, out=out)
    rounds = out.view(repeats, period)
    assert_product(rounds[-1], pattern, x)
    assert_close(rounds, rounds[-1].expand_as(rounds), operation="pick")
