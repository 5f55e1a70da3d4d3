"""Outputs that show an element left unwritten, and a write that went astray."""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from gputest.testing.dtypes import bits_of
from gputest.testing.ids import Shape, extents
from gputest.testing.mismatches import count_marked, describe_region, first_marked, position
from gputest.testing.results import cannot_be_compared

#: A multiple of 512, so that the output is aligned as torch's own tensors are.
_BAND = 16_384
#: A prime, so that no tile shape falls into step with the pattern.
_PATTERN_LENGTH = 65_537


@contextlib.contextmanager
def guarded(
    shape: Shape,
    dtype: torch.dtype,
    *,
    strides: Sequence[int] | None = None,
    offset: int = 0,
    written: Any = ...,
    device: torch.device | str = "cuda",
) -> Iterator[torch.Tensor]:
    """Gives an output full of poison, between two guard bands, and checks it when the block ends.

    The check fails if an element still holds the poison, or if anything else was changed. The
    tensor stays usable afterwards.

    The poison is a NaN that no arithmetic produces, or a fixed pattern for integers. A right
    integer can equal it, so as many as chance explains are left to `assert_close`.

    Args:
        strides: In elements. The gaps that they leave are guarded too. By default contiguous.
        offset: Moves the output this many elements off its aligned address.
        written: An index or a mask, such as `(slice(0, 5), slice(2, 9))`, when only that part is
            to be written. The rest must stay untouched. `False` says that nothing is.
    """
    __tracebackhide__ = True
    shape = extents(shape)
    strides = torch.empty(shape, device="meta").stride() if strides is None else tuple(strides)
    if len(strides) != len(shape) or min((offset, *strides)) < 0:
        raise ValueError(f"Strides {strides} and offset {offset} do not suit the shape {shape}.")
    span = 1 + sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
    span = span if math.prod(shape) else 0
    start = _BAND + offset
    backing = torch.empty(start + span + _BAND, dtype=dtype, device=device)
    bits_of(backing)[:] = _poison_for(backing)

    yield backing.as_strided(shape, strides, start)

    if cannot_be_compared(backing, written):
        return
    poisoned = holds_poison(backing)
    owed = torch.zeros_like(poisoned)
    owed.as_strided(shape, strides, start)[written] = True
    problems = []

    unwritten = (poisoned & owed).as_strided(shape, strides, start)
    count = count_marked(unwritten)
    if count > _by_chance(dtype, math.prod(shape)):
        problems.append(
            f"{count} of {math.prod(shape)} elements were never written: the first at "
            f"{position(first_marked(unwritten), shape)}, {describe_region(unwritten)}"
        )

    stray = poisoned.logical_or_(owed).logical_not_()
    inside = stray.as_strided(shape, strides, start)
    if count := count_marked(inside):
        problems.append(f"{count} written outside the part to write, {describe_region(inside)}")
        inside.fill_(False)
    places = [
        ("before the output", 0, start),
        ("in the gaps between its strides", start, start + span),
        ("past its end", start + span, len(stray)),
    ]
    for place, low, high in places:
        if count := count_marked(stray[low:high]):
            first = low + first_marked(stray[low:high]) - start
            problems.append(f"{count} written {place}: the first at offset {first}")
    if problems:
        raise AssertionError("\n  ".join([f"The guarded output of shape {shape}:", *problems]))


def holds_poison(tensor: torch.Tensor) -> torch.Tensor:
    return bits_of(tensor) == _poison_for(tensor)


def _poison_for(tensor: torch.Tensor) -> torch.Tensor | int:
    """The bits that `guarded` puts at this tensor's place in its storage."""
    dtype = tensor.dtype
    if dtype.is_floating_point or dtype == torch.bool or dtype.itemsize > 2:
        byte = b"\xff" if dtype.is_floating_point else b"\xa5"
        return int.from_bytes(byte * dtype.itemsize, "little", signed=True)
    # A right result may well hold any one narrow value many times over, as a running max does.
    periods = tensor.untyped_storage().nbytes() // dtype.itemsize // _PATTERN_LENGTH + 1
    pattern = torch.from_numpy(_pattern(dtype.itemsize)).to(tensor.device).repeat(periods)
    return pattern.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


@functools.cache
def _pattern(itemsize: int) -> Any:
    return np.random.default_rng(0xA5).permutation(_PATTERN_LENGTH).astype(f"i{itemsize}")


def _by_chance(dtype: torch.dtype, count: int) -> float:
    """How many of so many right values may equal the poison, in all but one run of a million."""
    if dtype.is_floating_point or dtype == torch.bool:
        return 0
    mean = count / (1 << 8 * dtype.itemsize)
    return 0 if mean < 1e-6 else 2 * mean + 6 * math.sqrt(mean) + 3
