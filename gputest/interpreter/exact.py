"""Arithmetic that rounds once, in any direction, though NumPy rounds only to the nearest."""

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from gputest.interpreter.formats import F32, F64, Data, Format, Rounding, rounded

_SPLITTER = 2.0**27 + 1
#: Between these, no step of an error-free product of f64 underflows or overflows.
_SAFE = 2.0**-900, 2.0**900
_BELOW_F32, _TIE = (1 << 29) - 1, 1 << 28
_LEAST_NORMAL_F32 = np.float32(2.0**-126)


def add(left: Data, right: Data, form: Format, mode: Rounding) -> Data:
    left, right = left.astype(np.float64), right.astype(np.float64)
    if form is F64:
        result = _redirected(left + right, mode, lambda a, b: a + b, left, right)
    else:
        result = rounded(_sum_to_odd(left, right), form, mode)
    if mode is Rounding.DOWN:  # What cancels exactly is then a negative zero.
        cancels = (left + right == 0) & (np.signbit(left) | np.signbit(right))
        result = np.where(cancels, np.array(-0.0, result.dtype), result)
    return result


def multiply(left: Data, right: Data, form: Format, mode: Rounding) -> Data:
    near = left.astype(np.float64) * right
    if form is F64:
        return _redirected(near, mode, lambda a, b: a * b, left, right)
    return rounded(near, form, mode)


def divide(left: Data, right: Data, form: Format, mode: Rounding) -> Data:
    near = left.astype(np.float64) / right
    if form is F64:
        return _redirected(near, mode, lambda a, b: a / b if b else None, left, right)
    return rounded(near, form, mode)


def square_root(data: Data, form: Format, mode: Rounding) -> Data:
    near = np.sqrt(data.astype(np.float64))
    if form is F64:  # The quotient lies on the same side of `near` as the root does.
        return _redirected(near, mode, lambda a, root: a / root if root else None, data, near)
    return rounded(near, form, mode)


def multiply_add(left: Data, right: Data, addend: Data, form: Format, mode: Rounding) -> Data:
    product = left.astype(np.float64, copy=False) * right
    if form is F64:
        near = _fused(*np.broadcast_arrays(left, right, addend, product))
        result = _redirected(near, mode, lambda a, b, c: a * b + c, left, right, addend)
        if mode is Rounding.DOWN:
            above = multiply_add(left, right, addend, form, Rounding.UP)
            cancels = (result == 0) & (above == 0) & (np.signbit(product) | np.signbit(addend))
            result = np.where(cancels, -0.0, result)
        return result
    if mode is not Rounding.NEAREST_EVEN or form is not F32:
        return add(product, addend, form, mode)
    total = product + addend
    result = total.astype(np.float32)
    # The second rounding can only go wrong where the first has left a tie, or a subnormal.
    unsure = (total.view(np.int64) & _BELOW_F32 == _TIE) | (np.abs(result) <= _LEAST_NORMAL_F32)
    if (unsure := unsure & (total != 0)).any():
        parts = (np.broadcast_to(each, total.shape)[unsure] for each in (product, addend))
        result[unsure] = add(next(parts), next(parts), form, mode)
    return result


def from_integers(data: Data, form: Format, mode: Rounding) -> Data:
    if data.dtype.itemsize < 8:
        return rounded(data.astype(np.float64), form, mode)
    high = (data >> 32).astype(np.float64) * 2.0**32
    return add(high, (data & 0xFFFFFFFF).astype(np.float64), form, mode)


def _sum_and_error(left: Data, right: Data) -> tuple[Data, Data]:
    total = left + right
    part = total - left
    return total, (left - (total - part)) + (right - part)


def _sum_to_odd(left: Data, right: Data) -> Data:
    """An inexact sum gets an odd last bit, so that it rounds to any narrower type as if exact."""
    total, error = _sum_and_error(left, right)
    moves = (np.abs(error) > 0) & (total.view(np.int64) & 1 == 0)
    return np.where(moves, np.nextafter(total, np.copysign(np.inf, error)), total)


def _halves(data: Data) -> tuple[Data, Data]:
    scaled = data * _SPLITTER
    high = scaled - (scaled - data)
    return high, data - high


def _fused(left: Data, right: Data, addend: Data, product: Data) -> Data:
    """Boldo and Melquiond's emulation of an f64 multiply-add."""
    (left_high, left_low), (right_high, right_low) = _halves(left), _halves(right)
    error = left_high * right_high - product + left_high * right_low + left_low * right_high
    total, rest = _sum_and_error(addend, product)
    result = total + _sum_to_odd(rest, error + left_low * right_low)
    is_plain = (left == 0) | (right == 0) | ~(np.isfinite(left) & np.isfinite(right))
    result = np.where(is_plain, total, np.where(np.isfinite(addend), result, addend))
    is_safe = (np.abs(product) > _SAFE[0]) & (np.abs(product) < _SAFE[1]) & np.isfinite(result)
    for at in map(tuple, np.argwhere(~is_safe & ~is_plain & np.isfinite(addend))):
        result[at] = _nearest(Fraction(left[at]) * Fraction(right[at]) + Fraction(addend[at]))
    return result


def _nearest(value: Fraction) -> float:
    if abs(value) >= 2**1024 - 2**970:
        return math.inf if value > 0 else -math.inf
    return float(value)


def _redirected(
    near: Data, mode: Rounding, exactly: Callable[..., Fraction | None], *operands: Data
) -> Data:
    """Moves each nearest f64 by one step where it lies on the wrong side of the exact result."""
    if mode is Rounding.NEAREST_EVEN:
        return near
    results = near.ravel().tolist()
    columns = [np.broadcast_to(each, near.shape).ravel().tolist() for each in operands]
    for at, (result, *values) in enumerate(zip(results, *columns, strict=True)):
        true = exactly(*map(Fraction, values)) if all(map(math.isfinite, values)) else None
        if true is not None:
            goes_up = mode is Rounding.UP or (mode is Rounding.ZERO and true < 0)
            if result < true if goes_up else result > true:
                results[at] = math.nextafter(result, math.inf if goes_up else -math.inf)
    return np.array(results).reshape(near.shape)
