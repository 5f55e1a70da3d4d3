"""Spares Python a search for garbage among a large run's tests and reports. It takes seconds."""

import atexit
import gc
import io
import os
import stat
import sys
import threading
import weakref
from typing import NoReturn

from gputest.debug import swallow

_BUFFERED = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)

_frozen_files: list[weakref.ref[io.IOBase]] = []


def freeze() -> None:
    """No cycle among today's objects is ever freed, so it needs `flush_files_at_exit`."""
    _frozen_files.extend(map(weakref.ref, _unfrozen_files()))
    gc.freeze()


def flush_files_at_exit() -> None:
    """For those that a plugin leaves open. Call it early, so that it acts late."""
    atexit.register(_flush_files)


def exit_without_unloading() -> NoReturn:
    """As a child of multiprocessing ends. Taking torch apart takes longer than many a test."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with swallow(Exception):
            stream.flush()
    os._exit(0)


def _flush_files() -> None:
    for file in [*(reference() for reference in _frozen_files), *_unfrozen_files()]:
        with swallow(Exception):
            # A pipe or a socket could block.
            if file is not None and stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                file.flush()


def _unfrozen_files() -> list[io.IOBase]:
    # Not isinstance, which would wake lazy proxies by asking for their class.
    return [each for each in gc.get_objects() if issubclass(type(each), _BUFFERED)]
