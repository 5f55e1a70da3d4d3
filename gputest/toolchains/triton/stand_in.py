"""A Triton driver for a machine with no GPU. It compiles, checks a launch, and runs nothing."""

import functools
import operator
import re
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

from gputest.debug import swallow
from gputest.imports import when_imported
from gputest.interpreter.findings import CannotInterpret
from gputest.toolchains.protocol import StandInGpu
from gputest.toolchains.triton import own_interpreter
from gputest.toolchains.triton.internals import module

#: Bytes for each block, from the CUDA programming guide. The others have 99 KiB.
_SHARED_MEMORY = {(7, 0): 96, (7, 5): 64, (8, 0): 163, (8, 7): 163, (9, 0): 227}
_LARGEST_GRID = (2**31 - 1, 65535, 65535)
#: EIATTR_REGCOUNT in a cubin: a symbol's number, and then its count.
_REGISTERS = re.compile(rb"\x04\x2f\x08\x00....(.)\x00\x00\x00", re.DOTALL)


def launch_on(gpu: StandInGpu) -> None:
    """If the names have moved, Triton finds no driver, and tests skip with those words."""

    def patch(_: object) -> None:
        with swallow(KeyError, AttributeError):
            kernel, drivers = module("runtime.jit").JITFunction, module("runtime.driver")
            driver = _driver_class(gpu)
            kernel.run, drivers._create_driver = _wrap_run(gpu, kernel.run), driver

    when_imported("triton", patch)


def _tensors_in(value: Any) -> Iterator[Any]:
    """Descriptors and `reinterpret` hold theirs as `base`."""
    if isinstance(value, tuple):
        for each in value:
            yield from _tensors_in(each)
    elif type(value).__name__ in ("TensorDescriptor", "TensorWrapper"):
        yield from _tensors_in(value.base)
    elif hasattr(value, "data_ptr"):
        yield value


def _wrap_run(gpu: StandInGpu, real_run: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(real_run)
    def run(kernel: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if warmup:
            with own_interpreter.compiling():
                return real_run(kernel, *args, grid=grid, warmup=True, **kwargs)
        compiled: list[Any] = []
        can_interpret = own_interpreter.can_run(kernel)

        def compile_(grid: Any, args: Any, values: Any, *_: object) -> None:
            __tracebackhide__ = True
            given = dict(zip(kwargs, values, strict=True))
            with own_interpreter.compiling():
                compiled.append(real_run(kernel, *args, grid=grid, warmup=False, **given))

        def once(*arguments: Any) -> None:
            __tracebackhide__ = True
            if gpu.compiles or not can_interpret:
                compile_(*arguments)

        def on_cpu(unknown_inputs: str) -> None:
            __tracebackhide__ = True
            if not can_interpret:
                raise CannotInterpret(
                    "a Triton kernel runs on the CPU only with TRITON_INTERPRET=1"
                )
            try:
                if unknown_inputs:
                    raise CannotInterpret(unknown_inputs)
                own_interpreter.run(kernel, grid, args, kwargs)
            except CannotInterpret as reason:
                if not compiled:
                    gpu.launch(arguments, compile_, functools.partial(_refuse, str(reason)))
                raise

        values = tuple(kwargs.values())
        arguments = grid, args, values, tuple(_tensors_in((args, values)))
        gpu.launch(arguments, once, on_cpu)
        return next(iter(compiled), None)

    return run


def _refuse(reason: str, unknown_inputs: str) -> None:
    raise CannotInterpret(reason)


def _driver_class(gpu: StandInGpu) -> type:
    real: Any = module("backends.nvidia.driver").CudaDriver
    target = module("backends.compiler").GPUTarget

    class Driver(real):  # type: ignore[misc]
        def __init__(self) -> None:
            self.utils = _Utilities(gpu)
            self.launcher_cls = functools.partial(_Launcher, gpu)
            self.get_current_stream = lambda device=None: 0
            self.set_current_device = lambda device: None
            self.get_device_capability = lambda device=None: gpu.target.capability

        def get_current_device(self) -> int:
            """Triton keeps a kernel's binaries by this number."""
            return gpu.ordinal

        def get_current_target(self) -> Any:
            major, minor = gpu.target.capability
            return target("cuda", 10 * major + minor, 32)

        def get_active_torch_device(self) -> Any:
            import torch

            return torch.device("cuda", 0)

        def get_empty_cache_for_benchmark(self) -> Any:
            return SimpleNamespace(zero_=lambda: None)

    return Driver


class _Utilities:
    def __init__(self, gpu: StandInGpu) -> None:
        self._gpu = gpu

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"{name}: {self._gpu.refusal}")

    def get_device_properties(self, device: object = None) -> dict[str, int]:
        """Besides the shared memory, they are an H100's. Wrappers use them to choose a grid."""
        capability = self._gpu.target.capability
        shared = 227 if capability[0] in (10, 11) else _SHARED_MEMORY.get(capability, 99)
        return {
            "max_shared_mem": shared << 10,
            "max_num_regs": 65536,
            "multiprocessor_count": 132,
            "warpSize": 32,
            "sm_clock_rate": 1_980_000,
            "mem_clock_rate": 2_619_000,
            "mem_bus_width": 5120,
        }

    def load_binary(self, name: str, cubin: bytes, *_: object) -> tuple[object, ...]:
        """The module, the function, its registers, its spills and the most threads."""
        registers = max((each[0] for each in _REGISTERS.findall(cubin)), default=0)
        return 1, 1, registers, 0, 1024

    def unload_module(self, module: object) -> None:
        pass


class _Launcher:
    """Refuses what Triton's own launcher and the driver would."""

    def __init__(self, gpu: StandInGpu, source: Any, metadata: Any) -> None:
        self._gpu = gpu
        self._metadata = metadata

    def __call__(self, *given: Any) -> None:
        __tracebackhide__ = True
        grid, (stream, _, _, about, on_enter, on_exit), args = given[:3], given[3:9], given[9:]
        gpu = self._gpu
        if gpu.is_launching:
            self._check(grid, stream, args)
        else:
            on_cpu = functools.partial(_refuse, "a Triton binary was launched, and not its source")
            tensors = tuple(_tensors_in(args))
            gpu.launch((tensors,), lambda _: self._check(grid, stream, args), on_cpu)
        for hook in filter(None, (on_enter, on_exit)) if gpu.is_first_target else ():
            hook(about)

    def _check(self, grid: tuple[Any, ...], stream: int, args: tuple[Any, ...]) -> None:
        __tracebackhide__ = True
        x, y, z = sizes = list(map(operator.index, grid))
        if x * y * z > 0 and any(map(operator.gt, sizes, _LARGEST_GRID)):
            raise RuntimeError(f"Triton Error [CUDA]: invalid argument, for the grid {(x, y, z)}")
        for at, argument in enumerate(args):
            if any(map(self._gpu.is_out_of_reach, _tensors_in(argument))):
                raise ValueError(
                    f"Pointer argument (at {at}) cannot be accessed from Triton (cpu tensor?)"
                )
        metadata = self._metadata
        if size := metadata.global_scratch_size:
            allocate = module("runtime._allocation")._allocator.get()
            allocate(x * y * z * metadata.num_ctas * size, metadata.global_scratch_align, stream)
