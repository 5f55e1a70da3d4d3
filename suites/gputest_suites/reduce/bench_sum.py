"""The sum of a long f32 vector. A backend returns the call that gives it."""

import pytest
import torch

from gputest.testing import assert_close, has_results, random_tensor
from gputest_kernels.reduce import device_reduce

LENGTHS = {"headline": 2**28, "16M": 2**24, "64M": 2**26}


def cutile_sum(x):
    return lambda: device_reduce(x)


def torch_sum(x):
    return lambda: torch.sum(x)


def cub_sum(x):
    cupy, cub = pytest.importorskip("cupy"), pytest.importorskip("cupy.cuda.cub")
    array = cupy.from_dlpack(x)
    return lambda: cub.device_reduce(array, cub.CUPY_CUB_SUM, reduce_axis=(0,), out_axis=())


@pytest.mark.parametrize("length", LENGTHS.values(), ids=LENGTHS)
def bench_sum(length, backend, benchmark):
    x = random_tensor(length, torch.float32)
    add_up = backend(x)
    total = add_up()
    if has_results():
        total, exact = torch.from_dlpack(total), x.double()
        assert_close(total, exact.sum(), operation="accumulate", length=length, scale=exact.norm())

    benchmark.extra_info["bytes_rw"] = x.nbytes
    benchmark(add_up)
