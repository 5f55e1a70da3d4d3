"""The controller's workers as processes: forked by the server, and connected as xdist nodes."""

import os
import selectors
import socket
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from multiprocessing.connection import Connection
from typing import Any

import pytest

from gputest.debug import log_swallowed, swallow
from gputest.plan import Plan
from gputest.private import xdist_names
from gputest.runner.controller.sanitizer_account import Account
from gputest.runner.protocol import link, messages
from gputest.runner.protocol.files import Remains, WorkerFiles
from gputest.runner.server import forkserver

#: A worker's message with its name, a worker's exit, or the command's reason to stop.
News = tuple[str, messages.FromWorker] | forkserver.Exited | str


@dataclass
class _Process:
    name: str
    #: execnet's, which starts the worker and is there for plugins.
    gateway: socket.socket
    stream: socket.socket
    reader: link.Reader
    files: WorkerFiles
    sanitizer: Account | None = None
    node: Any = None
    ready: bool = False
    audible: bool = True


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    pair = socket.socketpair()
    for end in pair:
        end.setblocking(True)  # A conftest may have set a default timeout.
    return pair


class NodeWorkers:
    def __init__(
        self,
        config: pytest.Config,
        plan: Plan,
        server: forkserver.ServerClient,
        command: Connection,
        count: int,
        interactive: bool,
    ) -> None:
        self._config = config
        self._plan = plan
        self._server = server
        self._command = command
        self._interactive = interactive
        self._nodes = xdist_names.Nodes(config, count)
        self._processes: dict[str, _Process] = {}
        self._selector = selectors.DefaultSelector()
        for source in (server, command):
            self._selector.register(source, selectors.EVENT_READ)

    def start(self, order: messages.Order) -> None:
        spec = self._nodes.spec_for(order.name)
        devices = self._plan.machine.devices
        own = [devices.gpus[index] for index in order.gpus]
        environment = os.environ | devices.variables_for(own) | spec.env
        (gateway, far_gateway), (stream, far_stream) = _socket_pair(), _socket_pair()
        process = _Process(order.name, gateway, stream, link.Reader(stream), WorkerFiles.create())
        process.sanitizer = Account() if self._plan.sanitize else None
        self._processes[order.name] = process
        self._selector.register(stream, selectors.EVENT_READ, process)
        folder = str(self._config.invocation_params.dir)
        with far_gateway, far_stream:
            files = [far_gateway.fileno(), far_stream.fileno(), *astuple(process.files)]
            files += [process.sanitizer.log] if process.sanitizer else []
            self._server.start(
                forkserver.Start(order, environment, folder, self._interactive), files
            )
            # Its ends stay open here until then, so a worker that has died at once is no error.
            process.node = self._nodes.connect(spec, gateway)

    def news(self, patience: float) -> Iterator[News]:
        """All that a worker said comes before its exit."""
        for key, _ in self._selector.select(patience):
            if key.data is not None:
                yield from self._hear(key.data)
            elif key.fileobj is self._server:
                exited = self._server.next_exit()
                process = self._processes[exited.name]
                yield from self._hear(process, to_the_end=True)
                if process.sanitizer and (text := process.sanitizer.unexplained()):
                    yield process.name, messages.BrokeDown(text, fatal=False)
                yield exited
                self._forget(self._processes.pop(exited.name))
            else:
                self._selector.unregister(self._command)
                yield self._command.recv()

    def _hear(self, process: _Process, to_the_end: bool = False) -> Iterator[News]:
        while process.audible:
            try:
                still_open = process.reader.fill(socket.MSG_DONTWAIT)
                heard = list(process.reader.whole_messages())
            except BlockingIOError:
                return
            except Exception:  # Reset, or cut off in mid-message. Its exit or its limit will tell.
                log_swallowed()
                still_open, heard = False, []
            if not still_open:
                self._deafen(process)
            for message in heard:
                self._tell_xdist(process, message)
                if process.sanitizer:
                    process.sanitizer.hear(message)
                yield process.name, message
            if not to_the_end:
                return

    def _deafen(self, process: _Process) -> None:
        if process.audible:
            process.audible = False
            self._selector.unregister(process.stream)

    def _tell_xdist(self, process: _Process, message: messages.FromWorker) -> None:
        if not process.ready:
            process.ready = True
            self._config.hook.pytest_testnodeready(node=process.node)
        if isinstance(message, messages.Finished):
            process.node.workeroutput = message.output
            xdist_names.let_go(process.node)

    def _forget(self, process: _Process) -> None:
        self._deafen(process)
        error = None if hasattr(process.node, "workeroutput") else "Not properly terminated"
        self._config.hook.pytest_testnodedown(node=process.node, error=error)
        with swallow(OSError):  # A child of the worker may still hold the other end.
            process.gateway.shutdown(socket.SHUT_RDWR)
        for held in (process.gateway, process.stream, process.files):
            held.close()
        if process.sanitizer:
            process.sanitizer.close()

    def node(self, name: str) -> Any:
        return self._processes[name].node if name in self._processes else None

    def send(self, name: str, reply: messages.Reply) -> None:
        with swallow(OSError):
            self._processes[name].stream.sendall(link.frame(reply), socket.MSG_NOSIGNAL)

    def signal(self, name: str, number: int) -> None:
        self._server.signal(name, number)

    def output_size(self, name: str) -> int:
        return self._processes[name].files.output_size()

    def remains(self, name: str) -> Remains:
        process = self._processes[name]
        remains = process.files.remains(self._plan.log_dir)
        return process.sanitizer.add_to(remains) if process.sanitizer else remains
