"""How many workers `--changed` starts. The timings are planted, so no test here is timed."""

import json
from types import SimpleNamespace

import pytest

from gputest.hardware.host import available_cores
from gputest.history.timings import Timings, Workload
from gputest.runner.controller.crew_size import first_guess

TIMINGS = {"tests": {"a::long": 400, "a::second": 1}, "compiles": {"a::kernel": 9}}


def guess(affected, rotates=False, workloads=("narrowed",), **fields):
    before = Workload(64, rotates=rotates)
    timings = Timings(**TIMINGS, paces={"b": 0.01}, runs={"narrowed": before})
    usual = {"workload_before": before, "only_changed": True, "stands_by": False}
    plan = SimpleNamespace(**usual | fields, timings=timings, workloads=workloads)
    return first_guess(plan, lambda: affected)


@pytest.mark.parametrize(
    ("affected", "workers"),
    [
        ([], 1),
        (["a::second"], 2),
        (["a::kernel"], 6),
        ([f"b::{number}" for number in range(400)], 4),
        (["a::long"], 16),
        (None, 16),
    ],
)
def test_what_an_edit_affects_lowers_the_guess(affected, workers):
    assert guess(affected) == workers


@pytest.mark.parametrize(
    "doubt",
    [
        {"rotates": True},
        {"workloads": ("never run", "narrowed")},
        {"stands_by": True},
        {"only_changed": False},
    ],
    ids=str,
)
def test_the_last_run_decides_where_other_cases_may_run(doubt):
    assert guess([], **doubt) == 16


@pytest.mark.skipif(available_cores() < 2, reason="needs two cores")
@pytest.mark.slow_tier
@pytest.mark.parametrize(
    ("edited", "sample", "alone"), [("short", 2, True), ("long", 2, False), ("short", 1, False)]
)
def test_a_small_edit_after_a_long_run_gets_one_worker(project, edited, sample, alone):
    project.write("short.txt", "1").write("long.txt", "1").tests(f"""
        @pytest.mark.sample(n={sample})
        @pytest.mark.parametrize("i", range(2))
        def test_short(i): assert open("short.txt").read()
        def test_long(): assert open("long.txt").read()
    """)
    project.gputest("run", "--changed").expect(0)
    timings = json.loads(project.read(".gputest/timings-no-gpu.json"))
    timings |= {"tests": {"test_k.py::test_long": 60}, "paces": {}}
    for workload in timings["runs"].values():
        workload["seconds"] = 60
    project.write(".gputest/timings-no-gpu.json", json.dumps(timings)).write(f"{edited}.txt", "2")
    ran = project.gputest("run", "--changed").expect(0)
    assert {each["nodeid"].split("::test_")[1].split("[")[0] for each in ran.record["tests"]} == {
        edited
    }
    assert ("on 1 worker" in ran.output) == alone
