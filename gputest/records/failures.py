"""Which results open a failure, and which show that it is gone."""

import time
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from gputest.debug import log_swallowed
from gputest.records.findings import Check, OpenFailure, OpenFailures, Way
from gputest.records.model import Cause, Outcome, Record, Result

#: The `seed_source` of the record that `--slurm` gives its tasks with a seed that no one typed.
SEED_FOR_TASKS = "the array's"
#: Not `flaky`, which has just failed again.
_PASSES = (Outcome.PASSED, Outcome.XPASSED)


def open_in(record: Record) -> OpenFailures:
    """Those that it carries and its own, which a run that was killed had no time to add."""
    failures: OpenFailures = {}
    add_all(failures, record.open_failures)
    add_results(failures, record, record.tests)
    return failures


def update(failures: OpenFailures, record: Record) -> None:
    for result in (each for each in record.tests if each.nodeid in failures):
        known = failures[result.nodeid]
        if left := [each for each in known if not _clears(record, result, each)]:
            failures[result.nodeid] = left
        else:
            del failures[result.nodeid]
    add_results(failures, record, record.tests)


def add_results(failures: OpenFailures, record: Record, results: Iterable[Result]) -> None:
    for result in (each for each in results if each.outcome.is_bad):
        add_all(failures, {result.nodeid: _opened_by(record, result)})


def add_all(failures: OpenFailures, more: OpenFailures) -> None:
    for nodeid, news in more.items():
        by_time = sorted([*failures.pop(nodeid, ()), *news], key=lambda each: each.since)
        latest = {replace(each, since=0.0, seed=None, pins=()): each for each in by_time}
        failures[nodeid] = list(latest.values())


def _opened_by(record: Record, result: Result) -> list[OpenFailure]:
    run = record.run_of(result)
    way, tool = _way_of(run), run.options.sanitize if result.cause is Cause.SANITIZER else None
    archs: list[str | None] = [None]
    check = _check_of(result)
    if way is Way.ON_GPU:
        archs = [record.arch_of(result)]
    elif run.arch and (check or way is Way.INTERPRET_ONLY):
        archs = [run.arch[0]]  # With the test's marks, it decides the one that is interpreted.
    elif run.arch and (way is Way.COMPILE_ONLY or result.cause is Cause.COMPILE_ERROR):
        archs = [*run.arch]  # A result does not say for which of them it failed.
    seed = run.seed if result.input_seed is None else result.input_seed
    pins = tuple(str(each.pin) for each in result.picks)
    return [OpenFailure(way, arch, tool, _began(run), seed, check, pins) for arch in archs]


def _check_of(result: Result) -> Check | None:
    if not result.interpreted or result.cause is Cause.COMPILE_ERROR:
        return None
    if result.cause is not Cause.SANITIZER:
        return Check.VALUES
    is_for_hazards = any(each.headline in result.headline for each in result.hazards)
    return Check.HAZARDS if is_for_hazards else Check.ACCESSES


def _clears(record: Record, result: Result, failure: OpenFailure) -> bool:
    run = record.run_of(result)
    if (
        result.stopped
        or failure.arch not in (None, *_archs_checked(record, result, failure))
        or failure.sanitize not in (None, run.options.sanitize)
        or _began(run) < failure.since <= time.time()  # Records may be merged in any order.
    ):
        return False
    passed, way = result.outcome in _PASSES, _way_of(run)
    interpreted = result.outcome is Outcome.INTERPRETED
    if failure.check in (Check.ACCESSES, Check.HAZARDS):
        return interpreted and not (failure.check is Check.HAZARDS and result.hazards)
    if Way.ON_GPU in (way, failure.way):
        return way is Way.ON_GPU and passed
    is_expected = result.outcome is Outcome.XFAILED and not result.was_skipped
    if failure.check is Check.VALUES:
        return interpreted or (failure.way is way and (passed or is_expected))
    launched = interpreted or result.outcome is Outcome.COMPILED
    if way is failure.way:
        return passed or launched or is_expected
    if way is Way.INTERPRET_ONLY and failure.arch is not None:  # It has not tried the compiler.
        return False
    if way is Way.NO_GPU:  # A pass may have been on the suite's CPU path.
        return launched
    # So may the failure, unless it was the compiler's.
    return passed or (launched and (failure.arch is not None or failure.way is not Way.NO_GPU))


def _archs_checked(record: Record, result: Result, failure: OpenFailure) -> list[str | None]:
    run = record.run_of(result)
    if run.gpu:
        return [record.arch_of(result)]
    if failure.check or run.options.interpret:
        return [*run.arch[:1]]
    # Each has a pass of its own, and a run that was cut short may have made only the first.
    return [*run.arch[:1]] if run.options.compile_only and not run.complete else [*run.arch]


def _way_of(run: Record) -> Way:
    if run.gpu:
        return Way.ON_GPU
    if run.options.interpret:
        return Way.INTERPRET_ONLY
    return Way.COMPILE_ONLY if run.options.compile_only else Way.NO_GPU


def _began(run: Record) -> float:
    """Never in the future, or no later pass could clear its failures."""
    now = time.time()
    try:
        return min(now, datetime.fromisoformat(run.started).timestamp())
    except (ValueError, OverflowError):
        log_swallowed()
        return now
