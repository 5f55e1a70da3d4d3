"""No command destroys a finished record, and none lets an old one pass for a new run's."""

import json
import os

import pytest

from gputest.records import state
from gputest.records.codec import encode
from gputest.records.model import Outcome, Record, Result
from gputest.records.state import RECORDS_KEPT, StateFolder, load_record
from gputest.records.writer import RecordWriter


def record_of(name, **fields):
    return Record(id=name, seed=1, lane="fast", arch=[], gpu=False, tests=[], **fields)


def end(record, outcome=Outcome.PASSED):
    record.tests = [Result("test_k.py::test_a", outcome)]
    record.complete = outcome is Outcome.PASSED
    record.exit_code = 0 if record.complete else 2
    return record


GREEN = encode(end(record_of("earlier")))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.delenv("GPUTEST_STATE_DIR", raising=False)
    monkeypatch.setattr(state, "_given", set())
    return StateFolder(tmp_path)


def begin(folder, number, copy=None):
    record = record_of(f"20200101T{number:06}.0-aaaa")
    writer = RecordWriter(record, folder, copy, print)
    writer.start()
    return record, writer


def short_runs(folder, numbers):
    for number in numbers:
        record, writer = begin(folder, number)
        end(record)
        os.utime(writer.finish(), (number, number))


def test_a_long_run_outlasts_the_short_ones_that_start_after_it(folder):
    record, writer = begin(folder, 0)
    file = folder.record_file(record.id)
    os.utime(file, (0, 0))
    short_runs(folder, range(1, RECORDS_KEPT + 5))
    assert file.exists()
    end(record)
    writer.finish()
    short_runs(folder, [100])
    assert json.loads(file.read_text())["exit_code"] == 0
    assert len(list(folder.records())) == RECORDS_KEPT


def test_a_record_that_was_given_is_not_pruned(folder):
    short_runs(folder, range(RECORDS_KEPT))
    *_, (oldest, _) = folder.records()
    load_record(oldest)
    short_runs(folder, [100])
    assert oldest.exists()


def test_runs_that_die_leave_no_green_and_lose_no_record(folder, tmp_path):
    file, aside = tmp_path / "run.json", tmp_path / "run.json.previous"
    file.write_text(GREEN)
    for number in (1, 2):
        record, writer = begin(folder, number, file)
        assert (json.loads(file.read_text())["exit_code"], aside.read_text()) == (None, GREEN)
        end(record, Outcome.NOT_RUN)
        writer.finish()
        assert (json.loads(file.read_text())["exit_code"], aside.read_text()) == (2, GREEN)
    record, writer = begin(folder, 3, file)
    end(record)
    writer.finish()
    assert (json.loads(file.read_text())["id"], aside.exists()) == (record.id, False)


@pytest.mark.parametrize("outcome", [Outcome.PASSED, Outcome.NOT_RUN])
def test_an_input_stays_until_the_run_ends(folder, tmp_path, outcome):
    file = tmp_path / "run.json"
    file.write_text(GREEN)
    load_record(file)
    record, writer = begin(folder, 1, file)
    assert file.read_text() == GREEN
    end(record, outcome)
    writer.finish()
    assert json.loads(file.read_text())["id"] == record.id
    assert (tmp_path / "run.json.previous").exists() != record.complete


@pytest.mark.parametrize(
    ("args", "code"),
    [
        ("run --collect-only --report-json", 0),
        ("run --markers --report-json", 0),
        ("run --nonsense --report-json", 4),
        ("run test_k.py::test_gone --report-json", 4),
        ("run --junitxml", 4),
        ("audit --report-only --report-json", 4),
        ("report other.json --html", 4),
        ("cache export", 4),
    ],
)
def test_a_command_that_runs_nothing_leaves_a_record_alone(project, args, code):
    project.tests("def test_a(): pass").write("run.json", GREEN).write("other.json", GREEN)
    project.command(*args.split(), "run.json").expect(code)
    assert [file.read_text() for file in project.path.glob("run.json*")] == [GREEN]


def test_a_broken_conftest_is_a_run_that_died(project):
    project.write("conftest.py", "import no_such_module").write("run.json", GREEN)
    assert "run.json.previous" in project.command("run", "--report-json=run.json").output
    assert json.loads(project.read("run.json"))["exit_code"] == 4
    assert project.read("run.json.previous") == GREEN
