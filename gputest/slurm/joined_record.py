"""One record from whatever the tasks left, with every gap in it accounted for."""

from collections.abc import Sequence
from dataclasses import replace

from gputest.errors import UsageError
from gputest.quantities import plural
from gputest.records import merger
from gputest.records.model import Attempt, Outcome, Problem, ProblemKind, Record, Result
from gputest.records.verdict import decide
from gputest.records.wholeness import Source
from gputest.selection.cases import LeftOut
from gputest.slurm.array import Task
from gputest.slurm.endings import TaskDone, TaskLost, TaskRefused, may_be_from_the_kill

_LOG_LINES_SHOWN = 30
_NO_RESULT = "Its Slurm task ended before this test had a result."


def join(tasks: Sequence[Task], outline: Record) -> Record:
    """`outline` has what the submitting machine knows of the run."""
    found = [_record_of(task) for task in tasks]
    model = next((each for each in found if each is not None), outline)
    parts = [each or _stand_in(task, model) for task, each in zip(tasks, found, strict=True)]
    try:
        record = merger.merge([Source(f"task {each.shard}", each) for each in parts])
        _add_tests_of_absent_shards(record)
    except UsageError as error:
        record = _side_by_side(parts, model, error)
    record.id, record.seed_source = outline.id, outline.seed_source
    record.pytest_args = outline.pytest_args
    for task in tasks:
        for each in task.tries[:-1]:
            if isinstance(each.ending, TaskLost):
                record.notes.append(
                    f"Task {task.shard} {each.ending.why}, and was submitted again."
                )
    return record


def _record_of(task: Task) -> Record | None:
    if isinstance(task.ending, TaskDone):
        _keep_earlier_failures(task.ending.record, task)
        return task.ending.record
    left = [record for each in task.tries if (record := each.files.record()) is not None]
    if not left or isinstance(task.ending, TaskRefused):
        return None
    record = max(map(_cut_short, left), key=lambda each: (_results_in(each), len(each.tests)))
    record.problems += _problems_of(task)
    decide(record)
    return record


def _results_in(record: Record) -> int:
    return sum(each.outcome is not Outcome.NOT_RUN for each in record.tests)


def _cut_short(record: Record) -> Record:
    tests = [
        Result(each.nodeid, Outcome.NOT_RUN, message=_NO_RESULT)
        if each.outcome is Outcome.NOT_RUN or may_be_from_the_kill(each)
        else each
        for each in record.tests
    ]
    problems = [each for each in record.problems if each.kind is not ProblemKind.WORKER]
    return replace(
        record,
        tests=tests,
        problems=problems,
        complete=False,
        stop_reason=None,
        stop_code=None,
        pytest_exit_code=None,
    )


def _keep_earlier_failures(record: Record, task: Task) -> None:
    """A failure in a try that was lost afterwards still happened."""
    results = {each.nodeid: each for each in record.tests}
    for lost in filter(None, (each.files.record() for each in task.tries[:-1])):
        for failure in (each for each in _cut_short(lost).tests if each.outcome.is_bad):
            if (result := results.get(failure.nodeid)) is None:
                continue
            result.attempts.append(Attempt(None, failure.cause, message=failure.message))
            result.target = failure.target
            if result.outcome in (Outcome.PASSED, Outcome.XPASSED, Outcome.INTERPRETED):
                result.outcome, result.message = Outcome.FLAKY, failure.message
            elif result.outcome in (Outcome.SKIPPED, Outcome.XFAILED):  # As with --retries.
                result.outcome, result.cause = failure.outcome, failure.cause
                result.message = failure.message


def _stand_in(task: Task, model: Record) -> Record:
    """For a task that left no record, so that the others can be merged."""
    record = replace(_empty_like(model), shard=task.shard, problems=_problems_of(task))
    decide(record)
    return record


def _empty_like(model: Record) -> Record:
    return Record(
        command=model.command,
        started=model.started,
        seed=model.seed,
        lane=model.lane,
        arch=model.arch,
        gpu=model.gpu,
        mode=model.mode,
        why_no_gpu=model.why_no_gpu,
        options=model.options,
        repro_args=model.repro_args,
        commit=model.commit,
        compiler=model.compiler,
        toolchains=model.toolchains,
        versions=model.versions,
        tests=[],
    )


def _problems_of(task: Task) -> list[Problem]:
    if isinstance(task.ending, TaskRefused):
        return [Problem(ProblemKind.USAGE, task.ending.message)]
    if not isinstance(task.ending, TaskLost):
        return []
    last = task.tries[-1]
    node = f" on {last.job.node}" if last.job and last.job.node else ""
    headline = (
        f"Task {task.shard} (job {last.id}{node}, submitted {plural(len(task.tries), 'time')}) "
        f"{task.ending.why}."
    )
    if (log := last.files.end_of_log()) is None:
        details = [f"There is no {last.files.log}. If the task began, its node lacks that folder."]
    else:
        details = [f"The end of {last.files.log}:", *log.strip().splitlines()[-_LOG_LINES_SHOWN:]]
    return [Problem(ProblemKind.WORKER, "\n".join([headline, *details]))]


def _add_tests_of_absent_shards(record: Record) -> None:
    for nodeid in record.left_out.pop(LeftOut.SHARD, ()):
        record.tests.append(Result(nodeid, Outcome.NOT_RUN, message=_NO_RESULT))
    record.deselected.pop(LeftOut.SHARD, None)


def _side_by_side(parts: Sequence[Record], model: Record, error: UsageError) -> Record:
    """Records that do not add up to one run still have results to show."""
    # Each keeps its own kind of GPU, since the history learns from it.
    results = [
        replace(each, part=at, arch=part.arch_of(each))
        for at, part in enumerate(parts)
        for each in part.tests
    ]
    tests = {each.nodeid: each for each in sorted(results, key=lambda each: each.outcome.is_bad)}
    refusal = Problem(
        ProblemKind.USAGE,
        f"The tasks' records cannot be merged.\n{error}\nIf the nodes differ, set `constraint` or "
        "the type in `gpus`. Leave the checkout as it is until all tasks have begun.",
    )
    problems = dict.fromkeys([refusal, *(each for part in parts for each in part.problems)])
    return replace(
        _empty_like(model),
        problems=list(problems),
        tests=list(tests.values()),
        parts=[merger.as_part(part, {}) for part in parts],
    )
