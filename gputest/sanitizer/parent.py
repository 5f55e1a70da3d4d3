"""A worker's parent inside the sanitizer. A script, which takes the keeper's line and a command."""

import contextlib
import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

#: Helpers such as multiprocessing's clean up and leave by themselves when their worker has.
_LINGER = 1.0


def _follow(worker: int, line: int, woken: int) -> int:
    """Passes signals on until the worker ends. Only this reaps it, so its id stays its own."""
    sources = [line, woken]
    while True:
        ready = select.select(sources, [], [])[0]
        if line in ready:
            numbers = b""
            with contextlib.suppress(OSError):
                numbers = os.read(line, 64)
            if not numbers:  # The keeper is gone.
                sources.remove(line)
            for number in numbers or [signal.SIGKILL]:
                os.kill(worker, number)
        if woken in ready:
            os.read(woken, 4096)
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == worker:
                    return os.waitstatus_to_exitcode(ended[1])


def _let_the_rest_leave() -> None:
    deadline = time.monotonic() + _LINGER
    with contextlib.suppress(ChildProcessError):
        while time.monotonic() < deadline:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(0.01)


def _run(line: int, command: list[str]) -> None:
    from gputest.processes import tree

    os.set_inheritable(line, False)
    tree.adopt_orphans()
    woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    # In a group of its own, as a test that signals its group would otherwise end the sanitizer.
    worker = subprocess.Popen(command, close_fds=False, process_group=0)
    worker.returncode = _follow(worker.pid, line, woken)
    with contextlib.suppress(OSError):
        os.write(line, b"%d" % worker.returncode)
    _let_the_rest_leave()
    tree.kill_descendants()  # The sanitizer sums up only when every process has ended.


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[2]))
    _run(int(sys.argv[1]), sys.argv[2:])
