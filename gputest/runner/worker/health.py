"""Whether a test has left its worker in a state that would fail the next."""

import sys

# By name, out of reach of a test that patches the module.
from os import O_RDONLY, close, devnull, fstat, getcwd
from os import open as open_file

import pytest

from gputest.debug import log_swallowed
from gputest.private import pytest_names


def is_broken(config: pytest.Config) -> bool:
    try:
        getcwd()
        for number in range(3):
            fstat(number)
        close(open_file(devnull, O_RDONLY))
        for stream in (sys.stdout, sys.stderr, *pytest_names.capture_streams(config)):
            stream.flush()
    except (OSError, ValueError, AttributeError):
        log_swallowed()
        return True
    return False
