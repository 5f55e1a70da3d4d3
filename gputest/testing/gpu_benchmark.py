"""pytest-benchmark's fixture with the GPU's clock."""

import functools
from collections.abc import Callable
from typing import Any, cast

import pytest
import torch
from pytest_benchmark.fixture import BenchmarkFixture

from gputest.nogpu.dry_run import DryRun
from gputest.private.pytest_benchmark_names import OwnClock
from gputest.testing.ceilings import measure_gpu_rates
from gputest.testing.stopwatch import CALIBRATION_CALLS, Stopwatch

_Theirs: Any = BenchmarkFixture  # It has no annotations.
_WARM_UP_SHARE = 0.2


class GpuBenchmark(OwnClock, _Theirs):  # type: ignore[misc]
    #: gputest's plugin knows this fixture by it.
    measure_gpu_rates = staticmethod(measure_gpu_rates)
    includes_host = False

    @classmethod
    def adopt(cls, fixture: Any) -> "GpuBenchmark":
        """In place, since pytest-benchmark holds on to the object that it made."""
        fixture.__class__ = cls
        fixture.name_the_clock("cuda_events")
        fixture.disabled |= DryRun.installed is not None
        return cast(GpuBenchmark, fixture)

    @functools.cached_property
    def _stopwatch(self) -> Stopwatch:
        if not torch.cuda.is_available():
            pytest.skip("needs a GPU to time it on; found none")
        return Stopwatch()

    def time_call(self, call: Callable[[], Any]) -> tuple[float, Any]:
        return self._stopwatch.time(call)

    def choose_rounds(self, call: Callable[[], Any], least: int, seconds: float) -> tuple[int, int]:
        rounds = max(least, self._stopwatch.rounds_within(seconds, call))
        return rounds, int(rounds * _WARM_UP_SHARE)

    def run_rounds(self, run: Callable[..., Any], warmup_rounds: int) -> Any:
        stopwatch = self._stopwatch
        try:
            return run(warmup_rounds=max(warmup_rounds, CALIBRATION_CALLS))
        finally:
            self.includes_host = stopwatch.includes_host
            del self._stopwatch  # The session keeps every fixture, and so would keep its memory.
