"""Seeded inputs, and the distance between two results."""

from typing import NamedTuple

import ml_dtypes
import numpy as np
import torch

SIGNED = ("int8", "int16", "int32", "int64")
INTEGERS = (*SIGNED, *(f"u{each}" for each in SIGNED))
FLOATS = ("float16", "bfloat16", "float32", "float64")
FP8 = ("float8_e4m3fn", "float8_e5m2")


def numpy_type(dtype):
    return np.dtype(getattr(ml_dtypes, dtype, None) or dtype)


class Input(NamedTuple):
    dtype: str
    shape: tuple
    #: None for any value, edge cases first. Else the lowest and the highest.
    within: tuple | None = None

    @property
    def itemsize(self):
        return numpy_type(self.dtype).itemsize

    def draw(self, random):
        kind, count = numpy_type(self.dtype), int(np.prod(self.shape))
        if self.dtype == "bool_":
            values = random.randint(0, 2, count)
        elif self.within and self.dtype in INTEGERS:
            values = random.randint(self.within[0], self.within[1] + 1, count, np.int64)
        elif self.within:
            values = random.uniform(*self.within, count)
        else:
            values = np.frombuffer(random.bytes(count * kind.itemsize), kind).copy()
            edges = _edges(self.dtype)
            usual = random.normal(0, 4, count // 2)
            values[-len(usual) :] = usual.astype(np.int64) if self.dtype in INTEGERS else usual
            # The first of them meet each other's in a new way for every input.
            start = np.concatenate([random.permutation(edges), random.permutation(edges)])
            values[: len(start)] = start[:count]
        return values.astype(kind).reshape(self.shape)


def _edges(dtype):
    kind = numpy_type(dtype)
    if dtype in INTEGERS:
        facts = np.iinfo(kind)
        return np.array([0, 1, 2, facts.min, facts.min + 1, facts.max, facts.max - 1], kind)
    facts = ml_dtypes.finfo(kind)
    sizes = [0, 1, np.inf, facts.max, facts.tiny, facts.smallest_subnormal, 0.5, 2.5]
    ties = [1 + 2.0**-bits for bits in (3, 4, 8, 11, 24)] + [464.0, 65520.0]
    with np.errstate(all="ignore"):
        signed = [sign * float(each) for each in sizes for sign in (1, -1)]
        return np.array([*signed, *ties, np.nan]).astype(kind)


def to_tensor(array):
    name = "bool" if array.dtype == bool else array.dtype.name
    bits = torch.from_numpy(array.view(f"i{array.itemsize}").copy())
    return bits.view(getattr(torch, name))


def bits_of(tensor):
    whole = getattr(torch, f"int{8 * tensor.itemsize}")
    return tensor.view(whole).cpu().numpy()


def distances(one, other, dtype):
    """In units of the last place. All NaNs are alike."""
    if not dtype.startswith(("float", "bfloat")):
        return np.where(one == other, 0, np.inf)
    lowest = int(np.iinfo(one.dtype).min)
    places = (
        np.array([bits if bits >= 0 else lowest - bits - 1 for bits in each.tolist()], object)
        for each in (one, other)
    )
    apart = np.abs(next(places) - next(places)).astype(float)
    with np.errstate(all="ignore"):
        first, second = (each.view(numpy_type(dtype)).astype(float) for each in (one, other))
    apart[np.isnan(first) != np.isnan(second)] = np.inf
    apart[np.isnan(first) & np.isnan(second)] = 0
    return apart
