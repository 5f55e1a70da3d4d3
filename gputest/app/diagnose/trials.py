"""Runs several small runs at once, each in processes of its own. They leave no record."""

import io
import multiprocessing
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from gputest.app.request import Request
from gputest.app.run import Run
from gputest.debug import swallow
from gputest.errors import UsageError
from gputest.processes import tree
from gputest.processes.signals import Interruption, noting_signals
from gputest.records.events import TestsSelected
from gputest.records.model import Command, Record
from gputest.reports.screen import Screen

_TICK = 0.1


@dataclass(frozen=True)
class Trial:
    """Either may be None, if it ended early."""

    record: Record | None = None
    selection: TestsSelected | None = None
    #: Why it could not start.
    refusal: str | None = None


class Trials:
    def __init__(
        self, deadline: float, interruption: Interruption, log_dir: Path, tick: Callable[[], None]
    ) -> None:
        self._deadline = deadline
        self._interruption = interruption
        self._log_dir = log_dir
        self._tick = tick
        self.at_once = 1

    @property
    def must_stop(self) -> bool:
        return bool(self._interruption.signal) or time.monotonic() >= self._deadline

    def run(self, requests: Sequence[Request], command: Command = Command.DIAGNOSE) -> list[Trial]:
        """When time is up, those under way are interrupted and tell what they have."""
        trials = [Trial()] * len(requests)
        waiting = list(enumerate(requests))
        live: dict[Connection, tuple[int, BaseProcess]] = {}
        stopping = False
        while live or (waiting and not self.must_stop):
            while waiting and len(live) < self.at_once and not self.must_stop:
                at, request = waiting.pop(0)
                line, process = self._start(command, request)
                live[line] = at, process
            if self.must_stop and not stopping:
                stopping = True
                for _, process in live.values():
                    process.terminate()
            ready = wait(list(live), _TICK)
            for line in [each for each in live if each in ready]:
                at, process = live.pop(line)
                with line, swallow(EOFError, OSError):
                    trials[at] = line.recv()
                process.join()
            self._tick()
        return trials

    def _start(self, command: Command, request: Request) -> tuple[Connection, BaseProcess]:
        ours, theirs = multiprocessing.Pipe(duplex=False)
        # A supervisor ends all its descendants, so each needs a process to itself.
        process = multiprocessing.get_context("fork").Process(
            target=_carry_out, args=(command, request, self._log_dir, theirs)
        )
        with theirs:
            process.start()
        return ours, process


def _carry_out(command: Command, request: Request, log_dir: Path, line: Connection) -> None:
    tree.die_with_parent()
    with (
        noting_signals() as interruption,
        tempfile.TemporaryDirectory(prefix="gputest-trial-", ignore_cleanup_errors=True) as own,
    ):
        # pytest empties its base folder on starting, so trials must not share one.
        request = replace(request, pytest_args=(*request.pytest_args, f"--basetemp={own}/tmp"))
        try:
            run = Run(command, request, Screen(io.StringIO()))
            run.plan = replace(run.plan, log_dir=log_dir)
            run.execute(interruption)
        except UsageError as error:
            line.send(Trial(refusal=str(error)))
        else:
            line.send(Trial(run.record, run.builder.selection))
