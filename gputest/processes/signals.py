"""The signals that the command takes, and those that it has its workers sent."""

import contextlib
import signal
from collections.abc import Iterator
from dataclasses import dataclass

#: Real-time, because tests use SIGUSR1, SIGUSR2, SIGALRM and SIGINT themselves.
DUMP_STACK = signal.SIGRTMIN + 7
#: Fails the test under way.
TIME_IS_UP = signal.SIGRTMIN + 8


@dataclass
class Interruption:
    signal: str | None = None


@contextlib.contextmanager
def noting_signals() -> Iterator[Interruption]:
    interruption = Interruption()

    def note(number: int, _: object) -> None:
        interruption.signal = signal.Signals(number).name

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # As it is under nohup.
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield interruption
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
