"""What gputest 0.1 stored opens whole. It wrote the files in from_0_1, on fake GPUs.

Never write them again with a later version. Only the compiler's path in the records was edited.
"""

import contextlib
import importlib.metadata
import json
import shutil
import sqlite3
from pathlib import Path

import pytest

from gputest.cache.archive import import_cache
from gputest.cache.store import KernelStore
from gputest.history.ledger import Ledger
from gputest.history.memory import History
from gputest.history.timings import TimingsFile
from gputest.records.codec import encode
from gputest.records.findings import OpenFailure, Way
from gputest.records.state import StateFolder, load_record
from gputest.toolchains.cutile.compiler import find_compiler

OLD = Path(__file__).with_name("from_0_1")
RECORDS = OLD / "records"
GRID = [f"test_k.py::test_grid[{size}]" for size in range(4)]


def stored(file):
    return json.loads(file.read_text())


def assert_holds(now, before, where="it"):
    """Fields may have been added."""
    if isinstance(before, dict):
        for key in before.keys() - {"schema"}:
            assert_holds(now[key], before[key], f"{where}.{key}")
    elif isinstance(before, list):
        for at, pair in enumerate(zip(now, before, strict=True)):
            assert_holds(*pair, f"{where}[{at}]")
    else:
        assert now == before, where


def as_data(value):
    return json.loads(encode(value))


@pytest.fixture
def state(project, monkeypatch):
    monkeypatch.delenv("GPUTEST_STATE_DIR", raising=False)
    project.write("test_k.py", (OLD / "suite.py").read_text())
    shutil.copytree(OLD / "state", project.path / ".gputest")
    return StateFolder(project.path)


@pytest.mark.parametrize(
    "name", ["run", "shard-1", "shard-2", "merged", "cut-short", "compile", "bench"]
)
def test_a_record_keeps_every_field(name):
    file = RECORDS / f"{name}.json"
    assert_holds(as_data(load_record(file)), stored(file))


def test_a_killed_run_has_its_journals_results(state):
    ((file, record),) = state.records()
    journal = [json.loads(line) for line in file.with_suffix(".journal").read_text().splitlines()]
    before = stored(file)
    assert_holds(as_data(record), before | {"tests": journal + before["tests"][len(journal) :]})
    assert [each.outcome for each in record.tests[:2]] == ["failed", "passed"]


def test_records_are_shown_merged_and_run_again(project, state):
    shown = project.gputest("report", RECORDS / "run.json").expect(0)
    assert "2 failed, 3 passed, 1 skipped" in shown.output and len(shown.repro_lines) == 2
    records = [RECORDS / f"{name}.json" for name in ("shard-1", "shard-2")]
    project.gputest("merge", *records, "--report-json=merged.json").expect(1)
    assert_holds(
        stored(project.path / "merged.json")["tests"], stored(RECORDS / "merged.json")["tests"]
    )
    again = project.gputest("repro", "-n1", "--run", RECORDS / "run.json", env={"BROKEN": "12"})
    again.expect(1, failed=2, passed=3, skipped=1)


def test_a_shard_that_a_test_ended_with_0_is_no_green(project):
    assert stored(RECORDS / "cut-short.json")["exit_code"] == 0
    project.gputest("merge", RECORDS / "cut-short.json").expect(2)


def test_shards_run_the_failures_of_a_record(project, state):
    options = "--shard=1/1", f"--durations-from={RECORDS / 'run.json'}"
    selected = project.listed(*options, env={"GITHUB_RUN_NUMBER": "1"})
    assert {"test_grid[1]", "test_grid[2]"} <= set(selected)


def test_the_history_keeps_its_seeds_and_failures_when_it_is_written_again(project, state):
    project.run("-n", "1", "-k", "skipped").expect(0, skipped=1)
    assert_holds(stored(state.path / "history.json"), stored(OLD / "state/history.json"))
    failures = History(state, pytest.fail).read().failures
    assert failures[GRID[1]] == failures[GRID[2]] == [OpenFailure(Way.ON_GPU, "sm_90")]
    assert [each.way for each in failures[GRID[0]] + failures[GRID[3]]] == [Way.NO_GPU] * 2
    assert list(project.run("-n", "1").expect(0, passed=5, skipped=1).record["open_failures"]) == [
        *GRID[1:3]
    ]


def test_the_case_database_keeps_every_row_when_it_is_added_to(state):
    with contextlib.closing(sqlite3.connect(state.path / "cases.sqlite")) as database:
        rows = database.execute(
            "SELECT arch, nodeid, visited, outcome, ran, passed_commit, seconds, "
            "coalesce(compiling, 0), source FROM cases"
        ).fetchall()
    ledger = Ledger(state, pytest.fail)
    ledger.learn(load_record(RECORDS / "merged.json"))
    assert len(rows) == 7 and sorted(ledger.archs()) == ["no GPU", "sm_100", "sm_90"]
    for arch, nodeid, *fields in rows:
        assert list(ledger.entries(arch)[nodeid.decode()]) == fields


@pytest.mark.parametrize("machine", ["gpu", "no-gpu"])
def test_timings_keep_every_figure(state, machine):
    timings = TimingsFile(state, on_gpu=machine == "gpu").timings
    assert_holds(as_data(timings), stored(OLD / f"state/timings-{machine}.json"))


def test_an_export_and_the_cache_give_the_same_kernel(tmp_path):
    imported, kept = KernelStore(tmp_path / "new"), KernelStore(tmp_path / "old")
    shutil.copytree(OLD / "cache", kept.folder)
    assert import_cache(imported, OLD / "kernels.tgz", 1 << 20) == (1, 1)
    (entry,) = kept.entries()
    assert imported.get(entry.path.name) == kept.get(entry.path.name)
    assert kept.get(entry.path.name).startswith(b"\x7fELF")


@pytest.mark.slow_tier
def test_an_imported_kernel_is_not_compiled_again(project):
    then = stored(RECORDS / "compile.json")["versions"]
    now = importlib.metadata.version("cuda-tile"), find_compiler().version
    if now != (then["cuda-tile"], then["tileiras"]):
        pytest.skip("another cuTile or compiler builds other kernels")
    project.write("test_kernel.py", (OLD / "kernel.py").read_text())
    project.gputest("cache", "import", OLD / "kernels.tgz").expect(0)
    counts = project.gputest("compile", "-n1", "--arch=sm_90").expect(0).record["compile"]
    assert (counts["compiled"], counts["cache_hits"]) == (0, 1)
