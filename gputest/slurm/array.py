"""Submits the tasks, follows them, and submits a lost one again."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from gputest.config import SlurmSettings
from gputest.debug import swallow
from gputest.processes.signals import Interruption
from gputest.quantities import format_duration
from gputest.records import tasks as news
from gputest.records.model import Record
from gputest.selection.shards import Shard
from gputest.slurm import endings, script
from gputest.slurm.client import Job, Slurm, SlurmError
from gputest.slurm.endings import Ending, TaskDone, TaskLost, TaskRefused
from gputest.slurm.files import ArrayFolder, TaskFiles

_TICK = 0.1
_READ_FILES_EVERY = 0.5
#: squeue is a load on the controller, so it is asked less often as the run goes on.
_ASK_SLURM_EVERY = (0.5, 10.0)
_GIVE_UP_ON_SLURM_AFTER = 900.0
#: How long cancelled tasks have to finish their records.
_CANCEL_WAIT = 15.0


@dataclass
class Try:
    array: str
    id: str
    files: TaskFiles
    job: Job | None = field(default_factory=lambda: Job("PENDING"))
    ended_at: float | None = None
    ending: Ending | None = None
    has_selected: bool = False


@dataclass
class Task:
    shard: Shard
    tries: list[Try] = field(default_factory=list)
    #: None while it goes on, and for one that the run's end cut short.
    ending: Ending | None = None


class JobArray:
    def __init__(
        self,
        slurm: Slurm,
        settings: SlurmSettings,
        options: Sequence[str],
        command: Sequence[str],
        count: int,
        folder: ArrayFolder,
        tell: Callable[[news.News], None],
    ) -> None:
        self._slurm = slurm
        self._settings = settings
        self._options = options
        self._command = command
        self._folder = folder
        self._tell = tell
        self.tasks = [Task(Shard(index, count)) for index in range(1, count + 1)]
        self._began = time.monotonic()
        self._silent_since: float | None = None
        #: Why the run ended before all its tasks had.
        self.stop_reason: str | None = None

    def run(self, interruption: Interruption, tick: Callable[[], None]) -> None:
        """Raises `SlurmError` if the array is refused. However it ends, it leaves no job."""
        try:
            if not interruption.signal:
                self._submit(self.tasks)
            next_question = next_reading = 0.0
            while self._open and not (interruption.signal or self.stop_reason):
                if (now := time.monotonic()) >= next_question:
                    self._ask_slurm()
                    least, most = _ASK_SLURM_EVERY
                    next_question = time.monotonic() + min(most, least + (now - self._began) / 20)
                if now >= next_reading and not interruption.signal:
                    self._read_files()
                    next_reading = time.monotonic() + _READ_FILES_EVERY
                tick()
                time.sleep(_TICK)
        finally:
            self._cancel()

    @property
    def _open(self) -> list[Task]:
        return [task for task in self.tasks if task.ending is None and task.tries]

    def _submit(self, tasks: Sequence[Task]) -> None:
        """They have all had the same number of tries."""
        attempt, indices = len(tasks[0].tries) + 1, [task.shard.index for task in tasks]
        files = self._folder.files_of(script.INDEX, attempt)
        if "--changed" in self._command:
            for index in indices:
                self._folder.hand_dependencies_to(index, attempt)
        limit = f"%{self._settings.max_running}" if self._settings.max_running else ""
        batch = script.batch_script(self._command, self._settings.setup, files.state, files.log)
        options = [
            f"--job-name={os.environ.get('SBATCH_JOB_NAME', 'gputest')}",
            # Without a requeue by Slurm, every try is counted and has its own folder.
            *("--nodes=1", "--no-requeue", "--ignore-pbs"),
            *self._options,
            script.export_option(self._options, batch),
            f"--array={_ranges(indices)}{limit}",
            *script.log_options(files.log),
        ]
        array = self._slurm.submit(options, batch.text, batch.variables)
        for task, index in zip(tasks, indices, strict=True):
            task.tries.append(Try(array, f"{array}_{index}", self._folder.files_of(index, attempt)))
        self._tell(news.Submitted(array, indices))

    def _ask_slurm(self) -> None:
        self._folder.mark_in_use()
        try:
            jobs = self._slurm.jobs(task.tries[-1].array for task in self._open)
        except SlurmError as error:
            if self._silent_since is None:
                self._silent_since = time.monotonic()
                self._tell(news.SlurmTrouble(f"Still waiting for the tasks, though {error}"))
            elif time.monotonic() - self._silent_since > _GIVE_UP_ON_SLURM_AFTER:
                self.stop_reason = f"For {format_duration(_GIVE_UP_ON_SLURM_AFTER)}, {error}"
            return
        self._silent_since = None
        for task in self._open:
            latest = task.tries[-1]
            job = latest.job = jobs.get(latest.id)
            if job is None or endings.has_ended(job):
                latest.ended_at = latest.ended_at or time.monotonic()
            else:
                latest.ended_at = None
                self._tell(news.Queued(task.shard.index, job.state, job.reason, job.node))

    def _read_files(self) -> None:
        again = []
        for task in self._open:
            latest = task.tries[-1]
            if latest.job is None or latest.job.state != "PENDING":
                self._follow(task.shard.index, latest)
            ending = latest.ending = self._ending_of(latest)
            if isinstance(ending, TaskLost) and len(task.tries) <= self._settings.resubmissions:
                self._tell(news.LossOfTask(task.shard.index, ending.why, again=True))
                again.append(task)
            elif ending is not None:
                self._end(task, ending)
        again.sort(key=lambda task: len(task.tries))
        for _, same in groupby(again, key=lambda task: len(task.tries)):
            self._submit_again(list(same))
        refused = [task for task in self.tasks if isinstance(task.ending, TaskRefused)]
        # One refusal may be down to its node. Two, with no task under way, are down to the run.
        if len(refused) > 1 and not any(
            each.has_selected for task in self.tasks for each in task.tries
        ):
            self.stop_reason = "The tasks were refused."

    def _follow(self, index: int, latest: Try) -> None:
        if not latest.has_selected:
            self._note_selection(index, latest, latest.files.record())
        if latest.has_selected:
            results = latest.files.new_results()
            if sure := [each for each in results if not endings.may_be_from_the_kill(each)]:
                self._tell(news.Results(index, sure))

    def _note_selection(self, index: int, latest: Try, record: Record | None) -> None:
        if record is not None and record.selection is not None and not latest.has_selected:
            latest.has_selected = True
            self._tell(news.Selected(index, record))

    def _ending_of(self, latest: Try) -> Ending | None:
        if endings.is_stuck(latest.job):
            self._cancel_jobs([latest.id])
            return TaskLost("could not be launched")
        if latest.ended_at is None:
            return None
        return endings.ending_of(latest.job, latest.files, time.monotonic() - latest.ended_at)

    def _submit_again(self, tasks: list[Task]) -> None:
        try:
            self._submit(tasks)
        except SlurmError as error:
            for task in tasks:
                self._end(task, TaskLost(f"was lost, and could not be submitted again: {error}"))

    def _end(self, task: Task, ending: Ending) -> None:
        task.ending, index = ending, task.shard.index
        if isinstance(ending, TaskDone):
            self._note_selection(index, task.tries[-1], ending.record)
            self._tell(news.TaskFinished(index, ending.record))
        else:
            why = ending.why if isinstance(ending, TaskLost) else None
            self._tell(news.LossOfTask(index, why, again=False))

    def _cancel(self) -> None:
        latest = [task.tries[-1] for task in self._open]
        arrays = {each.array for each in latest}
        if arrays and self._cancel_jobs(sorted(arrays)):
            deadline = time.monotonic() + _CANCEL_WAIT
            with swallow(SlurmError):
                while time.monotonic() < deadline:
                    if all(map(endings.has_ended, self._slurm.jobs(arrays).values())):
                        break
                    time.sleep(_READ_FILES_EVERY)

    def _cancel_jobs(self, ids: list[str]) -> bool:
        try:
            self._slurm.cancel(ids)
        except SlurmError as error:
            self._tell(news.SlurmTrouble(f"Run `scancel {' '.join(ids)}` yourself; {error}"))
            return False
        return True


def _ranges(indices: Sequence[int]) -> str:
    """Such as `1-3,7`."""
    runs = groupby(enumerate(indices), key=lambda each: each[1] - each[0])
    spans = ([index for _, index in run] for _, run in runs)
    return ",".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)
