"""The parts of `torch.cuda` that a test touches on its way to a launch."""

import contextlib
import functools
import re
import sys
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, ClassVar

import torch

from gputest.hardware.architectures import Arch
from gputest.hardware.devices import PRETENDED_MEMORY
from gputest.nogpu.tensors import names_cuda
from gputest.nogpu.wording import NEEDS_A_DEVICE

#: What torch's own streams, events and device properties have, and the stand-ins lack.
_ONLY_ON_A_DEVICE = re.compile(
    r"priority(_range)?|stream_id|device(_index|_type)?|native_handle|is_capturing|__cuda_stream__"
    r"|cuda_event|event_id|(from_)?ipc_handle|uuid|gcnArchName|L2_cache_size|is_(integrated|multi.*)"
    r"|(max_threads|regs|shared_memory)_per_.*|pci_.*_id|(memory_)?clock_rate|memory_bus_width"
)
_MEMORY_QUERIES = (
    *("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved"),
    *("memory_stats", "memory_summary"),
)


def _nothing(*args: Any, **kwargs: Any) -> None:
    return None


class _StandIn:
    def __getattr__(self, name: str) -> Any:
        if _ONLY_ON_A_DEVICE.fullmatch(name):
            raise AttributeError(f"{name}: {NEEDS_A_DEVICE}")
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")


class Event(_StandIn):
    __init__ = wait = _nothing
    #: Told of each use of the host's clock. None where no kernel runs, so that it cannot serve.
    on_timing: ClassVar[Callable[[], None] | None] = None
    _time = 0.0

    def record(self, stream: object = None) -> None:
        self._time = time.perf_counter()

    def query(self) -> bool:
        return True

    def elapsed_time(self, other: "Event") -> float:
        if Event.on_timing is None:
            raise RuntimeError(NEEDS_A_DEVICE)
        Event.on_timing()
        return (other._time - self._time) * 1000


class Stream(_StandIn, contextlib.nullcontext["Stream"]):
    cuda_stream = 0
    device = torch.device("cuda", 0)
    wait_event = wait_stream = _nothing
    on_made: ClassVar[Callable[[], None]] = _nothing

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(self)
        Stream.on_made()

    def query(self) -> bool:
        return True

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event


class _Device(contextlib.nullcontext[Any]):
    """A class, as torch's own is: other modules derive from it."""


class _Properties(_StandIn, SimpleNamespace):
    pass


def answer_queries(target: Callable[[], Arch]) -> None:
    """Questions about the device get the target's answer. `is_available()` stays false."""

    def get_device_properties(device: object = None) -> _Properties:
        major, minor = target().capability
        # The sizes are an H100's. Wrappers use them to choose a grid.
        return _Properties(
            name=f"no GPU, standing in for {target()}",
            major=major,
            minor=minor,
            multi_processor_count=132,
            total_memory=PRETENDED_MEMORY,
            warp_size=32,
        )

    cuda: Any = torch.cuda
    cuda.get_device_properties = get_device_properties
    cuda.get_device_capability = lambda device=None: target().capability
    cuda.get_device_name = lambda device=None: get_device_properties().name


def pretend_to_be_available() -> None:
    """To the suite only. torch itself would go on to call the driver."""

    def asked_by_torch() -> bool:
        module = str(sys._getframe(2).f_globals.get("__name__"))
        # That one decides which test classes there are.
        return module.partition(".")[0] == "torch" and not module.endswith(".common_device_type")

    cuda: Any = torch.cuda
    cuda.is_available = lambda: not asked_by_torch()
    cuda.device_count = lambda: int(not asked_by_torch())
    cuda.is_bf16_supported = lambda *args, **kwargs: True


def _answer(module: object, answer: object, *names: str) -> None:
    for name in names:
        # Each is a function of its own, or torch._dynamo fails on import.
        setattr(module, name, lambda *args, **kwargs: answer)


def tell_of_memory_queries(on_query: Callable[[], None]) -> None:
    """torch answers them as for a GPU that was never used."""

    def told(query: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(query)
        def ask(*args: Any, **kwargs: Any) -> Any:
            on_query()
            return query(*args, **kwargs)

        return ask

    for name in _MEMORY_QUERIES:
        setattr(torch.cuda, name, told(getattr(torch.cuda, name)))


def stand_in_for_streams(on_wait: Callable[[], None]) -> None:
    stream = Stream()
    cuda: Any = torch.cuda
    cuda.Stream, cuda.Event = Stream, Event
    cuda.device, cuda.device_of = _Device, type("device_of", (_Device,), {})
    _answer(cuda, stream, "current_stream", "default_stream")
    _answer(cuda, contextlib.nullcontext(), "stream")
    _answer(cuda, 0, "current_device")
    _answer(cuda, None, "set_device", "set_stream", "reset_peak_memory_stats")
    _answer(cuda.nvtx, 0, "range_push", "range_pop", "range_start", "range_end", "mark")
    owners: list[Any] = [cuda, torch.accelerator, Stream, Event]
    for owner in owners:
        owner.synchronize = lambda *args, **kwargs: on_wait()
    torch.Generator = _host_generator_class()  # type: ignore[misc, assignment]


def _host_generator_class() -> type:
    real = torch.Generator

    class AnyGenerator(type(real)):  # type: ignore[misc]
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, real)

        def __call__(cls, device: Any = "cpu") -> torch.Generator:
            return real("cpu" if names_cuda(device) else device)

    return AnyGenerator("Generator", (real,), {"__module__": real.__module__})
