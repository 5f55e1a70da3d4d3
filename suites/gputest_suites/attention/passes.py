"""Two ways to run both passes. Each launches everything before anything is compared."""

import contextlib

import torch

from gputest.testing import guarded
from gputest_kernels.attention import attention, attention_backward, attention_forward
from gputest_kernels.attention.indexing import needs_partials
from gputest_suites.attention.reference import RESULTS


def through_autograd(q, k, v, grad_out, causal, scale=None):
    leaves = [tensor.detach().requires_grad_() for tensor in (q, k, v)]
    out = attention(*leaves, causal=causal, scale=scale)
    return dict(zip(RESULTS, (out, *torch.autograd.grad(out, leaves, grad_out)), strict=True))


def into_guarded_outputs(q, k, v, grad_out, causal, pad_to=4):
    """Fails on a stray or a missing write, in the partial gradients too.

    Each head's `log_sums` start at a multiple of `pad_to`. The wrapper's own choice is 4.
    """
    _, heads, queries, _ = q.shape
    padded = queries + -queries % pad_to
    with contextlib.ExitStack() as stack:

        def fresh(shape, dtype=q.dtype, strides=None):
            return stack.enter_context(guarded(shape, dtype, strides=strides))

        log_sums = fresh(q.shape[:3], torch.float32, (heads * padded, padded, 1))
        forward = {"out": fresh(q.shape), "log_sums": log_sums}
        backward = {"grad_q": fresh(q.shape), "grad_k": fresh(k.shape), "grad_v": fresh(v.shape)}
        in_parts = needs_partials(len(q), heads, *k.shape[1:3], causal)
        partials = fresh((2, *q.shape[:2], *k.shape[2:]), torch.float32) if in_parts else None
        attention_forward(q, k, v, causal=causal, **forward)
        attention_backward(
            grad_out, q, k, v, causal=causal, partials=partials, **forward, **backward
        )
    return forward | backward
