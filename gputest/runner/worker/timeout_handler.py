"""A worker's part in a timeout: it fails the test where it stands, so that it can clean up."""

import atexit
import os
import signal
from typing import NoReturn

import pytest

from gputest.processes.signals import TIME_IS_UP
from gputest.runner.protocol import messages
from gputest.runner.protocol.link import Link


class Interrupting:
    def __init__(self, link: Link) -> None:
        """Made before any conftest is loaded, so that its exit handler runs after theirs."""
        self._link = link
        self.timed_out = False
        signal.signal(TIME_IS_UP, self._interrupt)
        atexit.register(self._exit_badly)

    def _interrupt(self, *_: object) -> NoReturn:
        __tracebackhide__ = True
        self.timed_out = True
        self._link.tell(messages.Unwinding())
        # No `except Exception` catches this, and pytest and unittest still tear down after it.
        pytest.fail("The test's time is up.")

    def _exit_badly(self) -> None:
        if self.timed_out:
            os._exit(1)  # The server then kills what the test has started.
