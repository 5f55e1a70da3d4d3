"""Every private name of pytest-benchmark that gputest uses. It is imported only when called."""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import pytest


def session_of(config: pytest.Config) -> Any:
    return config.pluginmanager.get_plugin("pytest-benchmark")


def revive(timings: dict[str, Any]) -> Any:
    """What a session keeps of a benchmark, from its `stats.as_dict()`."""
    from pytest_benchmark.stats import Metadata

    fixture = SimpleNamespace(**timings, has_error=False, cprofile_stats=None)
    kind: Any = Metadata
    revived = kind(fixture, fixture.stats["iterations"], fixture.options)
    revived.stats.data = fixture.stats["data"]
    return revived


class OwnClock:
    """Goes before `BenchmarkFixture` among a class's bases, to time calls in that class's way."""

    enabled: bool
    _min_rounds: int
    _max_time: float

    def time_call(self, call: Callable[[], Any]) -> tuple[float, Any]:
        """The seconds, and the result."""
        raise NotImplementedError

    def choose_rounds(self, call: Callable[[], Any], least: int, seconds: float) -> tuple[int, int]:
        """How many to time, and how many to run before those."""
        raise NotImplementedError

    def run_rounds(self, run: Callable[..., Any], warmup_rounds: int) -> Any:
        """`run` takes `warmup_rounds`."""
        raise NotImplementedError

    def name_the_clock(self, name: str) -> None:
        self._timer = name

    def _raw(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        rounds, warm_up = 1, 0
        if self.enabled:
            call = functools.partial(function, *args, **kwargs)
            rounds, warm_up = self.choose_rounds(call, self._min_rounds, self._max_time)
        return self._raw_pedantic(
            function, args=args, kwargs=kwargs, rounds=rounds, warmup_rounds=warm_up
        )

    def _raw_pedantic(self, target: Callable[..., Any], warmup_rounds: int, **options: Any) -> Any:
        run = functools.partial(super()._raw_pedantic, target, **options)  # type: ignore[misc]
        if not self.enabled:
            return run(warmup_rounds=warmup_rounds)
        return self.run_rounds(run, warmup_rounds)

    def _make_runner(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        call = functools.partial(function, *args, **kwargs)

        def runner(loops: range | None) -> Any:
            if loops is None:
                return self.time_call(call)
            return sum(self.time_call(call)[0] for _ in loops)

        return runner
