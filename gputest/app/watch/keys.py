"""The keys that are pressed while `watch` waits."""

import contextlib
import os
import termios
import tty
from collections.abc import Iterator
from enum import Enum

from gputest.debug import swallow


class Wish(Enum):
    CHANGED = "\n"
    ALL = "a"
    FAILURES = "f"
    QUIT = "q"


class Keys:
    def __init__(self) -> None:
        self._has_ended = False

    @property
    def files(self) -> list[int]:
        """To wait on. A job in the background would be stopped for reading its terminal."""
        with swallow(OSError):
            os.fstat(0)
            if not (self._has_ended or (os.isatty(0) and os.tcgetpgrp(0) != os.getpgrp())):
                return [0]
        return []

    @contextlib.contextmanager
    def one_by_one(self) -> Iterator[None]:
        """Only while no test runs, since one may want the terminal."""
        before = termios.tcgetattr(0) if self.files and os.isatty(0) else None
        if before is not None:
            tty.setcbreak(0, termios.TCSANOW)
        try:
            yield
        finally:
            if before is not None:
                with swallow(termios.error):
                    termios.tcsetattr(0, termios.TCSANOW, before)

    def read(self) -> Wish | None:
        typed = b""
        with swallow(OSError):
            typed = os.read(0, 256)
        self._has_ended = not typed
        pressed = typed.decode(errors="replace").lower().replace("\r", "\n")
        return next((wish for wish in reversed(Wish) if wish.value in pressed), None)
