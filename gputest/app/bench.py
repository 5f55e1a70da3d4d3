"""Carries `gputest bench` out: picks one GPU, runs on it, and shows the figures."""

from dataclasses import replace
from pathlib import Path

from gputest.app.baseline import Baseline
from gputest.app.machine import find_machine
from gputest.app.request import Request
from gputest.app.run import run_tests
from gputest.app.targets import config_for, find_targets, paths_in
from gputest.config import Config
from gputest.errors import UsageError
from gputest.hardware.devices import Gpu
from gputest.hardware.gpu_state import processes_on
from gputest.records.model import Command, Record
from gputest.reports.benchmarks import show_benchmarks
from gputest.reports.screen import Screen
from gputest.reports.warning import warn


def run_benchmarks(request: Request, compare: Path | None, threshold: float | None) -> int:
    config = config_for(request.pytest_args)
    typed = paths_in(request.pytest_args)
    baseline = Baseline(compare, threshold) if compare else None
    request = replace(
        _with_loose_files(request, config), lane=request.lane or "all", no_sample=True
    )
    if request.uses_no_gpu:
        return run_tests(Command.BENCH, request)

    gpu = _take_a_gpu(request, config, baseline)
    warning = None
    if others := processes_on(gpu.uuid):
        warning = (
            f"{gpu.name} is in use by another process (pid {', '.join(map(str, others))}), "
            "which can slow the benchmarks."
        )
        warn(warning)

    def conclude(record: Record, screen: Screen) -> None:
        if warning:
            record.warnings[warning] = 1
        # They ran in the scheduler's order, and one may have run twice.
        latest = {each.nodeid: each for each in record.benchmarks}
        passed = (each.nodeid for each in record.tests if not each.outcome.is_bad)
        record.benchmarks = [latest[nodeid] for nodeid in passed if nodeid in latest]
        if baseline:
            baseline.judge(record, typed)
        show_benchmarks(screen, record)

    notes = [] if request.workers in (None, "1") else ["-n is ignored: benchmarks run alone."]
    return run_tests(
        Command.BENCH, replace(request, workers="1", only_gpu=gpu.uuid), notes, conclude
    )


def _take_a_gpu(request: Request, config: Config, baseline: Baseline | None) -> Gpu:
    """The least busy one."""
    devices = find_machine(request.arch, False, replace(config, require_gpu=False)).devices
    if not devices.gpus:
        raise UsageError(
            f"There is no GPU to time benchmarks on: {devices.why_none}. Run this on a machine "
            "that has one, or add --compile-only to build their kernels."
        )
    gpus = baseline.comparable(devices.gpus) if baseline else devices.gpus
    return min(gpus, key=lambda each: len(processes_on(each.uuid)))


def _with_loose_files(request: Request, config: Config) -> Request:
    """A folder that has benchmarks and no tests is a suite too, not a call for the bundled ones."""
    args = request.pytest_args
    if request.bundled or paths_in(args) or not find_targets(args, config, False, Path()).bundled:
        return request
    files = sorted([*Path().glob("bench_*.py"), *Path().glob("*/bench_*.py")])
    return replace(request, pytest_args=(*map(str, files), *args))
