"""The command's side of a run: it starts the fork server, listens, and always cleans up.

No test code runs in this process, so it can report whatever becomes of the others.
"""

import contextlib
import os
import time
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, wait
from typing import Protocol

from gputest.debug import log_swallowed, swallow
from gputest.errors import ExitCode
from gputest.plan import Plan
from gputest.processes import output, tree
from gputest.processes.signals import DUMP_STACK, Interruption
from gputest.quantities import format_duration
from gputest.records import events
from gputest.records.model import Problem, ProblemKind
from gputest.runner import open_files
from gputest.runner.clock import WatchClock
from gputest.runner.server import forkserver
from gputest.runner.server.interpreter import ServerProcess, environment_for
from gputest.runner.server.standing import Round, StandingServer

_TICK = 0.1
#: How long the controller has to wind up after a signal.
_SIGNAL_GRACE = 3.2
_STACK_WAIT = 0.5


class Listener(Protocol):
    def handle(self, event: events.Event) -> None: ...

    def answer(self, question: events.Question) -> object: ...

    def tick(self) -> None: ...

    def has_work_ahead(self) -> bool: ...

    def work_ahead(self) -> None:
        """Called only while no event waits, since workers stall behind unread ones."""


@dataclass(frozen=True)
class NoSession:
    """pytest ended before it ran anything, as it does for `--markers` or a wrong option."""

    exit_code: int
    output: str


def supervise(
    plan: Plan,
    listener: Listener,
    interruption: Interruption,
    standing: StandingServer | None = None,
    early: ServerProcess | None = None,
) -> NoSession | None:
    open_files.check_limit()
    tree.adopt_orphans()
    round_ = standing.round_for(plan, interruption) if standing else None
    environment = environment_for(plan)
    if early and early.is_waiting and early.environment != environment:
        early.close(patience=0)
    early = early if early and early.is_waiting else None
    not_ours = tree.descendants(os.getpid(), sparing=[early.process.pid] if early else ())
    try:
        started = round_ or (early or ServerProcess(environment)).hand_over(plan)
        with contextlib.closing(_Server(plan, started, listener, interruption)) as server:
            reason = server.why_it_cannot_fork()
            if reason is None:
                ending = server.follow()
                if not isinstance(ending, forkserver.CannotFork):
                    return ending
                reason = ending.reason
        if not plan.preload:
            _report(listener, ProblemKind.BUG, f"The fork server did not start: {reason}")
            return None
        listener.handle(events.Noted(f"Workers started cold, because {reason}."))
        cold = replace(plan, preload=(), start_method="spawn", stands_by=False)
        return supervise(cold, listener, interruption)
    finally:
        tree.kill_descendants(sparing=not_ours)


def _report(listener: Listener, kind: ProblemKind, message: str) -> None:
    listener.handle(events.ProblemFound(Problem(kind, message.strip())))


class _Server:
    def __init__(
        self,
        plan: Plan,
        started: ServerProcess | Round,
        listener: Listener,
        interruption: Interruption,
    ) -> None:
        self._limit = plan.timeouts.collect
        self._listener = listener
        self._interruption = interruption
        self._clock = WatchClock()
        self._session_started = self._session_ended = False
        self._exit_code = 0
        self._cannot_fork: forkserver.CannotFork | None = None
        self._started = started
        self._process, self._log, self._stack = started.process, started.log, started.stack
        self._lifeline, self._events = started.lifeline, started.events

    def why_it_cannot_fork(self) -> str | None:
        while not self._lifeline.poll(_TICK) and not self._interruption.signal:
            if self._listener.has_work_ahead():
                self._listener.work_ahead()
            self._listener.tick()
            if self._limit and self._clock() > self._limit:
                self._process.kill()
                return f"preloading took more than {format_duration(self._limit)}"
        if self._interruption.signal:
            self._process.kill()
            return None
        match _receive(self._lifeline):
            case forkserver.Serving():
                return None
            case forkserver.CannotFork(reason):
                return reason
        ending = tree.describe_exit(self._process.wait())
        return f"the server {ending} while preloading\n{output.read_clipped(self._log)}".strip()

    def follow(self) -> NoSession | forkserver.CannotFork | None:
        heard = self._clock()
        give_up_at = None
        sources = [self._events, self._lifeline]
        while give_up_at is None or time.monotonic() < give_up_at:
            if self._interruption.signal and give_up_at is None:
                reason = f"Interrupted by {self._interruption.signal}."
                self._listener.handle(events.RunStopped(reason, ExitCode.INTERRUPTED))
                _send(self._events, reason)
                give_up_at = time.monotonic() + _SIGNAL_GRACE * self._session_started
            has_work = self._listener.has_work_ahead()
            ready = wait(sources, 0 if has_work else _TICK)
            if self._events in ready:
                heard = self._clock()
                if not self._pass_events_on():
                    sources.remove(self._events)
            elif ready:
                if self._events.poll() and self._pass_events_on():
                    continue  # Its last words come before the news of its end.
                if self._cannot_fork and not give_up_at:
                    return self._cannot_fork
                return None if give_up_at else self._ended(_receive(self._lifeline))
            elif self._limit and self._clock() - heard > self._limit:
                self._hung()
                return None
            elif has_work:
                self._listener.work_ahead()
            self._listener.tick()
        return None

    def _pass_events_on(self) -> bool:
        batch = _receive(self._events)
        if isinstance(batch, forkserver.CannotFork):
            self._cannot_fork = batch
        if not isinstance(batch, list):
            return False
        for event in batch:
            self._session_started |= isinstance(event, events.SessionStarted)
            self._session_ended |= isinstance(event, events.SessionEnded)
            if isinstance(event, events.SessionEnded) and not self._session_started:
                self._exit_code = event.pytest_exit_code
            elif isinstance(event, events.Question):
                _send(self._events, self._listener.answer(event))
            else:
                self._listener.handle(event)
        return True

    def _ended(self, news: object) -> NoSession | None:
        if not isinstance(news, forkserver.Exited):
            self._lost(f"The fork server {tree.describe_exit(self._process.wait())}")
        elif news.status or not self._session_ended:
            self._lost(f"pytest's controller {tree.describe_exit(news.status)}")
        elif not self._session_started:
            size = os.fstat(self._log).st_size
            return NoSession(self._exit_code, os.pread(self._log, size, 0).decode(errors="replace"))
        return None

    def _hung(self) -> None:
        _send(self._lifeline, forkserver.Signal(forkserver.CONTROLLER, DUMP_STACK))
        time.sleep(_STACK_WAIT)
        self._lost(f"pytest's controller timed out after {format_duration(self._limit)}")

    def _lost(self, what: str) -> None:
        stack = output.without_runner_frames(output.read_clipped(self._stack))
        if self._session_started:
            printed = output.section("Its output", output.read_clipped(self._log))
            _report(self._listener, ProblemKind.WORKER, f"{what}.\n\n{stack}\n\n{printed}")
            if not self._session_ended:
                self._listener.handle(events.RunStopped(f"{what}."))
        else:
            message = f"{what} while loading conftests and plugins.\n\n{stack}\n\n"
            _report(
                self._listener, ProblemKind.COLLECTION, message + output.read_clipped(self._log)
            )
            self._listener.handle(events.RunStopped("pytest did not start.", ExitCode.INTERRUPTED))

    def close(self) -> None:
        self._started.close(patience=1.0)


def _send(connection: Connection, message: object) -> None:
    with swallow(OSError):  # Its end is noticed where we listen.
        connection.send(message)


def _receive(connection: Connection) -> object:
    try:
        return connection.recv()
    except (EOFError, OSError):
        log_swallowed()
        return None
