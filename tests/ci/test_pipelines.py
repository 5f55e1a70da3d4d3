"""The pipelines in ci/, with their real commands, on a small project."""

import json
import os
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
import yaml

from .services import CI, DIES, FAILS_LATE, GitHub, GitLab, git

WORKFLOWS = [CI / "pull-request.yml", CI / "nightly.yml"]

KERNEL = """
import cuda.tile as ct

@ct.kernel
def copy(x, out):
    ct.store(out, (0,), ct.load(x, (0,), (16,)))
"""
LAUNCH = """
import cuda.tile as ct
import torch
from lib.copying import copy

x, out = torch.ones(16, device="cuda"), torch.empty(16, device="cuda")
ct.launch(torch.cuda.current_stream(), (1,), copy, (x, out))
assert torch.equal(out, x)
"""
SUITE = """
import pathlib
from lib import ops

@pytest.mark.sample(n=6)
@pytest.mark.parametrize("n", range(8))
def test_double(n): assert ops.double(n) == 2 * n

def test_half(): assert ops.half(4) == 2

def test_kernel():
    if "FAKE_GPUS" in os.environ:  # They run no cuTile.
        import device
        device.launch()
    else:
        import kernel

@pytest.mark.slow
def test_cache_is_kept():
    mark = pathlib.Path(os.environ["GPUTEST_CACHE_DIR"], os.environ["FAKE_GPUS"])
    if not mark.exists():
        mark.parent.mkdir(exist_ok=True)
        mark.touch()
        pytest.skip("for the first time")
"""
DOUBLE = "def double(n):\n    return 2 * n\n"


def commit(project, half):
    project.write(
        "lib/ops.py", f"{DOUBLE}def half(n):\n    if n:\n        return {half}\n    return 0"
    )
    git(project.path, "commit", "-am", "Change half")
    return git(project.path, "rev-parse", "HEAD")


@pytest.fixture(params=[GitHub, GitLab])
def service(request, on_gpus):
    project = on_gpus().tests(SUITE).write("kernel.py", LAUNCH).write("lib/ops.py", DOUBLE)
    project.write("lib/copying.py", KERNEL)
    project.write("gputest.toml", "preload = []\nworkers = 1")
    project.write(".coveragerc", "[run]\nsource = lib\n[report]\nfail_under = 80")
    for args in (["init"], ["add", "."], ["commit", "-m", "Begin"]):
        git(project.path, *args)
    return request.param(project)


def expect(jobs, passed):
    assert [job.passed for job in jobs] == passed, "\n".join(job.log for job in jobs)


def published(service):
    """What the last job uploaded."""
    return {
        name.rpartition("/")[2]: held for name, held in [*service.artifacts.values()][-1].items()
    }


def failures_in(report):
    cases = ElementTree.fromstring(report["junit.xml"]).iter("testcase")
    return [case.get("name") for case in cases if case.find("failure") is not None]


def annotations(jobs):
    lines = (line for each in jobs.values() for job in each for line in job.log.splitlines())
    return [line for line in lines if line.startswith(("::error", "::warning"))]


def test_a_pull_request_first_and_later(service):
    good = commit(service.origin, "n // 2")
    jobs = service.start("change")
    expect([*jobs["compile"], *jobs["shard"], *jobs["merge"]], [True] * 5)
    assert "1 built, 0 from the cache" in jobs["compile"][0].log
    assert all("Imported 1 kernel" in job.log for job in jobs["shard"])
    assert "lib/ops.py (75.0%): Missing lines 6" in jobs["merge"][0].log
    report = published(service)
    first = json.loads(report["run.json"])
    assert first["gpu"] and [test["outcome"] for test in first["tests"]] == ["passed"] * 8
    assert b"test_double" in report["junit.xml"] and b"ops.py" in report["changed-lines.html"]
    covered = ElementTree.fromstring(report["coverage.xml"]).find(".//class[@name='copying.py']")
    assert covered.get("line-rate") == "1"
    assert report["index.html"].lower().startswith(b"<!doctype html") and not annotations(jobs)

    commit(service.origin, "n // 3")
    jobs = service.start("change")
    expect([*jobs["compile"], *jobs["merge"]], [False, False])
    assert "0 built, 1 from the cache" in jobs["compile"][0].log and not jobs["shard"]

    commit(service.origin, "n // 2 + ('FAKE_GPUS' in __import__('os').environ)")
    jobs = service.start("change")
    expect(sorted(jobs["shard"], key=lambda job: job.passed), [False, True, True])
    expect(jobs["merge"], [False])
    for job in jobs["shard"]:
        assert json.loads(job.project.read("ci-out/handover/durations.json")) == first
    assert f"last passed at commit {good[:12]}" in jobs["merge"][0].log
    report = published(service)
    assert failures_in(report) == ["test_half"]
    assert {"index.html", "changed-lines.html"} <= report.keys()
    if isinstance(service, GitHub):
        assert [",file=test_k.py,line=11::" in line for line in annotations(jobs)] == [True]
        summary = jobs["merge"][0].project.read("../summary.md")
        assert "gputest repro" in summary and "\n    lib/ops.py (100%)" in summary


def test_a_wrong_number_fails_before_it_takes_a_gpu(service):
    service.origin.write("lib/copying.py", KERNEL.replace("(16,))", "(16,)) + 1"))
    commit(service.origin, "n // 2")
    jobs = service.start("change")
    expect([*jobs["compile"], *jobs["merge"]], [False, False])
    assert "FAILED test_k.py::test_kernel (assertion)" in jobs["compile"][0].log
    assert not jobs["shard"] and "No GPU job ran" in jobs["merge"][0].log


def test_the_night_first_and_later(service):
    good = commit(service.origin, "n // 2")
    jobs = service.start("night")
    merge = [*jobs][-1]
    expect([*jobs["audit"], *jobs[merge]], [True] * 3)
    record = json.loads(published(service)["run.json"])
    assert sorted(record["arch"]) == ["sm_100", "sm_90"] and len(record["tests"]) == 22
    owed = {each["arch"] for each in record["debt"]["archs"]}
    assert sorted(owed) == ["sm_100", "sm_90"] and "Coverage debt" in jobs[merge][0].log

    lost = service.again("audit", [1], {("audit", 1): DIES})
    assert not lost.passed and "failed to report" in lost.log
    assert not (lost.project.path / "ci-out/records/blackwell.json").exists()

    commit(service.origin, "n // 2 + __import__('os').environ['FAKE_GPUS'].startswith('100')")
    jobs = service.start("night")
    expect([*jobs["audit"], *jobs[merge]], [True, False, False])
    assert "21 passed" in jobs[merge][0].log
    assert f"last passed at commit {good[:12]}" in jobs[merge][0].log
    report = published(service)
    assert failures_in(report) == ["test_half"] and "index.html" in report
    assert len(annotations(jobs)) == isinstance(service, GitHub)


#: One of eight cases runs, and the seeds 1 to 7 draw none twice. The first push's is 1.
ROTATING = """
@pytest.mark.sample(n=1)
@pytest.mark.parametrize("n", range(8))
def test_case(n):
    time.sleep(0.3)  # The longest goes to the first shard.
    where = "gpu" if "FAKE_GPUS" in os.environ else "cpu"
    assert f"{where} test_case[{n}]" != open("broken").read()

def test_other(): pass
"""


@pytest.fixture
def small(service, monkeypatch):
    """With two shards and no kernel, since each job costs seconds."""
    load = yaml.safe_load

    def with_two_shards(text):
        return load(text.replace("[1, 2, 3]", "[1, 2]").replace("parallel: 3", "parallel: 2"))

    monkeypatch.setattr(yaml, "safe_load", with_two_shards)
    service.origin.tests(ROTATING).write(".coveragerc", "[run]\ninclude = test_k.py")
    return service


def breaking(service, where, seed):
    """Commits a fault in the case that this seed draws, and returns its name."""
    case = service.origin.listed(f"--sample-seed={seed}")[0]
    push(service, f"{where} {case}")
    return case


def push(service, broken):
    service.origin.write("broken", broken)
    git(service.origin.path, "add", "broken")
    git(service.origin.path, "commit", "-am", "Push")


def ran_in(service):
    return [test["nodeid"] for test in json.loads(published(service)["run.json"])["tests"]]


def test_a_pull_request_stays_red_until_it_is_fixed_whatever_befalls_its_runs(small):
    case = breaking(small, "gpu", seed=1)
    jobs = small.start("change", {("shard", 1): DIES})
    assert case in jobs["shard"][0].log and "is missing" in jobs["merge"][0].log

    expect(small.start("change", {("compile", 0): DIES})["merge"], [False])
    expect(small.start("change")["merge"], [False])
    assert failures_in(published(small)) == [case]

    push(small, "nothing")
    expect(small.start("change")["merge"], [True])
    assert f"test_k.py::{case}" in ran_in(small) and len(ran_in(small)) == 2
    assert json.loads(published(small)["run.json"])["open_failures"] == {}


def test_a_pull_request_runs_what_has_changed_since_the_night(small):
    push(small, "nothing")
    small.start("night")
    push(small, "still nothing")
    expect(small.start("change")["merge"], [True])
    assert ran_in(small) and all("test_case" in each for each in ran_in(small))


def test_what_failed_in_the_compile_job_is_compiled_again(small):
    case = breaking(small, "cpu", seed=1)
    for _ in range(2):
        jobs = small.start("change")
        expect([*jobs["compile"], *jobs["merge"]], [False, False])
        assert f"FAILED test_k.py::{case}" in jobs["compile"][0].log


def test_a_job_that_is_run_again_is_never_stood_in_for_by_its_earlier_record(small):
    push(small, "nothing")
    jobs = small.start("change", {("shard", 1): FAILS_LATE})
    expect(jobs["merge"], [False])
    assert "2 passed" in jobs["merge"][0].log and "did not pass" in jobs["merge"][0].log

    merge = small.again("shard", [1], {("shard", 1): DIES})
    assert not merge.passed and not (merge.project.path / "ci-out/records/shard-2.json").exists()

    merge = small.again("shard", [1])
    expect([merge], [True])
    latest = [job.project.latest_record()["id"] for job in jobs["shard"]]
    assert [part["id"] for part in json.loads(published(small)["run.json"])["parts"]] == latest


@pytest.mark.parametrize("service", [GitHub], indirect=True)
def test_a_pull_request_whose_failures_were_lost_runs_every_case(small):
    case = breaking(small, "gpu", seed=1)
    small.start("change", {("merge", 0): DIES})
    expect(small.start("change")["merge"], [False])
    assert failures_in(published(small)) == [case] and len(ran_in(small)) == 9

    # The one that failed dies, while the other has a record of this attempt.
    failed = [job.passed for job in small.jobs["shard"]].index(False)
    merge = small.again("shard", [0, 1], {("shard", failed): DIES})
    assert os.listdir(merge.project.path / "ci-out/records") == [f"shard-{2 - failed}.json"]


@pytest.mark.parametrize("file", WORKFLOWS, ids=lambda file: file.name)
def test_a_workflow_has_least_privilege_and_no_expression_in_a_script(file):
    workflow = yaml.safe_load(file.read_text())
    assert workflow["permissions"] == {"contents": "read"}
    for job in workflow["jobs"].values():
        assert "permissions" not in job and job["steps"][0]["with"]["persist-credentials"] is False
        assert not [step for step in job["steps"] if "${{" in step.get("run", "")]


@pytest.fixture
def linters():
    if missing := [name for name in ("actionlint", "shellcheck") if not shutil.which(name)]:
        give_up = pytest.fail if os.environ.get("GPUTEST_TEST_EVERYTHING") else pytest.skip
        give_up(f"Put {' and '.join(missing)} on PATH to check the pipelines.")


def test_the_workflows_pass_actionlint(linters):
    subprocess.run(["actionlint", *WORKFLOWS], check=True)


def test_gitlabs_scripts_pass_shellcheck(linters):
    for name, job in yaml.safe_load((CI / "gitlab.yml").read_text()).items():
        if not name.startswith(".") and "script" in job:
            script = "\n".join(
                [*job["before_script"], *job["script"], *job.get("after_script", [])]
            )
            command = ["shellcheck", "--shell=sh", "--exclude=SC1091", "-"]
            subprocess.run(command, input=script, text=True, check=True)
