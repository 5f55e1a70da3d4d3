"""Lets a test of cuTile's tuner run it in the interpreter, by way of its private names."""

import functools
import sys
from typing import Any

from gputest.debug import swallow
from gputest.imports import when_imported
from gputest.interpreter.findings import Deadlock
from gputest.toolchains.protocol import StandInGpu

_STEPS_PER_MICROSECOND = 1000


def launch_on(gpu: StandInGpu) -> None:
    """A configuration's time is the interpreter's count of steps, so the same one always wins."""

    def benchmark(stream: Any, grid: Any, kernel: Any, arguments: Any, *_: Any) -> float:
        __tracebackhide__ = True
        launch = sys.modules["cuda.tile._cext"].launch
        once = functools.partial(launch, getattr(stream, "cuda_stream", stream))
        return 1 + gpu.try_out((grid, kernel, arguments), once) / _STEPS_PER_MICROSECOND

    def patch_extension(module: Any) -> None:
        module._benchmark = benchmark
        # With a time limit, cuTile would send the launch to a process of its own.
        module._export_ipc_benchmark_payload = lambda *launch: launch

    def patch_time_limit(module: Any) -> None:
        def run(runner: Any, launch: tuple[Any, ...], *_: Any, **__: Any) -> tuple[float, float]:
            try:
                microseconds = benchmark(*launch)
            except Deadlock as error:
                gpu.forgive_fault()
                raise module.TileLaunchTimeoutError(
                    f"CUDA kernel launch exceeded timeout: {error}"
                ) from None
            return microseconds, microseconds / 1e6

        with swallow(AttributeError):
            module._TimedBenchmarkRunner.run = run

    when_imported("cuda.tile._cext", patch_extension)
    when_imported("cuda.tile.tune._tune_utils", patch_time_limit)
