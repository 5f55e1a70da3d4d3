"""The exit code, from prepared records."""

import pytest

from gputest.records.model import Objection, Outcome, Problem, ProblemKind, Record, Result
from gputest.records.verdict import decide

GOOD = "passed flaky compiled skipped xfailed xpassed"
NO_TESTS = {"pytest_exit_code": 5}


def record_of(outcomes="passed", problems="", **fields):
    return Record(
        seed=1,
        lane="fast",
        arch=[],
        gpu=False,
        tests=[Result(f"t.py::t[{at}]", Outcome(each)) for at, each in enumerate(outcomes.split())],
        problems=[Problem(ProblemKind(kind), "") for kind in problems.split()],
        **{"pytest_exit_code": 0, "complete": True} | fields,
    )


def stopped(code):
    return {"stop_reason": "Stopped.", "stop_code": code}


RUNS = {
    "no bad outcome": (record_of(GOOD), 0),
    "a failure that pytest hides": (record_of("passed failed"), 1),
    "an error": (record_of("error"), 1),
    "a missing result": (record_of("passed not_run"), 1),
    "a worker that ended badly": (record_of(problems="worker"), 1),
    "a file that was passed over": (record_of(problems="collection"), 1),
    "a lost GPU": (record_of(problems="gpu"), 1),
    "wrong usage, and then a stop": (record_of("failed", "usage", **stopped(2)), 4),
    "a bug, and wrong usage": (record_of("failed", "usage bug"), 3),
    "pytest never ended": (record_of(pytest_exit_code=None), 1),
    "a plugin fails the run": (record_of(pytest_exit_code=1), 1),
    "a conftest's own code": (record_of("failed", pytest_exit_code=7), 7),
    "a stop with a code": (record_of("failed", **stopped(7)), 7),
    "a stop with 0": (record_of(**stopped(0)), 2),
    "a stop with 0 after a failure": (record_of("failed", **stopped(0)), 1),
    "a stop with no code": (record_of(**stopped(None)), 1),
    "nothing selected": (record_of("", **NO_TESTS), 5),
    "a plugin accepts an empty run": (record_of(""), 0),
    "an empty shard": (record_of("", left_out={"shard": ["a"]}, **NO_TESTS), 0),
    "only skips fit the budget": (record_of("skipped", left_out={"budget": ["a"]}), 5),
    "some fit the budget": (record_of(left_out={"budget": ["a"]}), 0),
}


@pytest.mark.parametrize(("record", "code"), RUNS.values(), ids=RUNS)
def test_a_run(record, code):
    assert decide(record) == record.exit_code == code


@pytest.mark.parametrize("code", [256, 512, -1])
def test_a_code_that_the_shell_would_cut_short_is_no_green(code):
    assert 0 < decide(record_of(**stopped(code))) < 256


def test_a_listing_needs_no_results():
    assert decide(record_of("not_run"), only_listed=True) == 0


@pytest.mark.parametrize("objection", Objection)
def test_an_objection_makes_a_green_run_red_and_leaves_other_codes(objection):
    unchecked = {"nothing_compared", "no_coverage", "not_tried", "report_unwritten"}
    assert decide(record_of(), objection) == (4 if objection in unchecked else 1)
    assert decide(record_of("failed"), objection) == 1
    assert decide(record_of(**stopped(2)), objection) == 2


def test_objections_are_kept_once_and_the_first_decides():
    record = record_of()
    decide(record, Objection.DEBT)
    assert decide(record, Objection.REPORT_UNWRITTEN, Objection.DEBT) == decide(record) == 1
    assert record.objections == [Objection.DEBT, Objection.REPORT_UNWRITTEN]


@pytest.mark.parametrize(
    ("codes", "code"),
    [
        ((0, 0), 0),
        ((0, 5), 0),
        ((0, None), 1),
        ((0, 7), 7),
        ((7, 1), 1),
        ((1, 2), 2),
        ((2, 4), 4),
        ((4, 3), 3),
        ((0, 256), 1),
    ],
)
def test_a_merge_has_the_gravest_code_of_its_parts(codes, code):
    assert decide(record_of(parts=[record_of("", exit_code=each) for each in codes])) == code


@pytest.mark.parametrize(
    ("whole", "part", "code"),
    [
        ({"outcomes": "failed"}, {}, 1),
        ({"outcomes": "not_run"}, {}, 1),
        ({"complete": False}, {}, 1),
        ({}, {"stop_reason": "enough"}, 2),
        ({"outcomes": ""}, {}, 5),
        ({"outcomes": "skipped", "left_out": {"budget": ["a"]}}, {}, 5),
    ],
)
def test_green_parts_are_not_enough(whole, part, code):
    assert decide(record_of(**whole, parts=[record_of("", exit_code=0, **part)])) == code
