"""Rounding, against arithmetic on fractions."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gputest.interpreter import exact
from gputest.interpreter.formats import F32, Rounding

numbers = st.floats(-(2.0**40), 2.0**40, width=32)


def rounded(true, mode):
    near = np.float32(true)
    around = [np.nextafter(near, np.float32(way)) for way in (-np.inf, np.inf)]
    options = [(Fraction(float(each)), each) for each in (near, *around)]
    if mode is Rounding.NEAREST_EVEN:
        return min(options, key=lambda each: (abs(each[0] - true), each[1].view(np.int32) & 1))[1]
    if mode is Rounding.UP or (mode is Rounding.ZERO and true < 0):
        return min(each for value, each in options if value >= true)
    return max(each for value, each in options if value <= true)


@pytest.mark.parametrize("mode", [Rounding.NEAREST_EVEN, Rounding.ZERO, Rounding.DOWN, Rounding.UP])
@given(numbers, numbers, numbers)
@example(1 + 2.0**-12, 1 + 2.0**-12, 2.0**-80)  # In f64 it is a tie.
@example(2.0**-75, 2.0**-75 * (1 + 2.0**-23), 0.0)
def test_a_multiply_add_rounds_once(mode, left, right, addend):
    arrays = (np.array([each], np.float32) for each in (left, right, addend))
    with np.errstate(all="ignore"):
        [result] = exact.multiply_add(*arrays, F32, mode)
        assert result == rounded(Fraction(left) * Fraction(right) + Fraction(addend), mode)
