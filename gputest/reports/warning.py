"""For what goes wrong beside a run, and does not stop it."""

import sys

from gputest.reports.screen import Screen


def warn(text: str) -> None:
    Screen(sys.stderr).line(("Warning:", "yellow"), f" {text}")
