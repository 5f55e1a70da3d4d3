"""Helpers for the authors of kernel tests. Import them from here, not from the modules below.

    @pytest.mark.sample(n=4)
    @pytest.mark.parametrize("dtype", float_dtypes, ids=dtype_id)
    @pytest.mark.parametrize("shape", [(3, 100), (64, 4096)], ids=shape_id)
    def test_row_sum(shape, dtype):
        x = random_tensor(shape, dtype)
        with guarded(shape[:1], dtype) as out:
            row_sum(x, out=out)
        exact = x.double()
        assert_close(
            out, exact.sum(1), operation="accumulate", length=shape[1], scale=exact.norm(dim=1)
        )

Cases:      the `*_dtypes` lists; `dtype_id`, `shape_id` and `shape_size_id`; `random_tensor`.
Results:    `assert_close` and its `tolerance`; `guarded`; `has_results`.
Index maps: `assert_exactly_once`.
Code:       `tile_ir`, `machine_code`, `captured_launches` and `filecheck`. None needs a GPU.
Processes:  `reserved_port`.
Fixtures:   in `gputest.testing.fixtures`, for a conftest to import.
"""

from gputest.testing.comparison import Tolerance, assert_close, tolerance
from gputest.testing.compiled import Launch, captured_launches, machine_code, tile_ir
from gputest.testing.directives import filecheck
from gputest.testing.dtypes import (
    arithmetic_dtypes,
    bool_dtypes,
    float8_dtypes,
    float_dtypes,
    int_dtypes,
    uint_dtypes,
)
from gputest.testing.guards import guarded
from gputest.testing.ids import dtype_id, shape_id, shape_size_id
from gputest.testing.inputs import random_tensor
from gputest.testing.ownership import assert_exactly_once
from gputest.testing.results import has_results
from gputest.testing.sharing import reserved_port

__all__ = [
    "Launch",
    "Tolerance",
    "arithmetic_dtypes",
    "assert_close",
    "assert_exactly_once",
    "bool_dtypes",
    "captured_launches",
    "dtype_id",
    "filecheck",
    "float8_dtypes",
    "float_dtypes",
    "guarded",
    "has_results",
    "int_dtypes",
    "machine_code",
    "random_tensor",
    "reserved_port",
    "shape_id",
    "shape_size_id",
    "tile_ir",
    "tolerance",
    "uint_dtypes",
]
