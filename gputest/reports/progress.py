"""A run as it goes: a live view on a terminal, and plain lines anywhere else."""

import time
from collections import Counter
from collections.abc import Callable, Hashable

from rich.console import Group
from rich.live import Live
from rich.text import Text

from gputest.quantities import format_duration
from gputest.records import events
from gputest.records.model import Outcome, Record, Result
from gputest.reports import summary
from gputest.reports.header import show_machine, show_selection, show_title
from gputest.reports.screen import Screen, styled
from gputest.reports.shared_errors import error_of

_REDRAW_EVERY = 0.1
_PLAIN_LINE_EVERY = 15.0
_BAR_WIDTH = 16
#: How long the title waits to hear whether pytest was told to be quiet.
_TITLE_PATIENCE = 5.0


class Progress:
    def __init__(
        self, screen: Screen, record: Record, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._screen = screen
        self._record = record
        self._clock = clock
        self._session: events.SessionStarted | None = None
        self._live: Live | None = None
        self._total = 0
        self._counts: Counter[Outcome] = Counter()
        #: What each worker is doing, and since when.
        self._doing: dict[str, tuple[str, float]] = {}
        self._first_test_at: float | None = None
        self._began = self._shown_at = clock()
        self._failures = 0
        self._errors: set[Hashable] = set()
        self._openings: list[Callable[[], None]] = []
        self._owes_the_machine = False

    @property
    def is_quiet(self) -> bool:
        return self._session is not None and self._session.verbosity < 0

    def open_with(self, after_title: Callable[[], None]) -> None:
        """The header is put off until it is known what belongs in it."""
        self._openings = [lambda: show_title(self._screen, self._record), after_title]
        self._owes_the_machine = True

    def show_title(self) -> None:
        openings, self._openings = self._openings, []
        for show in openings[self.is_quiet :]:
            show()

    def show_machine(self) -> None:
        if self._owes_the_machine and not self.is_quiet:
            show_machine(self._screen, self._record)
        self._owes_the_machine = False

    def handle(self, event: events.Event) -> None:
        screen = self._screen
        if isinstance(event, events.SessionStarted):
            self._session = event
        if isinstance(event, events.SessionStarted | events.ProblemFound | events.RunStopped):
            self.show_title()
        match event:
            case events.TestStarted(worker, nodeid):
                self._doing[worker] = nodeid, self._clock()
                self._first_test_at = self._first_test_at or self._clock()
            case events.TestFinished(result):
                self._finished(result)
            case events.SessionStarted():
                if screen.console.is_interactive and not (event.interactive or event.list_only):
                    self._live = Live(console=screen.console, auto_refresh=False, transient=True)
                    self._live.start()
            case events.TestsSelected(tests) if self._session and not self._session.list_only:
                self._total, self._counts, self._first_test_at = len(tests), Counter(), None
                self.show_machine()
                if not self.is_quiet:
                    show_selection(screen, self._record, self._session.workers)
                    screen.line()
            case events.WorkerStarted(worker):
                self._doing[worker] = "collecting", self._clock()
            case events.WorkerEnded(worker):
                self._doing.pop(worker, None)
            case events.TestRunsLong(worker, nodeid, seconds, limit):
                ending = f"its limit is {format_duration(limit)}" if limit else "it has no limit"
                elapsed = f"is still running after {format_duration(seconds)}"
                screen.line(("SLOW", "yellow"), f" {nodeid} {elapsed} on {worker}; {ending}")
            case events.TestRetried(result, alone):
                how = "alone on the GPU" if alone else "in a fresh process"
                screen.line(("RETRY", "yellow"), f" {result.nodeid} {how}: {result.headline}")
            case events.ProblemFound(problem):
                summary.show_problem(screen, problem)
            case events.PluginsPrinted(text):
                screen.line(text, whole=True)

    def _finished(self, result: Result) -> None:
        self._counts[result.outcome] += 1
        if result.outcome.is_bad and (
            self._record.options.each_failure or error_of(result) not in self._errors
        ):
            self._errors.add(error_of(result))
            self._failures += 1
            is_left_to_pytest = self._session and self._session.pytest_shows_failures
            in_full = self._failures <= summary.FAILURES_IN_FULL and not is_left_to_pytest
            summary.show_result(self._screen, result, in_full)
        elif self._session and self._session.verbosity > 0:
            summary.show_result(self._screen, result)

    def tick(self) -> None:
        waited = self._clock() - self._shown_at
        if waited >= _TITLE_PATIENCE:
            self.show_title()
        if self._live is not None and waited >= _REDRAW_EVERY:
            self._live.update(self.view(), refresh=True)
        elif waited < _PLAIN_LINE_EVERY or self._session is None:
            return
        elif self._total and not self._session.interactive and self._session.verbosity >= 0:
            self._screen.line(*self._status())
        self._shown_at = self._clock()

    def close(self) -> None:
        if self._live is not None:
            self._live.stop()
            self._live = None

    def _status(self) -> list[str | tuple[str, str]]:
        done, total = self._counts.total(), self._total
        if budget := self._record.options.budget:
            rest = format_duration(round(max(0.0, budget - (self._clock() - self._began))))
            return [
                f"[{done:,}] ",
                *summary.counts_of(self._counts),
                f"; {rest} of the budget left",
            ]
        parts = [f"[{done:,}/{total:,}] ", *summary.counts_of(self._counts)]
        if self._first_test_at is not None and 0 < done < total:
            left = (self._clock() - self._first_test_at) / done * (total - done)
            parts.append(f"; about {format_duration(round(left) or 1)} left")
        return parts

    def view(self) -> Group:
        size, now = self._screen.console.size, self._clock()
        filled = _BAR_WIDTH * self._counts.total() // max(1, self._total)
        if budget := self._record.options.budget:
            filled = min(_BAR_WIDTH, int(_BAR_WIDTH * (now - self._began) / budget))
        bar = ("#" * filled, "green"), ("-" * (_BAR_WIDTH - filled) + " ", "dim")
        rows = [styled(*bar, *self._status()) if self._total else Text("Collecting")]
        longest_first = sorted(self._doing.items(), key=lambda each: each[1][1])
        for worker, (what, since) in sorted(longest_first[: max(1, size.height // 2)]):
            start = f"{worker:<5}{format_duration(int(now - since)):>11}  "
            room = max(8, size.width - len(start) - 1)
            # The end of a node id says more than its start.
            rows.append(
                styled((start, "dim"), what if len(what) <= room else f"...{what[3 - room :]}")
            )
        for row in rows:
            row.truncate(size.width - 1)
        return Group(*rows)
