"""The host side that the wrappers share: checking batches of matrices, and launching over them."""

import itertools
import math
from collections.abc import Sequence

import cuda.tile as ct
import torch

from gputest_kernels._checks import check_apart, check_tensor, output_tensor

#: The most rows or columns of a matrix that is held in one tile.
MAX_SIZE = 32

_DTYPES = (torch.float32, torch.float64)
_SMALLEST_SIDE = 4
# Smaller matrices share a block, so that every thread has a few elements to work on.
BLOCK_ELEMENTS = 512


def check_alike(**named: torch.Tensor) -> None:
    """Requires batches of matrices with the dtype, device and batch shape of the first."""
    first_name, first = next(iter(named.items()))
    check_tensor(first_name, first, dtypes=_DTYPES)
    for name, tensor in named.items():
        check_tensor(name, tensor, dtypes=[first.dtype], device=first.device)
        if tensor.ndim < 2:
            raise ValueError(f"{name} must have shape (..., rows, columns); got {_shape(tensor)}")
        check_tensor(name, tensor, shape=(*first.shape[:-2], None, None))


def square_size(name: str, tensor: torch.Tensor) -> int:
    check_alike(**{name: tensor})
    if tensor.shape[-2] != tensor.shape[-1]:
        raise ValueError(f"{name} must hold square matrices; got shape {_shape(tensor)}")
    return tensor.shape[-1]


def check_product(**named: torch.Tensor) -> None:
    """Requires each to have as many rows as the one before it has columns."""
    check_alike(**named)
    for (_, left), (name, right) in itertools.pairwise(named.items()):
        check_tensor(name, right, shape=(*left.shape[:-2], left.shape[-1], None))


def check_fits(**named: torch.Tensor) -> None:
    for name, tensor in named.items():
        if max(tensor.shape[-2:]) > MAX_SIZE:
            raise ValueError(
                f"{name} must hold matrices of at most {MAX_SIZE} x {MAX_SIZE}; "
                f"got shape {_shape(tensor)}"
            )


def output(out: torch.Tensor | None, shape: Sequence[int], **inputs: torch.Tensor) -> torch.Tensor:
    like = next(iter(inputs.values()))
    result = output_tensor(out, shape, like.dtype, like.device)
    if out is not None:
        check_apart("out", out, **inputs)
    return result


def tile_side(size: int) -> int:
    return max(_SMALLEST_SIDE, 1 << (size - 1).bit_length())


def launch(
    kernel: ct.kernel,
    inputs: Sequence[torch.Tensor],
    out: torch.Tensor,
    tile_elements: int,
    *constants: int,
    block_elements: int = BLOCK_ELEMENTS,
) -> None:
    """Calls `kernel(*inputs, out, count, *constants)`, with `count` matrices to a block."""
    if out.numel() == 0:
        return
    batch = math.prod(out.shape[:-2])
    try:
        flat_out = out.view(batch, *out.shape[-2:])
    except RuntimeError:
        raise ValueError(
            f"out must have a layout whose batch axes merge into one; got strides {out.stride()}"
        ) from None
    arrays = [tensor.detach().reshape(batch, *tensor.shape[-2:]) for tensor in inputs]
    count = max(1, block_elements // tile_elements)
    stream = torch.cuda.current_stream(out.device)
    ct.launch(stream, (ct.cdiv(batch, count),), kernel, (*arrays, flat_out, count, *constants))


def _shape(tensor: torch.Tensor) -> tuple[int, ...]:
    return tuple(tensor.shape)
