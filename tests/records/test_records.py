import json
import resource
import subprocess

import pytest

from gputest.records.state import RECORDS_KEPT
from projects import GPUTEST

PASS_AND_FAIL = "def test_a(): pass\ndef test_b(): assert False"


def test_a_record_holds_the_run_and_no_secret(project):
    project.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--api-token')")
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com"]
    for command in (["init", "-q"], ["commit", "-q", "--allow-empty", "-m", "first"]):
        subprocess.run(git + command, cwd=project.path, check=True)
    env = {"HF_TOKEN": "hunter2", "CUDA_LAUNCH_BLOCKING": "1"}
    ran = project.tests(PASS_AND_FAIL).run("-n", "1", "--api-token", "hunter2", env=env)
    record = ran.record
    assert record == project.latest_record()
    assert "hunter2" not in json.dumps(record)
    assert record["environment"]["CUDA_LAUNCH_BLOCKING"] == "1"
    fixed = ("schema", "lane", "arch", "gpu", "complete", "exit_code")
    assert [record[key] for key in fixed] == [1, "fast", ["sm_90", "sm_100"], False, True, 1]
    assert record["workers"]["gw0"]["tests"] == ["test_k.py::test_a", "test_k.py::test_b"]
    assert record["commit"] == project.execute(["git", "rev-parse", "HEAD"]).output.strip()
    assert record["versions"]["pytest"] == pytest.__version__
    assert ".gputest" not in project.execute(["git", "status", "--short"]).output


def test_old_records_are_pruned(project):
    for number in range(RECORDS_KEPT + 5):
        project.write(f".gputest/runs/20200101T0000{number:02}.0-aaaa.json", "{}")
    project.tests(PASS_AND_FAIL).run()
    assert len(list((project.path / ".gputest/runs").iterdir())) == RECORDS_KEPT
    assert project.latest_record()["exit_code"] == 1


def test_two_runs_at_once_keep_both_records(project):
    project.tests("""
        def test_meets_the_other():
            open(os.environ["MINE"], "w").close()
            while not (os.path.exists("a") and os.path.exists("b")):
                time.sleep(0.01)
            assert os.environ["MINE"] == "a"
    """)
    runs = [project.start([*GPUTEST, "run", "-n", "1"], env={"MINE": name}) for name in "ab"]
    assert [project.wait_for(run).code for run in runs] == [0, 1]
    records = [json.loads(file.read_text()) for file in (project.path / ".gputest/runs").iterdir()]
    assert sorted(record["exit_code"] for record in records) == [0, 1]


def test_a_state_folder_that_cannot_be_written_loses_nothing(project):
    project.tests(PASS_AND_FAIL).write(".gputest", "a file in the folder's place")
    assert "GPUTEST_STATE_DIR" in project.run().expect(1, passed=1, failed=1).output
    rescued = project.command("run", env={"TMPDIR": str(project.path)}).expect(1)
    [file] = project.path.glob("gputest-record-*/*.json")
    assert file.name in rescued.output
    assert len(json.loads(file.read_text())["tests"]) == 2


def test_a_damaged_history_and_record_are_survived(project):
    project.tests(PASS_AND_FAIL).run()
    project.write(".gputest/history.json", '{"next_seeds": [')
    project.write(".gputest/runs/29990101T000000.0-aaaa.json", "\0\0")
    assert "damaged" in project.run().expect(1, passed=1, failed=1).output
    project.gputest("repro", "test_k.py::test_b").expect(1, failed=1)


def test_a_disk_that_fills_still_gets_every_result_to_the_screen(project):
    project.tests("""
        @pytest.mark.parametrize("i", range(200))
        def test_a(i): assert i != 7
    """)
    ran = project.execute(
        [*GPUTEST, "run", "-n", "1", "-p", "no:cacheprovider"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192)),
        env={"PYTHONDONTWRITEBYTECODE": "1", "TMPDIR": str(project.path)},
    ).expect(1)
    assert "1 failed, 199 passed" in ran.output
    assert "File too large" in ran.output


def test_a_record_that_cannot_be_delivered_is_no_green(project):
    project.tests("def test_a(): pass")
    ran = project.command("run", "--report-json", "/dev/full").expect(4)
    assert "No space left" in ran.output
    assert project.latest_record()["tests"][0]["outcome"] == "passed"
