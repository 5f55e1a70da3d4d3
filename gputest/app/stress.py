"""`--stress`: runs a selection again and again with fresh seeds, and folds that into its record."""

import contextlib
import io
import itertools
import os
import time
from collections import Counter
from dataclasses import replace

from gputest.app.request import Request
from gputest.app.run import Run, run_tests
from gputest.app.variables import hash_seed_for
from gputest.errors import ExitCode, UsageError
from gputest.processes.signals import noting_signals
from gputest.quantities import plural
from gputest.records.merger import as_part
from gputest.records.model import Command, Outcome, Record, Result
from gputest.records.verdict import decide
from gputest.reports import summary
from gputest.reports.screen import Screen
from gputest.reports.shared_errors import error_of
from gputest.runner.server.standing import StandingServer
from gputest.selection.seeds import MAX_SEED

#: Another hash seed takes a new server, and with it the libraries' imports.
_ROUNDS_PER_HASH_SEED = 10
_LINE_EVERY = 15.0
_HASH_SEED = "PYTHONHASHSEED"


def stress(request: Request) -> int:
    others = {"--shard": request.shard, "--slurm": request.slurm, "--budget": request.budget}
    for option in (name for name, given in others.items() if given is not None):
        raise UsageError(f"--stress repeats one selection on one machine. Take out {option}.")
    began = time.monotonic()

    def afterwards(record: Record, screen: Screen) -> None:
        if record.complete and record.tests:
            _Rounds(record, request, screen).run(began)

    return run_tests(Command.RUN, request, afterwards=afterwards)


class _Rounds:
    def __init__(self, record: Record, request: Request, screen: Screen) -> None:
        self._record, self._screen = record, screen
        self._amount = request.stress or 1
        only = tuple(each.nodeid for each in record.tests)
        self._request = replace(request, only=only, no_sample=True, sample=None, changed=False)
        self._ran, self._failed = Counter[str](), Counter[str]()
        self._errors = {error_of(each) for each in record.tests if each.outcome.is_bad}
        self._count(record)
        record.parts = [as_part(record, {})]
        record.options = replace(record.options, stress=1)
        for result in record.tests:
            result.part = 0
        for worker in record.workers.values():
            worker.part = 0

    def run(self, began: float) -> None:
        record, shown_at = self._record, time.monotonic()
        varies_hashes = not os.environ.get(_HASH_SEED, "").isdecimal()
        with noting_signals() as interruption, contextlib.closing(StandingServer()) as server:
            for number in itertools.count(1):
                spent = number if isinstance(self._amount, int) else time.monotonic() - began
                if spent >= self._amount or record.stop_reason or record.problems:
                    break
                seed = (record.seed + number) % (MAX_SEED + 1)
                if varies_hashes and number % _ROUNDS_PER_HASH_SEED == 1:
                    os.environ[_HASH_SEED] = hash_seed_for(seed)  # So the repro line carries it.
                request = replace(self._request, sample_seed=seed)
                run = Run(Command.RUN, request, Screen(io.StringIO()))
                run.plan = replace(run.plan, log_dir=run.state.log_dir(record.id))
                run.execute(interruption, server)
                self._add(run.record, number)
                if time.monotonic() - shown_at >= _LINE_EVERY:
                    shown_at, failing = time.monotonic(), plural(len(self._failed), "case")
                    self._screen.line(f"[round {number + 1:,}] {failing} failed so far")
        for result in record.tests:
            result.stress = self._failed[result.nodeid], self._ran[result.nodeid]
        record.duration = round(time.monotonic() - began, 3)
        decide(record)

    def _count(self, round_: Record) -> None:
        ran = [each for each in round_.tests if each.outcome is not Outcome.NOT_RUN]
        self._ran.update(each.nodeid for each in ran if not each.was_skipped)
        self._failed.update(each.nodeid for each in ran if each.outcome.went_wrong)

    def _add(self, round_: Record, number: int) -> None:
        """Of each case's results, the first of the worst is kept, with the round that gave it."""
        record = self._record
        self._count(round_)
        record.options.stress += 1
        record.compile.add(round_.compile)
        record.problems += round_.problems
        record.stop_reason, record.stop_code = round_.stop_reason, round_.stop_code
        record.complete &= round_.complete
        results = {each.nodeid: each for each in round_.tests}
        worse = {
            at: results[kept.nodeid]
            for at, kept in enumerate(record.tests)
            if kept.nodeid in results and _badness(results[kept.nodeid]) > _badness(kept)
        }
        is_unexplained = round_.exit_code != ExitCode.OK and record.exit_code == ExitCode.OK
        if not (worse or is_unexplained):
            return
        part = len(record.parts)
        record.parts.append(as_part(round_, {}))
        for name, worker in round_.workers.items():
            record.workers[f"{number + 1}/{name}"] = replace(worker, part=part)
        for at, result in worse.items():
            kept = record.tests[at] = replace(
                result, part=part, worker=f"{number + 1}/{result.worker}"
            )
            if result.outcome.is_bad and error_of(result) not in self._errors:
                self._errors.add(error_of(result))
                summary.show_result(self._screen, kept, in_full=True)
        decide(record)


def _badness(result: Result) -> int:
    return result.outcome.is_bad + result.outcome.went_wrong
