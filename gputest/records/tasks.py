"""What happens to the tasks of a Slurm array. A task's index is that of its shard."""

from dataclasses import dataclass

from gputest.records.model import Record, Result


@dataclass(frozen=True)
class Submitted:
    job: str
    indices: list[int]


@dataclass(frozen=True)
class Queued:
    """Where Slurm has a task that has not ended."""

    index: int
    state: str
    reason: str
    node: str


@dataclass(frozen=True)
class Selected:
    index: int
    record: Record


@dataclass(frozen=True)
class Results:
    index: int
    results: list[Result]


@dataclass(frozen=True)
class TaskFinished:
    index: int
    record: Record


@dataclass(frozen=True)
class LossOfTask:
    index: int
    #: None for a usage error, which is shown once for all tasks.
    why: str | None
    again: bool


@dataclass(frozen=True)
class SlurmTrouble:
    message: str


News = Submitted | Queued | Selected | Results | TaskFinished | LossOfTask | SlurmTrouble
