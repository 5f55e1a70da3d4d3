"""Carries a request out: plans it, supervises it, and feeds its events to the record and screen."""

import contextlib
import json
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from gputest.app.ending import show_ending
from gputest.app.history_update import add_debt, learn_from
from gputest.app.planner import make_plan, passes_of
from gputest.app.repro.conditions import Conditions
from gputest.app.request import Request
from gputest.app.targets import arguments_from_environment, config_for, paths_in
from gputest.cache.store import KernelStore
from gputest.debug import log
from gputest.errors import ExitCode, UsageError
from gputest.history.memory import History
from gputest.nodeids import file_of
from gputest.processes.signals import Interruption, noting_signals
from gputest.records import events
from gputest.records.arguments import Hider, options_in, with_files_read, words_of
from gputest.records.builder import RecordBuilder
from gputest.records.codec import encode, peek
from gputest.records.model import Command, Objection, Problem, ProblemKind, Record
from gputest.records.provenance import current_commit
from gputest.records.state import (
    StateFolder,
    refuse_to_overwrite_record,
    replace_file,
    starting_now,
)
from gputest.records.verdict import decide
from gputest.records.writer import RecordWriter
from gputest.reports import github, listing, summary
from gputest.reports.differences import changed_files, show_differences
from gputest.reports.progress import Progress
from gputest.reports.screen import Screen
from gputest.reports.warning import warn
from gputest.runner.server.interpreter import ServerProcess
from gputest.runner.server.standing import StandingServer
from gputest.runner.supervisor import NoSession, supervise
from gputest.selection.cases import LeftOut

if TYPE_CHECKING:
    from gputest.app.changes import Changes

#: pytest answers these without starting a run.
_QUESTIONS = frozenset(
    {"--markers", "--fixtures", "--funcargs", "--fixtures-per-test", "--cache-show"}
    | {"-h", "--help", "-V", "--version"}
)
_ONLY_COLLECT = frozenset({"--collect-only", "--collectonly", "--co"})
_REPORT_FILES = ("--junitxml", "--junit-xml", "--log-file", "--html", "--report-log", "--debug")
#: How workers begin when they refuse what was typed.
_MISTYPED = (
    "file or directory not",
    "module or package not",
    "There is no test",
    "Wrong expression",
)


class Run:
    def __init__(self, command: Command, request: Request, screen: Screen) -> None:
        self._screen = screen
        config = self.config = config_for(request.pytest_args, request.root)
        self.state = StateFolder(config.root)
        self.history = History(self.state, warn)
        self.plan, self.record, self.timings = make_plan(
            command, request, config, self.state, self.history
        )
        self.builder = RecordBuilder(self.record, lambda: time.monotonic() - self.plan.began)
        self.writer: RecordWriter | None = None
        self.progress = Progress(screen, self.record)
        self._conditions = Conditions(self.record, request.pytest_args, config)
        self._refused_by_pytest = False
        self._began_ns = time.time_ns()
        self.changes: Changes | None = None
        if self.plan.tracks or self.plan.lists_kernels:
            from gputest.app import changes

            self.changes = changes.Changes(self.plan, self.record, request, config)

    def handle(self, event: events.Event) -> None:
        log.debug("event %s", type(event).__name__)  # Not its fields, which may be private.
        self.builder.handle(event)
        if self.writer is not None:
            self._conditions.handle(event)
            self.writer.handle(event)
        self.progress.handle(event)
        self.timings.handle(event)
        if self.changes is not None:
            self.changes.handle(event)

    def answer(self, question: events.Question) -> object:
        if isinstance(question, events.Forecast) and self.changes is not None:
            return self.changes.forecast()
        if isinstance(question, events.Recall) and self.changes is not None:
            return self.changes.recall()
        if isinstance(question, events.Narrowing) and self.changes is not None:
            return dict.fromkeys(self.changes.unchanged(question.test_files), LeftOut.UNCHANGED)
        return None

    def why_it_runs(self, nodeid: str) -> str | None:
        return self.changes.why_it_runs(nodeid) if self.changes else None

    def begin_now(self) -> None:
        """For one that was prepared ahead."""
        self.plan, self._began_ns = replace(self.plan, began=time.monotonic()), time.time_ns()
        self.record.started = starting_now()
        self.record.commit = current_commit(self.config.root)

    def tick(self) -> None:
        if self.writer is not None:
            self.writer.tick()
        self.progress.tick()

    def has_work_ahead(self) -> bool:
        return self.changes is not None and self.changes.has_work_ahead()

    def work_ahead(self) -> None:
        if self.changes is not None:
            self.changes.work_ahead()

    def execute(
        self,
        interruption: Interruption,
        standing: StandingServer | None = None,
        early: ServerProcess | None = None,
    ) -> tuple[int, NoSession | None]:
        no_session, passes = None, passes_of(self.plan)
        for plan in passes[:1] if self.plan.list_only else passes:
            if len(passes) > 1:
                self.progress.show_title()
                self._screen.field("Pass", plan.machine.archs[0].label)
            with contextlib.closing(self.progress):
                no_session = supervise(plan, self, interruption, standing, early)
            if no_session is not None:
                self._without_session(no_session)
            if self.record.stop_reason is not None or self.builder.selection is None:
                break
        exit_code = self.builder.finish()
        if no_session is not None and not no_session.exit_code and self._was_a_question():
            exit_code = ExitCode.OK
        if exit_code == ExitCode.NOTHING_SELECTED and self._was_given_benchmarks():
            self.record.notes.append("Benchmarks are not tests. `gputest bench` runs them.")
        return exit_code, no_session

    def _was_a_question(self) -> bool:
        asked = options_in(with_files_read(self.plan.user_args)) & _QUESTIONS
        return bool(asked) and not self.record.problems

    @property
    def was_mistyped(self) -> bool:
        """Unlike a broken conftest, that says nothing of the code."""
        problems = self.record.problems
        by_workers = bool(problems) and all(each.message.startswith(_MISTYPED) for each in problems)
        return self.builder.selection is None and (self._refused_by_pytest or by_workers)

    def _was_given_benchmarks(self) -> bool:
        names = (Path(file_of(path)).name for path in paths_in(self.plan.user_args))
        return self.plan.command is not Command.BENCH and any(
            name.startswith("bench_") for name in names
        )

    def learn(self) -> None:
        """Leaves the next run its seed, the open failures, the timings and a cache that fits."""
        record, session, selection = self.record, self.builder.session, self.builder.selection
        if session is not None and selection is not None:
            if self.changes is not None:
                self.changes.conclude(self._began_ns)
            learn_from(record, self.config, self.history, selection.libraries)
            if not (self.plan.sanitize or self.plan.command is Command.BENCH):
                is_usual = record.complete and not (self.plan.budget or self.plan.only)
                self.timings.save(self.plan.workloads[0] if is_usual else None)
        if self.plan.cache_dir is not None and record.compile.compiled:
            KernelStore(self.plan.cache_dir).prune(self.config.cache_size)

    def _without_session(self, ending: NoSession) -> None:
        """pytest's own words are the whole story."""
        text, hider = ending.output.strip(), Hider(self.config.public_options)
        if ending.exit_code:
            text = hider.scrub(text, [*arguments_from_environment(), *self.plan.user_args])
        if ending.exit_code == ExitCode.USAGE and not self.record.problems:
            self._refused_by_pytest = any(line.startswith("ERROR: ") for line in text.splitlines())
            if "unrecognized arguments" in text:
                unknown = text[text.index("unrecognized arguments") :].partition("\n")[0]
                unknown = " ".join(hider.hide(unknown.split()))  # Some may be from addopts.
                text = f"{unknown}. See `gputest {self.record.command} --help` and `pytest --help`."
            problem = Problem(ProblemKind.USAGE, text.removeprefix("ERROR: "))
            self.handle(events.ProblemFound(problem))
        elif not self.record.problems:
            self._screen.line(text, whole=True)
        reason = text.rpartition("\n")[2] or "A plugin or conftest ended pytest before the run."
        self.handle(events.RunStopped(reason, ending.exit_code))

    def show_listing(self) -> None:
        session, selection = self.builder.session, self.builder.selection
        if session is None or selection is None:
            return
        if self.progress.is_quiet:
            listing.show_bare_ids(self._screen, selection)
        else:
            self.progress.show_machine()
            listing.show_listing(
                self._screen, self.record, selection, session.verbosity > 0, self.why_it_runs
            )


def run_tests(
    command: Command,
    request: Request,
    notes: Sequence[str] = (),
    afterwards: Callable[[Record, Screen], None] | None = None,
    repeats: Record | None = None,
    gaps_in: Callable[[Record], list[str]] = lambda _: [],
    early: ServerProcess | None = None,
) -> int:
    """`afterwards` comes before the summary. It may add to the record, and raise its exit code.

    `gaps_in` gives the reasons why a run without a failure proves nothing.
    """
    for word in words_of(with_files_read(request.pytest_args)):
        if word.option in _REPORT_FILES and word.value:
            refuse_to_overwrite_record(Path(word.value), word.option)
    if request.slurm is not None:
        from gputest.app.array.submission import run_on_slurm

        return run_on_slurm(command, request)
    screen = Screen()
    with noting_signals() as interruption:
        run = Run(command, request, screen)
        record, builder = run.record, run.builder
        writer = run.writer = RecordWriter(record, run.state, request.report_json, warn)
        writer.start()

        def show_notes() -> None:
            if repeats is not None:
                show_differences(screen, repeats, record)
            for note in notes:
                screen.field("Note", note, "yellow")

        run.progress.open_with(show_notes)
        with github.commands_paused(screen):
            exit_code, no_session = run.execute(interruption, early=early)
        if builder.list_only or (no_session is not None and exit_code == ExitCode.OK):
            writer.withdraw()
            run.show_listing()
            if exit_code == ExitCode.OK:
                _check_that_nothing_was_to_run(command, request)
            return exit_code
        if run.was_mistyped and writer.would_displace_a_record:
            writer.withdraw()
            return exit_code

        if repeats is not None:
            record.notes += changed_files(repeats, record)
        if afterwards is not None and builder.selection is not None:
            afterwards(record, screen)
        if record.exit_code in (ExitCode.OK, ExitCode.NOTHING_SELECTED) and (
            gaps := gaps_in(record)
        ):
            record.notes += gaps
            decide(record, Objection.NOT_TRIED)
        else:
            run.learn()
        exit_code, file = decide(record), writer.finish()
        if exit_code != ExitCode.USAGE or builder.selection is not None:
            show_ending(screen, record, file, run.progress.is_quiet, shows_warnings=False)
        if command == Command.COMPILE and run.plan.cache_dir is not None:
            screen.field("Cache", KernelStore(run.plan.cache_dir).describe())
        if writer.copy_error:
            warn(f"--report-json: {writer.copy_error}.")
            return decide(record, Objection.REPORT_UNWRITTEN)
        return exit_code


def _check_that_nothing_was_to_run(command: Command, request: Request) -> None:
    typed = options_in(with_files_read(request.pytest_args)) & (_QUESTIONS | _ONLY_COLLECT)
    if not typed:
        raise UsageError(
            "No test ran, because addopts, PYTEST_ADDOPTS or a plugin sets --collect-only. "
            "Take it out there; `gputest list` shows the tests."
        )
    if command == Command.REPRO:
        raise UsageError(f"No test ran. Take out {min(typed)}.")


def report_debt(request: Request) -> int:
    """It collects, so that new cases count and removed ones don't."""
    if request.report_json is not None and not _holds_only_debt(request.report_json):
        refuse_to_overwrite_record(request.report_json, "--report-json")
    screen = Screen()
    with noting_signals() as interruption:
        run = Run(Command.LIST, replace(request, arch=(), sanitize=None), screen)
        exit_code, _ = run.execute(interruption)
    record = run.record
    if exit_code != ExitCode.OK:
        if exit_code == ExitCode.NOTHING_SELECTED:
            screen.line("No test was selected. `gputest list` shows why.")
        return exit_code
    record.options.arch = list(map(str, request.arch))
    add_debt(record, run.config)
    record.command, record.tests, record.complete = Command.AUDIT, [], True
    for file, reason in record.skipped_files.items():
        screen.field("Skipped", f"{file}, whose cases cannot be counted here: {reason}")
    summary.show_findings(screen, record)
    if request.report_json is not None:
        try:
            replace_file(request.report_json, encode(record) + "\n")
        except OSError as error:
            raise UsageError(
                f"--report-json: cannot write {request.report_json} ({error.strerror})."
            ) from None
    return decide(record)


def _holds_only_debt(file: Path) -> bool:
    fields = peek(file) or {}
    return fields.get("command") == "audit" and not fields.get("tests")


def list_tests(request: Request, as_json: bool) -> int:
    screen = Screen(sys.stderr if as_json else sys.stdout)
    with noting_signals() as interruption:
        run = Run(Command.LIST, request, screen)
        if not as_json:
            run.progress.open_with(lambda: None)
        exit_code, _ = run.execute(interruption)
    if as_json:
        Screen().raw(
            json.dumps(listing.listing_as_data(run.record, run.builder.selection, run.why_it_runs))
            + "\n"
        )
    else:
        run.show_listing()
    return exit_code
