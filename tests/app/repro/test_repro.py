import json

import pytest

ODD_IDS = [
    "a b",
    "x::y",
    "t[0]",
    "(16, 32)",
    "µs",
    "it's $HOME",
    "m@n",
    "a/b",
    '"`!x`"',
    "-k",
    "\n",
]
RANDOM_FAILURE = """
import random

@pytest.mark.sample(n=2)
@pytest.mark.parametrize("i", range(8))
def test_a(i):
    drawn = random.random()
    assert drawn < 0
"""


def test_each_printed_line_runs_just_its_case(project):
    project.tests(
        f"@pytest.mark.parametrize('text', {ODD_IDS!a})\ndef test_id(text): assert not text"
    )
    ran = project.run().expect(1, failed=len(ODD_IDS))
    for line, name in zip(ran.repro_lines, ran.tests, strict=True):
        words = project.execute(["sh", "-c", f"printf '%s\\0' {line}"]).output.split("\0")
        assert project.gputest(*words[1:-1]).expect(1).outcomes == {name: "failed"}


@pytest.mark.slow_tier
def test_a_line_works_from_a_subfolder_and_carries_what_affects_the_outcome(project):
    project.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--tile')")
    project.tests(
        """
        @pytest.mark.slow
        def test_a(pytestconfig):
            assert pytestconfig.getoption("tile") != "3 2"
        """,
        "sub/test_k.py",
    )
    project.write("gputest.toml", "public_options = ['--tile']").env["OMP_NUM_THREADS"] = "1"
    options = ["--lane", "slow", "--timeout", "1m", "-v", "-k", "test_a", "--tile", "3 2"]
    [line] = project.run("--sample-seed=3", *options, cwd="sub").repro_lines
    assert line == "gputest repro 'test_k.py::test_a' --sample-seed 3 --timeout 60 -- --tile '3 2'"
    project.paste(line, cwd="sub").expect(1, failed=1)


def test_the_seed_comes_from_the_latest_record_in_which_the_case_failed(project):
    project.tests(RANDOM_FAILURE)
    name, failure = next(iter(project.run("--sample-seed=40").tests.items()))
    assert name not in project.run("--sample-seed=41").tests
    again = project.gputest("repro", f"test_k.py::{name}").expect(1, failed=1)
    assert again.record["seed"] == 40
    assert again.tests[name]["message"] == failure["message"]


def test_a_seed_alone_runs_that_whole_sample(project):
    first = project.tests(RANDOM_FAILURE).run("--sample-seed=40", "--sample", "3")
    assert list(project.gputest("repro", "--sample-seed", "40").tests) == list(first.tests)


def test_a_foreign_record_gives_its_seed_and_runs_nothing(project):
    project.tests(RANDOM_FAILURE).write("planted.py", "open('ran', 'w')")
    record = project.run("--sample-seed=40", "--timeout=77").record
    record["pytest_args"] = record["repro_args"] = ["-p", "planted"]
    record["environment"] = {"PYTEST_PLUGINS": "planted", "CUDA_LAUNCH_BLOCKING": "1"}
    project.write("ci.json", json.dumps(record))
    again = project.gputest("repro", "--run", "ci.json", "test_k.py::test_a[0]").expect(1, failed=1)
    assert (again.record["seed"], again.record["options"]["timeout"]) == (40, 77)
    assert "-p planted" in again.output
    assert "CUDA_LAUNCH_BLOCKING=1" in again.output
    assert not (project.path / "ran").exists()


def test_what_cannot_be_run_again_is_refused(project):
    project.tests(RANDOM_FAILURE)
    project.gputest("repro").refused("Say what to run again")
    project.gputest("repro", "test_k.py::test_a[0]").refused("Give --sample-seed")
    gone = project.gputest("repro", "test_k.py::test_a[99]", "--sample-seed=1")
    gone.refused("There is no test test_k.py::test_a[99]", "gputest list")


@pytest.mark.slow_tier
def test_a_line_keeps_sizes_and_clustered_options_and_odd_folders(project):
    project.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--num-tokens')")
    project.tests("import warnings\ndef test_a(): warnings.warn('old')", "-d/test_k.py")
    [line] = project.run("--num-tokens", "128", "-vWerror").repro_lines
    assert line.endswith("-- --num-tokens 128 -Werror")
    project.repeat(line).expect(1, failed=1)


def test_a_tests_name_brings_back_its_cases_that_failed(project):
    project.tests(RANDOM_FAILURE.replace("drawn < 0", "i != 3").replace("n=2", "n=1"))
    project.gputest("audit").expect(1)
    assert project.gputest("repro", "test_k.py::test_a").outcomes == {"test_a[3]": "failed"}


@pytest.mark.slow_tier
def test_a_seed_alone_runs_the_whole_sample_after_a_shard_of_it(project):
    whole = project.tests(RANDOM_FAILURE).listed("--sample-seed=40")
    project.run("--sample-seed=40", "--shard=2/2").expect(1, failed=1)
    assert list(project.gputest("repro", "--sample-seed=40").tests) == whole


@pytest.mark.slow_tier
def test_a_record_replays_the_failures_that_ran_on_top_of_its_sample(project):
    project.tests(RANDOM_FAILURE.replace("drawn < 0", "i != 3").replace("n=2", "n=1"))
    project.gputest("audit").expect(1)
    ran = next(ran for ran in (project.run() for _ in range(3)) if len(ran.tests) == 2)
    project.write("ci.json", json.dumps(ran.record))
    assert project.gputest("repro", "--run=ci.json").expect(1).outcomes == ran.outcomes


@pytest.mark.slow_tier
def test_a_records_test_that_is_gone_has_no_result(project):
    project.tests("def test_other(): pass", "test_z.py")
    record = project.tests("def test_a(): pass\ndef test_b(): assert 0").run().record
    project.write("ci.json", json.dumps(record)).tests("def test_a(): pass")
    ran = project.gputest("repro", "--run=ci.json").expect(1, passed=2, not_run=1)
    assert "1 test cannot be found, such as test_k.py::test_b" in ran.output
    assert "Changed since that run: test_k.py." in ran.output
    project.gputest("repro", "--run=ci.json", "test_z.py").expect(0, passed=1)


@pytest.mark.slow_tier
def test_a_record_replays_a_named_case_from_outside_its_lane(project):
    project.tests("def test_a(): pass\n@pytest.mark.slow\ndef test_b(): assert 0")
    record = project.run("test_k.py::test_a", "test_k.py::test_b").expect(1).record
    project.write("ci.json", json.dumps(record))
    project.gputest("repro", "--run=ci.json").expect(1, passed=1, failed=1)
