"""Fits a run to `ulimit -n`. The controller holds several files for each worker."""

import resource

from gputest.errors import UsageError

_LEAST = 64
#: Beside those of workers: pytest's, plugins', and a worker's that is being started.
_CONTROLLERS_OWN, _PER_WORKER = 48, 8


def check_limit() -> None:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if limit < _LEAST:
        raise UsageError(
            f"Only {limit} files may be open at once, and gputest needs at least {_LEAST}. "
            "Raise that with `ulimit -n 1024`."
        )


def make_room_for_workers() -> int:
    """Returns how many fit. Workers are not this process's children, and keep the user's limit."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return max(1, (most - _CONTROLLERS_OWN) // _PER_WORKER)
