"""Adds rates and the GPU's settings to pytest-benchmark's JSON, under plain pytest too."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import pytest

from gputest.plugin.settings import PLAN
from gputest.records.model import Command

#: What a benchmark says of one call in `extra_info`, and the rate and unit that follow from it.
AMOUNTS = {"bytes_rw": ("bandwidth_GBps", 1e9), "flop_count": ("throughput_TFps", 1e12)}


def is_amount(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < float("inf")


def rates_of(extra_info: Mapping[str, Any], seconds: float) -> dict[str, float | None]:
    rates = {}
    for name, (rate, unit) in AMOUNTS.items():
        is_known = is_amount(extra_info.get(name)) and seconds > 0
        rates[rate] = float(extra_info[name]) / seconds / unit if is_known else None
    return rates


def is_our_fixture(fixture: object) -> bool:
    return hasattr(fixture, "measure_gpu_rates")


class BenchJson:
    # First, so that a suite's own hook has the last word.
    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_benchmark_update_json(
        self, config: pytest.Config, benchmarks: list[Any], output_json: dict[str, Any]
    ) -> None:
        from gputest.hardware.devices import detect_devices
        from gputest.hardware.gpu_state import settings_of

        plan = config.stash.get(PLAN, None)
        ours = {
            each.fullname
            for each in benchmarks
            if (plan and plan.command is Command.BENCH) or is_our_fixture(each.fixture)
        }
        for entry in output_json["benchmarks"]:
            if entry["fullname"] in ours:
                entry["extra_info"] |= rates_of(entry["extra_info"], entry["stats"]["median"])
        if ours and (gpus := (plan.machine.devices if plan else detect_devices()).gpus):
            output_json["machine_info"].setdefault("gpu_info", settings_of(gpus[0]))
