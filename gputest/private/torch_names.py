"""Every private name of torch that gputest uses. Nothing here imports torch until called."""

import functools
import inspect
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any


def _torch() -> Any:
    return sys.modules["torch"]


def without_torch_functions() -> AbstractContextManager[None]:
    context: AbstractContextManager[None] = sys.modules["torch"]._C.DisableTorchFunction()
    return context


def is_within_a_mode() -> bool:
    return bool(_torch()._C._is_torch_function_mode_enabled())


def is_view(tensor: Any) -> bool:
    return bool(tensor._is_view())


def writes_to(tensor: Any) -> int:
    """How many times it or a view of it has been changed in place."""
    return int(tensor._version)


def default_device_for(function: object) -> Any:
    """That of `torch.set_default_device`, if the function heeds it."""
    from torch.utils import _device

    return _device.CURRENT_DEVICE if function in _device._device_constructors() else None


def wrap_dlpack_export(wrap: Callable[[Callable[..., Any]], Callable[..., Any]]) -> None:
    extension = _torch()._C
    extension._to_dlpack = wrap(extension._to_dlpack)


def wrap_custom_backward(wrap: Callable[[Callable[..., Any]], Callable[..., Any]]) -> None:
    """The calls by which autograd enters the backward pass of a `torch.autograd.Function`."""
    node = _torch().autograd.function.BackwardCFunction
    for name in ("apply", "apply_boxed"):
        if hasattr(node, name):
            setattr(node, name, wrap(getattr(node, name)))


def compare_values_unless(passes_over: Callable[[Any, Any], bool]) -> None:
    """`assert_close` gets there once the shapes, dtypes, devices and strides have agreed."""
    from torch.testing._comparison import TensorLikePair

    compare_values = TensorLikePair._compare_values

    @functools.wraps(compare_values)
    def compare_known_values(pair: Any, actual: Any, expected: Any) -> None:
        if not passes_over(actual, expected):
            compare_values(pair, actual, expected)

    TensorLikePair._compare_values = compare_known_values  # type: ignore[method-assign,assignment]


def when_cuda_fails_to_start(callback: Callable[[], None]) -> None:
    """Until CUDA has started, each use of a GPU goes through `_lazy_init`."""
    cuda = sys.modules.get("torch.cuda")
    if (start_cuda := getattr(cuda, "_lazy_init", None)) is None:
        return

    @functools.wraps(start_cuda)
    def lazy_init() -> None:
        try:
            start_cuda()
        except Exception:
            callback()
            raise

    vars(cuda)["_lazy_init"] = lazy_init


def generated_case(method: Any) -> tuple[str, dict[str, object]] | None:
    """For a test that `torch.testing._internal` has generated: its template, and its parameters."""

    def is_generated(function: Any) -> bool:
        return getattr(getattr(function, "__code__", None), "co_name", "") == "instantiated_test"

    if not is_generated(found := inspect.unwrap(method, stop=is_generated)):
        return None
    return inspect.unwrap(found).__name__, found.__defaults__[-1]
