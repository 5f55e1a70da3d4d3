"""For what the workers of a run must not fight over: ports, and things that are built once."""

import contextlib
import fcntl
import hashlib
import shutil
import socket
import sys
from collections.abc import Callable, Iterator
from pathlib import Path


@contextlib.contextmanager
def reserved_port() -> Iterator[int]:
    """A TCP port that the system gives nobody else until the block ends.

    A server can listen on it if it sets SO_REUSEADDR, as torch.distributed does.
    """
    with socket.socket() as held:
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("", 0))
        yield held.getsockname()[1]


def build_once_in(parent: Path, name: str, build: Callable[[Path], object]) -> Path:
    """The folder that `build` has filled, in whichever process came first.

    If that one raises or dies, the next starts again from an empty folder.
    """
    sys.audit("gputest.build_once", name)
    folder = parent / f"built-{hashlib.sha256(ascii(name).encode()).hexdigest()[:16]}"
    done = folder.with_suffix(".done")
    with folder.with_suffix(".lock").open("a") as lock:
        # Unlike flock's, this lock does not live on in a child that the builder has forked.
        fcntl.lockf(lock, fcntl.LOCK_EX)
        if not done.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            build(folder)
            done.touch()
    return folder
