"""A worker's part in `gputest bench`: it passes on the figures of each benchmark that passes."""

from collections.abc import Generator, Sequence
from typing import Any

import pytest

from gputest.hardware.devices import Gpu
from gputest.hardware.gpu_state import processes_on
from gputest.plugin.bench import json_report
from gputest.plugin.bench.collection import PREFIX
from gputest.private import pytest_benchmark_names, pytest_names
from gputest.records.benchmarks import Benchmark
from gputest.records.events import Measured
from gputest.runner.protocol.link import Link
from gputest.runner.protocol.names import TIMINGS

_SHARED = "Another process was using the GPU."
_INCLUDES_HOST = "It includes the host's time: the call waits for the GPU, or is slow to launch."
_OWN_TIMER = "Timed by the suite's own `benchmark` fixture, not by gputest's."


class BenchWorker:
    def __init__(self, link: Link, gpus: Sequence[Gpu]) -> None:
        self._link = link
        self._gpus = gpus
        self._has_rates = False

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        theirs = pytest_benchmark_names.session_of(session.config)
        theirs.json = theirs.save = theirs.autosave = None  # The controller writes these.
        theirs.disabled |= not self._gpus

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        yield
        if fixture := _used_fixture(item):
            for name in json_report.AMOUNTS:
                if not json_report.is_amount(amount := fixture.extra_info.get(name, 0)):
                    text = f"extra_info[{name!r}] must be a number, 0 or more; got {amount!r}."
                    pytest.fail(text, pytrace=False)
            if json_report.is_our_fixture(fixture) and not self._has_rates:
                self._has_rates = True
                self._link.tell(Measured(fixture.measure_gpu_rates()))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "call" and report.passed and (fixture := _used_fixture(item)):
            setattr(report, TIMINGS, fixture.stats.as_dict())
            self._link.tell(Measured(self._figures(item, fixture)))
        return report

    def _figures(self, item: Any, fixture: Any) -> Benchmark:
        stats = fixture.stats.stats
        ids = list(pytest_names.ids_by_axis(item))
        backend = item.callspec.params.get("backend") if ids else None
        backend = backend if isinstance(backend, str) else ""
        if backend in ids:
            ids.remove(backend)
        rates = json_report.rates_of(fixture.extra_info, stats.median)
        caveats = {
            # In a container, the driver's id for this process is not the one that it knows.
            _SHARED: any(len(processes_on(gpu.uuid)) > 1 for gpu in self._gpus),
            _INCLUDES_HOST: getattr(fixture, "includes_host", False),
            _OWN_TIMER: not json_report.is_our_fixture(fixture),
        }
        return Benchmark(
            name=item.originalname.removeprefix(PREFIX),
            case="-".join(ids),
            backend=backend,
            seconds=float(stats.median),
            spread=float(stats.iqr),
            rounds=stats.rounds,
            bandwidth_GBps=rates["bandwidth_GBps"],
            throughput_TFps=rates["throughput_TFps"],
            nodeid=item.nodeid,
            caveats=[text for text, applies in caveats.items() if applies],
        )


def _used_fixture(item: pytest.Item) -> Any:
    """Its `benchmark`, if that has timed something."""
    fixture = (getattr(item, "funcargs", None) or {}).get("benchmark")
    return fixture if getattr(fixture, "stats", None) else None
