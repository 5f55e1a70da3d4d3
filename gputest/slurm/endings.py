"""How a try at a task ended, from Slurm's word and the task's files."""

import re
import signal
from dataclasses import dataclass

from gputest.errors import ExitCode
from gputest.processes.tree import signal_name
from gputest.records.model import ProblemKind, Record, Result
from gputest.slurm.client import Job
from gputest.slurm.files import TaskFiles
from gputest.slurm.script import LAST_LINE

#: NFS clients trust their view of a folder for up to a minute.
FILES_WAIT = 75.0

_ENDED_BY_SLURM = {
    "CANCELLED": "was cancelled",
    "TIMEOUT": "reached its time limit",
    "DEADLINE": "reached its deadline",
    "PREEMPTED": "was preempted",
    "NODE_FAIL": "lost its node",
    "BOOT_FAIL": "lost its node",
}
_OUT_OF_MEMORY = "OUT_OF_MEMORY"
_ENDED = {*_ENDED_BY_SLURM, _OUT_OF_MEMORY, "COMPLETED", "FAILED"}


@dataclass(frozen=True)
class TaskDone:
    record: Record


@dataclass(frozen=True)
class TaskRefused:
    """A usage error, which another try would only repeat."""

    message: str


@dataclass(frozen=True)
class TaskLost:
    #: Follows "Task 2/4".
    why: str


Ending = TaskDone | TaskRefused | TaskLost


def has_ended(job: Job | None) -> bool:
    return job is None or job.state in _ENDED


def is_stuck(job: Job | None) -> bool:
    """Slurm holds a job whose launch failed until a person releases it."""
    return job is not None and "requeued held" in job.reason.replace("_", " ")


def may_be_from_the_kill(result: Result) -> bool:
    """Slurm signals all of a task's processes at once, so a worker may be seen to crash first."""
    return result.signal in ("SIGTERM", "SIGKILL")


def ending_of(job: Job | None, files: TaskFiles, waited: float) -> Ending | None:
    """For a job that has ended. None while its files may still be on their way."""
    record, log = files.record(), files.end_of_log()
    if record is not None and record.exit_code == ExitCode.OK:
        return TaskDone(record)
    if job is not None and job.state in _ENDED_BY_SLURM:
        return TaskLost(_ENDED_BY_SLURM[job.state])
    if record is not None and record.exit_code is not None:
        return _by_record(record)
    if job is not None and job.state == _OUT_OF_MEMORY:
        return TaskLost("ran out of memory")
    if job is not None and job.signal:  # Slurm gives a launch that failed a signal too.
        return TaskLost("could not be launched" if log is None else _killed_by(job.signal))
    if ending := _by_log(log or ""):
        return ending
    if waited < FILES_WAIT:
        return None
    if job is None and log is None:  # So it goes with one that is cancelled while pending.
        return TaskLost("vanished from the queue")
    return TaskLost("ended with no log" if log is None else "ended with no finished record")


def _by_record(record: Record) -> Ending:
    if by := re.fullmatch(r"Interrupted by (SIG\w+)\.", record.stop_reason or ""):
        return TaskLost(f"was interrupted by {by[1]}")
    if record.exit_code == ExitCode.USAGE and record.selection is None:
        usage = [each.message for each in record.problems if each.kind is ProblemKind.USAGE]
        if usage:
            return TaskRefused("\n".join(usage))
    return TaskDone(record)


def _by_log(log: str) -> Ending | None:
    if not (last_lines := list(LAST_LINE.finditer(log))):
        return None
    last = last_lines[-1]
    status, left_a_record, printed = int(last[1]), bool(last[2]), log[: last.start()].strip()
    if status - 128 in signal.valid_signals():
        return TaskLost(_killed_by(status - 128))
    if left_a_record:
        return None
    if status == ExitCode.USAGE:
        return TaskRefused(printed.rpartition("Error: ")[2])
    if status == ExitCode.OK:
        return TaskRefused("These options of pytest run no test. Take out --slurm.")
    return TaskLost(f"ended with status {status} before its tests began")


def _killed_by(number: int) -> str:
    return f"was killed by {signal_name(-number)}"
