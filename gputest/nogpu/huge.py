"""Stands in for work on tensors that fit a GPU and would exhaust the host.

They get their shape and addresses that are never touched, which is all that a launch looks at.
"""

import contextlib
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch

from gputest.nogpu.storages import mark_unknown, tensors_in
from gputest.nogpu.wording import HUGE_VALUES, NEEDS_A_DEVICE
from gputest.private import torch_names

MAX_ELEMENTS = 1 << 26

#: Each row becomes an object. pytest iterates over both sides of a comparison that has failed.
MAX_ROWS_UNBOUND = 1 << 18

_MAKERS = frozenset({"zeros", "ones", "full", "rand", "randn", "randint", "arange", "eye"})
_OF_TWINS = re.compile(r"meta|data.dependent|output_size", re.IGNORECASE)
#: They touch no element, or only hand the work on to others that come back here.
_REAL = frozenset({"__get__", "requires_grad_", "detach", "detach_", "backward", "grad"})
#: Autograd itself may fill a gradient, as when it adds two.
_MAX_GRADIENT = 1 << 28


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


@contextlib.contextmanager
def leaving_memory_untouched() -> Iterator[None]:
    """Under `use_deterministic_algorithms`, torch fills every empty tensor."""
    settings: Any = torch.utils.deterministic
    usual, settings.fill_uninitialized_memory = settings.fill_uninitialized_memory, False
    try:
        yield
    finally:
        settings.fill_uninitialized_memory = usual


def _unfilled_like(twin: torch.Tensor) -> torch.Tensor:
    with leaving_memory_untouched():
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
        if value.requires_grad:
            twin = twin.requires_grad_() if value.is_leaf else twin.requires_grad_().clone()
        originals[id(twin)] = value
    return twin


def _refuse_gradients_for(shapes: Iterable[Sequence[int]]) -> None:
    if any(math.prod(shape) > _MAX_GRADIENT for shape in shapes):
        raise RuntimeError(f"the gradient of so large a tensor: {NEEDS_A_DEVICE}")


class _Unfilled(torch.autograd.Function):
    """Keeps autograd's graph whole."""

    @staticmethod
    def forward(context: Any, twins: list[torch.Tensor], *inputs: torch.Tensor) -> torch.Tensor:
        context.models = [(each.shape, each.dtype) for each in inputs]
        return _unfilled_like(twins[0])

    @staticmethod
    def backward(context: Any, *_: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        _refuse_gradients_for(shape for shape, _ in context.models)
        twins = (torch.empty(shape, dtype=dtype, device="meta") for shape, dtype in context.models)
        mark_unknown(gradients := tuple(map(_unfilled_like, twins)), HUGE_VALUES)
        return None, *gradients


def _result_like(twin: torch.Tensor, inputs: Iterable[torch.Tensor]) -> torch.Tensor:
    if twin.grad_fn is None:
        return _unfilled_like(twin).requires_grad_(twin.requires_grad)
    apply: Callable[..., torch.Tensor] = _Unfilled.apply
    return apply([twin], *(each for each in inputs if each.requires_grad))


def without_values(func: Callable[..., Any], name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """What `func` would return, unfilled. Views and facts cost nothing, and are real."""
    if name == "__setitem__":
        mark_unknown(args[0], HUGE_VALUES)
        return None
    if name in ("backward", "grad"):
        _refuse_gradients_for(each.shape for each in tensors_in(args))
    if name in _REAL:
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
        originals[id(each)] if id(each) in originals else _result_like(each, originals.values())
        for each in results
    ]
    mark_unknown(unfilled, HUGE_VALUES)
    return type(result)(unfilled) if isinstance(result, tuple | list) else unfilled[0]
