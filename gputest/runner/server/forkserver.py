"""The parent of the controller and of every worker. It starts them, reaps them, and ends them.

It runs no test code and has no thread, so it can always fork, and it outlives a killed command
for just long enough to kill everything below it.
"""

import atexit
import contextlib
import os
import select
import shutil
import signal
import socket
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from typing import NoReturn

from gputest.debug import log, log_swallowed, swallow
from gputest.processes import tree
from gputest.runner.protocol.messages import Order

CONTROLLER = "controller"
_MAX_FILES = 8
#: Its place among a worker's files, after the two sockets.
_LOG_FILE = 2


@dataclass(frozen=True)
class Start:
    order: Order
    environment: dict[str, str]
    folder: str
    interactive: bool


@dataclass(frozen=True)
class Signal:
    """SIGKILL also goes to all that the process has started."""

    name: str
    number: int


@dataclass(frozen=True)
class Exited:
    name: str
    #: The exit code, or the signal's number negated.
    status: int


@dataclass(frozen=True)
class Serving:
    pass


@dataclass(frozen=True)
class CannotFork:
    """From the server, or from the controller before its session has started."""

    reason: str


@dataclass(frozen=True)
class BeController:
    server: "ServerClient"


@dataclass(frozen=True)
class BeWorker:
    start: Start
    files: list[int]


class ServerClient:
    """The controller's end."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def start(self, start: Start, files: list[int]) -> None:
        with _ending_with_the_server():
            self._connection.send(start)
            with _as_socket(self._connection) as stream:
                socket.send_fds(stream, [b"."], files)

    def signal(self, name: str, number: int) -> None:
        with _ending_with_the_server():
            self._connection.send(Signal(name, number))

    def fileno(self) -> int:
        return self._connection.fileno()

    def next_exit(self) -> Exited:
        with _ending_with_the_server():
            exited: Exited = self._connection.recv()
        return exited


@contextlib.contextmanager
def _ending_with_the_server() -> Iterator[None]:
    """A dying server's sockets close a moment before its children are killed."""
    try:
        yield
    except (EOFError, ConnectionError):
        log_swallowed()
        os._exit(1)  # The command reports the server's end.


def _as_socket(connection: Connection) -> socket.socket:
    stream = socket.socket(fileno=os.dup(connection.fileno()))
    stream.setblocking(True)  # A suite may have set a default timeout.
    return stream


class ForkServer:
    def __init__(self, lifeline: Connection, scratch: str | None) -> None:
        self._lifeline = lifeline
        self._scratch = scratch
        self._requests, self._controller_end = Pipe()
        self._woken, self._wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._names: dict[int, str] = {}
        self._groups: dict[int, int] = {}

    def fork_controller(self) -> BeController | None:
        """Returns a role in the child only."""
        tree.adopt_orphans()
        signal.set_wakeup_fd(self._wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: self._shut_down())
        tree.die_with_parent(0)
        self._lifeline.send(Serving())
        if self._fork(CONTROLLER):
            return BeController(ServerClient(self._controller_end))
        self._controller_end.close()
        return None

    def serve(self) -> BeWorker:
        """Returns in each worker, and never in the server."""
        poller = select.poll()
        for file in (self._lifeline.fileno(), self._requests.fileno(), self._woken):
            poller.register(file, select.POLLIN)
        while True:
            for file, _ in poller.poll():
                if file == self._woken:
                    os.read(self._woken, 4096)
                    self._reap()
                    continue
                from_command = file == self._lifeline.fileno()
                try:
                    request = (self._lifeline if from_command else self._requests).recv()
                except (EOFError, OSError):
                    log_swallowed()
                    if from_command:
                        self._shut_down()
                    poller.unregister(file)
                    continue
                if isinstance(request, Signal):
                    self._signal(request)
                elif role := self._start(request):
                    return role

    def _start(self, start: Start) -> BeWorker | None:
        with _as_socket(self._requests) as stream:
            _, files, _, _ = socket.recv_fds(stream, 1, _MAX_FILES)
        try:
            if self._fork(start.order.name):
                return BeWorker(start, files)
        except OSError as error:
            os.write(files[_LOG_FILE], f"The worker could not be forked: {error}\n".encode())
            self._requests.send(Exited(start.order.name, 1))
        for file in files:
            os.close(file)
        return None

    def _fork(self, name: str) -> bool:
        sys.stdout.flush()
        sys.stderr.flush()
        stopping = {signal.SIGINT, signal.SIGTERM}
        group = tree.new_group()
        signal.pthread_sigmask(signal.SIG_BLOCK, stopping)  # Until the child has its own handlers.
        try:
            with warnings.catch_warnings():
                # NumPy's BLAS has threads, and sees to them at a fork.
                warnings.simplefilter("ignore", DeprecationWarning)
                pid = os.fork()
            # Both do it, so that it is done before either goes on.
            with swallow(OSError):
                os.setpgid(pid, group)
            if pid:
                self._names[pid], self._groups[pid] = name, group
                log.debug("forked %s as %d", name, pid)
            else:
                self._leave_the_server()
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, stopping)
        return not pid

    def _leave_the_server(self) -> None:
        tree.die_with_parent()
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        self._lifeline.close()
        self._requests.close()
        os.close(self._woken)
        os.close(self._wake)

    def _signal(self, request: Signal) -> None:
        log.debug("sending signal %d to %s", request.number, request.name)
        for pid, name in self._names.items():
            if name == request.name and request.number == signal.SIGKILL:
                tree.kill_child_and_its_own(pid, self._groups[pid])
            elif name == request.name:
                os.kill(pid, request.number)

    def _reap(self) -> None:
        with swallow(ChildProcessError):
            while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                name, group = self._names.pop(ended.si_pid, None), self._groups.pop(ended.si_pid, 0)
                # What a sound worker started may be serving the others, and lives to the end.
                if name is not None and ended.si_status != 0:
                    tree.kill_child_and_its_own(ended.si_pid, group)
                status = os.waitstatus_to_exitcode(os.waitpid(ended.si_pid, 0)[1])
                if name is not None:
                    log.debug("%s %s", name, tree.describe_exit(status))
                    listener = self._lifeline if name == CONTROLLER else self._requests
                    with swallow(OSError):
                        listener.send(Exited(name, status))

    def _shut_down(self) -> NoReturn:
        tree.kill_descendants()
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)
        # The libraries remove their temporary files; unloading them would only take time.
        atexit._run_exitfuncs()
        os._exit(0)
