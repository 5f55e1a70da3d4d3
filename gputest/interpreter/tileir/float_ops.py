"""Arithmetic on floats, and conversions to and from them."""

from collections.abc import Callable

import numpy as np

from gputest.interpreter import exact
from gputest.interpreter.formats import (
    F32,
    F64,
    I1,
    Data,
    Format,
    Rounding,
    as_integers,
    rounded,
    widened,
    wrapped,
)
from gputest.interpreter.tileir.program import Op
from gputest.interpreter.tileir.state import Group, handles
from gputest.interpreter.tiles import Tile, doubt_in

#: The approximate modes are computed as exactly as the full ones.
_DIRECTED = {1: Rounding.ZERO, 2: Rounding.DOWN, 3: Rounding.UP, 7: Rounding.NEAREST_AWAY}
_STEPS_PER_FUNCTION, _STEPS_PER_FRACTION = 5, 10_000
COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)

_BASIC: dict[str, tuple[np.ufunc, Callable[..., Data]]] = {
    "addf": (np.add, exact.add),
    "subf": (np.subtract, lambda left, right, *how: exact.add(left, -right, *how)),
    "mulf": (np.multiply, exact.multiply),
    "divf": (np.divide, exact.divide),
    "sqrt": (np.sqrt, exact.square_root),
}
_FUNCTIONS: dict[str, Callable[..., Data]] = {
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: getattr(np, name) for name in ("exp", "exp2", "log", "log2")},
    "rsqrt": lambda data: 1 / np.sqrt(data),
    "pow": np.power,
    "atan2": np.arctan2,
}
_EXACT: dict[str, np.ufunc] = {"floor": np.floor, "ceil": np.ceil, "remf": np.fmod}


def _mode_of(op: Op) -> Rounding:
    return _DIRECTED.get(op.attributes.get("rounding", 0), Rounding.NEAREST_EVEN)


def _flushed(op: Op, data: Data) -> Data:
    if "flush" not in op.attributes or op.types[0].form is not F32:
        return data
    return np.where(np.abs(data) < np.float32(2.0**-126), data * np.float32(0), data)


def _numbers(op: Op, tiles: tuple[Tile, ...]) -> list[Data]:
    form = op.operand_types[0].form
    return [_flushed(op, widened(each.data, form)) for each in tiles]


def _spend_on(group: Group, form: Format, mode: Rounding, tiles: tuple[Tile, ...]) -> None:
    is_by_fractions = form is F64 and mode is not Rounding.NEAREST_EVEN
    steps = _STEPS_PER_FRACTION if is_by_fractions else _STEPS_PER_FUNCTION
    group.run.budget.spend(steps * np.broadcast(*(each.data for each in tiles)).size)


@handles(*_BASIC)
def _basic(op: Op, group: Group, *tiles: Tile) -> Tile:
    form, mode, numbers = op.types[0].form, _mode_of(op), _numbers(op, tiles)
    nearest, directed = _BASIC[op.name]
    if mode is Rounding.NEAREST_EVEN:
        # f32 has bits enough that a narrower result is right, though it is rounded twice.
        data = rounded(nearest(*numbers), form)
    else:
        _spend_on(group, form, mode, tiles)
        data = directed(*numbers, form, mode)
    return Tile(_flushed(op, data), doubt_in(*tiles))


@handles("fma")
def _fma(op: Op, group: Group, *tiles: Tile) -> Tile:
    form, mode = op.types[0].form, _mode_of(op)
    _spend_on(group, form, mode, tiles)
    left, right, addend = _numbers(op, tiles)
    data = exact.multiply_add(left, right, addend, form, mode)
    return Tile(_flushed(op, data), doubt_in(*tiles))


@handles(*_FUNCTIONS)
def _function(op: Op, group: Group, *tiles: Tile) -> Tile:
    form, numbers = op.types[0].form, _numbers(op, tiles)
    _spend_on(group, form, Rounding.NEAREST_EVEN, tiles)
    if routine := group.run.routines.get(op.name):
        data = routine(*numbers)
    else:
        data = _FUNCTIONS[op.name](*(each.astype(np.float64) for each in numbers))
    return Tile(_flushed(op, rounded(data, form)), doubt_in(*tiles))


@handles("powi")
def _integer_power(op: Op, group: Group, base: Tile, exponent: Tile) -> Tile:
    form, whole = op.types[0].form, op.operand_types[1].form
    powers = as_integers(exponent.data, whole, signed=True)
    data = np.power(widened(base.data, form).astype(np.float64), powers.astype(np.float64))
    return Tile(rounded(data, form), doubt_in(base, exponent))


@handles(*_EXACT)
def _exact(op: Op, group: Group, *tiles: Tile) -> Tile:
    return Tile(rounded(_EXACT[op.name](*_numbers(op, tiles)), op.types[0].form), doubt_in(*tiles))


@handles("absf", "negf")
def _sign(op: Op, group: Group, tile: Tile) -> Tile:
    form = op.types[0].form
    bits, sign = tile.data.view(form.raw), form.raw.type(1 << form.bits - 1)
    return Tile((bits ^ sign if op.name == "negf" else bits & ~sign).view(form.dtype), tile.doubt)


@handles("maxf", "minf")
def _extreme(op: Op, group: Group, *tiles: Tile) -> Tile:
    left, right = _numbers(op, tiles)
    is_max = op.name == "maxf"
    choices = (np.minimum, np.maximum) if "propagate_nan" in op.attributes else (np.fmin, np.fmax)
    data = choices[is_max](left, right)
    if not data.all():  # +0 is the greater of the zeros.
        zero = left + right if is_max else -(-left - right)
        data = np.where((left == 0) & (right == 0), zero, data)
    return Tile(rounded(data, op.types[0].form), doubt_in(*tiles))


@handles("cmpf")
def _compare(op: Op, group: Group, left: Tile, right: Tile) -> Tile:
    form, compare = op.operand_types[0].form, COMPARISONS[op.attributes["predicate"]]
    one, other = widened(left.data, form), widened(right.data, form)
    holds = compare(one, other)
    if bool(op.attributes["ordered"]) == (compare is np.not_equal):
        unordered = np.isnan(one) | np.isnan(other)
        holds = holds & ~unordered if op.attributes["ordered"] else holds | unordered
    return Tile(holds, doubt_in(left, right))


@handles("ftof")
def _convert(op: Op, group: Group, tile: Tile) -> Tile:
    data = widened(tile.data, op.operand_types[0].form)
    return Tile(rounded(data, op.types[0].form, _mode_of(op)), tile.doubt)


@handles("itof")
def _from_integers(op: Op, group: Group, tile: Tile) -> Tile:
    form, mode = op.types[0].form, _mode_of(op)
    data = as_integers(tile.data, op.operand_types[0].form, op.attributes["signed"])
    if mode is Rounding.NEAREST_EVEN and (form is F32 or form is F64):
        return Tile(data.astype(form.dtype), tile.doubt)
    if data.dtype.itemsize <= 2:
        return Tile(rounded(data.astype(np.float32), form, mode), tile.doubt)
    return Tile(exact.from_integers(data, form, mode), tile.doubt)


@handles("ftoi")
def _to_integers(op: Op, group: Group, tile: Tile) -> Tile:
    """What does not fit is undefined. It saturates here, as a GPU's conversions do."""
    form, signed = op.types[0].form, op.attributes["signed"]
    source = op.operand_types[0].form
    data = widened(tile.data, source).astype(np.float64)
    if form is I1:  # A GPU looks at the bits of fp8, so that its negative zero is true.
        return Tile((tile.data.view(np.uint8) if source.bits == 8 else data) != 0, tile.doubt)
    data = np.trunc(data)
    bits = form.bits if "saturating" in op.attributes else max(form.bits, 16)
    low, high = (-(1 << bits - 1), (1 << bits - 1) - 1) if signed else (0, (1 << bits) - 1)
    kind = np.dtype(np.int64 if signed else np.uint64)
    whole = np.where((data > low) & (data < high), data, 0).astype(kind)
    whole = np.where(data <= low, kind.type(low), np.where(data >= high, kind.type(high), whole))
    return Tile(wrapped(whole, form), tile.doubt)
