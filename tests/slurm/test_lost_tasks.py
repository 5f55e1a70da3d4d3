"""Tasks that are killed, cancelled or cut off, on a real Slurm."""

import json
import os
import signal

import pytest

from projects import wait_until

#: In task 2's first try, the second test waits to be killed.
SUITE = """
ran = []

@pytest.mark.parametrize("i", range(6))
def test_k(i):
    ran.append(i)
    if os.environ["SLURM_ARRAY_TASK_ID"] == "2" and not os.path.exists("halfway"):
        assert len(ran) > 1 or not os.path.exists("fail-at-first")
        if len(ran) == 2:
            open("halfway", "w").close()
            time.sleep(1000)
"""
HALFWAY = """
import os, time, pytest

ran = []

@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    ran.append(item)
    if os.environ.get("SLURM_ARRAY_TASK_ID") == "2" and len(ran) == 20:
        if not os.path.exists("halfway"):
            open("halfway", "w").close()
            time.sleep(1000)
"""


def waiting_job(project, cluster, process):
    """The id of task 2, once it is halfway."""
    wait_until(lambda: (project.path / "halfway").exists() or process.poll() is not None)
    assert process.poll() is None, process.stdout.read()
    journals = "slurm/*/task-2.1/runs/*.journal"
    wait_until(lambda: any(each.read_text() for each in (project.path / ".gputest").glob(journals)))
    (job,) = (each for each in cluster.jobs() if each.endswith("_2"))
    return job


def signal_the_command_of(project, number):
    assert project.signal(number, lambda each: "2/2" in each.cmdline())


@pytest.mark.parametrize(
    ("how", "words"),
    [
        ("scancel", "was cancelled"),
        (signal.SIGKILL, "was killed by SIGKILL"),
        (signal.SIGTERM, "was interrupted by SIGTERM"),
    ],
)
def test_a_lost_task_is_submitted_again(project, cluster, how, words):
    project.tests(SUITE)
    process = cluster.start("--slurm", "2")
    job = waiting_job(project, cluster, process)
    if how == "scancel":
        cluster.ask("scancel", job)
    else:
        signal_the_command_of(project, how)
    ran = cluster.wait_for(process).expect(0, passed=6)
    assert ran.record["complete"] and "FAILED" not in ran.output
    assert ran.record["notes"] == [f"Task 2/2 {words}, and was submitted again."]
    assert len(cluster.jobs("--states=all")) == 3


def test_a_failure_in_a_lost_try_is_not_forgotten(project, cluster):
    project.tests(SUITE).write("fail-at-first", "")
    process = cluster.start("--slurm", "2")
    cluster.ask("scancel", waiting_job(project, cluster, process))
    cluster.wait_for(process).expect(0, passed=5, flaky=1)


def test_a_task_with_no_try_left_keeps_its_results_and_is_red(project, cluster):
    project.tests(SUITE)
    cluster.configure(resubmissions=0)
    process = cluster.start("--slurm", "2")
    cluster.ask("scancel", waiting_job(project, cluster, process))
    ran = cluster.wait_for(process).expect(1, passed=4, not_run=2)
    assert not ran.record["complete"] and "*** JOB" in ran.output


def test_a_task_that_never_starts_shows_its_log(project, cluster):
    project.tests(SUITE)
    cluster.configure(setup="((SLURM_ARRAY_TASK_ID == 1)) || ls /no/such/module", resubmissions=1)
    ran = cluster.run("--slurm", "2").expect(1, passed=3, not_run=3)
    assert "/no/such/module" in ran.output and "submitted 2 times" in ran.output
    assert not ran.record["complete"] and len(cluster.jobs("--states=all")) == 3


def test_squeue_may_fail_for_a_moment(project, cluster):
    project.tests("def test_k(): open('ran', 'w')")
    cluster.wrap("squeue", "[[ -e ran ]] || { echo 'Socket timed out' >&2; exit 1; }")
    ran = cluster.run("--slurm", "1").expect(0, passed=1)
    assert ran.output.count("Socket timed out") == 1
    assert len(cluster.jobs("--states=all")) == 1


def test_records_that_do_not_agree_are_red_and_still_shown(project, cluster):
    project.tests(
        """
        @pytest.mark.parametrize("i", range(2 * int(os.environ["SLURM_ARRAY_TASK_ID"])))
        def test_k(i): pass
        """
    )
    ran = cluster.run("--slurm", "2").expect(4, passed=3)
    assert "differ in their selection of tests" in ran.output


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_cancels_our_jobs_and_no_other(project, cluster, number):
    project.tests(SUITE)
    cluster.configure(max_running=1)
    name = f"--job-name={project.env['SBATCH_JOB_NAME']}"
    other = cluster.ask("sbatch", "--parsable", "--hold", name, "--wrap=true").strip()
    process = cluster.start("--slurm", "3", start_new_session=True)
    waiting_job(project, cluster, process)
    os.killpg(process.pid, number)
    ran = cluster.wait_for(process).expect(2, passed=3, not_run=3)
    assert (ran.record["complete"], ran.record["exit_code"]) == (False, 2)
    assert cluster.jobs("--states=pending,running") == [other]
    assert json.loads(project.read(".gputest/history.json"))["next_seeds"] == {
        "fast": ran.record["seed"]
    }


def test_the_bundled_fast_lane_survives_a_task_killed_halfway(project, cluster, monkeypatch):
    monkeypatch.setattr("projects.PATIENCE", 1200)  # Its kernels have to be compiled.
    project.write("halfway.py", HALFWAY).import_from(".")
    lane = ["--bundled", "--lane", "fast", "--sample-seed=7", "--sample=1", "--arch=sm_90"]
    local = project.run(*lane).expect(0)
    process = cluster.start(*lane, "--slurm", "2", "-p", "halfway")
    cluster.ask("scancel", "--signal=KILL", "--full", waiting_job(project, cluster, process))
    merged = cluster.wait_for(process).expect(0)
    assert sum("was submitted again" in note for note in merged.record["notes"]) == 1
    assert local.counts["compiled"] + local.counts["interpreted"] > 40
    assert {test["nodeid"]: test["outcome"] for test in merged.record["tests"]} == {
        test["nodeid"]: test["outcome"] for test in local.record["tests"]
    }
