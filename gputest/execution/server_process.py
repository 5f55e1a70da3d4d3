"""Starts the fork server's interpreter. It imports pytest while the command makes its plan.

This module is imported before the rest, so it imports little.
"""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from multiprocessing.connection import Pipe

from gputest.execution.output import anonymous_file

_ENTRY = "gputest.plugin.process:serve"
#: These are in time if the server sets them itself, before it preloads.
_SET_LATER = ("OMP_NUM_THREADS", "CUDA_VISIBLE_DEVICES")


def interpreter_command(entry: str, file: int) -> list[str]:
    """Calls `module:function` with a file descriptor, in a new interpreter with our `sys.path`."""
    module, function = entry.split(":")
    code = (
        "import sys; sys.path[:] = sys.argv[2:]; "
        f"from {module} import {function}; {function}(int(sys.argv[1]))"
    )
    return [sys.executable, "-c", code, str(file), *sys.path]


def server_environment(
    threads: int = 1, fixed_hashes: bool = True, hide_gpus: bool = False
) -> dict[str, str]:
    environment = dict(os.environ)
    if hide_gpus:
        environment["CUDA_VISIBLE_DEVICES"] = ""
    # Workers fill the cores. With a full pool of spinning threads each, they starve one another.
    environment.setdefault("OMP_NUM_THREADS", str(threads))
    # JAX would take three quarters of the GPU in each worker.
    environment.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if fixed_hashes and not environment.get("PYTHONHASHSEED", "").isdecimal():
        environment["PYTHONHASHSEED"] = "0"
    return environment


class ServerProcess:
    def __init__(self, environment: dict[str, str]) -> None:
        self.started_with = _settled_by_its_start(environment)
        self.log, self.stack = anonymous_file(), anonymous_file()
        self.lifeline, far_lifeline = Pipe()
        self.events, far_events = Pipe()
        terminal = tuple(map(_copy_of, range(3)))
        #: Files that are open in the server only.
        self.far_events, self.far_terminal = far_events.fileno(), terminal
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

    def close(self, patience: float) -> None:
        self.lifeline.close()
        self.events.close()
        try:
            self.process.wait(patience)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        os.close(self.log)
        os.close(self.stack)


def _settled_by_its_start(environment: dict[str, str]) -> object:
    variables = {name: value for name, value in environment.items() if name not in _SET_LATER}
    return variables, os.getcwd(), list(sys.path)


def _copy_of(stream: int) -> int:
    try:
        return os.dup(stream)
    except OSError:  # The command was started with it closed.
        return os.open(os.devnull, os.O_RDWR)


_started_ahead: list[ServerProcess] = []


@contextlib.contextmanager
def head_start() -> Iterator[None]:
    """Starts a server as most plans want it. One that turns out wrong or needless is ended."""
    with contextlib.suppress(OSError):  # The command meets the same error, and can explain it.
        _started_ahead.append(ServerProcess(server_environment()))
    try:
        yield
    finally:
        _discard_head_start()


def start_server(environment: dict[str, str]) -> ServerProcess:
    if _started_ahead and _started_ahead[0].started_with == _settled_by_its_start(environment):
        return _started_ahead.pop()
    _discard_head_start()
    return ServerProcess(environment)


def _discard_head_start() -> None:
    while _started_ahead:
        _started_ahead.pop().close(patience=0)
