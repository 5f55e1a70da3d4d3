"""Lets cuTile's tuner run in the interpreter, by way of its private names."""

import functools
import sys
import weakref
from typing import Any

from gputest.imports import when_imported
from gputest.interpreter.findings import Deadlock
from gputest.toolchains.protocol import StandInGpu

_STEPS_PER_MICROSECOND = 1000


def launch_on(gpu: StandInGpu) -> None:
    """Each configuration runs once. Its time is the interpreter's count of steps, and repeats."""
    times: weakref.WeakKeyDictionary[Any, dict[Any, float]] = weakref.WeakKeyDictionary()

    def benchmark(stream: Any, grid: Any, kernel: Any, arguments: Any, *_: Any) -> float:
        __tracebackhide__ = True
        known = times.setdefault(kernel, {})
        if grid not in known:
            launch = sys.modules["cuda.tile._cext"].launch
            once = functools.partial(launch, getattr(stream, "cuda_stream", stream))
            known[grid] = 1 + gpu.launch((grid, kernel, arguments), once) / _STEPS_PER_MICROSECOND
        return known[grid]

    def patch_extension(module: Any) -> None:
        module._benchmark = benchmark

    def patch_time_limit(module: Any) -> None:
        def benchmark_with_timeout(*args: Any, **_: Any) -> tuple[float, None]:
            try:
                return benchmark(*args), None
            except Deadlock as error:
                gpu.forgive_fault()
                raise module.TileLaunchTimeoutError(
                    f"CUDA kernel launch exceeded timeout: {error}"
                ) from None

        module.benchmark_with_timeout = benchmark_with_timeout

    when_imported("cuda.tile._cext", patch_extension)
    when_imported("cuda.tile.tune._tune_utils", patch_time_limit)
