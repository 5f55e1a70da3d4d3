"""Linux's means of leaving no process behind. Only descendants of the caller are ever killed.

This file is also the reaper's script, so it imports only the standard library.
"""

import contextlib
import ctypes
import os
import resource
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple, NoReturn

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_REAP_WAIT = 1.5
#: A worker's id, which marks the programs that it starts, whatever session they move to.
OWNER = "GPUTEST_WORKER_PID"


class Ties(NamedTuple):
    group: int
    session: int


def adopt_orphans() -> None:
    """Makes a descendant whose parent dies a child of this process, not of init."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent(by: int = signal.SIGKILL) -> None:
    """With 0, it lives on."""
    _prctl(_PR_SET_PDEATHSIG, by)


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def skip_native_cleanup() -> None:
    """Python still shuts down in full, but native libraries' slow destructors will not run."""
    libc = ctypes.CDLL(None)
    if hasattr(libc, "on_exit"):  # Only glibc has it. It passes the exit status on.
        libc.on_exit(libc._exit, None)


def descendants(root: int, sparing: Collection[int] = ()) -> dict[int, Ties]:
    """By id. The spared are left out with all below them."""
    children = defaultdict(list)
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb") as stat:
            _state, parent, group, session, *_ = stat.read().rpartition(b")")[2].split()
            children[int(parent)].append((int(name), Ties(int(group), int(session))))
    found = {}
    parents = [root]
    while parents:
        for pid, ties in children.pop(parents.pop(), ()):
            if pid not in sparing:
                found[pid] = ties
                parents.append(pid)
    return found


def new_group() -> int:
    """A process group for a child to join. Its leader ends at once, and is the caller's to reap.

    A child that led its own group could not call `setsid`, nor `setpgrp` if it led a session.
    """
    return os.posix_spawn("/bin/sh", ["sh", "-c", ":"], {}, setpgroup=0)


def kill_child_and_its_own(child: int, group: int) -> None:
    """For a child that is not yet reaped, so that its id is still its own."""
    mark = f"{OWNER}={child}".encode()
    below = descendants(os.getpid())
    own = [
        pid
        for pid, ties in below.items()
        if ties.group in (child, group) or ties.session == child or mark in _variables_of(pid)
    ]
    for pid in {child, *own, *descendants(child)}:
        _kill(pid)
    for each in {child, group} & {ties.group for ties in below.values()}:
        with contextlib.suppress(OSError):  # For what was forked meanwhile.
            os.killpg(each, signal.SIGKILL)


def _variables_of(pid: int) -> list[bytes]:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/environ", "rb") as variables:
        return variables.read().split(b"\0")
    return []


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


def end_with(status: int) -> NoReturn:
    """Ends as a child did, whose status is given as `subprocess` gives it."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # The child's core is the one to keep.
        with contextlib.suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    os._exit(status)


def continue_below_a_reaper() -> None:
    """Returns in a child. This process stays above it, and kills all that is left when it ends."""
    die_with_parent(signal.SIGTERM)
    adopt_orphans()
    if not (child := os.fork()):
        return
    os.dup2(os.open(__file__, os.O_RDONLY), 0)
    os.closerange(3, max(map(int, os.listdir("/proc/self/fd"))) + 1)
    # Its command line does not name gputest, so that `pkill -f gputest` leaves it to do its work.
    python = os.path.realpath(sys.executable)
    os.execv(python, [python, "-I", "-S", "-", str(child)])


def _reap_until(child: int) -> NoReturn:
    signal.signal(signal.SIGTERM, lambda *_: os.kill(child, signal.SIGTERM))
    while (ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)) and ended.si_pid != child:
        os.waitpid(ended.si_pid, 0)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    kill_descendants()
    end_with(status)


if __name__ == "__main__":
    _reap_until(int(sys.argv[1]))
