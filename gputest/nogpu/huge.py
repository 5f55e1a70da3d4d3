"""Stands in for work on tensors that fit a GPU and would exhaust the host.

They get their shape and addresses that are never touched, which is all that a launch looks at.
"""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch

from gputest.nogpu.storages import mark_unknown
from gputest.nogpu.wording import HUGE_VALUES, NEEDS_A_DEVICE
from gputest.private import torch_names

MAX_ELEMENTS = 1 << 26

#: Each row becomes an object. pytest iterates over both sides of a comparison that has failed.
MAX_ROWS_UNBOUND = 1 << 18

_MAKERS = frozenset({"zeros", "ones", "full", "rand", "randn", "randint", "arange", "eye"})
_OF_TWINS = re.compile(r"meta|data.dependent|output_size", re.IGNORECASE)
_CHANGE_IN_PLACE = frozenset({"__setitem__", "backward"})


def is_huge_work(name: str, inputs: Sequence[torch.Tensor], args: Any, kwargs: Any) -> bool:
    if name.removeprefix("new_") not in _MAKERS:
        return any(tensor.numel() > MAX_ELEMENTS for tensor in inputs)
    shapes = [each for each in (*args, kwargs.get("size")) if isinstance(each, tuple | list)]
    sizes = shapes[0] if shapes else args
    if not all(type(size) is int for size in sizes):
        return False
    return (len(range(*sizes)) if name == "arange" else math.prod(sizes)) > MAX_ELEMENTS


def refuse_endless_rows(input: torch.Tensor, dim: int = 0) -> None:
    if input.dim() and input.size(dim) > MAX_ROWS_UNBOUND:
        raise RuntimeError(f"iterating over so long a tensor: {NEEDS_A_DEVICE}")


def needs_values(error: Exception) -> bool:
    """Whether an operation on twins failed for their lack of memory, not for shapes or dtypes."""
    return isinstance(error, NotImplementedError) or bool(_OF_TWINS.search(str(error)))


def _unfilled_like(twin: torch.Tensor) -> torch.Tensor:
    tensor = torch.empty_strided(twin.shape, twin.stride(), dtype=twin.dtype, device="cpu")
    # Fresh pages are zero. A small tensor reuses memory, and would make verdicts vary.
    return tensor.zero_() if tensor.numel() <= MAX_ELEMENTS else tensor


def twins_of(value: Any, originals: dict[int, torch.Tensor] | None = None) -> Any:
    """With a tensor that has no memory in place of each tensor."""
    if type(value) in (tuple, list):
        return type(value)(twins_of(each, originals) for each in value)
    if not isinstance(value, torch.Tensor):
        return value
    twin = torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")
    if originals is not None:
        originals[id(twin)] = value
    return twin


def without_values(func: Callable[..., Any], name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """What `func` would return, unfilled. Views and facts cost nothing, and are real."""
    if name in _CHANGE_IN_PLACE:
        mark_unknown(args[0], HUGE_VALUES)
        return None
    if name == "__get__":
        return func(*args, **kwargs)
    originals: dict[int, torch.Tensor] = {}
    twins = twins_of(args, originals)
    options = {key: twins_of(each, originals) for key, each in kwargs.items() if key != "generator"}
    if "device" in options or not originals:
        options["device"] = "meta"
    try:
        result = func(*twins, **options)
    except RuntimeError as error:
        if not needs_values(error):
            raise
        raise RuntimeError(f"{name} on so large a tensor: {NEEDS_A_DEVICE}") from None
    results = list(result) if isinstance(result, tuple | list) else [result]
    if not results or not all(
        torch.is_tensor(each) and not torch_names.is_view(each) for each in results
    ):
        return func(*args, **kwargs)
    unfilled = [
        originals[id(each)] if id(each) in originals else _unfilled_like(each) for each in results
    ]
    mark_unknown(unfilled, HUGE_VALUES)
    return type(result)(unfilled) if isinstance(result, tuple | list) else unfilled[0]
