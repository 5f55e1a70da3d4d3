"""A tensor's memory as the interpreter sees it, and which of it torch has written."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from gputest.interpreter.arrays import Allocation, Array
from gputest.nogpu.storages import storage_of
from gputest.private import torch_names

_ALLOCATION = "_gputest_allocation"
_MOST_BYTES_FOLLOWED = 1 << 29
_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def allocation_of(storage: Any) -> Allocation:
    known: Allocation | None = getattr(storage, _ALLOCATION, None)
    if known is None or (known.address, known.size) != (storage.data_ptr(), storage.nbytes()):
        known = Allocation(storage.data_ptr(), storage.nbytes())
        setattr(storage, _ALLOCATION, known)
    return known


def array_of(tensor: torch.Tensor) -> Array:
    with torch_names.without_torch_functions():
        start, axes = tensor.data_ptr(), zip(tensor.shape, tensor.stride(), strict=True)
        span = 1 + sum((length - 1) * stride for length, stride in axes) if tensor.numel() else 0
        return Array(allocation_of(tensor.untyped_storage()), start, start + span * tensor.itemsize)


def mark_unwritten(tensor: torch.Tensor) -> None:
    """Nothing counts the writes to an inference tensor, so it is taken for written."""
    if (storage := storage_of(tensor)) is not None and not tensor.is_inference():
        allocation = allocation_of(storage)
        if 0 < allocation.size <= _MOST_BYTES_FOLLOWED:
            allocation.written = np.zeros(allocation.size, np.uint8)


def take_for_written(tensors: Sequence[torch.Tensor]) -> None:
    for tensor in tensors:
        if allocation := getattr(storage_of(tensor), _ALLOCATION, None):
            allocation.written = None


def unwritten_among(tensors: Sequence[torch.Tensor]) -> list[tuple[torch.Tensor, int]]:
    """Each with its count of writes, which shows afterwards whether a call wrote to it."""
    return [
        (each, torch_names.writes_to(each))
        for each in tensors
        if getattr(getattr(storage_of(each), _ALLOCATION, None), "written", None) is not None
        and not each.is_inference()
    ]


def note_writes(before: Sequence[tuple[torch.Tensor, int]], name: str, args: Any) -> None:
    for tensor, writes in before:
        allocation = allocation_of(storage_of(tensor))
        if torch_names.writes_to(tensor) == writes or allocation.written is None:
            continue
        if tensor.itemsize not in _INTEGERS or allocation.size % tensor.itemsize:
            allocation.written = None
            continue
        marks = torch.from_numpy(allocation.written).view(_INTEGERS[tensor.itemsize])
        marks = marks.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
        if name == "__setitem__" and args[0] is tensor:
            marks[args[1]] = -1
        elif tensor.is_contiguous() and tensor.nbytes == allocation.size:
            allocation.written = None
        else:
            marks.fill_(-1)
