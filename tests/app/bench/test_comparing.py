"""`--compare`: the rule, and the command."""

import json
import random
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputest.app.baseline import DEFAULT_THRESHOLD
from gputest.records.benchmarks import Benchmark, Change
from gputest.records.slowdowns import compare, judge

KERNELS = """
import json, os
import pytest
from simulated_gpu import launch

TIMES = json.loads(os.environ["MICROSECONDS"])

def cutile_k(case): launch(case, TIMES[case] * 1e-6)

@pytest.mark.parametrize("case", TIMES)
def bench_k(case, backend, benchmark): benchmark(backend, case)
"""

machines = st.fixed_dictionaries(
    {
        "seconds": st.floats(50e-6, 0.1),
        "jitter": st.floats(0, 0.015),
        "rounds": st.integers(30, 300),
        "seed": st.integers(0, 2**32),
    }
)


def two_runs(slowdown, seconds, jitter, rounds, seed):
    """Each has a drift of its own of up to 1%, and one round in twenty is disturbed."""
    draw = random.Random(seed)
    for factor in (1, 1 + slowdown):
        centre = seconds * factor * draw.uniform(0.99, 1.01)
        times = [centre * draw.lognormvariate(0, jitter) for _ in range(rounds)]
        times[::20] = [time * draw.uniform(1, 10) for time in times[::20]]
        first, median, third = statistics.quantiles(times)
        yield Benchmark("k", "", "cutile", median, third - first, rounds)


@given(machines)
def test_a_slowdown_of_a_tenth_is_caught(machine):
    before, now = two_runs(0.1, **machine)
    assert judge(before, now, DEFAULT_THRESHOLD) is Change.SLOWER
    assert judge(now, before, DEFAULT_THRESHOLD) is Change.FASTER


@given(machines, st.sampled_from([1, 10, 30]))
def test_unchanged_code_raises_no_alarm_however_noisy(machine, noisier):
    before, now = two_runs(0, **machine | {"jitter": machine["jitter"] * noisier})
    assert judge(before, now, DEFAULT_THRESHOLD) is Change.SAME


@pytest.mark.parametrize(
    ("before", "now", "change"),
    [
        ((1000, 90, 100), (1100, 90, 100), Change.SLOWER),
        ((1000, 200, 100), (1100, 0, 100), Change.SAME),
        ((1000, 0, 100), (1100, 200, 100), Change.SAME),
        ((1000, 90, 4), (1100, 90, 4), Change.SAME),
        ((4, 0, 100), (4.9, 0, 100), Change.SAME),
    ],
    ids=["clear", "noisy-before", "noisy-now", "few-rounds", "below-the-resolution"],
)
def test_the_noise_of_both_runs_counts(before, now, change):
    runs = (Benchmark("k", "", "", time / 1e6, iqr / 1e6, n) for time, iqr, n in (before, now))
    assert judge(*runs, DEFAULT_THRESHOLD) is change


def test_namesakes_are_told_apart_by_their_files():
    def run(**seconds):
        return [Benchmark("k", "", "", time, nodeid=f"{f}::bench_k") for f, time in seconds.items()]

    current = run(b=2.0, a=2.0)
    assert compare(run(a=1.0, b=2.0, c=3.0), current, 0.05) == run(c=3.0)
    assert [each.change for each in current] == [Change.SAME, Change.SLOWER]


def test_the_command_fails_on_a_slowdown_and_names_what_changed(suite, bench):
    def timed(microseconds, *args):
        times = {"MICROSECONDS": json.dumps(microseconds)}
        return bench("--benchmark-max-time=0.02", *args, env=times)

    suite.write("bench_k.py", KERNELS)
    timed({"steady": 100, "slowed": 100, "gone": 100, "filtered": 100}).expect(0)
    (suite.path / "last.json").rename(suite.path / "base.json")

    changed = {"steady": 100, "slowed": 110, "fresh": 100, "filtered": 100}
    ran = timed(changed, "--compare", "base.json", "-k", "not filtered").expect(1, passed=3)
    assert ran.record["exit_code"] == 1
    assert [each["change"] for each in ran.record["benchmarks"]] == ["same", "slower", "new"]
    assert ran.record["notes"] == [
        "New since base.json: k fresh cutile.",
        "In base.json, but missing from this run: k gone cutile.",
        "Slower than in base.json, by more than 5% and the noise: k slowed cutile.",
    ]
    assert all(note in ran.output for note in ran.record["notes"]) and "slower +" in ran.output

    lenient = "--compare", "base.json", "--threshold", "12.5%"
    assert (
        "missing from this run: k gone" in timed(changed, *lenient, "bench_k.py").expect(0).output
    )
    assert (
        "missing" not in timed(changed, *lenient, ran.record["tests"][0]["nodeid"]).expect(0).output
    )
    assert "Nothing was compared" in timed({"other": 1}, "--compare", "base.json").expect(4).output


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"gpus": [{"name": "Fake 100", "arch": "sm_100", "memory": 1}]}, "is from Fake 100"),
        ({"gpus": []}, "does not name"),
        ({"benchmarks": []}, "no benchmarks"),
        ({"benchmarks": [{"name": "k", "case": "", "backend": "", "seconds": 0}]}, "impossible"),
        ({"schema": None}, "not a gputest record"),
    ],
    ids=["other-model", "no-model", "no-benchmarks", "zero", "no-record"],
)
def test_an_unfit_record_is_refused_before_anything_runs(project, on_gpus, bench, fields, words):
    record = {
        "schema": 1,
        "seed": 0,
        "lane": "all",
        "arch": ["sm_90"],
        "gpu": True,
        "tests": [],
        "gpus": [{"name": "Fake 90", "arch": "sm_90", "memory": 1}],
        "benchmarks": [{"name": "k", "case": "", "backend": "", "seconds": 1}],
    }
    on_gpus().write("base.json", json.dumps(record | fields))
    ran = bench("--compare", "base.json")
    ran.refused(words)
    assert ran.record is None
