"""Which results clear an open failure, and that the history loses none."""

import fcntl
import json

import pytest

from gputest.app.history_update import past_on
from gputest.hardware.devices import Devices
from gputest.history import memory
from gputest.history.ledger import Ledger
from gputest.history.memory import History
from gputest.plan import Machine
from gputest.records import failures
from gputest.records.codec import encode
from gputest.records.model import Cause, Mode, Outcome, Record, Result
from gputest.records.options import Options
from gputest.records.state import StateFolder, journal_of, replace_file

CASE = "t.py::test_a"


def run(text, **fields):
    """From words: the way; architectures; a cause or an outcome; a sanitizer.

    `values` and `overrun` are failures after a kernel was interpreted.
    """
    way, archs, how, *tool = text.split()
    if how in list(Cause):
        result = Result(CASE, Outcome.FAILED, Cause(how))
    elif cause := {"values": Cause.ASSERTION, "overrun": Cause.SANITIZER}.get(how):
        result = Result(CASE, Outcome.FAILED, cause, interpreted=True)
    elif how == "never_called":
        result = Result(CASE, Outcome.XFAILED, message="[NOTRUN] ")
    else:
        result = Result(CASE, Outcome(how))
    usual = {"started": "2020-01-01T00:00:00+00:00", "complete": True, "exit_code": 0}
    return Record(
        seed=1,
        lane="fast",
        arch=[f"sm_{each}" for each in archs.split("+")],
        gpu=way == "gpu",
        options=Options(
            compile_only=way == "compile",
            interpret=way == "interpret",
            sanitize=next(iter(tool), None),
        ),
        tests=[result],
        **usual | fields,
    )


def open_after(*records):
    known = {}
    for record in records:
        failures.update(known, record)
    return bool(known)


@pytest.mark.parametrize(
    ("failed", "too_little", "enough"),
    [
        ("gpu 90 assertion", "gpu 100 passed", "gpu 90 passed"),
        ("gpu 90 assertion", "cpu 90 passed; compile 90 passed; cpu 90 compiled", "gpu 90 xpassed"),
        ("gpu 90 crash", "gpu 90 skipped; gpu 90 xfailed; gpu 90 flaky", "gpu 90 passed"),
        ("gpu 90 crash; gpu 100 crash", "gpu 90 passed", "gpu 100 passed"),
        ("gpu 90 crash; cpu 90 assertion", "cpu 90 passed", "gpu 90 passed"),
        ("gpu 90 compile_error", "compile 90 compiled; gpu 90 not_run", "gpu 90 passed"),
        ("gpu 90 sanitizer memcheck", "gpu 90 passed", "gpu 90 passed memcheck"),
        ("gpu 90 sanitizer memcheck", "gpu 90 passed racecheck", "gpu 90 passed memcheck"),
        ("gpu 90 assertion memcheck", "gpu 100 passed memcheck", "gpu 90 passed"),
        ("cpu 90+100 assertion", "compile 90+100 compiled", "cpu 120 passed"),
        ("cpu 90+100 assertion", "cpu 90 skipped; cpu 90 flaky", "gpu 90 passed"),
        ("cpu 90+100 assertion", "cpu 90 never_called", "cpu 90 xfailed"),
        ("cpu 90+100 exception", "compile 90 compiled", "cpu 90+100 compiled"),
        ("cpu 90+100 compile_error", "gpu 90 passed; cpu 90 compiled", "compile 100 compiled"),
        ("cpu 90+100 compile_error", "compile 120 compiled", "cpu 90+100 compiled"),
        ("compile 100 compile_error", "gpu 90 passed; cpu 100 passed", "gpu 100 passed"),
        ("compile 100 exception", "compile 90 compiled", "compile 90+100 compiled"),
        ("gpu 90 assertion", "cpu 90 interpreted; interpret 90 interpreted", "gpu 90 passed"),
        ("cpu 90 values", "cpu 90 compiled; compile 90 compiled", "interpret 90 interpreted"),
        ("interpret 90 values", "cpu 90 passed; interpret 90 compiled", "gpu 90 passed"),
        (
            "interpret 100 values",
            "cpu 90+100 interpreted; gpu 90 passed",
            "interpret 100 interpreted",
        ),
        ("cpu 90 overrun", "gpu 90 passed; cpu 90 compiled", "cpu 90 interpreted"),
        ("compile 90 compile_error", "interpret 90 interpreted", "cpu 90 interpreted"),
    ],
)
def test_a_failure_is_cleared_only_by_a_result_that_checked_as_much(failed, too_little, enough):
    before = [run(each) for each in f"{failed}; {too_little}".split("; ")]
    assert open_after(*before)
    assert not open_after(*before, run(enough))


def test_a_pass_that_was_never_made_clears_nothing():
    cut_short = run("compile 90+100 compiled", complete=False)
    assert open_after(run("compile 100 compile_error"), cut_short)


def test_an_older_pass_clears_nothing_and_a_wrong_clock_keeps_nothing_open():
    assert open_after(run("gpu 90 crash", started="2021-01-01T00:00:00Z"), run("gpu 90 passed"))
    from_the_future = run("gpu 90 crash", started="2999-01-01T00:00:00Z")
    assert not open_after(from_the_future, run("gpu 90 passed", started="2998-01-01T00:00:00Z"))


@pytest.fixture
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUTEST_STATE_DIR", str(tmp_path))
    return StateFolder(tmp_path)


def learn(state, record):
    """Returns the warnings."""
    warnings = []
    History(state, warnings.append).learn(record, False, None)
    return " ".join(warnings)


def still_open(state):
    return list(History(state, lambda _: None).read().failures)


def test_a_failure_outlives_a_history_that_another_process_holds(state, monkeypatch):
    monkeypatch.setattr(memory, "_LOCK_WAIT", 0.05)
    with (state.path / "history.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        learn(state, run("gpu 90 crash"))
        assert not (state.path / "history.json").exists()
    assert still_open(state) == [CASE]
    learn(state, run("gpu 90 passed"))
    assert still_open(state) == []


def test_a_history_that_cannot_be_used_is_left_alone_and_loses_nothing(state):
    file, newer = state.path / "history.json", '{"schema": 2, "failures": []}'
    file.write_text(newer)
    assert "newer gputest" in learn(state, run("gpu 90 crash"))
    assert file.read_text() == newer and still_open(state) == [CASE]
    file.unlink()
    file.mkdir()
    assert "cannot be read" in learn(state, run("gpu 100 crash"))
    assert len(History(state, print).read().failures[CASE]) == 2


def test_a_folder_that_can_keep_no_failure_says_so(state, monkeypatch):
    (state.path / "file").touch()
    monkeypatch.setenv("GPUTEST_STATE_DIR", str(state.path / "file"))
    assert "will not know of these failures" in learn(StateFolder(state.path), run("gpu 90 crash"))


def test_a_damaged_historys_failures_come_back_from_the_latest_record(state):
    record = run("gpu 90 skipped", id="20200101T000000.0-aaaa", sources={"t.py": ""})
    record.open_failures = failures.open_in(run("gpu 90 crash"))
    replace_file(state.record_file(record.id), encode(record))
    (state.path / "history.json").write_text("{")
    assert still_open(state) == still_open(state) == [CASE]


def test_a_killed_runs_failures_are_opened_once(state):
    killed = run("compile 90 not_run", id="20200101T000000.0-aaaa", exit_code=None)
    replace_file(file := state.record_file(killed.id), encode(killed))
    lines = [encode(run(each).tests[0]) for each in ("cpu 90 crash", "cpu 90 compiled")]
    journal_of(file).write_text("\n".join([*lines, '{"nodeid": "t.py::cut']))
    assert still_open(state) == [CASE]
    learn(state, run("compile 90 compiled"))
    assert json.loads((state.path / "history.json").read_text())["failures"] == {}
    assert still_open(state) == []


def test_a_budget_puts_an_open_failure_first_whatever_its_latest_turn(state):
    learn(state, run("gpu 90 crash"))
    Ledger(state, print).learn(run("cpu 90 compiled"))
    assert past_on(Machine(Mode.COMPILE, Devices(), (), None), state)[CASE].failed


@pytest.mark.parametrize(
    ("result", "paid_on"),
    [
        ("gpu 90 assertion", ["sm_90"]),
        ("gpu 90 compile_error", []),
        ("cpu 90 compile_error", []),
        ("cpu 90 passed", ["no GPU"]),
    ],
)
def test_debt_is_paid_only_where_a_case_ran(state, result, paid_on):
    ledger = Ledger(state, print)
    ledger.learn(run(result))
    assert [arch for arch in ledger.archs() if ledger.entries(arch)[CASE].ran] == paid_on
