import pytest
import torch
from row_sum import row_sum

from gputest import testing

DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
every_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=testing.dtype_id)


def check(x):
    exact = x.double()
    testing.assert_close(
        row_sum(x), exact.sum(1), operation="accumulate", length=x.shape[1], scale=exact.norm(dim=1)
    )


@pytest.mark.parametrize("width", [32, 64, 100, 250, 500, 1000, 2000, 5000])
@every_dtype
def test_widths(dtype, width):
    check(testing.random_tensor((4, width), dtype))


@pytest.mark.sample(n=12)
@pytest.mark.parametrize("width", [1, 31, 33, 255])
@pytest.mark.parametrize("rows", [1, 7, pytest.param(4096, marks=pytest.mark.slow)])
@every_dtype
def test_ragged(dtype, rows, width):
    check(testing.random_tensor((rows, width), dtype))


@pytest.mark.parametrize("ndim", [0, 1, 3])
def test_needs_a_matrix(ndim):
    with pytest.raises(ValueError, match="matrix"):
        row_sum(torch.ones([2] * ndim))
