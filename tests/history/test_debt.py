"""Coverage debt, from prepared records and a fixed clock."""

from datetime import UTC, datetime, timedelta

import pytest

from gputest.app.history_update import add_debt, learn_from
from gputest.config import Config
from gputest.history import ledger
from gputest.history.memory import History
from gputest.records.findings import Saving
from gputest.records.model import Outcome, Record, Result
from gputest.records.options import Options
from gputest.records.state import StateFolder
from gputest.selection.grids import Grid
from gputest.selection.samples import SampleSize

NOW = datetime(2020, 3, 31, tzinfo=UTC)
DAY = 86400.0


def record_of(tests, arch="sm_90", days_ago=0, **fields):
    started = (NOW - timedelta(days_ago)).isoformat()
    usual = {"seed": 0, "lane": "all", "pytest_exit_code": 0}
    return Record(arch=[arch], gpu=True, started=started, tests=tests, **usual | fields)


def results(**outcomes):
    return [Result(f"t.py::{name}", Outcome(outcome)) for name, outcome in outcomes.items()]


def cases(test, count, seconds):
    return [Result(f"t.py::{test}[{at}]", Outcome.PASSED, duration=seconds) for at in range(count)]


@pytest.fixture
def debt_after(tmp_path):
    """The history learns these records. The debt is that of the last one's cases."""

    def debt_after(*records):
        for record in records:
            ledger.Ledger(StateFolder(tmp_path), pytest.fail).learn(record)
        add_debt(records[-1], Config(tmp_path), now=NOW.timestamp())
        return records[-1].debt

    return debt_after


def test_only_a_recent_run_or_skip_pays(debt_after):
    old = record_of(results(old="passed", skipped_long_ago="skipped"), days_ago=8)
    left_out = {"sample": ["t.py::old", "t.py::skipped_long_ago"], "filter": ["t.py::unwanted"]}
    tests = results(a="passed", b="failed", c="skipped", compiled="compiled", cut="not_run")
    (owed,) = debt_after(old, record_of(tests, left_out=left_out)).archs
    assert (owed.cases, owed.never_run) == (7, ["t.py::compiled", "t.py::cut"])
    assert owed.stale == dict.fromkeys(left_out["sample"], "2020-03-23")


@pytest.mark.parametrize(("max_age", "code"), [(None, None), (9 * DAY, 1), (11 * DAY, None)])
def test_debt_fails_a_run_only_under_max_age(debt_after, max_age, code):
    audit = record_of(results(a="passed"), days_ago=10, options=Options(max_age=max_age))
    assert debt_after(audit).is_owed == (max_age != 11 * DAY)
    assert audit.exit_code == code


def test_an_older_record_that_is_merged_later_changes_nothing(debt_after):
    new, old = record_of(results(a="passed")), record_of(results(a="failed"), days_ago=30)
    (owed,) = debt_after(new, old).archs
    assert not (owed.stale or owed.failing)


def test_each_architecture_owes_its_own_and_a_case_must_be_skipped_on_all(debt_after):
    hopper = record_of(results(a="passed", new="skipped", never="skipped"))
    blackwell = record_of(results(new="passed", never="skipped"), "sm_100")
    debt = debt_after(blackwell, hopper)
    assert {each.arch: each.never_run for each in debt.archs} == {
        "sm_90": [],
        "sm_100": ["t.py::a"],
    }
    assert debt.always_skipped == ["t.py::never"]
    hopper.options.arch = ["sm_90"]
    assert not debt_after(hopper).is_owed


def test_a_failure_keeps_the_commit_of_its_last_pass(debt_after):
    runs = [
        record_of(results(a=outcome, b="failed"), days_ago=4 - at, commit=f"c{at}")
        for at, outcome in enumerate(["passed", "passed", "failed", "failed"])
    ]
    assert debt_after(*runs).archs[0].failing == {"t.py::a": "c1", "t.py::b": None}
    assert [each.last_passed for each in runs[-1].tests] == ["c1", None]


@pytest.fixture
def timed():
    marked = cases("marked", 1, 30.0)
    tests = [*cases("long", 1, 1.2), *marked, *cases("wide", 24, 0.1), *cases("sampled", 24, 0.1)]
    tests.append(Result("t.py::compiles", Outcome.PASSED, duration=20.0, compiling=19.9))
    grids = {"t.py::sampled": Grid(sample=SampleSize(2))}
    return record_of(tests, slow=[marked[0].nodeid], grids=grids)


def test_it_names_slow_tests_and_wide_grids(debt_after, timed):
    debt = debt_after(timed)
    assert debt.should_be_slow == [Saving("t.py::long", 1, 1.2)]
    assert debt.should_be_sampled == [Saving("t.py::wide", 24, 1.8)]
    assert debt.rotation == {"fast": 12, "slow": 1}


def test_a_suite_with_its_own_sampler_gets_no_advice_on_sampling(debt_after, timed):
    timed.own_sampler = True
    debt = debt_after(timed)
    assert debt.should_be_slow and not (debt.rotation or debt.should_be_sampled)


def test_its_size_is_bounded_whatever_the_ids(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger, "MAX_ROWS", 300)
    cases, sizes = ledger.Ledger(StateFolder(tmp_path), print), []
    for run in range(40):
        tests = [Result(f"t.py::a[{run:02}-{at}\udcff\0]", Outcome.PASSED) for at in range(100)]
        started = f"2020-01-01T00:{run:02}:00+00:00"
        cases.learn(Record(seed=0, lane="all", arch=[], gpu=False, started=started, tests=tests))
        sizes.append((tmp_path / ".gputest/cases.sqlite").stat().st_size)
    kept = cases.entries("no GPU")
    assert len(kept) == 300 and {nodeid[8:10] for nodeid in kept} == {"37", "38", "39"}
    assert sizes[-1] <= 1.5 * sizes[5]


def test_an_audit_from_a_clock_that_is_ahead_is_not_stale_at_once(tmp_path):
    audit = record_of(results(a="passed"), command="audit", options=Options(max_age=0))
    audit.started = (datetime.now(UTC) + timedelta(1)).isoformat()
    learn_from(audit, Config(tmp_path), History(StateFolder(tmp_path), pytest.fail))
    assert not audit.debt.is_owed
