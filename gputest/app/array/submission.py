"""`--slurm N`: the run as a job array of N shards, with one seed and one verdict."""

import contextlib
import time
from dataclasses import replace

from gputest.app.array.outline import latest_run_like, outline_of, record_for_tasks
from gputest.app.array.task_command import check_request, flags_in, junit_file, task_command
from gputest.app.ending import conclude_merged
from gputest.app.merged_coverage import options_among
from gputest.app.request import Request
from gputest.app.targets import config_for, find_targets
from gputest.errors import ExitCode, UsageError
from gputest.history.memory import History
from gputest.processes.signals import Interruption, noting_signals
from gputest.records import tasks as news
from gputest.records.failures import add_all, add_results, open_in
from gputest.records.findings import OpenFailures
from gputest.records.model import Command, Problem, ProblemKind, Record
from gputest.records.state import StateFolder, load_record
from gputest.records.verdict import decide
from gputest.records.writer import RecordWriter
from gputest.reports import header, summary
from gputest.reports.array import ArrayProgress
from gputest.reports.screen import Screen
from gputest.reports.warning import warn
from gputest.slurm.array import JobArray
from gputest.slurm.client import Slurm
from gputest.slurm.endings import TaskRefused
from gputest.slurm.files import ArrayFolder
from gputest.slurm.joined_record import join
from gputest.slurm.resources import choose_resources

_GPUS_ARE_REQUIRED = (
    "Slurm was asked for GPUs, so every task must find one. "
    "To run with none, set gpus = 0 in [tool.gputest.slurm]."
)


class _Submission:
    def __init__(
        self, command: Command, request: Request, screen: Screen, interruption: Interruption
    ) -> None:
        self._began, self._interruption = time.monotonic(), interruption
        config = self.config = config_for(request.pytest_args, request.root)
        state = self.state = StateFolder(config.root)
        targets = find_targets(request.pytest_args, config, request.bundled, state.path / "pytest")
        history = self._history = History(state, warn)
        outline = self.outline = outline_of(command, request, config, history, targets)
        self.folder = ArrayFolder(state, outline.id)
        slurm = Slurm(in_a_hurry=lambda: interruption.signal is not None)
        resources = choose_resources(config.slurm, slurm, request.uses_no_gpu)
        self._asked_for_gpus = resources.has_gpus
        for_tasks = replace(
            request, sample_seed=outline.seed, require_gpu=request.require_gpu or resources.has_gpus
        )
        if request.durations_from:
            timed: Record | None = load_record(request.durations_from)
        else:
            timed = latest_run_like(outline, state, on_gpu=for_tasks.require_gpu)
        known = history.read().failures
        if timed is not None and request.durations_from:
            add_all(known, open_in(timed))
        self._handover = record_for_tasks(outline, timed, known)
        for_tasks = replace(for_tasks, durations_from=self.folder.durations)
        #: Each task's record, as it was when the task had selected.
        self._selected: dict[int, Record] = {}
        words, count = (
            task_command(command, for_tasks),
            request.slurm or 1,
        )
        verbose = bool({"-v", "--verbose"} & flags_in(request.pytest_args))
        self._progress = ArrayProgress(screen, outline, count, verbose)
        self._array = JobArray(
            slurm, config.slurm, resources.options, words, count, self.folder, self._handle
        )

    def _handle(self, event: news.News) -> None:
        if isinstance(event, news.Selected):
            self._selected[event.index] = event.record
        elif isinstance(event, news.Results | news.TaskFinished):
            # At once, since this command may be killed before the tasks are joined.
            failures: OpenFailures = {}
            if isinstance(event, news.Results):
                add_results(failures, self._selected[event.index], event.results)
            else:
                add_results(failures, event.record, event.record.tests)
            self._history.add(failures)
        self._progress.handle(event)

    def execute(self) -> Record:
        """Raises `UsageError` if Slurm or the tasks refuse the run."""
        self.folder.create(self._handover)
        with contextlib.closing(self._progress):
            self._array.run(self._interruption, self._progress.tick)
        tasks = self._array.tasks
        record = join(tasks, self.outline)
        record.duration = round(time.monotonic() - self._began, 3)
        refusals = [each.ending.message for each in tasks if isinstance(each.ending, TaskRefused)]
        lacks_gpus = self._asked_for_gpus and any("GPU is required" in each for each in refusals)
        advice = [_GPUS_ARE_REQUIRED] * lacks_gpus
        record.notes += advice
        if (signal := self._interruption.signal) and not all(each.ending for each in tasks):
            record.stop_reason, record.stop_code = f"Interrupted by {signal}.", ExitCode.INTERRUPTED
        elif refusals and not record.tests:
            raise UsageError("\n".join(dict.fromkeys([*refusals, *advice])))
        elif self._array.stop_reason:
            record.stop_reason = self._array.stop_reason
        lost_a_task = any(len(each.tries) > 1 for each in tasks)
        self.folder.close(keep=decide(record) != ExitCode.OK or lost_a_task)
        return record


def run_on_slurm(command: Command, request: Request) -> int:
    check_request(request)
    junitxml, coverage, screen = junit_file(request), options_among(request.pytest_args), Screen()
    with noting_signals() as interruption:
        submission = _Submission(command, request, screen, interruption)
        outline = submission.outline
        # Until there is a merged one, the outline is the run's record.
        writer = RecordWriter(outline, submission.state, request.report_json, warn)
        writer.start()
        try:
            record = submission.execute()
        except UsageError as error:
            submission.folder.close(keep=False)
            outline.problems.append(Problem(ProblemKind.USAGE, str(error)))
            decide(outline)
            writer.finish()
            raise
        writer.discard()
        for problem in record.problems:
            summary.show_problem(screen, problem)
        header.show_selection(screen, record, workers=0)
        return conclude_merged(
            record, submission.config, screen, request.report_json, junitxml, coverage
        )
