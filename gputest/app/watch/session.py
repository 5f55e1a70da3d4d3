"""Runs a round for each saved edit. The next is started early, and waits before it collects."""

import contextlib
import gc
import os
import select
import signal
from collections.abc import Iterator
from dataclasses import replace

from gputest.app.ending import show_ending
from gputest.app.planner import choose_lane, choose_seed
from gputest.app.request import Request
from gputest.app.run import Run
from gputest.app.targets import config_for
from gputest.app.watch.edits import SOURCES, Edits
from gputest.app.watch.keys import Keys, Wish
from gputest.changes.places import Places
from gputest.errors import ExitCode, UsageError
from gputest.history.memory import History
from gputest.processes.signals import Interruption, noting_signals
from gputest.records import events
from gputest.records.codec import encode
from gputest.records.model import Command, Record
from gputest.records.report_file import RecordCopy
from gputest.records.state import StateFolder
from gputest.records.writer import RecordWriter
from gputest.reports.screen import Screen
from gputest.reports.warning import warn
from gputest.runner.server.standing import StandingServer
from gputest.selection.cases import LeftOut

_AN_EDIT = "an edit"
_KEYS = "Watching. Press a to run all, f the failures, Enter what has changed, or q to quit."
_NAMES_SHOWN = 3


class _Stale(Exception):
    """The round that stands by has loaded what is now out of date, or is not wanted."""


def watch(request: Request) -> int:
    """Returns the exit code of the last whole round."""
    with (
        noting_signals() as interruption,
        contextlib.closing(_Session(request, interruption)) as it,
    ):
        return it.run()


class _Session:
    def __init__(self, request: Request, interruption: Interruption) -> None:
        config = config_for(request.pytest_args, request.root)
        self.request, self.interruption, self.screen = request, interruption, Screen()
        self._state = StateFolder(config.root)
        history = History(self._state, warn)
        #: One for all rounds, so that a fix is tried on the sample that showed the fault.
        self.seed = choose_seed(request, choose_lane(request, config), history, None)[0]
        self._server, self._keys = StandingServer(), Keys()
        self.edits = Edits(Places(config.root).checkout)
        #: Since the last round began: each file, and whether it was there all along.
        self.edited: dict[str, bool] = {}
        self.wish: Wish | None = Wish.CHANGED
        self._exit_code: int = ExitCode.INTERRUPTED
        self.is_first = True

    def run(self) -> int:
        while not (self.interruption.signal or self.wish is Wish.QUIT):
            try:
                self._round()
            except _Stale:
                continue
            except UsageError as error:  # As for a configuration that is saved half-written.
                if self.is_first:
                    raise
                if self.wish is not None:
                    self.screen.line(("Error:", "bold red"), f" {error}")
                self._exit_code, self.wish, self.edited = ExitCode.USAGE, None, {}
                self.wait()
        return self._exit_code

    def _round(self) -> None:
        if self.wish is None:  # Past rounds are cycles, which Python would let pile up for long.
            gc.collect()
        self._server.forget(self.edited)
        round_ = _Round(self)
        if self.wish is not None:
            round_.start()
        round_.execute(round_.interruption, self._server)
        if round_.writer is None:  # It ended before there was anything to run.
            self.wait()
            return
        record, is_cut_short = round_.record, round_.interruption.signal == _AN_EDIT
        if self.is_first and round_.was_mistyped:
            round_.writer.withdraw()
            self._exit_code, self.wish = ExitCode.USAGE, Wish.QUIT
            return
        self.is_first = False
        round_.learn()
        file = round_.writer.finish()
        if is_cut_short:
            self.wish = round_.wish
            return
        if record.complete or not self.interruption.signal:
            self._exit_code = record.exit_code or 0
        self._report(record)
        show_ending(self.screen, record, file, round_.progress.is_quiet, shows_warnings=False)
        self.screen.line((_KEYS, "dim"))
        if round_.changes is not None:
            self.edits.also_watch(round_.changes.files_read())
        self.wish = Wish.CHANGED if self.edited else None

    def _report(self, record: Record) -> None:
        if self.request.report_json is not None:
            try:
                RecordCopy(self.request.report_json).finish(record, encode(record) + "\n")
            except OSError as error:
                warn(f"--report-json: cannot write {self.request.report_json} ({error.strerror}).")

    def take_edits(self) -> dict[str, bool]:
        news = self.edits.take()
        self.edited |= {
            path: stayed and self.edited.get(path, True) for path, stayed in news.items()
        }
        return news

    def wait(self) -> None:
        """For an edit, a key or a signal. It uses no time meanwhile."""
        with self._keys.one_by_one(), _woken_by_signals() as signalled:
            while self.wish is None and not self.interruption.signal:
                ready, _, _ = select.select(
                    [self.edits.woken, signalled, *self._keys.files], [], []
                )
                self.wish = self._keys.read() if 0 in ready else None
                if self.take_edits() and self.wish is None:
                    self.wish = Wish.CHANGED

    def announce(self) -> None:
        if self.is_first:
            return
        names = sorted(map(os.path.relpath, self.edited))
        more = f" and {len(names) - _NAMES_SHOWN:,} more" * (len(names) > _NAMES_SHOWN)
        self.screen.gap()
        if names:
            self.screen.field("Saved", ", ".join(names[:_NAMES_SHOWN]) + more)

    def close(self) -> None:
        self._server.close()
        self.edits.close()


@contextlib.contextmanager
def _woken_by_signals() -> Iterator[int]:
    woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    before = signal.set_wakeup_fd(wake)
    try:
        yield woken
    finally:
        signal.set_wakeup_fd(before)
        os.close(woken)
        os.close(wake)


class _Round(Run):
    def __init__(self, session: _Session) -> None:
        request = replace(session.request, usual_seed=session.seed)
        super().__init__(Command.RUN, request, session.screen)
        self._session = session
        self.plan = replace(self.plan, is_watched=True, stands_by=session.wish is None)
        self.interruption = Interruption(session.interruption.signal)
        self.wish: Wish | None = None
        #: What came before it was wanted.
        self._held: list[events.Event] = []

    def start(self) -> None:
        session = self._session
        self.begin_now()
        session.announce()
        self.wish, session.wish, session.edited = session.wish, None, {}
        self.writer = RecordWriter(self.record, self.state, None, warn)
        self.writer.start()
        if session.is_first:
            self.progress.open_with(lambda: None)
        for event in self._held:
            self.handle(event)

    def handle(self, event: events.Event) -> None:
        if self.writer is None:
            self._held.append(event)
        else:
            super().handle(event)

    def tick(self) -> None:
        session = self._session
        if self.writer is not None:
            super().tick()
            # Tests may write other files themselves, and would never get to their end.
            if any(path.endswith(SOURCES) for path in session.take_edits()):
                self.interruption.signal = _AN_EDIT
        self.interruption.signal = session.interruption.signal or self.interruption.signal

    def has_work_ahead(self) -> bool:
        """One that stands by must look at no file, since the edit is yet to come."""
        return self.writer is not None and super().has_work_ahead()

    def answer(self, question: events.Question) -> object:
        if isinstance(question, events.StandingBy):
            return self._when_wanted(question.loaded)
        if isinstance(question, events.Forecast | events.Recall) and self.wish is not Wish.CHANGED:
            return None
        if isinstance(question, events.Narrowing) and self.wish is not Wish.CHANGED:
            others = question.nodeids - self.plan.open_failures
            return dict.fromkeys(others if self.wish is Wish.FAILURES else (), LeftOut.FILTER)
        return super().answer(question)

    def _when_wanted(self, loaded: frozenset[str]) -> float:
        session = self._session
        session.wait()
        imported = set(map(os.path.realpath, loaded))
        is_sound = all(
            stayed and path.endswith(".py") and os.path.realpath(path) not in imported
            for path, stayed in session.edited.items()
        )
        if session.wish in (None, Wish.QUIT) or not is_sound:
            raise _Stale
        self.start()
        return self.plan.began
