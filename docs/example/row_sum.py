"""A kernel with a bug that shows only for wide rows, and sooner for wide dtypes."""

import cuda.tile as ct
import torch

TILE_BYTES = 4 * 1024


@ct.kernel
def row_sum_kernel(x, out, tile: ct.Constant[int]):
    row = ct.bid(0)
    total = ct.zeros((1, tile), ct.float32)
    # The bug: this rounds down, so a last tile that is not full is left out.
    for column in range(max(1, x.shape[1] // tile)):
        part = ct.load(x, (row, column), (1, tile), padding_mode=ct.PaddingMode.ZERO)
        total += part.astype(ct.float32)
    ct.store(out, (row,), ct.sum(total, 1))


def row_sum(x):
    if x.ndim != 2:
        raise ValueError("x must be a matrix")
    tile = min(1 << (x.shape[1] - 1).bit_length(), TILE_BYTES // x.element_size())
    out = torch.empty(len(x), dtype=torch.float32, device=x.device)
    ct.launch(torch.cuda.current_stream(), (len(x),), row_sum_kernel, (x, out, tile))
    return out
