"""The line between a worker and the controller: pickles on a socket, each after its length.

Both ends read it in their main thread. A hand-over between threads is slow.
"""

import socket
import threading
from collections.abc import Iterator

# By name, out of reach of a test that patches these modules.
from os import _exit, getpid
from pickle import dumps, loads
from typing import Any

from gputest.records.model import Outcome
from gputest.runner.protocol import messages

_LENGTH_SIZE = 4
_CHUNK = 1 << 16


def frame(message: object) -> bytes:
    data = dumps(message)
    return len(data).to_bytes(_LENGTH_SIZE) + data


def _tells_of_trouble(message: messages.FromWorker) -> bool:
    if isinstance(message, messages.PhaseEnded):
        return message.outcome is Outcome.FAILED
    return isinstance(message, messages.Interrupted | messages.BrokeDown | messages.Refused)


class Reader:
    def __init__(self, stream: socket.socket) -> None:
        self._stream = stream
        self._unread = bytearray()

    def fill(self, flags: int = 0) -> bool:
        """Returns False at the end of the stream."""
        chunk = self._stream.recv(_CHUNK, flags)
        self._unread += chunk
        return bool(chunk)

    def whole_messages(self) -> Iterator[Any]:
        unread = self._unread
        while len(unread) >= (end := _LENGTH_SIZE + int.from_bytes(unread[:_LENGTH_SIZE])):
            data = unread[_LENGTH_SIZE:end]
            del unread[:end]
            yield loads(data)


class Link:
    """The worker's end."""

    def __init__(self, stream: socket.socket) -> None:
        self._stream = stream
        self._reader = Reader(stream)
        self._held = b""
        self._pid = getpid()
        self._lock = threading.RLock()  # A test's threads may report subtests.

    def take_over(self) -> None:
        """For a fork that runs a whole test in the worker's place."""
        self._pid, self._held = getpid(), b""

    def tell(self, message: messages.FromWorker, more_follows: bool = False) -> None:
        """With `more_follows`, it is sent with the next, which must come before any test code."""
        if getpid() != self._pid:
            # A test forked, and its child came back into pytest. Its parent may be waiting to hear.
            _exit(_tells_of_trouble(message))
        with self._lock:
            self._held += frame(message)
            if not more_follows:
                data, self._held = self._held, b""
                self._stream.sendall(data)

    def ask(self, message: messages.FromWorker) -> messages.Reply:
        self.tell(message)
        return self.answer()

    def answer(self) -> messages.Reply:
        while self._reader.fill():
            for reply in self._reader.whole_messages():
                answer: messages.Reply = reply
                return answer
        return messages.Next(None)
