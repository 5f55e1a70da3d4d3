"""The softmax of each row, in Triton."""

import torch
import triton
import triton.language as tl


@triton.autotune([triton.Config({}, num_warps=warps) for warps in (1, 4, 8)], key=["columns"])
@triton.jit
def softmax_rows(matrix, result, columns, BLOCK: tl.constexpr):
    places = tl.program_id(0) * columns + tl.arange(0, BLOCK)
    inside = tl.arange(0, BLOCK) < columns
    row = tl.load(matrix + places, mask=inside, other=-float("inf")).to(tl.float32)
    powers = tl.exp(row - tl.max(row))
    tl.store(result + places, powers / powers.sum(), mask=inside)


def softmax(matrix: torch.Tensor) -> torch.Tensor:
    rows, columns = matrix.shape
    result = torch.empty_like(matrix)
    softmax_rows[(rows,)](matrix, result, columns, BLOCK=triton.next_power_of_2(columns))
    return result
