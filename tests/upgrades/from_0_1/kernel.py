"""The kernel in the cache beside this file, from test_kernel.py."""

import cuda.tile as ct
import torch


@ct.kernel
def copy(x, out):
    ct.store(out, (0,), ct.load(x, (0,), (16,)))


def test_copy():
    x = torch.ones(16, device="cuda")
    ct.launch(torch.cuda.current_stream(), (1,), copy, (x, torch.empty_like(x)))
