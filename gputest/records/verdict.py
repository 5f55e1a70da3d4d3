"""Decides a run's exit code. Nothing else sets it."""

from gputest.errors import ExitCode, as_exit_status
from gputest.records.model import Objection, Outcome, ProblemKind, Record
from gputest.selection.cases import LeftOut

#: What pytest ends with by itself.
PYTESTS_OWN = (ExitCode.OK, ExitCode.FAILED, ExitCode.NOTHING_SELECTED)
#: These say that something could not be checked. The others say that a check failed.
_UNCHECKED = (
    Objection.NOTHING_COMPARED,
    Objection.NO_COVERAGE,
    Objection.NOT_TRIED,
    Objection.REPORT_UNWRITTEN,
)
_GRAVEST_FIRST = (ExitCode.BUG, ExitCode.USAGE, ExitCode.INTERRUPTED, ExitCode.FAILED)


def decide(record: Record, *objections: Objection, only_listed: bool = False) -> int:
    """Sets the exit code from all that the record holds. Call it again with each new objection."""
    record.objections += [each for each in objections if each not in record.objections]
    kinds = {problem.kind for problem in record.problems}
    if ProblemKind.BUG in kinds:
        code: int = ExitCode.BUG
    elif ProblemKind.USAGE in kinds:
        code = ExitCode.USAGE
    elif record.stop_code:
        code = record.stop_code
    else:
        code = _of_parts(record) if record.parts else _of_session(record, only_listed)
    if code == ExitCode.OK and record.objections:
        code = ExitCode.USAGE if record.objections[0] in _UNCHECKED else ExitCode.FAILED
    record.exit_code = as_exit_status(code)
    return record.exit_code


def has_failed(record: Record) -> bool:
    return bool(record.problems) or any(result.outcome.is_bad for result in record.tests)


def _lacks_results(record: Record) -> bool:
    return any(result.outcome is Outcome.NOT_RUN for result in record.tests)


def _of_session(record: Record, only_listed: bool) -> int:
    pytests = record.pytest_exit_code
    if pytests is not None and pytests not in PYTESTS_OWN:
        return pytests
    if has_failed(record):
        return ExitCode.FAILED
    # The suite may ask for 0 at any time. That says nothing of the tests that were left.
    if record.stop_code is not None:
        return ExitCode.INTERRUPTED
    if pytests is None or record.stop_reason or (_lacks_results(record) and not only_listed):
        return ExitCode.FAILED
    if pytests != ExitCode.FAILED and record.nothing_fit_the_budget:
        return ExitCode.NOTHING_SELECTED
    is_elsewhere = LeftOut.SHARD in record.left_out or record.all_is_unchanged
    if pytests == ExitCode.NOTHING_SELECTED and is_elsewhere:
        return ExitCode.OK
    return pytests  # A plugin may fail a run, as coverage does, or accept an empty one.


def _of_parts(merged: Record) -> int:
    codes = {ExitCode.FAILED if each.exit_code is None else each.exit_code for each in merged.parts}
    # A test may give `pytest.exit` any code, and records may hold it as it was given.
    if any(each.exit_code == ExitCode.OK and each.stop_reason for each in merged.parts):
        codes.add(ExitCode.INTERRUPTED)
    if has_failed(merged) or _lacks_results(merged) or not merged.complete:
        codes.add(ExitCode.FAILED)
    codes -= {ExitCode.OK, ExitCode.NOTHING_SELECTED}
    if codes:
        return next((code for code in _GRAVEST_FIRST if code in codes), max(codes))
    is_empty = not (merged.tests or merged.all_is_unchanged) or merged.nothing_fit_the_budget
    return ExitCode.NOTHING_SELECTED if is_empty else ExitCode.OK
