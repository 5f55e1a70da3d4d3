"""The debug log. `GPUTEST_DEBUG` turns it on, and all processes of a run append to one file."""

import logging
import os
import sys
from types import TracebackType

from gputest.errors import UsageError

VARIABLE = "GPUTEST_DEBUG"
DEFAULT_FILE = "gputest-debug.log"

#: Outside `logging`'s tree, so that a suite's handlers and `caplog` neither see nor silence it.
log = logging.Logger("gputest", logging.CRITICAL + 1)


def start_log(process: str) -> None:
    """Called as each process begins, and again in a fork. Raises `UsageError`."""
    setting = os.environ.get(VARIABLE, "")
    if setting.lower() in ("", "0", "false"):
        return
    if not log.handlers:
        file = os.path.abspath(DEFAULT_FILE if setting.lower() in ("1", "true") else setting)
        try:
            log.addHandler(logging.FileHandler(file, encoding="utf-8", errors="backslashreplace"))
        except OSError as error:
            raise UsageError(
                f"{VARIABLE}: cannot write {file} ({error.strerror}). Name another file."
            ) from None
        os.environ[VARIABLE] = file  # For new interpreters, whatever their folder.
        log.setLevel(logging.DEBUG)
    form = f"%(asctime)s {process}[%(process)d] %(filename)s:%(lineno)d %(message)s"
    log.handlers[0].setFormatter(logging.Formatter(form))


def log_swallowed() -> None:
    """For an `except` block that goes on without the error."""
    log.debug("swallowed %r", sys.exception(), stacklevel=2)


class swallow:
    """`contextlib.suppress`, which leaves a line in the log."""

    def __init__(self, *kinds: type[BaseException]) -> None:
        self._kinds = kinds

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> bool:
        if not isinstance(error, self._kinds):
            return False
        log.debug("swallowed %r", error, stacklevel=2)
        return True
