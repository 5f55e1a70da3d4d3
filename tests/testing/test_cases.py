"""Dtype lists and ids."""

import pytest

from gputest import testing

FLOAT8 = [param.values[0] for param in testing.float8_dtypes]


def test_dtype_ids():
    assert " ".join(map(testing.dtype_id, testing.arithmetic_dtypes + FLOAT8)) == (
        "f16 bf16 f32 f64 i8 i16 i32 i64 u8 u16 u32 u64 bool f8e4m3fn f8e5m2 f8e8m0fnu"
    )


def test_float8_dtypes_are_gated():
    gates = [[(mark.name, *mark.args) for mark in param.marks] for param in testing.float8_dtypes]
    assert gates == [
        [("requires_arch", "hopper")],
        [("requires_arch", "hopper")],
        [("requires_arch", "blackwell"), ("requires_compiler", "13.2")],
    ]


@pytest.mark.parametrize(
    ("shape", "plain", "with_size"),
    [
        ((4096, 32000), "4K-32000", "125M-4Kx32000"),
        ((1024, 1024), "1K-1K", "1M-1Kx1K"),
        ((1000, 1025), "1000-1025", "1025000-1000x1025"),
        ((2**30, 2**10), "1G-1K", "1T-1Gx1K"),
        ((0, 3), "0-3", "0-0x3"),
        (2**20 + 1024, "1025K", "1025K-1025K"),
        ((), "scalar", "1-scalar"),
    ],
)
def test_shape_ids(shape, plain, with_size):
    assert (testing.shape_id(shape), testing.shape_size_id(shape)) == (plain, with_size)
