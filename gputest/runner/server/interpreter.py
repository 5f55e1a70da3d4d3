"""Starts the fork server's interpreter."""

import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from multiprocessing.connection import Pipe
from typing import TYPE_CHECKING

from gputest.debug import log_swallowed, swallow
from gputest.processes.output import anonymous_file

if TYPE_CHECKING:  # A head start does not wait for this import.
    from gputest.plan import Plan

_ENTRY = "gputest.runner.entry:serve"


def interpreter_command(entry: str, file: int) -> list[str]:
    """Calls `module:function` with a file descriptor, in a new interpreter with our `sys.path`."""
    module, function = entry.split(":")
    code = (
        "import sys; sys.path[:] = sys.argv[2:]; "
        f"from {module} import {function}; {function}(int(sys.argv[1]))"
    )
    return [sys.executable, "-c", code, str(file), *sys.path]


@dataclass(frozen=True)
class Handover:
    """The server's first message. The numbers are files that it has inherited."""

    plan: "Plan"
    events: int
    stack: int
    terminal: tuple[int, ...]
    #: It only preloads, and then forks a server for each run.
    stays: bool = False


def environment_with(variables: Mapping[str, str], hides_gpus: bool) -> dict[str, str]:
    return {**os.environ, **variables, **({"CUDA_VISIBLE_DEVICES": ""} if hides_gpus else {})}


def environment_for(plan: "Plan") -> dict[str, str]:
    return environment_with(plan.variables, plan.machine.pretends)


class ServerProcess:
    """It imports gputest, and then waits for a plan."""

    def __init__(self, environment: dict[str, str]) -> None:
        self.environment, self.is_waiting = environment, True
        self.log, self.stack = anonymous_file(), anonymous_file()
        self.lifeline, far_lifeline = Pipe()
        self.events, far_events = Pipe()
        terminal = tuple(map(_copy_of, range(3)))
        self._its_files = far_events.fileno(), self.stack, terminal
        self.process = subprocess.Popen(
            interpreter_command(_ENTRY, far_lifeline.fileno()),
            stdin=subprocess.DEVNULL,
            stdout=self.log,
            stderr=self.log,
            env=environment,
            pass_fds=(far_lifeline.fileno(), far_events.fileno(), self.stack, *terminal),
            start_new_session=True,
        )
        far_lifeline.close()
        far_events.close()
        for file in terminal:
            os.close(file)

    def hand_over(self, plan: "Plan", stays: bool = False) -> "ServerProcess":
        self.is_waiting = False
        with swallow(OSError):  # Its end is noticed where we listen.
            self.lifeline.send(Handover(plan, *self._its_files, stays))
        return self

    def close(self, patience: float) -> None:
        self.is_waiting = False
        self.lifeline.close()
        self.events.close()
        try:
            self.process.wait(patience)
        except subprocess.TimeoutExpired:
            log_swallowed()
            self.process.kill()
            self.process.wait()
        os.close(self.log)
        os.close(self.stack)


def _copy_of(stream: int) -> int:
    try:
        return os.dup(stream)
    except OSError:  # The command was started with it closed.
        log_swallowed()
        return os.open(os.devnull, os.O_RDWR)
