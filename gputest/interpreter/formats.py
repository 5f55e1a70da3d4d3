"""The types of elements, how NumPy holds each, and rounding into them."""

import functools
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Data = NDArray[Any]


class Rounding(Enum):
    NEAREST_EVEN = auto()
    NEAREST_AWAY = auto()
    ZERO = auto()
    DOWN = auto()
    UP = auto()


@dataclass(frozen=True, eq=False)
class Format:
    """An integer has no sign of its own. It is held as signed, and `i1` as a bool."""

    name: str
    #: In memory.
    bits: int
    dtype: np.dtype[Any]
    #: Floats only: bits after the point, the exponent of the least normal value, the largest value.
    fraction: int = 0
    least_exponent: int = 0
    largest: float = 0.0
    #: A conversion gives the largest value where it would overflow, as a GPU's does.
    saturates: bool = False

    @property
    def is_float(self) -> bool:
        return self.largest > 0

    @functools.cached_property
    def raw(self) -> np.dtype[Any]:
        return np.dtype(f"u{self.dtype.itemsize}")


def _float(name: str, bits: int, dtype: Any) -> Format:
    facts = ml_dtypes.finfo(dtype)
    shape = int(facts.nmant), int(facts.minexp), float(facts.max)
    return Format(name, bits, np.dtype(dtype), *shape, saturates=bits <= 8)


I1 = Format("i1", 8, np.dtype(np.bool_))
I4 = Format("i4", 4, np.dtype(np.int8))
I8, I16, I32, I64 = (Format(f"i{8 * n}", 8 * n, np.dtype(f"i{n}")) for n in (1, 2, 4, 8))
F16 = _float("f16", 16, np.float16)
BF16 = _float("bf16", 16, ml_dtypes.bfloat16)
F32 = _float("f32", 32, np.float32)
F64 = _float("f64", 64, np.float64)
TF32 = Format("tf32", 32, F32.dtype, 10, -126, (2 - 2**-10) * 2.0**127)
F8E4M3 = _float("f8e4m3", 8, ml_dtypes.float8_e4m3fn)
F8E5M2 = _float("f8e5m2", 8, ml_dtypes.float8_e5m2)
F8E8M0 = _float("f8e8m0", 8, ml_dtypes.float8_e8m0fnu)
F4E2M1 = _float("f4e2m1", 4, ml_dtypes.float4_e2m1fn)
#: It has no sign, and ml_dtypes lacks it, so it is held as its bits.
F8E5M3 = Format("f8e5m3", 8, np.dtype(np.uint8), 3, -14, 114688.0, saturates=True)

_E5M3_VALUES = np.array(
    [(code % 8 + 8 * (code >= 8)) * 2.0 ** (max(code // 8, 1) - 18) for code in range(255)]
    + [np.nan],
    np.float32,
)
_TF32_BITS = np.uint32(0xFFFFE000)


def widened(data: Data, form: Format) -> Data:
    """The same numbers, in a type that NumPy computes in: f64 for f64, and else f32."""
    if form is F32 or form is F64:
        return data
    if form is TF32:
        kept: Data = data.view(np.uint32) & _TF32_BITS
        return kept.view(np.float32)
    return _E5M3_VALUES[data] if form is F8E5M3 else data.astype(np.float32)


def rounded(data: Data, form: Format, mode: Rounding = Rounding.NEAREST_EVEN) -> Data:
    """From f32 or f64, rounding once."""
    if data.dtype == form.dtype and form is not TF32:
        return data
    if form is F64:
        return data.astype(np.float64)
    # ml_dtypes goes from f64 by way of f32, which rounds twice.
    is_direct = form is F32 or form is F16 or (data.dtype == np.float32 and form is not TF32)
    if form.saturates:
        data = np.clip(data, -form.largest, form.largest)
    if form is F8E8M0:
        data = np.maximum(np.abs(data), data.dtype.type(2.0**-127))
    elif form is F4E2M1:
        data = np.where(np.isnan(data), data.dtype.type(form.largest), data)
    elif form is F8E5M3:
        codes = np.searchsorted(_E5M3_VALUES, _on_grid(np.abs(data), form, mode))
        return codes.astype(np.uint8)
    if mode is not Rounding.NEAREST_EVEN or not is_direct:
        data = _on_grid(data, form, mode).astype(np.float32)
    return data.astype(form.dtype)


def _on_grid(data: Data, form: Format, mode: Rounding) -> Data:
    wide = data.astype(np.float64)
    place = np.maximum(np.frexp(wide)[1] - 1, form.least_exponent) - form.fraction
    units = np.ldexp(wide, -place)
    if mode is Rounding.NEAREST_AWAY:
        whole = np.trunc(units)
        whole = np.where(np.abs(units - whole) >= 0.5, whole + np.sign(units), whole)
    else:
        whole = _TO_WHOLE[mode](units)
    near = np.ldexp(whole, place)
    inward = {Rounding.ZERO: True, Rounding.DOWN: wide > 0, Rounding.UP: wide < 0}.get(mode, False)
    beyond = np.where(inward & np.isfinite(wide), form.largest, np.inf)
    return np.where(np.abs(near) > form.largest, np.copysign(beyond, wide), near)


_TO_WHOLE: dict[Rounding, np.ufunc] = {
    Rounding.NEAREST_EVEN: np.rint,
    Rounding.ZERO: np.trunc,
    Rounding.DOWN: np.floor,
    Rounding.UP: np.ceil,
}


def as_integers(data: Data, form: Format, signed: bool) -> Data:
    if form is I1:
        return -data.view(np.int8) if signed else data.view(np.uint8)
    if signed:
        return data
    return data.view(np.uint8) & np.uint8(15) if form is I4 else data.view(form.raw)


def wrapped(data: Data, form: Format) -> Data:
    """The low bits of any integers."""
    if form is I1:
        odd: Data = (data & 1).astype(np.bool_)
        return odd
    same_size = data.dtype.itemsize == form.dtype.itemsize
    held = data.view(form.dtype) if same_size else data.astype(form.dtype)
    return (held << 4) >> 4 if form is I4 else held


def to_bits(data: Data, form: Format) -> Data:
    return as_integers(data, form, signed=False) if form is I4 else data.view(form.raw)


def from_bits(bits: Data, form: Format) -> Data:
    if form is I1:
        nonzero: Data = bits != 0
        return nonzero
    return wrapped(bits, form) if form is I4 else bits.view(form.dtype)
