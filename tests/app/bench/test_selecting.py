"""Which command takes which benchmarks."""

import json

import pytest

OURS = """
def cutile_k(): ...
def torch_k(): ...
def bench_k(backend, benchmark): benchmark(backend)
def bench_alone(benchmark): benchmark(int)
def test_k(): ...
"""
THEIR_CONFTEST = """
import pytest

@pytest.fixture(params=["theirs"])
def backend(request): return int
"""


@pytest.mark.usefixtures("torch_at_hand")
@pytest.mark.parametrize("command", ["run", "audit"])
def test_only_the_benchmarks_of_a_suite_that_opted_in_are_left_out(project, command):
    project.write("pytest.ini", "[pytest]\npython_functions = test_ bench_\n")
    project.write("ours/conftest.py", "from gputest.testing.fixtures import backend, benchmark")
    project.write("ours/test_ours.py", OURS)
    project.write("ours/nearer/conftest.py", THEIR_CONFTEST)
    project.write("ours/nearer/test_nearer.py", "def bench_nearer(backend): backend()")
    project.write("theirs/conftest.py", THEIR_CONFTEST)
    project.write("theirs/test_theirs.py", "def bench_t(backend, benchmark): benchmark(backend)")
    ran = project.gputest(command, "-n", "1").expect(0, passed=3)
    assert set(ran.tests) == {"test_k", "bench_nearer[theirs]", "bench_t[theirs]"}
    assert ran.record["deselected"] == {"filter": 3}


def test_plain_pytest_is_unchanged_for_a_suite_that_did_not_opt_in(project, on_gpus):
    on_gpus().write("bench_k.py", "def bench_k(): assert False").tests(
        """
        def bench_k(): assert False

        def test_k(benchmark):
            benchmark.extra_info["bytes_rw"] = 8
            benchmark.pedantic(int)
        """
    )
    assert "1 passed in" in project.pytest("--benchmark-json=b.json").expect(0).output
    written = json.loads(project.read("b.json"))
    assert "gpu_info" not in written["machine_info"]
    assert written["benchmarks"][0]["extra_info"] == {"bytes_rw": 8}


def test_with_no_gpu_it_says_so(bench):
    bench().refused("no GPU", "--compile-only")


def test_with_no_benchmark_nothing_is_selected(project, on_gpus, bench):
    on_gpus().tests("def test_k(): ...")
    bench().expect(5)


@pytest.mark.parametrize(
    ("args", "advice"),
    [
        (["--threshold", "5%"], "Add --compare"),
        (["--compare", "r.json", "--threshold", "0.05"], "such as 5%"),
        (["--compare", "r.json", "--threshold", "-5%"], "such as 5%"),
        (["--compare", "r.json", "--compile-only"], "times nothing"),
        (["--sample", "2"], "never sampled"),
        (["--arch", "sm_100"], "No GPU here is sm_100"),
        (["-p", "no:benchmark"], "pip install pytest-benchmark"),
        (["--benchmark-json=nowhere/b.json"], "a folder that exists"),
        (["--benchmark-compare-fail=median:5%"], "use --compare"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_bad_usage_is_refused(on_gpus, bench, args, advice):
    on_gpus()
    bench(*args).refused(advice)


def test_running_a_file_of_benchmarks_as_tests_points_to_bench(project):
    project.write("bench_k.py", "def bench_a(benchmark): pass")
    assert "`gputest bench` runs them" in project.run("bench_k.py").expect(5).output
