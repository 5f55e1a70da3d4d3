"""`--budget`. Its accuracy is tested on a simulated clock, and measured by benchmarks/budget.py."""

import heapq
import json
import random
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from gputest.history.timings import Timings
from gputest.records import events
from gputest.records.model import Outcome, Result
from gputest.runner.controller.placement import Placement
from gputest.runner.controller.scheduling.pacer import PacedScheduler, Pacer
from gputest.selection.budgets import Budget, Past, ranked


def test_failures_then_new_and_changed_then_one_of_each_then_the_longest_unrun():
    def past(when, failed=False, source="same"):
        return Past(when, failed, 1.0, 0.0, source)

    history = {
        "a.py::wide[old]": past(1),
        "a.py::wide[older]": past(0.5),
        "a.py::wide[recent]": past(8),
        "a.py::narrow": past(9),
        "a.py::broken": past(9, failed=True),
        "b.py::edited": past(9, source="before"),
    }
    order = ranked([*history, "a.py::new"], history, {"a.py": "same", "b.py": "same"}, seed=1)
    assert [nodeid.partition("::")[2] for nodeid in order] == [
        *("broken", "new", "edited", "wide[older]", "narrow", "wide[old]", "wide[recent]")
    ]


def simulate(seconds, past, budget, workers):
    """What ran, in order, and when the run ended."""
    now = [2.0]
    selection = events.TestsSelected([events.SelectedTest(name, "t.py") for name in seconds], {})
    plan, placement = SimpleNamespace(began=0.0, seed=0), Placement([], workers, 1)
    pacer = Pacer(plan, Budget(budget, past), selection, placement, lambda: now[0])
    scheduler, ran = PacedScheduler(pacer, Timings(), workers), []
    free = [(now[0], f"gw{number}", None) for number in range(workers)]
    while free:
        now[0], worker, done = heapq.heappop(free)
        if done:
            pacer.note(Result(done, Outcome.PASSED, duration=seconds[done]))
        if unit := scheduler.take(worker, lambda _: True):
            ran += unit.tests
            heapq.heappush(free, (now[0] + seconds[ran[-1]], worker, ran[-1]))
    assert sorted(ran + pacer.left_out()) == sorted(seconds)
    return ran, now[0]


def suite_of(seed):
    draw = random.Random(seed).lognormvariate
    usual = [draw(-1.5, 1) for _ in range(50)]
    return {f"t.py::t{t:02}[{i:02}]": usual[t] * draw(0, 0.4) for t in range(50) for i in range(40)}


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize("history_is_off_by", [0.3, 1, 3])
def test_a_run_ends_within_a_tenth_of_its_budget(workers, history_is_off_by):
    seconds = suite_of(workers)
    failure = list(seconds)[-1]
    past = {
        name: Past(1, name == failure, each * history_is_off_by, 0, "")
        for name, each in seconds.items()
    }
    ran, end = simulate(seconds, past, 60, workers)
    assert 54 <= end <= 66 and failure in ran
    if (workers, history_is_off_by) == (1, 1):
        assert ran == sorted(ran)


@pytest.mark.slow_tier
def test_repeated_runs_reach_every_case_and_then_go_round_again():
    # Few and long, since each simulated run weighs every case a hundred times.
    seconds, past = {name: 5 * each for name, each in [*suite_of(0).items()][::5]}, {}
    least = sum(seconds.values()) / (2 * 55)
    for run in range(1, 2 * int(least * 1.5) + 1):
        ran, _ = simulate(seconds, past, 60, workers=2)
        past |= {name: Past(run, False, seconds[name], 0, "") for name in ran}
        if run == int(least * 1.5):
            assert past.keys() == seconds.keys()
    assert min(each.when for each in past.values()) > 1


SUITE = """
@pytest.mark.sample(n=1)
@pytest.mark.parametrize("i", range(3))
def test_quick(i): pass
@pytest.mark.parametrize("i", range(2))
def test_long(i): pass
def test_broken(): assert 0
"""


@pytest.fixture
def timed(project):
    """Its history says that `test_long` takes an hour."""
    record = project.tests(SUITE).run("--no-sample").record
    for test in record["tests"]:
        test["duration"] = 3600.0 if "long" in test["nodeid"] else 0.01
    project.write("timed.json", json.dumps(record)).gputest("merge", "timed.json").expect(1)
    return project


@pytest.mark.slow_tier
def test_what_does_not_fit_is_deselected_and_the_record_replays(timed):
    assert len(timed.listed("--budget=5m")) == 4
    ran = timed.run("--budget=5m", "--junitxml=out.xml").expect(1, passed=3, failed=1)
    assert ran.record["complete"] and ran.record["deselected"] == {"budget": 2}
    assert "Budget left out 2 cases:\n    test_k.py::test_long[0]" in ran.output
    (suite,) = ElementTree.parse(timed.path / "out.xml").getroot()
    assert [suite.get(name) for name in ("tests", "errors")] == ["4", "0"]
    timed.write("budgeted.json", json.dumps(ran.record))
    again = timed.gputest("repro", "--run=budgeted.json", env={"GPUTEST_STATE_DIR": "empty"})
    assert again.expect(1).outcomes == ran.outcomes
    timed.run("--budget=5m", "-k", "long").expect(5)
    timed.run("--budget=5m", "test_k.py::test_long[1]").expect(0, passed=1)


@pytest.mark.slow_tier
def test_shards_fit_a_budget_by_the_given_record_alone(timed):
    options = "--budget=5m", "--sample-seed=1"
    assert len(timed.listed(*options, "--shard=1/1")) == 6
    for at in (1, 2):
        ran = timed.run(*options, f"--shard={at}/2", "--durations-from=timed.json")
        timed.write(f"{at}.json", json.dumps(ran.record))
    assert "1 failed, 3 passed, 2 deselected" in timed.gputest("merge", "1.json", "2.json").output


def test_contradictions_are_refused(project):
    project.tests(SUITE).run("--budget=5m", "--sample=2").refused("replaces the sample")
    project.run("--budget=0").refused("no time")
    project.run("--budget=soon").refused("not a duration")
    project.gputest("audit", "--budget=5m").refused("never samples")


@pytest.mark.slow_tier
def test_a_timeout_is_no_cost_that_keeps_the_failure_out(project):
    record = project.tests("def test_hung(): pass").run().record
    record["tests"][0] |= {"outcome": "failed", "cause": "timeout", "duration": 600.0}
    elsewhere = {"GPUTEST_STATE_DIR": "elsewhere"}
    project.write("hung.json", json.dumps(record)).gputest("merge", "hung.json", env=elsewhere)
    assert project.listed("--budget=5m", env=elsewhere) == ["test_hung"]
    assert project.listed("--budget=5m", "--durations-from=hung.json") == ["test_hung"]


def test_an_open_failure_runs_though_it_does_not_fit(project):
    record = project.tests("def test_long(): assert 0\ndef test_quick(): pass").run().record
    record["tests"][0]["duration"] = 3600.0
    project.write("timed.json", json.dumps(record))
    project.run("--budget=5m", "--durations-from=timed.json").expect(1)


def test_a_long_test_does_not_keep_a_new_one_out():
    seconds = {"t.py::long": 3600.0, "t.py::new": 0.1}
    ran, _ = simulate(seconds, {"t.py::long": Past(1, False, 3600.0, 0, "")}, 60, workers=1)
    assert ran == ["t.py::new"]


@pytest.mark.slow_tier
def test_a_run_in_which_only_skips_fit_selected_nothing(timed):
    timed.tests("@pytest.mark.skip\ndef test_long_gone(): pass", "test_z.py")
    ran = timed.run("--budget=5m", "-k", "long").expect(5, skipped=1)
    assert "No test fits the budget" in ran.output
    timed.write("empty.json", json.dumps(ran.record)).gputest("merge", "empty.json").expect(5)


@pytest.mark.slow_tier
@pytest.mark.usefixtures("two_workers")
def test_an_exclusive_test_costs_every_workers_time(on_gpus):
    project = on_gpus().tests("""
        @pytest.mark.gpu(exclusive=True)
        @pytest.mark.parametrize("i", range(8))
        def test_a(i): pass
    """)
    record = project.write("pyproject.toml", "[tool.gputest]\nworkers = 4").run().expect(0).record
    for test in record["tests"]:
        test["duration"] = 1000.0
    project.write("timed.json", json.dumps(record))
    assert len(project.listed("--budget=1h", "--durations-from=timed.json")) == 3
