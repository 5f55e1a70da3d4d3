"""Runs as job arrays on a real Slurm, where no task is lost."""

import json
import os
import pty
import shlex
from xml.etree import ElementTree

from projects import Project, wait_until

SUITE = """
@pytest.mark.sample(n=4)
@pytest.mark.parametrize("dim", range(12))
def test_grid(dim): pass

def test_fails(): assert 1 == 2

def test_skips(): pytest.skip("not today")
"""
HOSTILE = "a'b\"c $(touch hit) `touch hit` %j%a% {x}\r\n#SBATCH --hold\n#PBS -h\nz"


def history(project):
    return json.loads(project.read(".gputest/history.json"))


def test_tasks_know_what_is_unchanged(project, cluster):
    project.tests("def test_a(): pass\ndef test_b(): assert 1")
    cluster.run("--slurm", "2", "--changed").expect(0, passed=2)
    project.tests("def test_a(): pass\ndef test_b(): assert 2")
    cluster.run("--slurm", "2", "--changed").expect(0, passed=1)


def test_an_array_is_one_run(project, cluster):
    project.tests(SUITE)
    github = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(project.path / "summary.md")}
    ran = cluster.run("--slurm", "3", "--junitxml", "out.xml", env=github)
    ran.expect(1, passed=4, failed=1, skipped=1)
    seed = ran.record["seed"]
    assert ran.record["complete"] and ran.record["deselected"] == {"sample": 8}
    assert ran.output.count("E   assert 1 == 2") == 1 + ran.output.count("::error")
    (line,) = ran.repro_lines
    assert f"{line} ".startswith(f"gputest repro 'test_k.py::test_fails' --sample-seed {seed} ")
    assert len(ElementTree.parse(project.path / "out.xml").findall(".//testcase")) == 6
    assert project.read("summary.md").count(ran.repro_lines[0]) == 1
    assert history(project)["next_seeds"] == {"fast": seed + 1}
    assert list(history(project)["failures"]) == ["test_k.py::test_fails"]
    assert project.latest_record() == ran.record
    assert project.run("-n", "1", f"--sample-seed={seed}").outcomes == ran.outcomes


def test_a_filtered_run_keeps_its_seed_and_a_green_one_leaves_no_folder(project, cluster):
    project.tests(SUITE)
    ran = cluster.run("--slurm", "2", "-k", "skips").expect(0, skipped=1)
    assert history(project)["next_seeds"] == {"fast": ran.record["seed"]}
    assert not list((project.path / ".gputest/slurm").iterdir())


def test_tasks_run_open_failures_on_top_unless_the_seed_was_typed(project, cluster):
    project.tests(SUITE.replace("n=4", "n=1").replace("pass", "assert dim != 5"))
    project.run("-n", "1", "test_k.py::test_grid[5]").expect(1)
    seed = next(n for n in "12" if "test_grid[5]" not in project.listed(f"--sample-seed={n}"))
    cluster.run("--slurm", "2", "-k", "grid", f"--sample-seed={seed}").expect(0, passed=1)
    in_ci = {"GITHUB_RUN_NUMBER": seed}
    cluster.run("--slurm", "2", "-k", "grid", env=in_ci).expect(1, passed=1, failed=1)


def test_a_private_value_is_in_nothing_that_an_array_leaves(project, cluster):
    project.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--db-password')")
    project.tests("def test_k(request): 1 / (len(request.config.option.db_password) - 7)")
    earlier = project.run("-n", "1", "--db-password=x").record
    project.write("timed.json", json.dumps(earlier | {"pytest_args": ["--db-password=hunter2"]}))
    cluster.wrap("sbatch", 'echo "$@" >asked')
    cluster.configure(setup=["scontrol write batch_script $SLURM_JOB_ID script", "set -x"])
    ran = cluster.run("--slurm", "1", "--durations-from=timed.json", "--db-password=hunter2")
    ran.expect(1, failed=1)
    left = [each for each in (project.path / ".gputest").rglob("*") if each.is_file()]
    assert {"durations.json", "task-1.1.log"} <= {each.name for each in left}
    files = [*left, project.path / "asked", project.path / "script"]
    assert not [each for each in files if b"hunter2" in each.read_bytes()]
    assert "hunter2" not in ran.output


def test_an_array_concludes_where_the_configuration_of_its_paths_is(project, cluster):
    project.write("inner/gputest.toml", "").tests("def test_k(): assert 0", "inner/test_k.py")
    ran = cluster.run("--slurm", "1", "inner").expect(1, failed=1)
    assert json.loads(project.read(f"inner/.gputest/runs/{ran.record['id']}.json")) == ran.record
    assert not (project.path / ".gputest").exists()


def test_tasks_balance_by_the_latest_whole_run(project, cluster):
    project.tests('@pytest.mark.parametrize("i", range(6))\ndef test_k(i): pass')
    record = project.run("-n", "1").record
    for test in record["tests"]:
        test["duration"] = 100 if test["nodeid"].endswith("[3]") else 1
    project.write(f".gputest/runs/{record['id']}.json", json.dumps(record))
    project.run("-n", "1", "-k", "0")
    ran = cluster.run("--slurm", "2").expect(0, passed=6)
    assert [name for name, test in ran.tests.items() if test["part"] == 0] == ["test_k[3]"]


def test_an_audit_is_judged_whole(project, cluster):
    project.tests(SUITE.replace("1 == 2", "True"))
    ran = project.gputest("audit", "--slurm", "2", "-n", "1", "--max-age", "7d")
    assert ran.counts == {"passed": 13, "skipped": 1}, ran.output
    assert ran.record["options"]["max_age"] == 7 * 86400
    assert ran.record["debt"] and not any("debt" in part for part in ran.record["parts"])


def test_coverage_is_of_all_tasks(project, cluster):
    project.write("lib.py", "def a():\n    return 1\ndef b():\n    return 2\n").import_from(".")
    project.tests("import lib\ndef test_a(): lib.a()\ndef test_b(): lib.b()")
    options = ["--cov=lib", "--cov-fail-under=100", "--cov-report", "json:out.json"]
    cluster.run("--slurm", "2", *options).expect(0, passed=2)
    assert json.loads(project.read("out.json"))["totals"]["percent_covered"] == 100


def test_paths_and_arguments_stay_text(project, cluster):
    odd = Project(project.path / "a b 'c' $(touch hit) %j 100%")
    odd.env = project.env
    odd.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--text')")
    odd.write("pytest.ini", "[pytest]\n").tests(
        """
        def test_k(request):
            assert request.config.getoption("--text") == os.environ["TEXT"]
            assert os.environ["FROM_SETUP"] == "yes"
            assert not {"GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY"} & set(os.environ)
        """
    )
    cluster.configure(setup=["cd /", "export FROM_SETUP=yes"], sbatch_args=[f"--comment={HOSTILE}"])
    github = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": os.devnull}
    for state in ("state %j %%", "back\\slash %a"):
        env = {"TEXT": HOSTILE, "GPUTEST_STATE_DIR": state, **github}
        odd.run("-n", "1", "--slurm", "1", f"--text={HOSTILE}", env=env).expect(0, passed=1)
    assert not list(project.path.rglob("hit"))


def test_the_configuration_reaches_slurm(project, cluster):
    show = "scontrol show job $SLURM_JOB_ID >job.txt"
    keys = {"partition": "main", "account": "team", "time": "1h 30m", "cpus": 2, "memory": "1GiB"}
    cluster.configure(**keys, max_running=1, sbatch_args="--nice=7", setup=show)
    project.tests("def test_k(): pass")
    cluster.run("--slurm", "1").expect(0, passed=1)
    assert {
        *("Account=team", "TimeLimit=01:30:00", "CPUs/Task=2", "MinMemoryNode=1G", "Nice=7"),
        *("ArrayTaskThrottle=1", "Requeue=0"),
    } <= set(project.read("job.txt").split())


def test_tasks_that_were_to_get_a_gpu_do_not_pass_without_one(project, cluster):
    project.tests("def test_k(): pass")
    cluster.wrap("sinfo", "echo 'cpu|(null)'; echo 'main*|gpu:h100:8(S:0-1)'; exit")
    cluster.wrap("sbatch", 'echo "$@" >asked; set -- "${@/--gres=*/--nice=1}"')
    cluster.run("--slurm", "2").refused("A GPU is required", "set gpus = 0")
    assert "--gres=gpu:1" in shlex.split(project.read("asked"))


def test_a_refusal_is_in_slurms_words(project, cluster):
    project.tests("def test_k(): pass")
    cluster.configure(partition="nowhere", gpus=0)
    ran = cluster.run("--slurm", "2")
    ran.refused("invalid partition specified: nowhere")
    assert ran.record["exit_code"] == 4


def test_a_usage_error_in_the_tasks_is_shown_once_and_ends_the_array(project, cluster):
    project.tests("def test_k(): pass")
    cluster.configure(setup="((SLURM_ARRAY_TASK_ID < 3)) || sleep 1000")
    cluster.run("--slurm", "3", "--no-such-option").refused("--no-such-option")
    assert len(cluster.jobs("--states=all")) == 3
    assert not cluster.jobs("--states=pending,running")


def test_a_terminal_shows_why_tasks_wait_and_failures_as_they_come(project, cluster):
    project.tests(
        """
        def test_fails(): assert 1 == 2
        def test_waits():
            while not os.path.exists("go"): time.sleep(0.05)
        """
    )
    cluster.configure(sbatch_args=["--hold"])
    ours, theirs = pty.openpty()
    process = cluster.start("--slurm", "1", stdout=theirs, env={"TERM": "xterm", "NO_COLOR": "1"})
    os.close(theirs)
    os.set_blocking(ours, False)
    shown = bytearray()

    def has_shown(text):
        try:
            shown.extend(os.read(ours, 1 << 16))
        except BlockingIOError:
            assert process.poll() is None, shown
        return text in shown

    wait_until(lambda: has_shown(b"1 pending (JobHeldUser)"))
    cluster.ask("scontrol", "release", *cluster.jobs())
    wait_until(lambda: has_shown(b"[1/2] 1 failed; tasks: 1 running"))
    assert b"FAILED test_k.py::test_fails" in shown
    project.write("go", "")
    wait_until(lambda: has_shown(b"1 failed, 1 passed in "))
    assert process.wait() == 1
    os.close(ours)
