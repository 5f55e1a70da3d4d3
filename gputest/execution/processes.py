"""Linux's means of leaving no process behind. Only descendants of the caller are ever killed."""

import contextlib
import ctypes
import os
import signal
import time
from collections import defaultdict
from collections.abc import Collection

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_REAP_WAIT = 1.5


def adopt_orphans() -> None:
    """Makes a descendant whose parent dies a child of this process, not of init."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent(enabled: bool = True) -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL if enabled else 0)


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def skip_native_cleanup() -> None:
    """Python still shuts down in full, but native libraries' slow destructors will not run."""
    libc = ctypes.CDLL(None)
    if hasattr(libc, "on_exit"):  # Only glibc has it. It passes the exit status on.
        libc.on_exit(libc._exit, None)


def descendants(root: int, sparing: Collection[int] = ()) -> dict[int, int]:
    """Each descendant's id, with its session's. The spared are left out with all below them."""
    children = defaultdict(list)
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb") as stat:
            _state, parent, _group, session, *_ = stat.read().rpartition(b")")[2].split()
            children[int(parent)].append((int(name), int(session)))
    found = {}
    parents = [root]
    while parents:
        for pid, session_id in children.pop(parents.pop(), ()):
            if pid not in sparing:
                found[pid] = session_id
                parents.append(pid)
    return found


def kill_child_and_its_own(child: int) -> None:
    """For a child that leads a session and is not yet reaped, so that its id is still its own."""
    in_session = [pid for pid, session in descendants(os.getpid()).items() if session == child]
    for pid in {child, *in_session, *descendants(child)}:
        _kill(pid)
    with contextlib.suppress(OSError):
        os.killpg(child, signal.SIGKILL)


def kill_descendants(sparing: Collection[int] = ()) -> None:
    deadline = time.monotonic() + _REAP_WAIT
    while (left := descendants(os.getpid(), sparing)) and time.monotonic() < deadline:
        for pid in left:
            _kill(pid)
        time.sleep(0.005)
        for pid in left:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)


def _kill(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, signal.SIGKILL)


def signal_name(status: int) -> str | None:
    """For a status as `subprocess` gives it, where a signal is negative."""
    if status >= 0:
        return None
    try:
        return signal.Signals(-status).name
    except ValueError:
        return f"signal {-status}"


def describe_exit(status: int) -> str:
    if name := signal_name(status):
        return f"was killed by {name} ({signal.strsignal(-status)})"
    return f"exited with code {status}"
