"""What earlier runs' durations change. The figures are planted, so no test here is timed."""

import heapq
import json
import math
import os

import pytest

from gputest.hardware.host import available_cores
from gputest.history.timings import Timings
from gputest.history.warm_ups import TimedTest, take_out_warm_ups
from gputest.records.events import SelectedTest
from gputest.records.model import Outcome, Result
from gputest.runner.controller import crew_size
from gputest.runner.controller.placement import Demand
from gputest.runner.controller.scheduling.scheduler import Scheduler
from gputest.runner.controller.scheduling.units import units_of

TESTS = [SelectedTest(f"{file}::{number}", file) for file in "ab" for number in range(3)]


def scheduler_of(tests, timings, workers=4):
    return Scheduler(units_of(tests, lambda _: Demand(frozenset([0]))), timings, workers)


def take(scheduler, worker="gw0"):
    unit = scheduler.take(worker, lambda _: True)
    return unit and " ".join(unit.tests)


def note(scheduler, nodeid, seconds, compiling=0.0):
    scheduler.note(
        Result(nodeid, Outcome.PASSED, worker="gw0", duration=seconds, compiling=compiling)
    )


def handed_out(timings):
    scheduler = scheduler_of(TESTS, timings)
    return [take(scheduler) for _ in iter(lambda: scheduler.has_work, False)]


def wide_tests():
    return [SelectedTest(f"{file}::t[{case}]", file) for file in "abc" for case in range(100)]


@pytest.mark.parametrize(("compiling", "for_another"), [(0.0, "b::t[1]"), (4.9, "a::t[0]")])
def test_a_file_that_was_slow_to_enter_goes_early_unless_that_was_a_compile(compiling, for_another):
    scheduler = scheduler_of(wide_tests()[:100] + wide_tests()[101:], Timings())
    note(scheduler, "c::t[0]", 0.1)
    note(scheduler, "b::t[0]", 5.0, compiling)
    assert take(scheduler, "gw1") == for_another


def test_long_tests_go_first_and_a_short_compile_does_not_count():
    compiles = {"b::0": 5.0, "a::1": 1.0}
    timings = Timings(tests={"a::2": 3.0, "b::1": 0.1, "b::2": 9.0}, compiles=compiles)
    assert handed_out(timings) == ["b::2", "b::0", "a::2", "a::0", "a::1", "b::1"]


def simulate(long, ordinary, workers, table="tests"):
    """When each of the long tests starts and ends, if every test takes what it took before."""
    seconds = {f"a::t[{at}]": each for at, each in enumerate(long)}
    timings = Timings(paces={"a": 0, "b": 0.25}, **{table: dict(seconds)})
    seconds |= {f"b::t[{at}]": 0.25 for at in range(ordinary * 4)}
    scheduler = scheduler_of([SelectedTest(name, name[0]) for name in seconds], timings, workers)
    free, spans = [(0.0, f"gw{at}") for at in range(workers)], []
    while free:
        now, worker = heapq.heappop(free)
        if name := take(scheduler, worker):
            heapq.heappush(free, (now + seconds[name], worker))
            spans += [(now, now + seconds[name])] * name.startswith("a")
    return spans


def most_at_once(spans):
    return max(sum(start <= at < end for start, end in spans) for at, _ in spans)


@pytest.mark.parametrize(
    ("table", "ordinary", "at_once"),
    [("tests", 1000, 4), ("tests", 0, 12), ("compiles", 1000, 12)],
)
def test_few_heavy_tests_run_at_once_and_any_number_of_compiles(table, ordinary, at_once):
    assert most_at_once(simulate([4.0] * 12, ordinary, 16, table)) == at_once


@pytest.mark.parametrize("ordinary", [60, 120, 180])
def test_heavy_tests_that_are_much_of_the_work_are_not_left_for_the_end(ordinary):
    spans = simulate([6.0] * 13, ordinary, 16)
    evenly = (6.0 * 13 + ordinary) / 16
    assert max(end for _, end in spans) <= 6.0 * math.ceil(evenly / 6.0)
    assert most_at_once(spans) < 13


@pytest.mark.parametrize("table", ["fixtures", "warm_ups"])
def test_a_costly_file_goes_first_and_is_shared_only_when_that_saves_time(table):
    def second_worker_gets(pace):
        scheduler = scheduler_of(wide_tests()[100:], Timings(paces={"b": 0, "c": pace}, **costs))
        assert take(scheduler) == "c::t[0]"
        for _ in range(100):
            assert take(scheduler, "gw1").startswith("b")
        return take(scheduler, "gw1")

    costs = {table: {"c": 4.0}}
    assert second_worker_gets(pace=0.01) is None
    # It takes less than half, since it has to pay to enter.
    assert second_worker_gets(pace=0.25) == "c::t[59]"


@pytest.mark.slow_tier
def test_a_session_fixture_that_few_files_use_is_a_cost_of_entering_them(project):
    project.write(
        "conftest.py",
        """
        import time, pytest

        @pytest.fixture(scope="session")
        def rare(): time.sleep(0.6)

        @pytest.fixture(scope="session")
        def common(): time.sleep(0.6)
        """,
    )
    for name, fixture in zip("abcd", ["common", "common", "rare", ""], strict=True):
        project.tests(f"def test_{name}({fixture}): pass", f"test_{name}.py")
    project.run("-n", "1").expect(0, passed=4)
    timings = json.loads(project.read(".gputest/timings-no-gpu.json"))
    assert [file for file, seconds in timings["fixtures"].items() if seconds >= 0.6] == [
        "test_c.py"
    ]


def test_a_test_that_outweighs_its_files_fixtures_gets_a_worker_of_its_own():
    scheduler = scheduler_of(TESTS[:3], Timings(tests={"a::1": 30.0}, fixtures={"a": 4.0}))
    assert [take(scheduler, f"gw{at}") for at in range(3)] == ["a::1", "a::0", None]


@pytest.mark.parametrize(
    ("visits", "known", "long_before", "warm_up"),
    [
        ([[3, 1, 1], [4, 1, 1]], 0, [], 2),
        ([[9, 1, 1]], 0, [], 0),  # One is no pattern.
        ([[3, 1, 1]], 2, [], 2),
        ([[1, 1, 1]], 2, [], 0),
        ([[9, 1, 1], [1, 1, 1]], 0, [], 0),
        ([[9, 1, 9], [9, 1, 9]], 0, [], 0),  # Other cases are as slow.
        ([[9, 1, 1], [9, 1, 1]], 0, ["f::t[0-0]", "f::t[1-0]"], 0),  # They were sent first.
    ],
)
def test_a_warm_up_is_what_workers_pay_on_coming_to_a_file(visits, known, long_before, warm_up):
    before = [TimedTest(f"other::t{worker}", worker, 0) for worker in range(len(visits))]
    tests = [
        TimedTest(f"f::t[{worker}-{at}]", worker, seconds)
        for worker, visit in enumerate(visits)
        for at, seconds in enumerate(visit)
    ]
    assert take_out_warm_ups(before + tests, {"f": known}, long_before) == {"f": warm_up}
    assert tests[0].seconds == (1 if warm_up else visits[0][0])


def test_a_new_workers_first_test_shows_no_warm_up():
    tests = [TimedTest(f"f::t[{at}]", at % 2, 3 if at < 2 else 1) for at in range(6)]
    assert take_out_warm_ups(tests, {}, []) == {"f": 0}


@pytest.mark.usefixtures("two_workers")
def test_a_run_records_timings_and_the_next_goes_by_them(project):
    project.tests("""
        @pytest.fixture(scope="module")
        def weights():
            time.sleep(0.3)
            yield
            time.sleep(0.3)

        @pytest.mark.parametrize("i", range(4))
        def test_a(weights, i): pass
    """)
    assert "start-up" in project.run().output
    timings = json.loads(project.read(".gputest/timings-no-gpu.json"))
    assert timings["fixtures"]["test_k.py"] >= 0.6
    assert len({test["worker"] for test in project.run().record["tests"]}) == 1


def test_one_worker_keeps_the_order_of_collection_whatever_the_timings(project):
    project.tests("def test_a(): pass\ndef test_b(): pass")
    project.write(".gputest/timings-no-gpu.json", '{"tests": {"test_k.py::test_b": 99}}')
    assert project.run("-n", "1").record["workers"]["gw0"]["tests"][0].endswith("test_a")


def test_what_a_worker_pays_once_asks_for_no_more_workers():
    def both_took(seconds):
        return [TimedTest("a::t", worker, seconds) for worker in ("gw0", "gw1")]

    growth = crew_size.Growth(["a::t"] * 1000, start_up=0.5)
    assert growth.wanted(2, both_took(1.5)) == 2
    for test in both_took(1.5):
        growth.note(test)
    assert growth.wanted(2, both_took(0.1)) == 2
    assert growth.wanted(2, both_took(1.5)) > 2


@pytest.mark.parametrize(("file", "grows"), [("slow", True), ("quick", False)])
def test_many_quick_tests_do_not_hide_a_file_of_slow_ones(file, grows):
    growth = crew_size.Growth(["quick::t"] * 501 + [f"{file}::t"] * 20, start_up=10)
    for _ in range(500):
        growth.note(TimedTest("quick::t", "gw0", 0.1))
    assert (growth.wanted(2, [TimedTest(f"{file}::t", "gw0", 10)]) > 2) == grows


@pytest.mark.skipif(available_cores() < 2, reason="needs two cores")
@pytest.mark.slow_tier
def test_a_small_run_gets_one_worker_and_more_when_it_turns_out_long(project):
    project.tests("""
        @pytest.mark.parametrize("i", range(4))
        def test_a(i):
            if i:
                open("helped", "w")
            while os.environ.get("WAIT") and not os.path.exists("helped"):
                time.sleep(0.01)
    """)
    project.gputest("run").expect(0)
    timings = json.loads(project.read(".gputest/timings-no-gpu.json"))
    timings["runs"] = {name: {"seconds": 0.01} for name in timings["runs"]}
    project.write(".gputest/timings-no-gpu.json", json.dumps(timings))
    (project.path / "helped").unlink()
    ran = project.gputest("run", "--timeout=100", env={"WAIT": "1"}).expect(0, passed=4)
    assert "on 1 worker" in ran.output
    assert len(ran.record["workers"]) > 1


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "max 100000"}, 64),
        ({"jobs/cpu.max": "250000 100000", "jobs/7/cpu.max": "max 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_control_groups_limit_the_cores(project, monkeypatch, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    for name, text in {"self/cgroup": "0::/jobs/7", **files}.items():
        project.write(name, text)
    assert available_cores(project.path, project.path) == cores


def test_workers_share_the_cores_unless_the_user_says_otherwise(project):
    project.env.pop("OMP_NUM_THREADS", None)
    project.tests("def test_a(): assert os.environ['OMP_NUM_THREADS'] == '1'")
    project.gputest("run").expect(0, passed=1)
    project.gputest("run", env={"OMP_NUM_THREADS": "3"}).expect(1, failed=1)
