"""One worker's time limit, enforced from outside: ask for its stack, interrupt, and then kill."""

import signal
from collections.abc import Callable
from dataclasses import dataclass, field

from gputest.processes.signals import DUMP_STACK, TIME_IS_UP
from gputest.quantities import format_duration
from gputest.records.model import Cause

_STACK_WAIT = 0.3
#: A test in native code cannot answer until that call returns.
_ANSWER_WAIT = 3.0
_INTERRUPT_GRACE = 2.0
#: A process stuck in the driver can outlast even SIGKILL.
_KILL_WAIT = 30.0


@dataclass
class Watchdog:
    send_signal: Callable[[int], None]
    #: Why the worker is being killed, once it is.
    sentence: tuple[Cause, str] | None = None
    #: Whether it was asked to drop its work, so that its end is nobody's fault.
    interrupted: bool = False
    _limit: float = 0.0
    _since: float = 0.0
    _signals_due: list[tuple[float, int]] = field(default_factory=list)
    _killed_at: float | None = None

    def allow(self, limit: float, now: float) -> None:
        """Starts a new limit, where 0 is none."""
        self._limit, self._since = limit, now

    def condemn(self, cause: Cause, what: str, now: float) -> None:
        if self.sentence is None:
            self.sentence = cause, what
            self._signals_due = [(now, DUMP_STACK), (now + _STACK_WAIT, signal.SIGKILL)]

    def end_test(self, cause: Cause, what: str, now: float) -> None:
        """Condemns it, but first lets the test under way clean up, if it answers."""
        if self.sentence is None:
            self.sentence = cause, what
            self._signals_due = [
                (now, DUMP_STACK),
                (now + _STACK_WAIT, TIME_IS_UP),
                (now + _ANSWER_WAIT, signal.SIGKILL),
            ]

    def kill_by(self, deadline: float) -> None:
        """Moves the end of a condemned worker."""
        self._signals_due = [(deadline, signal.SIGKILL)]

    def interrupt(self, at: float) -> None:
        """Lets it tear its fixtures down, if it is in a state to."""
        if self.sentence is None:
            self._signals_due = [(at, signal.SIGINT), (at + _INTERRUPT_GRACE, signal.SIGKILL)]

    def kill(self, at: float) -> None:
        self._signals_due.append((at, signal.SIGKILL))

    def spare(self) -> None:
        """It has left its test, and may end in its own time."""
        if self.sentence is None:
            self._signals_due = []

    def is_unkillable(self, now: float) -> bool:
        return self._killed_at is not None and now - self._killed_at > _KILL_WAIT

    def tick(self, now: float, in_a_test: bool) -> None:
        if self._limit and now - self._since > self._limit:
            end = self.end_test if in_a_test else self.condemn
            end(Cause.TIMEOUT, f"timed out after {format_duration(self._limit)}", now)
        for due in [due for due in self._signals_due if due[0] <= now]:
            self._signals_due.remove(due)
            self.interrupted |= self.sentence is None
            self.send_signal(due[1])
            if due[1] == signal.SIGKILL and self._killed_at is None:
                self._killed_at = now
