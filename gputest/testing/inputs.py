"""Random inputs of any dtype."""

import functools
import math

import torch

from gputest.testing.dtypes import bits_of
from gputest.testing.ids import Shape, extents

Device = torch.device | str


def random_tensor(
    shape: Shape,
    dtype: torch.dtype,
    *,
    low: float | None = None,
    high: float | None = None,
    device: Device = "cuda",
) -> torch.Tensor:
    """Uniform values in [low, high), from torch's generator, which gputest seeds for each test.

    Without bounds, floats lie in [-1, 1) and integers fill their whole range. Bounds beyond the
    dtype's range stop at its ends. The first element is not zero if the bounds allow another
    value, so that no input is all zeros.
    """
    if low is None and high is None:
        low, high = (-1, 1) if dtype.is_floating_point else (-math.inf, math.inf)
    if low is None or high is None:
        raise ValueError("Give both low and high, or neither.")
    if not low < high:
        raise ValueError(f"low must be less than high; got {low} and {high}.")
    draw = _floats if dtype.is_floating_point else _integers
    return draw(math.prod(extents(shape)), dtype, low, high, device).view(extents(shape))


def _floats(
    count: int, dtype: torch.dtype, low: float, high: float, device: Device
) -> torch.Tensor:
    least, greatest = _float_ends(dtype, low, high)
    limits = torch.finfo(dtype)
    wide = torch.float64 if dtype == torch.float64 else torch.float32
    values = torch.empty(count, dtype=wide, device=device)
    values.uniform_(max(low, limits.min), min(high, limits.max))
    # Rounding to the dtype would carry values near a bound across it.
    values = values.clamp_(least, greatest).to(dtype)
    # Compared as a number, since -0.0 has a bit set.
    _replace_first(values, values[:1].to(wide) == 0, greatest or least)
    return values


@functools.lru_cache
def _float_ends(dtype: torch.dtype, low: float, high: float) -> tuple[float, float]:
    """The least and the greatest finite value of `dtype` in [low, high)."""
    if dtype.itemsize == 1:  # These have no nextafter.
        near = torch.arange(256, dtype=torch.uint8, device="cpu").view(dtype)
    else:
        rounded = torch.tensor([low, high], dtype=torch.float64, device="cpu").to(dtype)
        inwards = torch.tensor([math.inf, -math.inf], dtype=dtype, device="cpu")
        near = torch.cat([rounded, rounded.nextafter(inwards)])
    inside = [value for value in near.tolist() if low <= value < high and math.isfinite(value)]
    if not inside:
        raise _no_value(dtype, low, high)
    return min(inside), max(inside)


def _integers(
    count: int, dtype: torch.dtype, low: float, high: float, device: Device
) -> torch.Tensor:
    whole = (0, 2) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max + 1)
    start, stop = (math.ceil(min(max(bound, whole[0]), whole[1])) for bound in (low, high))
    if start == stop:
        raise _no_value(dtype, low, high)
    if (start, stop) == whole and dtype != torch.bool:
        random_bytes = torch.randint(256, (count, dtype.itemsize), dtype=torch.uint8, device=device)
        values = random_bytes.view(dtype)[:, 0]
    elif stop < 2**63:
        values = torch.randint(start, stop, (count,), device=device).to(dtype)
    else:
        # randint's bounds must fit in an int64. The shift wraps round to the right bits.
        shift = stop - (2**63 - 1)
        values = torch.randint(start - shift, stop - shift, (count,), device=device)
        values = values.add_((shift + 2**63) % 2**64 - 2**63).view(dtype)
    _replace_first(values, bits_of(values[:1]) == 0, 1 if stop > 1 else start)
    return values


def _replace_first(values: torch.Tensor, condition: torch.Tensor, value: float) -> None:
    """Reads nothing back, so it does not wait for the GPU."""
    bits = bits_of(torch.tensor(value, dtype=values.dtype, device="cpu")).item()
    bits_of(values[:1]).masked_fill_(condition, bits)


def _no_value(dtype: torch.dtype, low: float, high: float) -> ValueError:
    return ValueError(f"{dtype} has no value in [{low}, {high}). Give bounds that hold one.")
