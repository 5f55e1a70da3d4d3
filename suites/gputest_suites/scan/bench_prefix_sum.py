"""The inclusive prefix sum of a long f32 vector. A backend returns the call that fills `out`."""

import pytest
import torch

from gputest.testing import assert_close, has_results, random_tensor
from gputest_kernels.scan import device_scan
from gputest_suites.scan.reference import roundings

LENGTHS = {"headline": 2**28, "16M": 2**24, "64M": 2**26}
# A comparison takes some twenty times the memory of its input.
_COMPARED_AT_ONCE = 2**24
_ROUNDS_IN_PLACE = 100


def cutile_prefix_sum(x, out):
    return lambda: device_scan(x, exclusive=False, out=out)


def torch_prefix_sum(x, out):
    return lambda: torch.cumsum(x, 0, out=out)


def cub_prefix_sum(x, out):
    """CuPy has `DeviceScan` only in place, which moves as many bytes."""
    cupy, cub = pytest.importorskip("cupy"), pytest.importorskip("cupy.cuda.cub")
    array = cupy.from_dlpack(out.copy_(x))
    return lambda: cub.device_scan(array, cub.CUPY_CUB_CUMSUM)


@pytest.mark.parametrize("length", LENGTHS.values(), ids=LENGTHS)
def bench_prefix_sum(length, backend, benchmark):
    x = random_tensor(length, torch.float32)
    out = torch.full_like(x, torch.nan)
    scan = backend(x, out)
    scan()
    if has_results():
        exact = x.cumsum(0, dtype=torch.float64)
        allowed = {"length": roundings(length, x.dtype), "scale": x.norm()}
        for start in range(0, length, _COMPARED_AT_ONCE):
            part, name = slice(start, start + _COMPARED_AT_ONCE), f"out[{start}:]"
            assert_close(out[part], exact[part], operation="accumulate", name=name, **allowed)

    benchmark.extra_info["bytes_rw"] = x.nbytes + out.nbytes

    def refill():
        out.copy_(x)

    if backend is cub_prefix_sum:
        benchmark.pedantic(scan, setup=refill, rounds=_ROUNDS_IN_PLACE)
    else:
        benchmark(scan)
