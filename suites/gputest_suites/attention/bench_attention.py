"""Causal attention in bf16, beside torch's flash and cuDNN kernels.

A backward backend runs the forward pass, and returns the call that gives the three gradients.
"""

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from gputest_kernels.attention import attention_backward, attention_forward
from gputest_suites.attention.reference import RESULTS, assert_attention, random_inputs

HEADS, HEAD_SIZE = (28, 4), 128
#: Batch and length.
SIZES = {"headline": (4, 4096), "4x1K": (4, 1024), "1x8K": (1, 8192)}

each_size = pytest.mark.parametrize(("batch", "length"), SIZES.values(), ids=SIZES)


def cutile_attention_forward(q, k, v):
    return attention_forward(q, k, v, causal=True)[0]


def torch_attention_forward(q, k, v):
    return _in_torch(SDPBackend.FLASH_ATTENTION, q, k, v)


def cudnn_attention_forward(q, k, v):
    if not torch.backends.cudnn.is_available():
        pytest.skip("needs cuDNN; this build of torch has none")
    return _in_torch(SDPBackend.CUDNN_ATTENTION, q, k, v)


def cutile_attention_backward(q, k, v, grad_out):
    saved = attention_forward(q, k, v, causal=True)
    return lambda: attention_backward(grad_out, q, k, v, *saved, causal=True)


def torch_attention_backward(q, k, v, grad_out):
    return _by_autograd(torch_attention_forward, q, k, v, grad_out)


def cudnn_attention_backward(q, k, v, grad_out):
    return _by_autograd(cudnn_attention_forward, q, k, v, grad_out)


@each_size
def bench_attention_forward(batch, length, backend, benchmark):
    q, k, v, grad_out = random_inputs(batch, HEADS, (length, length), HEAD_SIZE, torch.bfloat16)
    assert_attention({"out": backend(q, k, v)}, q, k, v, grad_out, True)

    benchmark.extra_info["flop_count"] = _flop_count(q, products=2)
    benchmark(backend, q, k, v)


@each_size
def bench_attention_backward(batch, length, backend, benchmark):
    inputs = random_inputs(batch, HEADS, (length, length), HEAD_SIZE, torch.bfloat16)
    gradients = backend(*inputs)
    results = dict(zip(RESULTS[1:], gradients(), strict=True))
    assert_attention(results, *inputs, True)

    # The usual count, which has the scores computed again once.
    benchmark.extra_info["flop_count"] = _flop_count(inputs[0], products=5)
    benchmark(gradients)


def _in_torch(kernel, q, k, v):
    with sdpa_kernel(kernel):
        return torch.nn.functional.scaled_dot_product_attention(
            q, k, v, is_causal=True, enable_gqa=True
        )


def _by_autograd(forward, q, k, v, grad_out):
    leaves = [tensor.detach().requires_grad_() for tensor in (q, k, v)]
    out = forward(*leaves)

    def gradients():
        # On autograd's own thread, a library may find no CUDA context yet.
        with torch.autograd.set_multithreading_enabled(False):
            return torch.autograd.grad(out, leaves, grad_out, retain_graph=True)

    return gradients


def _flop_count(q, products):
    """A multiply and an add for each term of each product, of which the mask leaves half."""
    return products * q.numel() * q.shape[2]
