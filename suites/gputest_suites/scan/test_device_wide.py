"""Scans of any length, across blocks."""

import math

import pytest
import torch

from gputest.testing import (
    arithmetic_dtypes,
    assert_close,
    dtype_id,
    guarded,
    random_tensor,
    shape_id,
)
from gputest_kernels.scan import device_scan
from gputest_kernels.scan.device_wide import LONG_FROM, tile_length
from gputest_kernels.scan.look_back import WINDOW

from .reference import assert_scanned, roundings, scan_input, scanned_dtype

TILE = tile_length(torch.int32)
OPS = ["add", "min", "max"]


def check(op, x, exclusive=True, **layout):
    with guarded(x.shape, scanned_dtype(x.dtype), **layout) as out:
        device_scan(x, op, exclusive=exclusive, out=out)
    length, tile = roundings(len(x), x.dtype), tile_length(x.dtype, len(x))
    assert_scanned(out, x, op, exclusive=exclusive, length=length, tile=tile)


@pytest.mark.sample(n=3)
@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("dtype", arithmetic_dtypes, ids=dtype_id)
def test_exclusive(dtype, op):
    check(op, scan_input(op, 5 * TILE + 77, dtype))


@pytest.mark.sample(n=1)
@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.int64], ids=dtype_id)
def test_inclusive(dtype, op):
    check(op, scan_input(op, 5 * TILE + 77, dtype), exclusive=False)


# These share one compiled kernel, so every run can afford them all.
@pytest.mark.parametrize(
    "length", [2, 100, TILE - 1, TILE + 1, 2 * TILE + 1, (WINDOW + 2) * TILE - 1], ids=shape_id
)
def test_ragged_lengths(length):
    check("add", scan_input("add", length, torch.int32))


@pytest.mark.sample(n=1)
@pytest.mark.parametrize("length", [1, 16, TILE, 2 * TILE], ids=shape_id)
def test_round_lengths(length):
    check("add", scan_input("add", length, torch.int32))


@pytest.mark.slow
@pytest.mark.parametrize("length", [LONG_FROM - 1, LONG_FROM + 1], ids=shape_id)
def test_either_side_of_the_change_of_tile(length):
    check("add", scan_input("add", length, torch.int32))


@pytest.mark.slow
@pytest.mark.parametrize("length", [3 * TILE, LONG_FROM], ids=shape_id)
def test_strided_input_and_output(length):
    check("add", random_tensor(3 * length, torch.int32)[1::3], strides=(2,), offset=1)


@pytest.mark.slow
@pytest.mark.sample(n=2)
@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf], ids=str)
@pytest.mark.parametrize("op", OPS)
def test_nan_and_infinity_cross_tiles(op, value):
    x = scan_input(op, 5 * TILE + 77, torch.float32)
    x[TILE + 5] = value
    check(op, x)


@pytest.mark.slow
@pytest.mark.sample(n=4)
@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize(
    "dtype", [torch.float32, torch.float64, torch.uint32, torch.int64], ids=dtype_id
)
def test_more_blocks_than_run_at_once(dtype, op):
    check(op, scan_input(op, 2**23 + 77, dtype))


@pytest.mark.slow
@pytest.mark.sample(n=2)
@pytest.mark.parametrize("exclusive", [True, False], ids=["exclusive", "inclusive"])
@pytest.mark.parametrize(
    "dtype", [torch.float16, torch.bfloat16, torch.int8, torch.int16, torch.bool], ids=dtype_id
)
def test_long_vectors_of_narrow_types(dtype, exclusive):
    check("add", scan_input("add", LONG_FROM + 77, dtype), exclusive=exclusive)


@pytest.mark.slow
@pytest.mark.gpu(memory="2GiB")
@pytest.mark.parametrize("dtype", [torch.int32, torch.int64], ids=dtype_id)
def test_repeated_runs_agree(dtype):
    # A race between blocks would show only now and then.
    x = random_tensor(2**24 + 77, dtype)
    expected = x.cumsum(0, dtype=dtype) - x
    for _ in range(50):
        assert_close(device_scan(x), expected, tile=tile_length(dtype, len(x)))


@pytest.mark.slow
@pytest.mark.gpu(memory="24GiB")
def test_2_to_the_28_floats():
    x = random_tensor(2**28, torch.float32)
    assert_close(
        device_scan(x, exclusive=False),
        x.cumsum(0, dtype=torch.float64),
        operation="accumulate",
        length=roundings(len(x), x.dtype),
        scale=x.norm(),
    )


@pytest.mark.slow
@pytest.mark.gpu(memory="16GiB")
def test_more_than_2_to_the_31_elements():
    x = random_tensor(2**31 + TILE + 77, torch.int8)
    result = device_scan(x)
    assert result[0] == 0
    assert torch.equal(result.diff(), x[:-1])
