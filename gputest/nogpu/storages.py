"""What gputest knows of a stand-in tensor. It is kept on the storage, so that views share it."""

from collections.abc import Sequence
from typing import Any

import torch

from gputest.nogpu.guesses import Guess
from gputest.private import torch_names

_ON_DEVICE = "_gputest_on_device"
_PINNED = "_gputest_pinned"
_LACKING = "_gputest_lacking"


def storage_of(value: object) -> object:
    if not isinstance(value, torch.Tensor):
        return None
    with torch_names.without_torch_functions():
        try:
            return value.untyped_storage()
        except (RuntimeError, NotImplementedError):  # Sparse and wrapped tensors have none.
            return None


def tensors_in(value: object) -> list[torch.Tensor]:
    """A plain loop, since this runs for every torch call and a tracer pays for each frame."""
    found, waiting, lists = [], [value], set()
    while waiting:
        if isinstance(each := waiting.pop(), torch.Tensor):
            found.append(each)
        elif isinstance(each, slice):
            waiting += each.step, each.stop, each.start
        elif isinstance(each, tuple):
            waiting += reversed(each)
        elif isinstance(each, list) and each and not isinstance(each[0], int | float):
            waiting += reversed(each) if id(each) not in lists else ()  # It may hold itself.
            lists.add(id(each))
    return found


def is_on_device(value: object) -> bool:
    return getattr(storage_of(value), _ON_DEVICE, False)


def place(value: object, except_views_of: object = ()) -> None:
    inputs = [storage_of(tensor) for tensor in tensors_in(except_views_of)]
    for storage in map(storage_of, tensors_in(value)):
        if storage is not None and not any(storage is other for other in inputs):
            setattr(storage, _ON_DEVICE, True)


def pin(value: object) -> None:
    for tensor in tensors_in(value):
        setattr(_keeper(tensor), _PINNED, True)


def is_pinned(tensor: torch.Tensor) -> bool:
    return getattr(_keeper(tensor), _PINNED, False)


def left_on_the_host(arguments: object) -> list[object]:
    """The storages that a GPU could not reach, if others among these are on the device."""
    tensors = tensors_in(arguments)
    # Inside a custom operator, new tensors are not seen.
    if not (torch_names.is_within_a_mode() and any(map(is_on_device, tensors))):
        return []
    storages = [storage_of(tensor) for tensor in tensors if not is_on_device(tensor)]
    return [storage for storage in storages if not getattr(storage, _PINNED, False)]


def are_on_two_devices(tensors: Sequence[torch.Tensor]) -> bool:
    """Scalars mix with anything. Of memory that torch was only lent, the device is not known."""
    storages: list[Any] = [storage_of(tensor) for tensor in tensors if tensor.dim()]
    sides = {
        getattr(each, _ON_DEVICE, False)
        for each in storages
        if each is not None and each.resizable()
    }
    return len(sides) > 1


def _keeper(tensor: torch.Tensor) -> object:
    return tensor if (storage := storage_of(tensor)) is None else storage


def lacking_in(*values: object) -> str:
    """What these would need to hold their true values. Empty if they do hold them."""
    found = [value.lacking for value in values if isinstance(value, Guess)]
    found += [lacking_on(_keeper(tensor)) for tensor in tensors_in(values)]
    return next(filter(None, found), "")


def lacking_on(storage: object) -> str:
    return getattr(storage, _LACKING, "")


def mark_unknown(value: object, lacking: str) -> None:
    for tensor in tensors_in(value):
        mark_storage_unknown(_keeper(tensor), lacking)


def mark_storage_unknown(storage: object, lacking: str) -> None:
    setattr(storage, _LACKING, lacking)
