"""random_tensor keeps to its bounds and gives no input of all zeros."""

import math

import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

from gputest import testing

FLOAT8 = [param.values[0] for param in testing.float8_dtypes]
FLOATS = testing.float_dtypes + FLOAT8
INTEGERS = testing.int_dtypes + testing.uint_dtypes


def for_each(dtypes):
    return pytest.mark.parametrize("dtype", dtypes, ids=testing.dtype_id)


def drawn(count, dtype, low=None, high=None):
    return testing.random_tensor(count, dtype, low=low, high=high, device="cpu").tolist()


def scalars(dtype, low, high):
    return {drawn((), dtype, low, high) for _ in range(60)}


@for_each(testing.arithmetic_dtypes + FLOAT8)
def test_values_vary_and_have_the_form_asked_for(dtype):
    x = testing.random_tensor((4, 50), dtype, device="cpu")
    assert (x.shape, x.dtype, x.is_contiguous()) == ((4, 50), dtype, True)
    assert len(x.double().unique()) > 1
    assert testing.random_tensor(0, dtype, device="cpu").shape == (0,)


@for_each(testing.arithmetic_dtypes + FLOAT8)
def test_a_scalar_is_not_zero(dtype):
    assert all(0 < value < 2 for value in scalars(dtype, 0, 2))


@for_each([dtype for dtype in FLOATS if dtype.is_signed])
def test_a_float_that_rounds_to_either_zero_is_replaced(dtype):
    step = torch.finfo(dtype).tiny * torch.finfo(dtype).eps
    assert scalars(dtype, 0, 2 * step) == {step}
    assert scalars(dtype, -step, step) == {-step}
    assert scalars(dtype, 0, step) == {0}


@for_each(testing.int_dtypes)
def test_an_integer_zero_is_replaced_within_the_bounds(dtype):
    assert scalars(dtype, -1, 1) == {-1}
    assert scalars(dtype, 0, 1) == {0}


@for_each(FLOATS)
def test_rounding_does_not_reach_one(dtype):
    values = drawn(100_000, dtype)
    assert -1 <= min(values) < 0.01 and 0.5 <= max(values) < 1


@for_each([dtype for dtype in FLOATS if dtype.itemsize <= 2])
@given(low=st.floats(-1e5, 1e5) | st.floats(-2, 2), width=st.floats(0, 1e-2) | st.floats(0, 1e5))
def test_narrow_floats_keep_to_any_bounds_that_hold_a_value(dtype, low, width):
    high = low + width
    assume(low < high)
    patterns = torch.arange(256**dtype.itemsize).to([torch.int8, torch.int16][dtype.itemsize - 1])
    every_value = patterns.view(dtype).double()
    if ((low <= every_value) & (every_value < high)).any():
        assert all(low <= value < high for value in drawn(300, dtype, low, high))
    else:
        with pytest.raises(ValueError, match="has no value in"):
            drawn(1, dtype, low, high)


@for_each([torch.float32, torch.float64])
def test_wide_floats_stay_below_high(dtype):
    step = torch.finfo(dtype).eps
    assert set(drawn(200, dtype, 1, 1 + 2 * step)) == {1, 1 + step}


@for_each(FLOATS)
def test_floats_stop_at_the_end_of_their_range(dtype):
    values = drawn(1000, dtype, 1, math.inf)
    assert min(values) >= 1 and torch.finfo(dtype).max / 2 <= max(values) < math.inf


@for_each(INTEGERS)
def test_integers_fill_their_range(dtype):
    values, limits = drawn(1000, dtype), torch.iinfo(dtype)
    margin = (limits.max - limits.min) / 10
    assert min(values) < limits.min + margin and max(values) > limits.max - margin


@for_each(INTEGERS)
def test_integers_stop_at_the_ends_of_their_range(dtype):
    least, greatest = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    assert set(drawn(200, dtype, least - 9, least + 2)) == {least, least + 1}
    assert set(drawn(200, dtype, greatest - 1, greatest + 9)) == {greatest - 1, greatest}
    assert min(drawn(200, dtype, 1, math.inf)) >= 1


@pytest.mark.parametrize(
    ("low", "high", "values"), [(-2, 1, {-2, -1, 0}), (0.5, 2.5, {1, 2}), (-2.5, -0.5, {-2, -1})]
)
def test_integers_keep_to_their_bounds(low, high, values):
    assert set(drawn(500, torch.int16, low, high)) == values


@pytest.mark.parametrize(
    ("dtype", "low", "high", "message"),
    [
        (torch.int16, 0, None, "both low and high"),
        (torch.int16, 1, 1, "less than high"),
        (torch.float32, math.nan, 1, "less than high"),
        (torch.int16, 0.2, 0.8, r"torch.int16 has no value in \[0.2, 0.8\)"),
        (torch.uint8, -5, 0, "has no value in"),
        (torch.bool, 2, 9, "has no value in"),
        (torch.float16, 1e5, 1e6, "has no value in"),
    ],
)
def test_bad_bounds_are_refused(dtype, low, high, message):
    with pytest.raises(ValueError, match=message):
        drawn(1, dtype, low, high)
