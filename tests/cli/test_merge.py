"""Shards through the real commands, and `gputest merge` on their records."""

import copy
import json
import re
from xml.etree import ElementTree

import pytest

from projects import Project

SUITE = """
@pytest.mark.sample(n=6)
@pytest.mark.parametrize("dim", [16, 32, 64, 128])
@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32"])
def test_grid(dtype, dim): pass

@pytest.mark.xdist_group("together")
@pytest.mark.parametrize("i", range(3))
def test_grouped(i): pass

@pytest.mark.parametrize("text", ["<b>&'"])
def test_fails(text): assert not "\\x00\\x1b[2J]]>"

def test_skips(): pytest.skip("not today")
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """The whole run, and three shards on machines that collect in different orders."""
    project = Project(tmp_path_factory.mktemp("shards") / "project").tests(SUITE)
    project.write("pytest.ini", "[pytest]\n").write(
        "conftest.py",
        """
        import os, random
        def pytest_collection_modifyitems(items): random.Random(os.environ["ORDER"]).shuffle(items)
        """,
    )
    records = []
    for index, shard in enumerate([[], *(["--shard", f"{at}/3"] for at in (1, 2, 3))]):
        machine = {"ORDER": str(index), "GPUTEST_STATE_DIR": f"state-{index}"}
        records.append(project.run("-n", "1", "--sample-seed=5", *shard, env=machine).record)
    return records


@pytest.fixture
def shards(recorded):
    return copy.deepcopy(recorded[1:])


def merge(project, records, *args):
    names = [f"record-{at}.json" for at in range(len(records))]
    for name, record in zip(names, records, strict=True):
        project.write(name, json.dumps(record))
    ran = project.gputest("merge", *names, "--report-json", "merged.json", *args)
    if (project.path / "merged.json").exists():
        ran.record = json.loads(project.read("merged.json"))
    return ran


def on(arch, records, **changes):
    gpus = [{"name": "A GPU", "arch": arch, "memory": 1}]
    return [each | {"gpu": True, "arch": [arch], "gpus": gpus} | changes for each in records]


def test_shards_merge_to_the_whole_run(project, recorded, shards):
    whole = recorded[0]
    ran = merge(project, shards[::-1], "--junitxml", "out.xml")
    ran.expect(1, passed=9, failed=1, skipped=1)
    assert {each["nodeid"]: each["outcome"] for each in ran.record["tests"]} == {
        each["nodeid"]: each["outcome"] for each in whole["tests"]
    }
    assert ran.record["complete"] and ran.record["deselected"] == whole["deselected"]
    assert len({ran.tests[f"test_grouped[{i}]"]["worker"] for i in range(3)}) == 1
    assert sorted(each["exit_code"] for each in shards) == [0, 0, 1]
    (suite,) = ElementTree.parse(project.path / "out.xml").getroot()
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["11", "1", "1"]
    assert [case.get("name") for case in suite if case.find("failure") is not None] == [
        "test_fails[<b>&']"
    ]
    project.tests(SUITE).paste(ran.repro_lines[0]).expect(1, failed=1)


def test_the_history_learns_from_a_merge(project, shards):
    merge(project, shards).expect(1)
    assert "test_fails[<b>&']  (failed before)" in project.tests(SUITE).gputest("list").output


def test_a_junit_file_does_not_replace_a_record(project, shards):
    merge(project, shards, "--junitxml=record-0.json").refused("would be lost")
    assert json.loads(project.read("record-0.json")) == shards[0]


def test_a_missing_shard_is_refused(project, shards):
    merge(project, shards[::2]).refused("Shard 2/3", "missing")
    assert not (project.path / "merged.json").exists()


def test_two_architectures_merge_and_each_failure_has_its_own_line(project, shards):
    hopper, blackwell = on("sm_90", shards), on("sm_100", shards, seed=8)
    merged_before = merge(project, hopper).record
    ran = merge(project, [merged_before, *blackwell]).expect(1, passed=18, failed=2, skipped=2)
    assert sorted(ran.record["arch"]) == ["sm_100", "sm_90"]
    named = (re.search(r"--sample-seed (\d+) .*--arch (\w+)", line) for line in ran.repro_lines)
    assert sorted(each.groups() for each in named) == [("5", "sm_90"), ("8", "sm_100")]
    assert project.gputest("report").expect(0).repro_lines == ran.repro_lines


def test_a_killed_shard_is_no_green(project, shards):
    for shard in shards:
        shard["exit_code"] = 0
        for test in shard["tests"]:
            test["outcome"] = "passed"
    merge(project, shards).expect(0)
    shards[2] |= {"exit_code": None, "complete": False}
    ran = merge(project, shards, "--junitxml", "out.xml").expect(1)
    assert "Shard 3/3 was killed" in ran.output and not ran.record["complete"]
    assert ElementTree.parse(project.path / "out.xml").getroot()[0].get("errors") == "1"


def test_an_empty_shard_is_fine_unless_the_run_has_no_tests(project):
    project.tests("def test_only(): pass")
    ran = [project.run("--sample-seed=1", "--shard", f"{at}/2").expect(0) for at in (1, 2)]
    assert ran[1].tests == {}
    merge(project, [each.record for each in ran]).expect(0, passed=1)
    project.run("--sample-seed=1", "--shard", "2/2", "-k", "nothing").expect(5)


@pytest.mark.slow_tier
def test_shards_need_one_seed_and_no_history_of_their_own(project):
    project.tests(SUITE)
    project.run("--shard", "1/2").refused("--sample-seed S")
    project.run("--shard", "1/2", "--sample-seed=1", "--lf").refused("--lf selects")
    project.run("--shard", "1/2", "--sample-seed=1", "--sw-reset").refused("--sw-reset selects")
    for option in ("--lf", "--sw", "--sw-skip", "--sw-reset"):
        in_addopts = {"PYTEST_ADDOPTS": option}
        project.run("--shard", "1/2", "--sample-seed=1", env=in_addopts).refused("out of addopts")
    project.run("--durations-from", "x.json").refused("is for --shard")
    in_ci = [project.listed("--shard", f"{at}/2", env={"CI_PIPELINE_IID": "5"}) for at in (1, 2)]
    assert sorted(in_ci[0] + in_ci[1]) == sorted(project.listed("--sample-seed=5"))


def test_shards_balance_by_a_records_durations(project, recorded):
    timed = copy.deepcopy(recorded[0])
    for test in timed["tests"]:
        test["duration"] = 60.0 if "test_skips" in test["nodeid"] else 1.0
    project.tests(SUITE).write("timed.json", json.dumps(timed))
    options = "--sample-seed=5", "--shard=1/2", "--durations-from=timed.json"
    assert project.listed(*options) == ["test_skips"]


def test_architectures_that_selected_differently_say_so_and_so_does_their_repro(project, recorded):
    whole = recorded[0]
    passed = [each for each in whole["tests"] if each["outcome"] == "passed"]
    ran = merge(project, [*on("sm_90", [whole], tests=passed), *on("sm_100", [whole])])
    assert "The run on sm_90 did not select 2 cases" in ran.output
    again = project.tests(SUITE).gputest("repro", "--run=merged.json", "--arch=sm_90")
    assert "The one on sm_100 had 1 failure" in again.output
