"""Coverage debt, through the real command."""

import contextlib
import json
import sqlite3
import subprocess
import time
from datetime import datetime

SUITE = """
@pytest.mark.sample(n=3)
@pytest.mark.parametrize("i", range(8))
def test_grid(i): pass

@pytest.mark.requires_arch("blackwell")
def test_new_hardware(): pass

def test_never(): pytest.skip("broken")
"""


def debt(project, *args, code=0, **options):
    ran = project.gputest("audit", "--report-only", *args, **options).expect(code)
    assert ran.record["tests"] == []
    return ran.record["debt"], ran.output


def never_run(report):
    return {each["arch"]: len(each["never_run"]) for each in report["archs"]}


def test_sampled_runs_pay_the_debt_and_new_cases_add_to_it(project):
    project.tests(SUITE.replace("def test_grid(i): pass", "def test_grid(i): open('ran', 'w')"))
    project.run("--sample-seed=0")
    (project.path / "ran").unlink()
    report, output = debt(project, "--max-age=1d", code=1)
    assert not (project.path / "ran").exists()
    assert (never_run(report), report["rotation"]) == ({"no GPU": 5}, {"fast": 3})
    assert "5 never run" in output and "needs 3 runs" in output
    project.run("--sample-seed=1")
    project.run("--sample-seed=2")
    project.tests("def test_added(): pass", "test_new.py")
    assert debt(project)[0]["archs"][0]["never_run"] == ["test_new.py::test_added"]


def test_each_architecture_has_its_own_debt(on_gpus):
    project = on_gpus("90,80,80").tests(SUITE)
    ran = project.gputest("audit", "-n", "1", "--max-age=0").expect(0)
    assert "Hopper (sm_90): 0 never run, 0 stale" in ran.output
    assert len(ran.record["debt"]["always_skipped"]) == 2
    project.run("--sample-seed=0", env={"FAKE_GPUS": "100,80,80"}).expect(0)
    no_gpu = {"env": {"CUDA_VISIBLE_DEVICES": ""}}
    report, _ = debt(project, "--max-age=1d", code=1, **no_gpu)
    assert never_run(report) == {"sm_90": 0, "sm_100": 5}
    assert report["always_skipped"] == ["test_k.py::test_never"]
    assert never_run(debt(project, "--max-age=1d", "--arch=hopper", **no_gpu)[0]) == {"sm_90": 0}


def test_a_merge_feeds_it_and_compiled_or_old_results_do_not_count(project):
    project.tests("@pytest.mark.parametrize('i', range(3))\ndef test_a(i): pass")
    elsewhere = {"GPUTEST_STATE_DIR": "elsewhere"}
    shards = [project.gputest("audit", f"--shard={at}/2", env=elsewhere).record for at in (1, 2)]
    assert "debt" not in shards[0]
    shards[0]["tests"][0]["outcome"] = "compiled"
    shards[1]["started"] = "2020-02-03T00:00:00+00:00"
    for at, shard in enumerate(shards):
        project.write(f"{at}.json", json.dumps(shard))
    assert "1 never run" in project.gputest("merge", "0.json", "1.json").expect(0).output
    (owed,) = debt(project, "--max-age=2w", code=1)[0]["archs"]
    assert owed["never_run"] == ["test_k.py::test_a[0]"]
    assert owed["stale"] == {"test_k.py::test_a[1]": "2020-02-03"}


def test_it_names_slow_tests_and_wide_grids_unless_the_suite_has_its_own_sampler(project):
    project.tests("""
        def test_long(): time.sleep(1.2)
        @pytest.mark.slow
        def test_marked(): time.sleep(1.2)
        @pytest.mark.parametrize("i", range(24))
        def test_wide(i): time.sleep(0.01)
    """)
    ran = project.gputest("audit", "-n", "2").expect(0)
    assert [each["test"] for each in ran.record["debt"]["should_be_slow"]] == [
        "test_k.py::test_long"
    ]
    assert "Mark these slow" in ran.output and "Mark these sample(n=6)" in ran.output
    project.write(
        "conftest.py",
        """
        def pytest_addoption(parser): parser.addoption("--sample-seed")
        def pytest_collection_modifyitems(items): pass
        """,
    )
    assert "sample(n=6)" not in debt(project)[1]


def test_a_failure_says_where_it_last_passed(project):
    def commit(source):
        project.tests(source)
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
        for args in (["init"], ["add", "test_k.py"], ["commit", "-m", "change"]):
            subprocess.run([*git, *args], cwd=project.path, check=True, capture_output=True)
        return project.run()

    good = commit("def test_a(): assert 2 + 2").record["commit"]
    before = time.time()
    ran = commit("def test_a(): assert 0 + 0").expect(1)
    # In whole seconds, a quick run could seem to have ended before the one that it followed.
    assert datetime.fromisoformat(ran.record["started"]).timestamp() > before
    assert ran.tests["test_a"]["last_passed"] == good
    assert f"last passed at commit {good[:12]}" in ran.output
    assert f"last passed at {good[:12]}" in debt(project)[1]


def test_a_damaged_history_is_set_aside_and_a_newer_one_left_alone(project):
    project.tests("def test_a(): pass").write(".gputest/cases.sqlite", "not a database" * 100)
    assert "was damaged" in project.run().expect(0).output
    assert never_run(debt(project)[0]) == {"no GPU": 0}
    file = project.path / ".gputest/cases.sqlite"
    with contextlib.closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version = 99")
    before = file.read_bytes()
    project.run().expect(0)
    assert file.read_bytes() == before


def test_files_that_skip_themselves_and_cases_that_are_never_called_are_listed(project):
    project.tests("@pytest.mark.xfail(run=False)\ndef test_a(): pass")
    project.tests("pytest.importorskip('absent')\ndef test_b(): pass", "test_z.py")
    ran = project.gputest("audit").expect(0)
    assert ran.record["debt"]["always_skipped"] == ["test_k.py::test_a", "test_z.py"]
    assert "1 case and 1 whole file" in ran.output


def test_an_audit_pays_its_debt_though_the_history_cannot_be_written(project):
    project.tests("def test_a(): pass").write("file", "")
    ran = project.gputest("audit", "--max-age=1d", env={"GPUTEST_STATE_DIR": "file/state"})
    assert never_run(ran.expect(0).record["debt"]) == {"no GPU": 0}
