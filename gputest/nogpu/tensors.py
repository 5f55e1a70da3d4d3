"""Keeps the tensors that a test puts on "cuda" in host memory, while they say they are on a GPU."""

import ctypes
import functools
import re
import sys
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from gputest.nogpu import allocations, huge
from gputest.nogpu.storages import (
    are_on_two_devices,
    is_on_device,
    mark_unknown,
    pin,
    place,
    storage_of,
    tensors_in,
)
from gputest.nogpu.torch_math import as_on_a_gpu
from gputest.nogpu.unknown import READS, UnknownValues
from gputest.nogpu.wording import HUGE_VALUES, NEEDS_A_DEVICE
from gputest.private import torch_names

_CUDA = torch.device("cuda", 0)
_NOT_ON_THE_HOST = re.compile(r"not implemented for '\w+'|'CPU' backend|DefaultCPUAllocator")
_ANSWERS: dict[Any, object] = {
    torch.Tensor.device.__get__: _CUDA,
    torch.Tensor.is_cuda.__get__: True,  # type: ignore[attr-defined]
    torch.Tensor.is_cpu.__get__: False,  # type: ignore[attr-defined]
    torch.Tensor.get_device: 0,
}
_ARRAY_INTERFACE = vars(torch.Tensor)["__cuda_array_interface__"].__get__
#: On a GPU, these refuse a tensor that is on the host.
_ON_ONE_DEVICE = frozenset(
    [
        *("add", "sub", "mul", "div", "matmul", "mm", "bmm", "linear"),
        *("eq", "ne", "__eq__", "equal", "allclose", "isclose"),
    ]
)
_UNINITIALISED = frozenset({"empty", "empty_like", "empty_strided", "new_empty"})
#: Larger blocks come fresh from the system, and so are zero.
_MOST_BYTES_REUSED = 32 << 20


def _clear(tensor: torch.Tensor) -> None:
    """What a kernel leaves unwritten must not make verdicts vary from run to run."""
    if tensor.layout is torch.strided and tensor.is_cpu:
        storage: Any = tensor.untyped_storage()
        if storage.nbytes() <= _MOST_BYTES_REUSED:
            storage.fill_(0)


def names_cuda(device: object) -> bool:
    if isinstance(device, torch.device):
        return device.type == "cuda"
    return type(device) is int or (isinstance(device, str) and device.startswith("cuda"))


class HostTensors(TorchFunctionMode):
    """A tensor counts as on the device when its storage is tagged, so its views do too."""

    def __init__(
        self,
        unknown: UnknownValues,
        on_use: Callable[[], None],
        on_read: Callable[[], None],
        may_mix: Callable[[], bool],
    ) -> None:
        super().__init__()
        self._on_read = on_read
        self._on_use = on_use
        self._may_mix = may_mix
        self._unknown = unknown
        self._in_device_backward = False

    def install(self) -> None:
        self.__enter__()  # type: ignore[no-untyped-call]
        torch_names.wrap_custom_backward(self._within_mode)

        start = threading.Thread.start

        @functools.wraps(start)
        def start_within_mode(thread: Any) -> None:
            run = thread.run

            def run_within_mode() -> None:
                del thread.run
                with self:
                    run()

            thread.run = run_within_mode
            start(thread)

        threading.Thread.start = start_within_mode  # type: ignore[method-assign,assignment]

    def _within_mode(self, backward: Callable[..., Any]) -> Callable[..., Any]:
        """A custom function's backward pass runs below the mode, on gradients that it never saw."""

        def apply(context: Any, *gradients: Any) -> Any:
            if self._in_device_backward:
                place(gradients)
            if lacking := self._unknown.lacking_in_backward:
                mark_unknown(gradients, lacking)
            with self:
                return backward(context, *gradients)

        return apply

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        __tracebackhide__ = True
        kwargs = dict(kwargs or {})
        name = getattr(func, "__name__", "")
        if func in _ANSWERS:
            return _ANSWERS[func] if is_on_device(args[0]) else func(*args, **kwargs)
        self._refuse_as_a_gpu_would(name, args, kwargs)
        if name in ("data_ptr", "__dlpack__") or func == _ARRAY_INTERFACE:
            self._unknown.expose(args[0])
        return self._unknown.follow(
            lambda: self._call(func, name, args, kwargs), func, name, args, kwargs
        )

    def _refuse_as_a_gpu_would(self, name: str, args: Any, kwargs: dict[str, Any]) -> None:
        __tracebackhide__ = True
        if name in ("numpy", "__array__") and is_on_device(args[0]) and not kwargs.get("force"):
            raise TypeError(
                "can't convert cuda:0 device type tensor to numpy. "
                "Use Tensor.cpu() to copy the tensor to host memory first."
            )
        is_strict = name in _ON_ONE_DEVICE and not self._may_mix()
        if is_strict and are_on_two_devices(tensors_in(args)):
            raise RuntimeError(
                "Expected all tensors to be on the same device, "
                "but found at least two devices, cuda:0 and cpu!"
            )

    def _call(self, func: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        __tracebackhide__ = True
        if name in ("to", "cuda", "cpu") and isinstance(args[0], torch.Tensor):
            return self._move(name, args[0], args[1:], kwargs)
        if func == _ARRAY_INTERFACE and is_on_device(args[0]):
            self._on_read()  # Whoever asks will look at the memory.
            return {**args[0].detach().numpy().__array_interface__, "version": 2}
        if name == "pin_memory":
            pin(pinned := args[0].clone())
            return pinned
        if name == "record_stream":
            return None
        is_pinned = kwargs.pop("pin_memory", None)

        inputs = tensors_in((*args, *kwargs.values()))
        from_device = any(map(is_on_device, inputs))
        device = kwargs.get("device")
        if device is None:
            device = torch_names.default_device_for(func)
        to_device = from_device if device is None else names_cuda(device)
        if device is None and name in ("tensor", "as_tensor") and args:
            to_device = is_on_device(args[0])  # A list goes to the host, whatever is in it.
        if names_cuda(device):
            self._on_use()
            kwargs["device"] = "cpu"
        if from_device and name in READS:
            self._on_read()
        if from_device and name == "unbind":
            huge.refuse_endless_rows(*args, **kwargs)
        if name in ("backward", "grad"):
            self._in_device_backward = from_device

        unwritten = allocations.unwritten_among(inputs) if from_device else []
        try:
            if to_device and huge.is_huge_work(name, inputs, args, kwargs):
                result = huge.without_values(func, name, args, kwargs)
            elif to_device and name in _UNINITIALISED:
                with huge.leaving_memory_untouched():
                    result = func(*args, **kwargs)
            elif to_device:
                result = as_on_a_gpu(func, name, args, kwargs)
            else:
                result = func(*args, **kwargs)
        except RuntimeError as error:
            if to_device and _NOT_ON_THE_HOST.search(str(error)):
                raise RuntimeError(f"{name}: {NEEDS_A_DEVICE}") from error
            raise
        allocations.note_writes(unwritten, name, args)
        if name in ("as_tensor", "asarray") and to_device != from_device:
            result = result.clone()  # They hand back the memory that they were given.
        if to_device and name in _UNINITIALISED and type(result) is torch.Tensor:
            _clear(result)
            allocations.mark_unwritten(result)
        if to_device:
            place(result, except_views_of=inputs)
        elif is_pinned:
            pin(result)
        return result

    def _move(self, name: str, tensor: torch.Tensor, args: Any, kwargs: dict[str, Any]) -> Any:
        was_on_device = is_on_device(tensor)
        if was_on_device and tensor.numel() > huge.MAX_ELEMENTS:
            return self._move_huge(name, tensor, [*args, *kwargs.values()])
        if name == "to":
            target = kwargs.get("device", args[0] if args else None)
            if torch.is_tensor(target):
                to_device = is_on_device(target)
            elif target is None or isinstance(target, torch.dtype):
                to_device = was_on_device
            elif to_device := names_cuda(target):
                if "device" in kwargs:
                    kwargs["device"] = "cpu"
                else:
                    args = ("cpu", *args[1:])
            moved = tensor.to(*args, **kwargs)
        else:
            to_device, moved = name == "cuda", tensor
        if moved is tensor and to_device != was_on_device:
            moved = tensor.clone()
        if to_device:
            self._on_use()
            place(moved)
        elif was_on_device:
            self._on_read()
        return moved

    def _move_huge(self, name: str, tensor: torch.Tensor, targets: list[Any]) -> torch.Tensor:
        if name == "cpu" or "cpu" in map(
            str, filter(lambda each: not torch.is_tensor(each), targets)
        ):
            raise RuntimeError(f"copying so large a tensor: {NEEDS_A_DEVICE}")
        dtypes = (getattr(each, "dtype", each) for each in targets)
        dtype = next((each for each in dtypes if isinstance(each, torch.dtype)), tensor.dtype)
        with huge.leaving_memory_untouched():
            moved = tensor if dtype == tensor.dtype else torch.empty_like(tensor, dtype=dtype)
        if moved is not tensor:
            mark_unknown(moved, HUGE_VALUES)
        place(moved)
        return moved


def export_as_device_memory(
    ordinal: Callable[[], int], except_for: list[object], on_export: Callable[[torch.Tensor], None]
) -> None:
    """Makes the DLPack capsules that cuTile asks torch for say that they are on the GPU."""
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    cuda_device_type = 2

    def to_dlpack(export: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        capsule = export(*args, **kwargs)
        if any(storage is storage_of(args[0]) for storage in except_for):
            return capsule
        # cuTile calls from C. A caller inside torch is exporting for another library.
        if not sys._getframe(1).f_globals.get("__name__", "").startswith("torch."):
            on_export(args[0])
            after_data_pointer = get_pointer(capsule, b"dltensor") + ctypes.sizeof(ctypes.c_void_p)
            (ctypes.c_int * 2).from_address(after_data_pointer)[:] = [cuda_device_type, ordinal()]
        return capsule

    torch_names.wrap_dlpack_export(lambda export: functools.partial(to_dlpack, export))
