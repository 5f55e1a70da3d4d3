"""Folds a run's events into its record."""

from collections.abc import Callable, Mapping

from gputest.errors import ExitCode
from gputest.nodeids import file_of
from gputest.quantities import plural
from gputest.records import events, verdict
from gputest.records.benchmarks import Benchmark, GpuRates
from gputest.records.coverage import Coverage
from gputest.records.model import (
    Outcome,
    Problem,
    ProblemKind,
    Record,
    Result,
    WorkerEntry,
    speaks_of_gpus,
)
from gputest.selection.cases import LeftOut

MAX_DISTINCT_WARNINGS = 200
_NOT_COLLECTED = "The record has this test, but it was not collected here."

#: Of one test's outcomes in several passes, the one that stands first here is its result.
_WEIGHT = [
    *(Outcome.FAILED, Outcome.ERROR, Outcome.NOT_RUN, Outcome.FLAKY, Outcome.COMPILED),
    *(Outcome.XPASSED, Outcome.INTERPRETED, Outcome.PASSED, Outcome.XFAILED, Outcome.SKIPPED),
]


class RecordBuilder:
    def __init__(self, record: Record, elapsed: Callable[[], float]) -> None:
        self.record = record
        self._elapsed = elapsed
        self._earlier_passes: dict[str, Result] = {}
        self._live = self._most_live = 0
        #: When the first test of this pass began, and when its latest ended.
        self._span: tuple[float, float] | None = None
        self._pass_began = 0.0
        self._worker_seconds = self._busy = 0.0
        self.session: events.SessionStarted | None = None
        self.selection: events.TestsSelected | None = None
        self._position: dict[str, int] = {}

    def handle(self, event: events.Event) -> None:
        record = self.record
        match event:
            case events.TestStarted(worker, nodeid):
                record.workers[worker].tests.append(nodeid)
                self._span = self._span or (self._elapsed(), self._elapsed())
            case events.TestFinished(result):
                self._finish_test(result)
                self._busy += result.duration + sum(each.duration for each in result.attempts)
                self._span = self._span and (self._span[0], self._elapsed())
            case events.KernelsCompiled(counts):
                record.compile.add(counts)
            case events.SessionStarted():
                self.session, record.options.each_failure = event, event.each_failure
            case events.CommandLineRead():
                record.whole_lane = event.whole_lane
            case events.TestsSelected():
                self._select(event)
            case events.OverBudget(nodeids):
                dropped = set(nodeids)
                record.tests = [each for each in record.tests if each.nodeid not in dropped]
                self._leave_out(dict.fromkeys(nodeids, LeftOut.BUDGET))
            case events.Measured(Benchmark() as benchmark):
                record.benchmarks.append(benchmark)
            case events.Measured(GpuRates() as rates):
                record.gpu_rates = rates
            case events.Measured(Coverage() as coverage):
                record.coverage = coverage
            case events.FileSkipped(file, reason):
                record.skipped_files[file] = reason
                record.about_gpus |= speaks_of_gpus(reason) or "import" in reason
            case events.WorkerStarted(worker, gpus):
                record.workers.setdefault(worker, WorkerEntry(gpus))
                self._live += 1
                self._most_live = max(self._most_live, self._live)
            case events.WorkerEnded():
                self._live -= 1
            case events.ProblemFound(problem):
                record.problems.append(problem)
            case events.Noted(text) if text not in record.notes:
                record.notes.append(text)
            case events.Warned(text):
                if text in record.warnings or len(record.warnings) < MAX_DISTINCT_WARNINGS:
                    record.warnings[text] = record.warnings.get(text, 0) + 1
            case events.RunStopped(reason, exit_code) if record.stop_reason is None:
                record.stop_reason, record.stop_code = reason, exit_code
            case events.SessionEnded(exit_code):
                self._end_pass(exit_code)

    def _select(self, selection: events.TestsSelected) -> None:
        record, earlier, tests = self.record, self._earlier_passes, selection.tests
        self.selection = selection
        self._position = {test.id: index for index, test in enumerate(tests)}
        record.tests = [Result(test.id, Outcome.NOT_RUN) for test in tests]
        record.tests += [earlier[name] for name in earlier if name not in self._position]
        record.left_out = {}
        self._leave_out(
            {name: why for name, why in selection.left_out.items() if name not in earlier}
        )
        record.grids, record.slow = selection.grids, selection.slow
        record.sources, record.selection = selection.sources, selection.whole
        record.own_sampler, record.toolchains = selection.own_sampler, list(selection.toolchains)
        options = record.options
        is_asked = options.compile_only or options.interpret or bool(options.arch)
        record.about_gpus = selection.about_gpus or record.gpu or is_asked

    def _leave_out(self, reasons: Mapping[str, LeftOut]) -> None:
        left_out = self.record.left_out
        for nodeid, why in reasons.items():
            left_out.setdefault(str(why), []).append(nodeid)
        self.record.deselected = {why: len(nodeids) for why, nodeids in left_out.items()}

    def _end_pass(self, exit_code: int) -> None:
        if self.record.pytest_exit_code in (None, ExitCode.NOTHING_SELECTED) or (
            exit_code not in (ExitCode.OK, ExitCode.NOTHING_SELECTED)
        ):
            self.record.pytest_exit_code = exit_code
        self._earlier_passes = {result.nodeid: result for result in self.record.tests}
        if self._span is not None:
            first, last = self._span
            self.record.time.startup += round(first - self._pass_began, 3)
            self._worker_seconds += (last - first) * self._most_live
        self._span, self._pass_began = None, self._elapsed()

    def _finish_test(self, result: Result) -> None:
        index = self._position[result.nodeid]
        self.record.about_gpus |= result.outcome in (Outcome.COMPILED, Outcome.INTERPRETED) or (
            result.was_skipped and speaks_of_gpus(result.message)
        )
        if self.record.tests[index].outcome is not Outcome.NOT_RUN:
            twice = Problem(ProblemKind.BUG, f"{result.nodeid} has more than one result.")
            self.record.problems.append(twice)
        if self.selection and not self.record.options.bundled:
            target = self.selection.tests[index].target
            if target != result.nodeid and (result.outcome.is_bad or result.attempts):
                result.target = target
        earlier = self._earlier_passes.get(result.nodeid, result)
        self.record.tests[index] = min(
            result, earlier, key=lambda each: (_WEIGHT.index(each.outcome), not each.stopped)
        )

    @property
    def list_only(self) -> bool:
        return self.session is not None and self.session.list_only

    def finish(self) -> int:
        record = self.record
        for at, result in enumerate(record.tests):
            earlier = self._earlier_passes.get(result.nodeid, result)
            if result.outcome is Outcome.NOT_RUN and earlier.outcome.is_bad:
                record.tests[at] = earlier
        record.time.compiling = record.compile.seconds = round(record.compile.seconds, 3)
        record.time.tests = round(max(0.0, self._busy - record.compile.seconds), 3)
        record.time.idle = round(max(0.0, self._worker_seconds - self._busy), 3)
        not_run = [result for result in record.tests if result.outcome is Outcome.NOT_RUN]
        for result in not_run:
            result.message = record.stop_reason or "The run ended before this test had a result."
        not_run += self._add_missing()
        record.duration = round(self._elapsed(), 3)
        record.complete = self.selection is not None and not not_run and not record.stop_reason
        self._note_what_plugins_did()
        return verdict.decide(record, only_listed=self.list_only)

    def _add_missing(self) -> list[Result]:
        missing = [
            Result(nodeid, Outcome.NOT_RUN, message=_NOT_COLLECTED)
            for nodeid in (self.selection.missing if self.selection else ())
            if self._was_asked_for(nodeid) and nodeid not in self._earlier_passes
        ]
        if missing:
            self.record.tests += missing
            self.record.notes.append(
                f"Of that run, {plural(len(missing), 'test')} cannot be found, such as "
                f"{missing[0].nodeid}. Check out its commit, and give the paths that it had."
            )
        return missing

    def _was_asked_for(self, nodeid: str) -> bool:
        return self.record.whole_lane or file_of(nodeid) in self.record.sources

    def _note_what_plugins_did(self) -> None:
        record, code = self.record, self.record.pytest_exit_code
        if code is None or record.stop_code or record.problems:
            return
        is_unexplained = not (record.stop_reason or verdict.has_failed(record))
        if code not in verdict.PYTESTS_OWN or (code == ExitCode.FAILED and is_unexplained):
            record.notes.append(f"A plugin or conftest set the exit code to {code}.")
        elif is_unexplained and self.selection is None:
            record.stop_reason = "A plugin or conftest ended the run before tests were collected."
            record.stop_code = ExitCode.INTERRUPTED
