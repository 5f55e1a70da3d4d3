"""A server that outlives a run, for `watch` and `--stress`. It preloads once, and forks often."""

import os
import signal
import socket
import sys
import time
import warnings
from collections.abc import Collection
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, Pipe

from gputest.changes.places import package_folders
from gputest.debug import swallow
from gputest.plan import Plan
from gputest.processes import tree
from gputest.processes.output import anonymous_file
from gputest.processes.signals import Interruption
from gputest.runner.server.interpreter import Handover, ServerProcess, environment_for

_TICK = 0.05
_FILES = 4


@dataclass(frozen=True)
class Standing:
    #: The files of all that it has imported.
    loaded: frozenset[str]


def fork_for_each_run(lifeline: Connection, first: Handover) -> tuple[Connection, Handover]:
    """In the server. It returns in each fork, with that run's lifeline and handover."""
    files = (getattr(each, "__dict__", {}).get("__file__") for each in list(sys.modules.values()))
    lifeline.send(Standing(frozenset(each for each in files if isinstance(each, str))))
    os.close(first.events)
    os.close(first.stack)
    tree.adopt_orphans()
    while True:
        try:
            plan = lifeline.recv()
            with socket.socket(fileno=os.dup(lifeline.fileno())) as stream:
                _, given, _, _ = socket.recv_fds(stream, 1, _FILES)
        except (EOFError, OSError):
            sys.exit()
        with swallow(ChildProcessError):  # Until now, the command could still signal it.
            os.waitpid(-1, os.WNOHANG)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # For the threads of NumPy's BLAS.
            child = os.fork()
        own_lifeline, events, stack, log = given
        if not child:
            tree.die_with_parent()
            lifeline.close()
            os.dup2(log, 1)
            os.dup2(log, 2)
            os.close(log)
            return Connection(own_lifeline), replace(first, plan=plan, events=events, stack=stack)
        for file in given:
            os.close(file)
        lifeline.send(child)
        ended = os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
        tree.kill_descendants(sparing=[child])
        assert ended is not None
        lifeline.send(ended.si_status * (1 if ended.si_code == os.CLD_EXITED else -1))


class _Fork:
    """As much of `subprocess.Popen` as the supervisor uses."""

    def __init__(self, line: Connection) -> None:
        self._line = line
        self._pid: int = line.recv()
        self._status: int | None = None

    def kill(self) -> None:
        # The standing server leaves it unreaped, so its id is still its own.
        if self._status is None and not self._line.poll():
            with swallow(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)

    def wait(self, patience: float | None = None) -> int:
        if self._status is None:
            if not self._line.poll(patience):
                self.kill()
            self._status = -signal.SIGKILL
            with swallow(EOFError, OSError):
                self._status = self._line.recv()
        return self._status


class Round:
    """One run's fork of the standing server, in the place of a `ServerProcess`."""

    def __init__(self, line: Connection, plan: Plan) -> None:
        self.log, self.stack = anonymous_file(), anonymous_file()
        (self.lifeline, far_lifeline), (self.events, far_events) = Pipe(), Pipe()
        with far_lifeline, far_events, socket.socket(fileno=os.dup(line.fileno())) as stream:
            line.send(plan)
            files = [far_lifeline.fileno(), far_events.fileno(), self.stack, self.log]
            socket.send_fds(stream, [b"."], files)
        self.process = _Fork(line)

    def close(self, patience: float) -> None:
        self.lifeline.close()
        self.events.close()
        self.process.wait(patience)
        os.close(self.log)
        os.close(self.stack)


def _what_it_is_for(plan: Plan) -> object:
    """All that is settled before a fork."""
    installed = [os.stat(folder).st_mtime_ns for folder in package_folders()]
    machine = plan.machine
    stand_ins = machine.mode, machine.archs, machine.pretends, plan.interpret_budget
    return stand_ins, plan.preload, plan.sanitize, dict(plan.variables), dict(os.environ), installed


class StandingServer:
    """The command's end."""

    def __init__(self) -> None:
        self._server: ServerProcess | None = None
        self._purpose: object = None
        self._loaded: frozenset[str] = frozenset()
        self._not_ours = tree.descendants(os.getpid())

    def round_for(self, plan: Plan, interruption: Interruption) -> Round | None:
        """None if it cannot serve. A server of the usual kind then finds out why."""
        purpose = _what_it_is_for(plan)
        if purpose != self._purpose or (self._server and self._server.process.poll() is not None):
            self.close()
            self._purpose = purpose
            self._start(plan, interruption)
        with swallow(EOFError, OSError):
            return Round(self._server.lifeline, plan) if self._server else None
        self.close()
        return None

    def _start(self, plan: Plan, interruption: Interruption) -> None:
        server, answer = ServerProcess(environment_for(plan)).hand_over(plan, stays=True), None
        deadline = time.monotonic() + (plan.timeouts.collect or float("inf"))
        while not (
            server.lifeline.poll(_TICK) or interruption.signal or time.monotonic() > deadline
        ):
            pass
        with swallow(EOFError, OSError):
            answer = server.lifeline.recv() if server.lifeline.poll() else None
        if isinstance(answer, Standing):
            self._server, self._loaded = server, answer.loaded
        else:
            server.close(patience=0)
            self._purpose = None if interruption.signal else self._purpose

    def forget(self, edited: Collection[str]) -> None:
        """It must never fork with one of these as it was."""
        if not self._loaded.isdisjoint(edited) or (edited and self._server is None):
            self.close()

    def close(self) -> None:
        if self._server is not None:
            self._server.close(patience=0)
            tree.kill_descendants(sparing=self._not_ours)  # And reaps them.
        self._server, self._purpose, self._loaded = None, None, frozenset()
