"""What `init` learns from the suite and its history."""

import io
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from gputest.app.request import Request
from gputest.app.run import Run
from gputest.changes.places import walk
from gputest.config import Config
from gputest.history.ledger import Ledger
from gputest.nodeids import split_id
from gputest.processes.signals import noting_signals
from gputest.records.model import Command
from gputest.records.state import StateFolder
from gputest.reports.screen import Screen
from gputest.reports.warning import warn
from gputest.runner.server.preload import libraries_imported_by
from gputest.toolchains.registry import TOOLCHAINS


@dataclass
class Survey:
    #: The libraries of those that the project's sources import.
    toolchains: list[str]
    cases: int = 0
    #: By test, the widest first: how many cases it has. Only tests with no `sample` mark.
    unsampled: dict[str, int] = field(default_factory=dict)
    has_sample_marks: bool = False
    #: By test, the slowest first: the seconds of its slowest case.
    seconds: dict[str, float] = field(default_factory=dict)
    #: The first line of each thing that kept tests from being collected.
    problems: list[str] = field(default_factory=list)


def survey_of(config: Config) -> Survey:
    sources = (Path(top, each) for top, names in walk(config.root) for each in names)
    python = [each for each in sources if each.suffix == ".py"]
    known = [each.library for each in TOOLCHAINS]
    survey = Survey([each for each in libraries_imported_by(python, ()) if each in known])
    with noting_signals() as interruption:
        run = Run(Command.LIST, Request(lane="all", no_sample=True), Screen(io.StringIO()))
        if run.record.options.bundled:  # The project has no tests yet.
            return survey
        run.execute(interruption)
    if interruption.signal:
        raise KeyboardInterrupt
    grids = run.record.grids
    widths = {test: len(grid.cases) for test, grid in grids.items() if grid.sample is None}
    survey.cases = len(run.builder.selection.tests) if run.builder.selection else 0
    survey.unsampled = dict(Counter(widths).most_common())
    survey.has_sample_marks = len(widths) < len(grids)
    survey.seconds = _slowest(config, set(run.record.slow))
    survey.problems = [each.message.partition("\n")[0] for each in run.record.problems]
    return survey


def _slowest(config: Config, marked_slow: set[str]) -> dict[str, float]:
    ledger = Ledger(StateFolder(config.root), warn)
    timed = [
        (entry.seconds, split_id(nodeid)[0])
        for arch in ledger.archs()
        for nodeid, entry in ledger.entries(arch).items()
        if entry.seconds and nodeid not in marked_slow
    ]
    slowest: dict[str, float] = {}
    for seconds, test in sorted(timed, reverse=True):
        slowest.setdefault(test, seconds)
    return slowest
