"""assert_close accepts rounding and nothing more, and says where the rest lies."""

import math

import numpy as np
import pytest
import torch

from gputest.testing import assert_close, dtype_id, float_dtypes, tolerance


def failure(actual, expected, **options):
    with pytest.raises(AssertionError) as caught:
        assert_close(actual, expected, **options)
    return str(caught.value)


@pytest.mark.parametrize("dtype", float_dtypes, ids=dtype_id)
def test_tolerance_follows_dtype_and_operation(dtype):
    exact, eps = torch.linspace(1, 2, 99, dtype=torch.float64), torch.finfo(dtype).eps
    assert_close(exact.to(dtype), exact)
    assert_close(exact.to(dtype), exact, operation="pick")
    assert "99 of 99" in failure((exact * (1 + 8 * eps)).to(dtype), exact)
    one_step_off = torch.tensor([1 + eps], dtype=dtype)
    assert_close(one_step_off, [1.0])
    assert "1 of 1" in failure(one_step_off, [1.0], operation="pick")


def test_tolerance_follows_length_and_accumulator():
    short, long = (tolerance(torch.float16, "accumulate", n) for n in (100, 10_000))
    assert long.of_scale == pytest.approx(10 * short.of_scale)
    assert tolerance(torch.float16, "accumulate", 100, torch.float16).of_scale > short.of_scale
    assert tolerance(torch.int32, "accumulate", 100) == (0, 0)


def test_a_serial_sum_passes_but_not_with_a_term_missing():
    terms = np.random.default_rng(0).uniform(0.5, 1, (200, 4096)).astype(np.float32)
    terms[:, ::2] *= -1
    partial, exact = torch.from_numpy(terms.cumsum(1)), torch.from_numpy(terms).double()
    options = {"operation": "accumulate", "length": 4096, "scale": exact.norm(dim=1)}
    assert_close(partial[:, -1], exact.sum(1), **options)
    assert "200 of 200" in failure(partial[:, -2], exact.sum(1), **options)


def test_special_values_match_only_themselves():
    values = [math.nan, math.inf, -math.inf, 1.0]
    for shift in (1, 2, 3):
        rolled = torch.tensor(values).roll(shift)
        assert "4 of 4" in failure(rolled, values, operation="accumulate", length=9)
    assert_close(torch.tensor(values), values)
    assert_close(torch.tensor([math.inf], dtype=torch.float16), [1e6])


def test_integers_are_exact_and_wrap():
    assert_close(torch.tensor([-128], dtype=torch.int8), [128])
    assert_close(torch.tensor([2**64 - 1], dtype=torch.uint64), [2**64 - 1])
    assert f"is {2**62}, expected {2**62 + 1}" in failure(torch.tensor([2**62]), [2**62 + 1])
    assert "expected fractions" in failure(torch.tensor([1]), [1.5])


def test_shapes_are_not_broadcast():
    assert "shape (3,); expected (1,)" in failure(torch.ones(3), torch.ones(1))
    assert "1 of 1" in failure(torch.tensor(1.0), 2.0)
    assert_close(torch.ones(0, 3), torch.ones(0, 3))


@pytest.mark.parametrize(
    ("wrong", "tile", "where"),
    [
        (np.s_[7, :], None, "within [7, 0:100]; all in row 7"),
        (np.s_[:, 5], None, "within [0:40, 5]; all in column 5"),
        (np.s_[:, 70:72], 64, "within [0:40, 70:72]; all in the last tile of axis 1"),
        (np.s_[33:, :], (16, 128), "within [33:40, 0:100]; all in the last tile of axis 0"),
        (np.s_[:, 64:], None, "all in the last tile of axis 1, if tiles are 64 long"),
        (np.s_[:, 63:], 64, "within [0:40, 63:100]"),
        (np.s_[:], None, "everywhere"),
    ],
)
def test_failure_says_where(wrong, tile, where):
    actual = torch.ones(40, 100)
    actual[wrong] = 2
    assert failure(actual, torch.ones(40, 100), tile=tile).endswith(where)


def test_failure_counts_and_names_the_worst():
    message = failure(torch.tensor([1.0, 1.5, 9.0, 1.0]), torch.ones(4), name="y")
    assert "2 of 4 values of y" in message
    assert "worst: [2] is 9.0, expected 1.0" in message
    assert "first: [1]" in message


def test_wrong_options_are_refused():
    with pytest.raises(ValueError, match="operation must be one of"):
        assert_close(torch.ones(1), [1], operation="sum")
    with pytest.raises(ValueError, match="A length needs"):
        assert_close(torch.ones(1), [1], length=8)
