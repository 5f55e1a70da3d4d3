"""A worker's view of its sanitizer's log, which another process writes, and a moment late.

The sanitizer has no call that flushes. But a finding is on its way once the GPU is synchronised,
and each thread that passes it on wakes the next. So when all of them sleep, it has arrived.
"""

import os
import threading
from collections.abc import Iterator

# By name, out of reach of a test that patches these modules.
from io import FileIO
from os import getpid, listdir
from time import monotonic, sleep

from gputest.debug import log_swallowed, swallow
from gputest.sanitizer.log import Finding, read_log

_PATIENCE = 5.0
_QUIET_LOOKS, _LOOK_INTERVAL = 3, 0.002


class Watch:
    def __init__(self, log: int, keeper: int) -> None:
        self._log = log
        os.set_inheritable(log, False)
        self._sanitizer = list(_ancestors_below(keeper))
        #: Threads that never sleep, and so tell nothing.
        self._restless: set[int] = set()

    def findings(self, expected: bool) -> Finding | None:
        """All so far. A dead context makes one `expected`, and worth the whole wait."""
        deadline, quiet_looks = monotonic() + _PATIENCE, 0
        always_busy = self._busy_threads()
        while monotonic() < deadline:
            sleep(_LOOK_INTERVAL)
            busy = self._busy_threads()
            always_busy &= busy
            quiet_looks = 0 if busy else quiet_looks + 1
            if quiet_looks >= _QUIET_LOOKS:
                found = read_log(self._log).digest()
                if found or not expected:
                    return found
        self._restless |= always_busy
        return read_log(self._log).digest()

    def _busy_threads(self) -> set[int]:
        """The sanitizer has threads in this process too, among those that are not Python's."""
        ignored = self._restless | {thread.native_id for thread in threading.enumerate()}
        busy = set()
        for pid in (getpid(), *self._sanitizer):
            with swallow(OSError):
                for thread in map(int, listdir(f"/proc/{pid}/task")):
                    if thread not in ignored and _is_busy(pid, thread):
                        busy.add(thread)
        return busy


def _is_busy(pid: int, thread: int) -> bool:
    try:
        return _stat(f"/proc/{pid}/task/{thread}")[0] in (b"R", b"D")
    except (OSError, IndexError):  # It has ended.
        log_swallowed()
        return False


def _ancestors_below(top: int) -> Iterator[int]:
    pid = os.getppid()
    with swallow(OSError):
        while pid > 1 and pid != top:
            yield pid
            pid = int(_stat(f"/proc/{pid}")[1])


def _stat(folder: str) -> list[bytes]:
    """The state, the parent, and the rest."""
    with FileIO(f"{folder}/stat") as file:
        return file.read().rpartition(b")")[2].split()
