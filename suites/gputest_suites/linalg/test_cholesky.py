"""Cholesky factors, in one tile and in blocks."""

import pytest
import torch

from gputest.testing import assert_close, captured_launches, guarded, has_results
from gputest_kernels.linalg import cholesky, cholesky_blocked, cholesky_tile
from gputest_kernels.linalg.factoring import LARGE_BATCH
from gputest_suites.linalg.reference import (
    BATCH,
    SIZES,
    assert_solved,
    cholesky_of,
    every_dtype,
    positive_definite,
    slow,
    with_nan_above,
)


def check(factorize, a, **layout):
    with guarded(a.shape, a.dtype, **layout) as out:
        factorize(with_nan_above(a), out=out)
    if has_results():
        assert_solved(out, cholesky_of(a), a)
        assert_close(out.triu(1), torch.zeros_like(a), operation="pick", name="the upper triangle")


@pytest.mark.sample(n=3)
@every_dtype
@pytest.mark.parametrize("size", [*SIZES, 16, *slow(1, 2, 17, 31, 32)])
def test_in_one_tile(size, dtype):
    check(cholesky_tile, positive_definite(BATCH, size, dtype))


@pytest.mark.sample(n=1)
@every_dtype
@pytest.mark.parametrize("size", [35, *slow(5, 12, 16, 17, 32, 48, 91, 92, 129)])
def test_in_blocks(size, dtype):
    check(cholesky_blocked, positive_definite(5, size, dtype))


@pytest.mark.slow
@pytest.mark.sample(n=3)
@every_dtype
@pytest.mark.parametrize("size", [16, 32, pytest.param(92, marks=pytest.mark.gpu(memory="6GiB"))])
def test_a_batch_of_4096(size, dtype):
    check(cholesky, positive_definite(4096, size, dtype))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("factorize", "size"),
    [(cholesky_tile, 13), (cholesky_tile, 28), (cholesky_tile, 29), (cholesky_blocked, 35)],
)
def test_a_large_batch_that_does_not_fill_its_last_block(factorize, size):
    check(factorize, positive_definite(LARGE_BATCH + 3, size, torch.float32))


@pytest.mark.parametrize(
    ("factorize", "size"),
    [(cholesky_tile, 5), pytest.param(cholesky_blocked, 35, marks=pytest.mark.slow)],
)
def test_a_matrix_that_is_not_positive_definite_spoils_only_itself(factorize, size):
    a = positive_definite(BATCH, size, torch.float32)
    a[1, 2, 2] = -1
    factors = factorize(a)
    assert factors[1, 2, 2].isnan()
    assert_solved(factors[::2], cholesky_of(a[::2]), a[::2])


@pytest.mark.slow
def test_in_a_large_batch_it_spoils_only_itself_too():
    a = positive_definite(LARGE_BATCH, 32, torch.float32)
    a[1, 6, 6] = -1
    factors = cholesky(a)
    assert factors[1, 6, 6].isnan()
    assert_solved(factors[::2], cholesky_of(a[::2]), a[::2])


@pytest.mark.slow
def test_blocks_with_a_column_major_output():
    # The blocked kernel reads its output back.
    check(cholesky_blocked, positive_definite(3, 35, torch.float32), strides=(1400, 1, 39))


@pytest.mark.parametrize(("size", "expected"), [(32, cholesky_tile), (33, cholesky_blocked)])
def test_the_size_picks_the_kernel(size, expected):
    a = positive_definite(2, size, torch.float32)
    with captured_launches() as launches:
        cholesky(a)
        expected(a)
    assert launches[0].kernel is launches[1].kernel
