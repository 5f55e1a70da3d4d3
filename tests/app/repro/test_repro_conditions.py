"""A line brings the failure back, or says what it lacks."""

import json

import pytest

from gputest.app.repro.expectations import Expected
from gputest.records.model import Outcome, Record, Result

CASE = "test_k.py::test_a"


def record_of(*tests, **fields):
    return Record(seed=1, lane="all", arch=[], gpu=False, tests=list(tests), **fields)


@pytest.mark.slow_tier
def test_the_start_method_threads_and_variables_come_back(project):
    project.env.pop("OMP_NUM_THREADS", None)
    project.tests("""
        def test_a():
            names = "OMP_NUM_THREADS", "PYTHONHASHSEED", "NVIDIA_TF32_OVERRIDE"
            is_cold = b"work_cold" in open("/proc/self/cmdline", "rb").read()
            pytest.fail(str([is_cold, *map(os.environ.get, names)]))
    """)
    env = {"PYTHONHASHSEED": "12", "NVIDIA_TF32_OVERRIDE": "0"}
    ran = project.run("-n", "1", "--start-method=spawn", env=env).expect(1)

    def seen(ran):
        return ran.tests["test_a"]["message"].partition("\n")[0]

    assert "[True, " in seen(ran) and "'12', '0']" in seen(ran)
    assert seen(project.gputest("repro", CASE, "-n", "64")) == seen(ran)
    assert seen(project.paste(ran.repro_lines[0])) == seen(ran)


@pytest.mark.slow_tier
def test_a_choice_of_gpus_comes_back_on_its_machine(on_gpus):
    project = on_gpus("90,80,80", "90,80,80").tests("def test_a(): assert 0")
    [line] = project.run(env={"CUDA_VISIBLE_DEVICES": "1"}).expect(1).repro_lines
    assert len(project.repeat(line).expect(1).record["gpus"]) == 1
    elsewhere = project.repeat(line, env={"XDG_STATE_HOME": str(project.path.parent / "other")})
    assert len(elsewhere.expect(1).record["gpus"]) == 2
    assert "is not on this machine" in elsewhere.output
    [line] = project.run(env={"CUDA_VISIBLE_DEVICES": ""}).expect(1).repro_lines
    assert not project.repeat(line).expect(1).record["gpu"]


def test_a_gpus_failure_is_not_green_without_one(on_gpus):
    project = on_gpus().tests("def test_a(): assert os.environ.get('CUDA_VISIBLE_DEVICES') == ''")
    [line] = project.run().expect(1).repro_lines
    no_gpu = {"CUDA_VISIBLE_DEVICES": ""}
    for ran in (project.gputest("repro", CASE, env=no_gpu), project.repeat(line, env=no_gpu)):
        assert "It failed on a GPU" in ran.expect(4, passed=1).output


def test_a_skipped_case_is_not_green(project):
    project.tests("def test_a(): pytest.skip('needs the weights')")
    for more in ([], ["--diagnose"]):
        ran = project.gputest("repro", CASE, "--sample-seed=1", *more).expect(4, skipped=1)
        assert f"{CASE} did not run: it was skipped (needs the weights)" in ran.output


def test_a_value_that_looks_like_a_node_id_is_not_one(project):
    project.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--kernel')")
    project.tests("def test_a(): pass")
    project.gputest("repro", CASE, "--sample-seed=1", "--kernel", "ns::k").expect(0, passed=1)


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (record_of(Result(CASE, Outcome.XFAILED, message="[NOTRUN] hangs")), "xfail(run=False)"),
        (record_of(Result(f"{CASE}b", Outcome.PASSED)), "not collected"),
        (record_of(left_out={"filter": [f"{CASE}[1]"]}), "left it out"),
    ],
)
def test_a_case_that_did_not_run_is_a_gap(record, words):
    [gap] = Expected([CASE]).gaps_in(record)
    assert words in gap


def test_only_the_cases_that_failed_must_run():
    record = record_of(Result(f"{CASE}[1]", Outcome.PASSED), Result(f"{CASE}[2]", Outcome.SKIPPED))
    assert not Expected([CASE], {f"{CASE}[1]": 0}).gaps_in(record)
    assert Expected([], {f"{CASE}[2]": 0}).gaps_in(record)
    assert "other values" in Expected([], {f"{CASE}[1]": 3}).gaps_in(record)[0]


def test_compiling_answers_only_a_failure_that_had_no_gpu():
    record, earlier = record_of(Result(CASE, Outcome.COMPILED)), record_of()
    expected = Expected([CASE], earlier_runs=lambda: [earlier])
    assert not expected.gaps_in(record)
    earlier.gpu = True
    assert expected.gaps_in(record)


def test_a_foreign_record_sets_only_harmless_values(project):
    record = project.tests("def test_a(): assert 0").run().record
    record["environment"] = {
        "OMP_NUM_THREADS": "99999999",
        "PYTORCH_ALLOC_CONF": "/etc/x",
        "CUDA_VISIBLE_DEVICES": "3",
        "CUDA_LAUNCH_BLOCKING": "1",
    }
    record["options"] |= {"start_method": "odd", "kept": "../../x", "root": "/"}
    project.write("ci.json", json.dumps(record)).env["OMP_NUM_THREADS"] = "1"
    environment = project.gputest("repro", "--run=ci.json").expect(1).record["environment"]
    assert environment == {
        "OMP_NUM_THREADS": "1",
        "CUDA_VISIBLE_DEVICES": "",
        "CUDA_LAUNCH_BLOCKING": "1",
    }


@pytest.mark.slow_tier
def test_a_line_names_the_gpu_and_not_its_family(on_gpus):
    project = on_gpus("103,80,80").tests("def test_a(): assert 0")
    [line] = project.run("--arch", "blackwell").expect(1).repro_lines
    assert "--arch sm_103" in line
    project.repeat(line).expect(1, failed=1)
