"""Checks the arguments of each pass, and launches its kernels."""

import math
from collections.abc import Sequence

import cuda.tile as ct
import torch
from torch import Tensor

from gputest_kernels._checks import check_apart, check_choice, check_tensor, output_tensor
from gputest_kernels.attention.backward import (
    attention_key_partials,
    attention_query_gradient,
    attention_sum_partials,
)
from gputest_kernels.attention.forward import attention_output
from gputest_kernels.attention.indexing import (
    KEY_GRADIENT,
    QUERY_GRADIENT,
    ROWS,
    forward_tiling,
    grid_size,
    lookahead_of,
    needs_partials,
)

_DTYPES = (torch.bfloat16, torch.float16)
_HEAD_SIZES = (64, 128)
# cuTile computes addresses in 64 bits, but holds strides in 32. With 64-bit strides it does not
# use the GPU's tensor copy engine.
_STRIDE_LIMIT = 2**31
# In bytes: what the copy engine asks of addresses and strides.
_ALIGNMENT = 16


def attention_forward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    causal: bool = False,
    scale: float | None = None,
    out: Tensor | None = None,
    log_sums: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The output of `attention`, and the `log_sums` that the backward pass needs.

    `log_sums` is f32 of shape (batch, heads, queries): the base-2 logarithm of each softmax's
    denominator.
    """
    inputs = _checked_inputs(q, k, v)
    scale = _checked_scale(scale, q)
    out = _output("out", out, q.shape, q.dtype, inputs)
    if log_sums is None:
        log_sums = _new_statistics(q)
    log_sums = _output("log_sums", log_sums, q.shape[:3], torch.float32, inputs | {"out": out})
    if not (q.numel() and k.numel()):
        return out.zero_(), log_sums.fill_(-math.inf)

    q, k, v = map(_with_aligned_rows, (q, k, v))
    tiling = forward_tiling(torch.cuda.get_device_capability(q.device))
    settings = (scale, lookahead_of(causal, k.shape[2]), *tiling)
    _launch(attention_output, out, tiling.queries, (q, k, v, out, log_sums), settings)
    return out, log_sums


def attention_backward(
    grad_out: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor,
    log_sums: Tensor,
    *,
    causal: bool = False,
    scale: float | None = None,
    grad_q: Tensor | None = None,
    grad_k: Tensor | None = None,
    grad_v: Tensor | None = None,
    partials: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of `q`, `k` and `v`, given what `attention_forward` returned for them.

    `partials` is scratch space, f32 of shape (2, batch, heads, keys, head size), for each query
    head's share of `grad_k` and `grad_v`. It need not be cleared. Small problems with grouped
    heads use it, since they have too few blocks otherwise.
    """
    taken = _checked_inputs(q, k, v)
    scale = _checked_scale(scale, q)
    for name, tensor in (("grad_out", grad_out), ("out", out)):
        check_tensor(name, tensor, dtypes=[q.dtype], shape=q.shape, device=q.device)
    check_tensor("log_sums", log_sums, dtypes=[torch.float32], shape=q.shape[:3], device=q.device)
    taken |= {"grad_out": grad_out, "out": out, "log_sums": log_sums}
    grad_q = taken["grad_q"] = _output("grad_q", grad_q, q.shape, q.dtype, taken)
    grad_k = taken["grad_k"] = _output("grad_k", grad_k, k.shape, q.dtype, taken)
    grad_v = taken["grad_v"] = _output("grad_v", grad_v, v.shape, q.dtype, taken)
    in_parts = needs_partials(len(q), q.shape[1], k.shape[1], k.shape[2], causal)
    shares = grad_k, grad_v
    if in_parts or partials is not None:
        shape = 2, *q.shape[:2], *k.shape[2:]
        partials = _output("partials", partials, shape, torch.float32, taken)
        shares = (partials[0], partials[1]) if in_parts else shares
    if not (q.numel() and k.numel()):
        return grad_q.zero_(), grad_k.zero_(), grad_v.zero_()

    q, k, v, out, grad_out = map(_with_aligned_rows, (q, k, v, out, grad_out))
    reads = (q, k, v, grad_out, log_sums, _new_statistics(q))
    softmax = (scale, lookahead_of(causal, k.shape[2]))
    tiling, tensors = QUERY_GRADIENT, (*reads, out, grad_q)
    _launch(attention_query_gradient, grad_q, tiling.queries, tensors, softmax + tiling)
    tiling = KEY_GRADIENT
    _launch(attention_key_partials, shares[0], tiling.keys, (*reads, *shares), softmax + tiling)
    for share, gradient in zip(shares, (grad_k, grad_v), strict=True) if in_parts else ():
        _launch(attention_sum_partials, gradient, ROWS, (share, gradient))
    return grad_q, grad_k, grad_v


def _checked_inputs(q: Tensor, k: Tensor, v: Tensor) -> dict[str, Tensor]:
    check_tensor("q", q, dtypes=_DTYPES, ndim=4)
    batch, heads, _, size = q.shape
    check_choice("the head size of q", size, _HEAD_SIZES)
    check_tensor("k", k, dtypes=[q.dtype], shape=(batch, None, None, size), device=q.device)
    check_tensor("v", v, dtypes=[q.dtype], shape=k.shape, device=q.device)
    key_heads = k.shape[1]
    if heads % key_heads if key_heads else heads:
        raise ValueError(
            f"the heads of q must be a multiple of the heads of k; got {heads} and {key_heads}"
        )
    return {"q": q, "k": k, "v": v}


def _checked_scale(scale: float | None, q: Tensor) -> float:
    if scale is None:
        return 1 / math.sqrt(q.shape[3])
    # The kernels mask scores and find their peak before they scale them.
    if not 0 < scale < math.inf:
        raise ValueError(f"scale must be positive and finite; got {scale!r}")
    return float(scale)


def _output(
    name: str,
    given: Tensor | None,
    shape: Sequence[int],
    dtype: torch.dtype,
    others: dict[str, Tensor],
) -> Tensor:
    tensor = output_tensor(given, shape, dtype, others["q"].device, name=name)
    if given is not None:
        check_apart(name, tensor, **others)
    return tensor


def _with_aligned_rows(tensor: Tensor) -> Tensor:
    """Rows are read many times, so scattered or unaligned ones are worth a copy."""
    *strides, step = tensor.stride()
    offsets = (tensor.data_ptr(), *(stride * tensor.element_size() for stride in strides))
    if step == 1 and not any(offset % _ALIGNMENT for offset in offsets):
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


def _new_statistics(q: Tensor) -> Tensor:
    """One f32 for each query, with every head's run aligned, whatever the length."""
    batch, heads, queries, _ = q.shape
    padded = queries + -queries % (_ALIGNMENT // torch.float32.itemsize)
    return q.new_empty((batch, heads, padded), dtype=torch.float32)[..., :queries]


def _launch(
    kernel: ct.kernel,
    owned: Tensor,
    rows: int,
    tensors: Sequence[Tensor],
    settings: Sequence[float] = (),
) -> None:
    """Starts a block for each `rows` rows of each head of `owned`."""
    batch, heads, length = owned.shape[:3]
    for tensor in tensors:
        if max(tensor.stride()[1:]) >= _STRIDE_LIMIT:
            raise ValueError(
                "a layout may have a stride of 2^31 or more on its batch axis only; "
                f"got shape {tuple(tensor.shape)} with strides {tensor.stride()}"
            )
    parts = [[tensor.detach() for tensor in tensors]]
    if any(tensor.stride(0) >= _STRIDE_LIMIT for tensor in tensors):
        parts = [[_entry_of(tensor, entry) for tensor in parts[0]] for entry in range(batch)]
    grid = (grid_size(batch // len(parts), heads, length, rows),)
    for part in parts:
        ct.launch(torch.cuda.current_stream(owned.device), grid, kernel, (*part, *settings))


def _entry_of(tensor: Tensor, entry: int) -> Tensor:
    """A batch of one, whose batch stride is small because it is never used."""
    view = tensor[entry]
    return view.as_strided((1, *view.shape), (view.stride(0), *view.stride()))
