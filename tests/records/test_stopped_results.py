"""A test that stopped for want of a GPU makes up for no failure."""

import pytest

from gputest.records import failures
from gputest.records.model import Cause, Outcome, Record, Result
from gputest.runner.controller.results import Retries, result_of
from gputest.runner.protocol.messages import PhaseEnded

TO_THE_END = "compiled for sm_90; not run, for want of a GPU"
STOPPED = "compiled for sm_90; stopped at test_k.py:3, where it needs a kernel's results"


def failed():
    return Result("t", Outcome.FAILED, Cause.EXCEPTION, message="KeyError")


def run_with(result):
    return Record(seed=1, lane="fast", arch=["sm_90"], gpu=False, tests=[result])


@pytest.mark.parametrize(("message", "is_open"), [(TO_THE_END, False), (STOPPED, True)])
def test_in_a_later_run(message, is_open):
    known = failures.open_in(run_with(failed()))
    failures.update(known, run_with(Result("t", Outcome.COMPILED, message=message)))
    assert ("t" in known) == is_open


@pytest.mark.parametrize(("message", "outcome"), [(TO_THE_END, "flaky"), (STOPPED, "failed")])
def test_in_a_retry(message, outcome):
    retries, second = Retries(1), Result("t", Outcome.COMPILED, message=message)
    assert retries.judge(failed(), [], was_alone=False, is_final=False)
    assert retries.judge(second, [], was_alone=False, is_final=False) is None
    assert (second.outcome, second.message) == (outcome, "KeyError")


def test_a_launch_in_teardown_makes_a_test_compiled():
    phases = [PhaseEnded(when, Outcome.PASSED, 0, {}) for when in ("setup", "call")]
    phases.append(PhaseEnded("teardown", Outcome.COMPILED, 0, {}, headline=STOPPED))
    assert result_of("t", "gw0", phases).stopped
