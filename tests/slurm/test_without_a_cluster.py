"""What needs no Slurm: refusals, the tasks' command line, and endings that are hard to stage."""

import dataclasses
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gputest.app.array.task_command import check_request, task_command
from gputest.app.request import Request
from gputest.cli.main import commands
from gputest.config import SlurmSettings, load_config
from gputest.errors import UsageError
from gputest.hardware.architectures import parse_arch
from gputest.records.codec import encode
from gputest.records.model import Outcome, Record, Result
from gputest.records.state import StateFolder, replace_file
from gputest.records.verdict import decide
from gputest.selection.shards import Shard
from gputest.slurm.array import Task, Try
from gputest.slurm.client import Job, Slurm
from gputest.slurm.endings import FILES_WAIT, TaskDone, TaskLost, ending_of
from gputest.slurm.files import FOLDERS_KEPT, ArrayFolder, TaskFiles
from gputest.slurm.joined_record import join
from gputest.slurm.resources import choose_resources
from gputest.slurm.script import INDEX, Script, batch_script, export_option

EVERY_OPTION = {
    **dict.fromkeys(["run_slow", "no_sample", "require_gpu", "error_on_import_skip"], True),
    **dict.fromkeys(["bundled", "compile_only", "no_compile_cache"], True),
    **dict.fromkeys(["interpret", "strict_hazards", "changed", "track_changes"], True),
    "autotune": "sample",
    "isolate": "file",
    "lane": "-odd lane",
    "sample_seed": 0,
    "sample": 3,
    "workers": "auto",
    "retries": 0,
    "timeout": 0.0,
    "budget": 0.00001,
    "max_age": 604800.0,
    "sanitize": "memcheck",
    "arch": (parse_arch("sm_90"), parse_arch("sm_100")),
    "start_method": "spawn",
    "durations_from": Path("a b.json"),
    "pytest_args": ("-k", "a or b", "--arch", "theirs"),
}


def as_task_reads(name, request):
    command = commands.commands[name]
    words = [word.replace(INDEX, "2") for word in task_command(name, request)]
    return command.make_context(name, words[words.index(name) + 1 :]).params


@pytest.mark.parametrize("name", ["run", "audit"])
def test_every_option_reaches_the_tasks(name):
    taken = {option.name for option in commands.commands[name].params} | {"pytest_args"}
    fields = taken & {field.name for field in dataclasses.fields(Request)}
    given = {
        each: EVERY_OPTION[each] for each in fields - {"shard", "slurm", "report_json", "stress"}
    }
    read = as_task_reads(name, Request(**given, slurm=4, report_json=Path("out.json")))
    expected = given | {"shard": Shard(2, 4), "slurm": None, "report_json": None}
    assert {each: read[each] for each in expected} == expected


def test_a_family_of_gpus_reaches_the_tasks_as_one():
    (arch,) = as_task_reads("run", Request(arch=(parse_arch("blackwell"),), slurm=2))["arch"]
    assert arch.covers(parse_arch("sm_120"))


def test_a_field_with_no_option_is_not_dropped_silently():
    read = as_task_reads("run", Request(slurm=2, only=("test_k.py::test_k",)))
    assert "--only=test_k.py::test_k" in read["pytest_args"]  # pytest refuses it.


def test_tasks_do_not_write_to_the_same_files():
    args = ("--junit-xml", "a.xml", "--basetemp", "tmp/", "--log-file=x.log", "--cov-report=xml")
    read = as_task_reads("run", Request(args, slurm=2))
    assert read["pytest_args"] == ("--basetemp=tmp-2", "--log-file=x-2.log")


@pytest.mark.parametrize("args", ["--pdb", "-s", "-xvs", "--capture no", "--lf", "--co"])
def test_options_that_tasks_cannot_honour_are_refused(args):
    with pytest.raises(UsageError, match="Take out that or --slurm"):
        check_request(Request(tuple(args.split()), slurm=2))


def test_values_are_not_taken_for_such_options():
    check_request(Request(("-kscan", "-rs", "--capture=sys", "--strict-markers"), slurm=2))


def test_shards_and_a_missing_sbatch_are_refused(project):
    project.tests("def test_k(): pass")
    project.run("--slurm", "2", "--shard", "1/2").refused("--shard")
    project.run("--slurm", "2", env={"PATH": str(project.path)}).refused("sbatch", "not on PATH")


def settings_from(folder, text):
    (folder / "gputest.toml").write_text(f"[slurm]\n{text}")
    return load_config(folder).slurm


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('partiton = "gpu"', "Did you mean 'partition'"),
        ("gpus = -1", "gpus: expected a count"),
        ("gpus = true", "gpus: expected a count"),
        ('time = "soon"', "time: 'soon' is not a duration"),
        ("memory = 32", "memory: '32' is not a size"),
        ('account = "a\\u0000b"', "account: .* no NUL"),
        ('sbatch_args = "--comment=\'a"', "open quote"),
    ],
)
def test_bad_settings_are_named(tmp_path, text, words):
    with pytest.raises(UsageError, match=words):
        settings_from(tmp_path, text)


@pytest.mark.parametrize(("given", "sent"), [("61s", "2"), ("1-02:00:00", "1-02:00:00")])
def test_a_time_is_in_gputests_words_or_slurms(tmp_path, given, sent):
    assert settings_from(tmp_path, f'time = "{given}"').time == sent


@pytest.fixture
def resources(monkeypatch):
    """On a cluster where only the partition `big` has GPUs."""
    monkeypatch.setattr(shutil, "which", lambda name: name)
    monkeypatch.setattr(Slurm, "has_gpus", lambda _, partition: partition == "big")
    monkeypatch.setattr(os, "environ", {})
    return lambda compile_only=False, **keys: choose_resources(
        SlurmSettings(**keys), Slurm(lambda: False), compile_only
    )


@pytest.mark.parametrize(
    ("keys", "added", "has_gpus"),
    [
        ({}, None, False),
        ({"partition": "big"}, "--gres=gpu:1", True),
        ({"sbatch_args": ("-p", "big")}, "--gres=gpu:1", True),
        ({"partition": "big", "gpus": "0"}, None, False),
        ({"gpus": "h100:2"}, "--gres=gpu:h100:2", True),
        ({"gpus": "1", "compile_only": True}, None, False),
        ({"partition": "big", "sbatch_args": ("--gpus-per-node=2",)}, None, True),
        ({"sbatch_args": ("--gres", "nvme:1,gpu:2")}, None, True),
    ],
)
def test_which_gpus_are_asked_for(resources, keys, added, has_gpus):
    chosen = resources(**keys)
    assert next((each for each in chosen.options if each.startswith("--gres=")), None) == added
    assert chosen.has_gpus == has_gpus


def test_sbatch_arguments_cannot_take_over_the_array(resources):
    with pytest.raises(UsageError, match="--array=1-9 is gputest's"):
        resources(sbatch_args=("--array=1-9",))


def leave_record(files, exit_code):
    record = Record(seed=1, lane="fast", arch=[], gpu=False, tests=[], exit_code=exit_code)
    replace_file(files.state / "runs/1.json", encode(record))
    return record


def test_late_files_are_waited_for_but_not_for_ever(tmp_path):
    files, job = TaskFiles(tmp_path / "task"), Job("FAILED")
    assert ending_of(job, files, waited=0) is None
    files.log.write_text("The task ended with status 1 and left a record.\n")
    assert ending_of(job, files, waited=0) is None
    leave_record(files, exit_code=None)
    assert ending_of(job, files, waited=0) is None
    assert isinstance(ending_of(job, files, waited=FILES_WAIT), TaskLost)
    record = leave_record(files, exit_code=1)
    assert ending_of(job, files, waited=0) == TaskDone(record)


def test_late_files_are_waited_for_when_slurm_has_forgotten_the_job(tmp_path):
    files = TaskFiles(tmp_path / "task")
    assert ending_of(None, files, waited=0) is None
    assert ending_of(None, files, waited=FILES_WAIT) == TaskLost("vanished from the queue")
    record = leave_record(files, exit_code=1)
    assert ending_of(None, files, waited=1) == TaskDone(record)


def test_pytests_arguments_reach_the_command_and_neither_the_script_nor_its_log(tmp_path):
    private = ["--pass=hunter2", 'it\'s $(hunter2) `x`\n"é"', "hunter2" * 9000, ""]
    program = "import os, sys; open('got', 'w').write(ascii(sys.argv[2:])); os.abort()"
    command = [sys.executable, "-c", f"import os; os.chdir({str(tmp_path)!r}); {program}", "--"]
    script = batch_script([*command, *private], ["set -xv", "env"], tmp_path, tmp_path / "log")
    subprocess.run(["bash"], input=f"ulimit -c 0\n{script.text}", env=script.variables, text=True)
    assert (tmp_path / "got").read_text() == ascii(private)
    log = (tmp_path / "log").read_text()
    assert "Aborted" in log and "hunter2" not in log + script.text

    subprocess.run(["bash"], input=script.text, env={}, text=True)
    assert "did not reach this task" in (tmp_path / "log").read_text()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], "ALL"),
        (["--export=ALL,A=1"], "ALL,A=1"),
        (["--export", "NONE"], "OURS"),
        (["--export=PATH", "--export-file=x"], "PATH,OURS"),
    ],
)
def test_the_scripts_variables_are_exported_whatever_else_is(options, expected):
    assert export_option(options, Script("", {"OURS": ""})) == f"--export={expected}"


def task_that_left(folder, index, *records):
    """The last of them is that of a try that finished."""
    task = Task(Shard(index, 2), ending=TaskDone(records[-1]))
    for at, record in enumerate(records):
        files = TaskFiles(folder / f"task-{index}.{at}")
        replace_file(files.state / "runs/1.json", encode(record))
        task.tries.append(Try("1", f"1_{index}", files))
    return task


def shard_on(arch, index, outcome):
    tests = [Result(f"t.py::test_{index}", outcome)]
    known = {"seed": 1, "lane": "fast", "gpu": True, "exit_code": 0, "complete": True}
    return Record(arch=[arch], shard=Shard(index, 2), tests=tests, **known)


def test_tasks_that_cannot_be_merged_keep_their_own_architectures(tmp_path):
    shards = shard_on("sm_90", 1, Outcome.PASSED), shard_on("sm_100", 2, Outcome.PASSED)
    record = join([task_that_left(tmp_path, each.shard.index, each) for each in shards], shards[0])
    assert decide(record) == 4
    assert [record.arch_of(each) for each in record.tests] == ["sm_90", "sm_100"]


def test_a_skip_does_not_make_up_for_a_failure_in_a_lost_try(tmp_path):
    tries = shard_on("sm_90", 1, Outcome.FAILED), shard_on("sm_90", 1, Outcome.SKIPPED)
    other = task_that_left(tmp_path, 2, shard_on("sm_90", 2, Outcome.PASSED))
    record = join([task_that_left(tmp_path, 1, *tries), other], tries[0])
    assert (record.exit_code, record.tests[0].outcome) == (1, Outcome.FAILED)


@pytest.mark.parametrize("state", ["PREEMPTED", "TIMEOUT", "NODE_FAIL"])
def test_a_task_that_slurm_ended_is_lost_unless_it_had_passed(tmp_path, state):
    files = TaskFiles(tmp_path / "task")
    leave_record(files, exit_code=1)
    assert isinstance(ending_of(Job(state), files, waited=0), TaskLost)
    record = leave_record(files, exit_code=0)
    assert ending_of(Job(state), files, waited=0) == TaskDone(record)


def test_old_folders_are_pruned_but_not_one_in_use(tmp_path, monkeypatch):
    monkeypatch.delenv("GPUTEST_STATE_DIR", raising=False)
    in_use, abandoned, *ended = folders = [
        ArrayFolder(StateFolder(tmp_path), f"{at:03}") for at in range(FOLDERS_KEPT + 4)
    ]
    for folder in folders:
        folder.create(Record(seed=1, lane="fast", arch=[], gpu=False, tests=[]))
    os.utime(abandoned.path, (0, 0))
    for folder in ended:
        folder.close(keep=True)
    assert [each for each in folders if each.path.exists()] == [in_use, *ended[-FOLDERS_KEPT:]]
