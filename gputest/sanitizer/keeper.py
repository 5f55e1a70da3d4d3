"""Stands in for a sanitized worker below the fork server: takes its signals, and ends as it did.

    keeper > compute-sanitizer > its launcher > parent.py > the worker

The sanitizer passes on no signal, and may exit with 0 after a crash. So the keeper and the worker's
parent have a line of their own: signals' numbers go down it, and the exit status comes up.
"""

import os
import select
import signal
import socket
import subprocess
import sys
from typing import NoReturn

from gputest.debug import log_swallowed, swallow
from gputest.processes import tree
from gputest.processes.signals import DUMP_STACK, TIME_IS_UP
from gputest.sanitizer import parent
from gputest.sanitizer.log import PREFIX

_TICK = 0.1
#: For the sanitizer to write what it has, after a crash.
_LAST_WORDS = 10.0
#: In torch's pool or JAX's, an overrun stays inside one large allocation.
_NO_POOLS = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1", "XLA_PYTHON_CLIENT_ALLOCATOR": "platform"}


def keep(sanitizer: list[str], log: int, worker: list[str]) -> NoReturn:
    """Every file that the worker needs must be inheritable."""
    line, far_line = socket.socketpair()

    def pass_on(number: int, _: object) -> None:
        with swallow(OSError):
            line.send(bytes([number]))

    for number in (signal.SIGINT, DUMP_STACK, TIME_IS_UP):
        signal.signal(number, pass_on)
    for file in (far_line.fileno(), log):
        os.set_inheritable(file, True)
    script = [sys.executable, "-I", "-S", parent.__file__, str(far_line.fileno())]
    try:
        process = subprocess.Popen(
            [*sanitizer, *script, *worker],
            env=os.environ | _NO_POOLS,
            close_fds=False,
        )
    except OSError as error:
        _give_up(log, f"cannot be started ({error.strerror})")
    far_line.close()
    status = _status_of_worker(line, process)
    if status is None:
        with swallow(subprocess.TimeoutExpired):
            _give_up(log, f"{tree.describe_exit(process.wait(_LAST_WORDS))} before its worker")
        _give_up(log, "lost its worker")
    with swallow(subprocess.TimeoutExpired):
        process.wait(_LAST_WORDS if status else None)
    tree.end_with(status)


def _status_of_worker(line: socket.socket, sanitizer: subprocess.Popen[bytes]) -> int | None:
    while True:
        has_ended = sanitizer.poll() is not None
        if select.select([line], [], [], 0 if has_ended else _TICK)[0]:
            try:
                return int(line.recv(16))
            except (OSError, ValueError):
                log_swallowed()
                return None
        if has_ended:
            return None


def _give_up(log: int, what: str) -> NoReturn:
    """The server then kills all that is left."""
    os.pwrite(log, f"\n{PREFIX} compute-sanitizer {what}\n".encode(), os.fstat(log).st_size)
    os._exit(1)
