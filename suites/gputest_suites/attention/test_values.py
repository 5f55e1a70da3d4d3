"""Outputs, row statistics and gradients against f64."""

import pytest
import torch

from gputest.testing import assert_close, dtype_id, random_tensor, shape_id
from gputest_kernels.attention import attention
from gputest_kernels.attention.indexing import needs_partials
from gputest_suites.attention.passes import into_guarded_outputs, through_autograd
from gputest_suites.attention.reference import assert_attention, random_inputs

each_mask = pytest.mark.parametrize("causal", [True, False], ids=["causal", "full"])
each_dtype = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=dtype_id)
each_head_size = pytest.mark.parametrize("size", [64, 128])
each_grouping = pytest.mark.parametrize("heads", [(2, 2), (28, 4), (14, 2), (6, 2)], ids=shape_id)


def small_inputs(lengths=(150, 150)):
    """Batch, heads and mask are run-time values, so the tests that use this share binaries."""
    return random_inputs(2, (6, 2), lengths, 64, torch.bfloat16)


@pytest.mark.sample(n=4)
@each_mask
@each_dtype
@each_head_size
@each_grouping
@pytest.mark.parametrize(("batch", "length"), [(1, 512), (2, 333), (3, 512), (3, 77)])
def test_forward_and_backward(batch, length, heads, size, dtype, causal):
    inputs = random_inputs(batch, heads, (length, length), size, dtype)
    assert_attention(into_guarded_outputs(*inputs, causal), *inputs, causal)


@each_mask
@pytest.mark.parametrize("length", [pytest.param(1, marks=pytest.mark.slow), 63, 65, 127, 129])
def test_lengths_around_tile_edges(length, causal):
    inputs = small_inputs((length, length))
    assert_attention(into_guarded_outputs(*inputs, causal), *inputs, causal)


@each_mask
@pytest.mark.parametrize(
    "lengths", [pytest.param((1, 203), marks=pytest.mark.slow), (70, 333), (333, 70)], ids=shape_id
)
def test_unequal_lengths(lengths, causal):
    # When causal, no query sees the keys past the last query. Their partials are still due.
    inputs = small_inputs(lengths)
    assert_attention(into_guarded_outputs(*inputs, causal), *inputs, causal)


@pytest.mark.slow
@pytest.mark.parametrize(("causal", "batch"), [(True, 43), (False, 171)], ids=["causal", "full"])
def test_so_many_keys_that_a_block_takes_a_whole_group(causal, batch):
    inputs = random_inputs(batch, (6, 3), (70, 200), 64, torch.bfloat16)
    assert not needs_partials(batch, 6, 3, 200, causal)
    assert_attention(into_guarded_outputs(*inputs, causal), *inputs, causal)


@each_mask
@pytest.mark.parametrize("scale", [None, 0.02, 1])
def test_autograd(scale, causal):
    inputs = small_inputs()
    assert_attention(through_autograd(*inputs, causal, scale), *inputs, causal, scale)


def test_gradient_of_a_sum_reaches_only_the_leaves_that_ask():
    q, k, v, _ = small_inputs()
    attention(q, k.requires_grad_(), v, causal=True).sum().backward()
    assert q.grad is None and v.grad is None
    assert_attention({"grad_k": k.grad}, q, k, v, torch.ones_like(q), causal=True)


@pytest.mark.parametrize("shift", [-6, 6])
def test_scores_beyond_the_range_of_exp(shift):
    q, k, v, grad_out = small_inputs()
    inputs = (q + 6, k + shift, v, grad_out)  # Scaled scores lie near 288 or -288.
    assert_attention(into_guarded_outputs(*inputs, False), *inputs, False)


def test_results_repeat_bit_for_bit():
    inputs = small_inputs()
    first, second = through_autograd(*inputs, True), through_autograd(*inputs, True)
    for name in first:
        assert_close(second[name], first[name], operation="pick", name=name)


@pytest.mark.parametrize(
    "rearrange",
    [
        pytest.param(lambda x: x.transpose(1, 2).contiguous().transpose(1, 2), id="heads-inside"),
        pytest.param(lambda x: x.mT.contiguous().mT, id="columns-first"),
        pytest.param(lambda x: torch.cat([x[..., :3], x], -1)[..., 3:], id="unaligned"),
        pytest.param(lambda x: x[:1].expand_as(x), id="expanded", marks=pytest.mark.slow),
    ],
)
def test_strided_inputs(rearrange):
    inputs = [rearrange(tensor) for tensor in small_inputs()]
    assert_attention(into_guarded_outputs(*inputs, True), *inputs, True)


@pytest.mark.slow
def test_unaligned_log_sums():
    inputs = small_inputs()
    assert_attention(into_guarded_outputs(*inputs, True, pad_to=1), *inputs, True)


@pytest.mark.slow
@pytest.mark.sample(n=2)
@each_mask
@each_dtype
@pytest.mark.parametrize("length", [2001, 4096], ids=shape_id)
def test_full_size(length, dtype, causal):
    inputs = random_inputs(4, (28, 4), (length, length), 128, dtype)
    assert_attention(through_autograd(*inputs, causal), *inputs, causal)


@pytest.mark.slow
@pytest.mark.gpu(memory="16GiB")
@pytest.mark.parametrize(("batch", "heads"), [(1, 1040), (2, 520)])
def test_more_than_2_to_the_31_elements(batch, heads):
    q = torch.empty(batch, heads, 16384, 128, dtype=torch.bfloat16, device="cuda").uniform_(-2, 2)
    assert q.numel() > 2**31
    k, v = (random_tensor((batch, heads // 2, 80, 128), q.dtype) for _ in range(2))
    results = through_autograd(q, k, v, q, causal=False)

    def last_group(tensor):
        return tensor[-1:, -2:] if tensor.shape[1] == heads else tensor[-1:, -1:]

    results = {name: last_group(tensor) for name, tensor in results.items()}
    assert_attention(results, *map(last_group, (q, k, v, q)), causal=False)


@pytest.mark.slow
@pytest.mark.gpu(memory="5GiB")
def test_batch_stride_of_2_to_the_31():
    q, *others = small_inputs()
    far_apart = q.new_empty_strided(q.shape, (2**31, *q.stride()[1:])).copy_(q)
    assert_attention(into_guarded_outputs(far_apart, *others, True), q, *others, True)
