"""Passes on what pytest's reporter, plugins and conftests write in the controller.

Left out is only what the command shows in its own way: progress, the counts and, unless `--tb` or
`-r` asks for pytest's, the failures.
"""

import os
import re
import sys
from collections.abc import Generator
from typing import Any

import pytest

from gputest.private import pytest_names
from gputest.runner.protocol.names import REPORTER_BEFORE_TESTS, REPORTER_FOR_EACH_TEST

#: pytest-benchmark comes with gputest, and its line would head every run.
_PYTESTS_HEADER = re.compile(
    r"^(=+ test session starts =+|platform \w+ -- .*"
    r"|(cachedir|rootdir|testpaths|plugins|benchmark): .*|configfile: (?!.*WARNING).*)\n",
    re.MULTILINE,
)
_WHY_IT_STOPPED = re.compile(r"^!{3,} .* !{3,}\n", re.MULTILINE)
_USUAL_REPORT = "fE"


def shows_tracebacks(config: pytest.Config) -> bool:
    style = config.getoption("tbstyle", "auto")
    return style != "auto" and config.pluginmanager.has_plugin("terminalreporter")


def _nothing() -> None:
    pass


class ControllerTerminal:
    def __init__(self) -> None:
        self._read_up_to = 0

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, Any]:
        config.option.color = "no"  # The command would show its codes as text.
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        config = session.config
        if (reporter := config.pluginmanager.get_plugin("terminalreporter")) is None:
            return
        quiet = *REPORTER_BEFORE_TESTS, *REPORTER_FOR_EACH_TEST, "pytest_unconfigure"
        pytest_names.silence(config, quiet)
        pytest_names.show_no_percentages(reporter)
        reporter.summary_stats = _nothing
        if not shows_tracebacks(config):
            reporter.summary_errors = reporter.summary_failures = _nothing
        if config.option.reportchars == _USUAL_REPORT:
            reporter.reportchars = re.sub(f"[{_USUAL_REPORT}]", "", reporter.reportchars)

    def take(self, to_the_end: bool = False) -> str:
        """The lines that have been written since the last call."""
        sys.stdout.flush()
        written = os.pread(1, max(0, os.fstat(1).st_size - self._read_up_to), self._read_up_to)
        written = written if to_the_end else written[: written.rfind(b"\n") + 1]
        is_start, self._read_up_to = not self._read_up_to, self._read_up_to + len(written)
        text = written.decode(errors="replace")
        return (_PYTESTS_HEADER if is_start else _WHY_IT_STOPPED).sub("", text).strip("\n")
