"""Checks on the host that an index map gives every element exactly one owner."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch

from gputest.testing.ids import Shape, extents
from gputest.testing.mismatches import count_marked, describe_region, first_marked, position


def assert_exactly_once(
    accesses: Iterable[Any],
    shape: Shape,
    *,
    strides: Sequence[int] | None = None,
    width: int = 1,
    alignment: int = 1,
) -> None:
    """Fails unless the accesses touch each element of an array once, and nothing else.

    Args:
        accesses: Where each access starts: tuples of coordinates, or offsets in elements (plain
            integers, or an array or a tensor of any shape).
        shape: The array's shape.
        strides: In elements; by default contiguous. The padding that they leave must stay
            untouched: rows of 128 at stride 136 are `shape=(rows, 128), strides=(136, 1)`.
        width: How many elements, adjacent in memory, one access touches.
        alignment: What the offset of every access must be a multiple of.
    """
    __tracebackhide__ = True
    shape = extents(shape)
    if strides is None:
        strides = [math.prod(shape[axis + 1 :]) or 1 for axis in range(len(shape))]
    if len(strides) != len(shape) or min((width, alignment, *strides)) < 1:
        raise ValueError(
            f"Shape {shape} needs {len(shape)} strides; they, width and alignment must be positive."
        )
    size = max((extent * stride for extent, stride in zip(shape, strides, strict=True)), default=1)
    elements = np.tensordot(np.array(strides, dtype=np.int64), np.indices(shape), axes=1)
    size = max(size, int(elements.max()) + 1) if elements.size else 0

    starts, problems = _offsets(accesses, shape, strides)
    if len(misaligned := starts[starts % alignment != 0]):
        problems.append(
            f"{len(misaligned)} not aligned to {alignment}: the first at offset {misaligned[0]}"
        )
    touched = (starts[:, None] + np.arange(width)).ravel()
    in_bounds = (touched >= 0) & (touched < size)
    if len(outside := touched[~in_bounds]):
        problems.append(
            f"{len(outside)} out of bounds (0:{size}): the first at offset {outside[0]}"
        )

    counts = np.bincount(touched[in_bounds], minlength=size)
    owners = torch.as_tensor(counts[elements], device="cpu")
    for what, marked in [("never touched", owners == 0), ("touched more than once", owners > 1)]:
        if count := count_marked(marked):
            first = position(first_marked(marked), shape)
            problems.append(f"{count} {what}: the first at {first}, {describe_region(marked)}")
    counts[elements] = 0
    if len(padding := counts.nonzero()[0]):
        problems.append(f"{len(padding)} touched in the padding: the first at offset {padding[0]}")
    if problems:
        raise AssertionError("\n  ".join([f"The index map over shape {shape}:", *problems]))


def _offsets(
    accesses: Iterable[Any], shape: tuple[int, ...], strides: Sequence[int]
) -> tuple[Any, list[str]]:
    """The offsets, and what is wrong with coordinates that have none."""
    if isinstance(accesses, torch.Tensor):
        accesses = accesses.cpu().numpy()
    given = accesses if isinstance(accesses, np.ndarray) else np.array(list(accesses))
    if given.size and given.dtype.kind not in "iu":
        raise TypeError(f"Indices must be integers; got {given.dtype}.")
    given = given.astype(np.int64)
    if isinstance(accesses, np.ndarray) or given.ndim == 1:
        return given.ravel(), []
    if given.shape[1:] != (len(shape),):
        raise ValueError(f"Coordinates in the shape {shape} must be tuples of {len(shape)}.")
    # Checked by axis, because the offset of a column past the end is that of the next row.
    inside = ((given >= 0) & (given < np.array(shape))).all(axis=1)
    outside = given[~inside].tolist()
    problems = [f"{len(outside)} out of bounds: the first at {outside[0]}"] if outside else []
    return given[inside] @ np.array(strides), problems
