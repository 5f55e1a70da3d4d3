"""Attention in f64, written out whole, and the error that the kernels' rounding can explain."""

import math

import torch

from gputest.testing import assert_close, has_results, random_tensor

RESULTS = ("out", "grad_q", "grad_k", "grad_v")


def random_inputs(batch, heads, lengths, size, dtype):
    """q, k, v and the output's gradient. `heads` and `lengths` are (of q, of k)."""
    of_q, of_k = (
        (batch, count, length, size) for count, length in zip(heads, lengths, strict=True)
    )
    # Wide enough for a softmax that is far from uniform.
    return [random_tensor(shape, dtype, low=-2, high=2) for shape in (of_q, of_k, of_k, of_q)]


def exact_attention(q, k, v, grad_out, causal, scale=None):
    """For each result, its value and the square of the size of the terms rounded on the way."""
    scale = scale or q.shape[3] ** -0.5
    shapes = dict(zip(RESULTS, (q.shape, q.shape, k.shape, k.shape), strict=True))
    exact = {
        name: q.new_zeros((2, *shape), dtype=torch.float64)
        for name, shape in (shapes | {"log_sums": q.shape[:3]}).items()
    }
    key_heads = torch.arange(k.shape[1]).repeat_interleave(q.shape[1] // k.shape[1]).tolist()
    for head, key_head in enumerate(key_heads):
        inputs = (q[:, head], k[:, key_head], v[:, key_head], grad_out[:, head])
        for name, pair in _one_head(*inputs, causal, scale).items():
            owner = key_head if name in ("grad_k", "grad_v") else head
            exact[name][:, :, owner] += torch.stack(pair)
    return exact


def _one_head(q, k, v, grad_out, causal, scale):
    smallest_normal = torch.finfo(q.dtype).tiny
    q, k, v = (tensor.detach().double().requires_grad_() for tensor in (q, k, v))
    grad_out = grad_out.double()
    scores = q @ k.mT
    hidden = torch.ones_like(scores[0], dtype=torch.bool).triu(1 if causal else k.shape[1])
    logits = (scores * scale).masked_fill(hidden, -math.inf)
    weights = logits.softmax(-1)
    out = weights @ v
    # On autograd's own thread, cuBLAS may find no CUDA context yet, and warn.
    with torch.autograd.set_multithreading_enabled(False):
        grad_q, grad_k, grad_v, grad_scores = torch.autograd.grad(out, (q, k, v, scores), grad_out)

    with torch.no_grad():
        # The kernels round the weights and their gradients to the inputs' dtype, where a
        # subnormal is as coarse as the smallest normal number.
        weights2 = weights.clamp_min(smallest_normal).square().masked_fill(hidden, 0)
        grads2 = (
            grad_scores.abs().clamp_min(smallest_normal * scale).square().masked_fill(hidden, 0)
        )
        out2 = weights2 @ v.square()
        # They also read the rounded output, through its dot product with its gradient.
        dots2 = (grad_out.square() * (out.square() + out2)).sum(-1, keepdim=True) * scale**2
        largest_score = (q.norm(dim=-1) * k.norm(dim=-1).amax(-1, keepdim=True)) * scale
        return {
            "out": (out, out2),
            "log_sums": (logits.logsumexp(-1) / math.log(2), largest_score.square()),
            "grad_q": (grad_q, grads2 @ k.square() + dots2 * (weights @ k).square()),
            "grad_k": (grad_k, (grads2 + weights2 * dots2).mT @ q.square()),
            "grad_v": (grad_v, weights2.mT @ grad_out.square()),
        }


def assert_attention(results, q, k, v, grad_out, causal, scale=None):
    """`results` holds those of `RESULTS`, and `log_sums`, that are to be checked."""
    __tracebackhide__ = True
    if not has_results():
        return
    exact = exact_attention(q, k, v, grad_out, causal, scale)
    for name, actual in results.items():
        expected, squares = exact[name]
        # A 16-bit result is dominated by one rounding of each term; `log_sums` by its f32 sums.
        narrow = {"accumulator": q.dtype}
        rounding = {"length": q.shape[3]} if name == "log_sums" else narrow
        assert_close(
            actual, expected, operation="accumulate", scale=squares.sqrt(), name=name, **rounding
        )
