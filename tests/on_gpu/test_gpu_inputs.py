"""random_tensor's casts and comparisons have kernels of their own on a GPU."""

WITHIN_BOUNDS = """
import math

import torch
from gputest import testing

DTYPES = testing.arithmetic_dtypes + [param.values[0] for param in testing.float8_dtypes]

@pytest.mark.parametrize("low, high", [(-1, 1), (0, 2), (1, math.inf)])
@pytest.mark.parametrize("dtype", DTYPES, ids=testing.dtype_id)
def test_within_bounds(dtype, low, high):
    values = testing.random_tensor(100_000, dtype, low=low, high=high).cpu().tolist()
    assert all(low <= value < high for value in values)
    assert values[0] != 0 or (high == 1 and not dtype.is_signed)
"""


def test_random_tensor_keeps_to_its_bounds(project):
    project.tests(WITHIN_BOUNDS)
    project.run().expect(0, passed=48)
