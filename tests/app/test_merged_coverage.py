"""Coverage from shards in checkouts of their own, through `gputest merge`."""

import copy
import json
import shutil
import sysconfig
from xml.etree import ElementTree

import pytest
from coverage import CoverageData

from projects import GPUTEST, Project, wait_until

OPTIONS = "--sample-seed=1", "--cov=lib", "--cov-branch", "--cov-context=test"
LIBRARY = """
def sign(n):
    if n < 0:
        return -1
    return 1

def unused():
    return 0
"""


def fill(project):
    project.write("pytest.ini", "[pytest]\n").write(".coveragerc", "[report]\nfail_under = 85\n")
    project.write("lib/__init__.py", "").write("lib/ops.py", LIBRARY)
    return project.tests(
        """
        from lib import ops
        @pytest.mark.parametrize("n", [-1, 1])
        def test_sign(n): ops.sign(n)
        """
    )


def measured(project):
    data = CoverageData(project.path / ".coverage")
    data.read()
    return {
        file.removeprefix(f"{project.path}/"): (
            sorted(data.arcs(file)),
            {line: sorted(held) for line, held in data.contexts_by_lineno(file).items()},
        )
        for file in data.measured_files()
    }


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Neither shard reaches the threshold alone."""
    records = []
    for index in (1, 2):
        project = fill(Project(tmp_path_factory.mktemp("shard") / "checkout"))
        records.append(project.run("-n", "1", *OPTIONS, f"--shard={index}/2").expect(0).record)
        assert len(measured(project)["lib/ops.py"][1]) == 4
        shutil.rmtree(project.path)
    return records


@pytest.fixture
def shards(recorded):
    return copy.deepcopy(recorded)


def merge(project, records, *args, **options):
    for index, record in enumerate(records):
        project.write(f"{index}.json", json.dumps(record))
    names = [f"{index}.json" for index in range(len(records))]
    return project.gputest("merge", *names, *args, **options)


def test_shards_merge_to_the_coverage_of_the_whole_run(project, shards):
    fill(project).pytest("-n", "2", *OPTIONS).expect(0)
    expected = measured(project)
    (project.path / ".coverage").write_text("stale")
    reports = (f"--cov-report={kind}" for kind in ("term-missing", "xml:out/c.xml", "html", "json"))
    ran = merge(project, shards, *reports, "--report-json=whole.json").expect(0)
    assert measured(project) == expected
    assert "88%, which reaches the required 85%" in ran.output and "88%   7" in ran.output
    lines = ElementTree.parse(project.path / "out/c.xml").iterfind(".//class[@name='ops.py']//line")
    assert [line.get("number") for line in lines if line.get("hits") == "0"] == ["7"]
    assert "ops.py" in project.read("htmlcov/index.html") and project.read("coverage.json")
    assert "88%" in project.gputest("merge", "whole.json").expect(0).output


def test_the_threshold_is_for_the_whole_run(project, shards):
    ran = merge(fill(project), shards, "--cov-fail-under=90", "--junitxml=out.xml").expect(1)
    assert "less than the required 90%" in ran.output and "90%" in project.read("out.xml")
    assert project.latest_record()["exit_code"] == 1
    shards[1]["coverage"] = None
    assert "from only 1 of the 2" in merge(project, shards).expect(1).output


def test_a_file_that_the_total_leaves_out_is_named(project, shards):
    ran = merge(fill(project).write("lib/__init__.py", "not Python at all"), shards)
    assert "Couldn't parse" in ran.output and "__init__.py" in ran.output


@pytest.mark.slow_tier
def test_shards_at_once_in_one_folder_keep_their_own_data(project):
    """The second starts and ends while the first is under way."""
    fill(project).write(
        "conftest.py",
        """
        import os, pathlib, time
        def pytest_runtest_teardown():
            if "HOLD" in os.environ:
                pathlib.Path("held").touch()
                while not pathlib.Path("go").exists(): time.sleep(0.02)
        """,
    )
    command = [*GPUTEST, "run", "-n1", *OPTIONS, "--shard=1/2", "--report-json=first.json"]
    first = project.start(command, env={"HOLD": "1"})
    wait_until(lambda: (project.path / "held").exists() or first.poll() is not None)
    options = "-n", "1", *OPTIONS, "--shard=2/2", "--cov-report=xml"
    second = project.run(*options, env={"SLURM_ARRAY_TASK_ID": "2"}).expect(0).record
    assert not (project.path / "coverage.xml").exists()
    project.write("go", "").wait_for(first).expect(0)
    assert "88%" in merge(project, [json.loads(project.read("first.json")), second]).output


def test_without_the_library_a_merge_says_what_to_do(project, shards):
    fill(project).write("hidden/coverage.py", "raise ImportError").import_from("hidden")
    assert "pip install coverage" in merge(project, shards).expect(4).output
    assert "pip install coverage" in merge(project, shards, "--cov-fail-under=0").expect(0).output


def test_lines_are_counted_when_a_shard_has_no_branches(project, shards):
    shards[0]["coverage"] |= {"branch": False, "files": {"lib/ops.py": {"": [1, 2, 3, 4, 6]}}}
    fill(project).write(".coveragerc", "[run]\nrelative_files = True\nparallel = True")
    output = merge(project, shards).expect(1).output
    assert "Only lines are counted" in output and "is 83%" in output
    data = CoverageData(project.path / ".coverage")
    data.read()
    assert sorted(data.lines("lib/ops.py")) == [1, 2, 3, 4, 6]


@pytest.mark.slow_tier
def test_an_installed_package_is_found_wherever_it_is(project):
    project.tests("def test_it(): pytest.importorskip('yaml')")
    record = project.run("-n", "1", "--cov=yaml").expect(0).record
    assert sysconfig.get_path("purelib") not in json.dumps(record["coverage"])
    assert "yaml/loader.py" in merge(project, [record]).expect(0).output


def test_a_record_names_no_file_outside_the_checkout(project, shards):
    private = project.path.parent / "private.py"
    private.write_text("WORD = 'not for the report'\n")
    (project.path / "link.py").symlink_to(private)
    names = ["../private.py", str(private), "link.py", f"<installed>/{private}", "a\0b", "gone.py"]
    shards[0]["coverage"]["files"] |= {name: {"": [-1, 1]} for name in names}
    assert "lacks 6 measured files" in merge(fill(project), shards).expect(4).output
    merge(project, shards, "--cov-fail-under=0").expect(0)
    assert sorted(measured(project)) == ["lib/__init__.py", "lib/ops.py"]


@pytest.mark.parametrize("ends", [[1, 2, 3], [1, 2**63]])
def test_impossible_measurements_are_refused(project, shards, ends):
    shards[0]["coverage"]["files"]["lib/ops.py"] = {"": ends}
    assert "Check the records" in merge(fill(project), shards).expect(4).output


def test_reports_that_cannot_be_made_are_errors(project, shards):
    merge(fill(project), shards, "--cov-report=annotate").refused("xml, html, json or lcov")
    assert "lib/ops.py" in merge(project, shards, "--cov-report=xml:lib/ops.py/x").expect(4).output
    without = [each | {"coverage": None} for each in shards]
    assert "with --cov" in merge(project, without, "--cov-report=xml").expect(4).output
