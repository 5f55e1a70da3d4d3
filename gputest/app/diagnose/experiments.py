"""The ways in which one case can be run: alone, after others, with other seeds, with siblings."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gputest.app import targets
from gputest.app.diagnose.trials import Trial, Trials
from gputest.app.request import Request
from gputest.nodeids import file_of, split_id
from gputest.records.events import TestsSelected
from gputest.records.model import Command, Outcome, Record, Result

#: So that no earlier failure ends a trial, and no trial overwrites the user's report.
_FOR_TRIALS = ("--maxfail=0", "--continue-on-collection-errors", "--junitxml=")
_ANSWERS = {
    **dict.fromkeys([Outcome.FAILED, Outcome.ERROR], True),
    Outcome.INTERPRETED: False,
    # A flaky sibling failed after others, and passed in a fresh process.
    **dict.fromkeys([Outcome.PASSED, Outcome.XPASSED, Outcome.COMPILED, Outcome.FLAKY], False),
}


class Unfinished(Exception):
    """A trial gave no answer. The message says why."""


@dataclass(frozen=True)
class Step:
    """A test that runs before the case or, without one, only the import of its file."""

    file: str
    test: str | None = None


class Experiments:
    def __init__(self, request: Request, seed: int, result: Result, trials: Trials) -> None:
        # Any other word that names a file may be an option's value.
        nodeids = [path for path in targets.paths_in(request.pytest_args) if "::" in path]
        options = [arg for arg in request.pytest_args if arg not in nodeids]
        self._request = replace(
            request,
            pytest_args=(*options, *_FOR_TRIALS),
            lane="all",
            run_slow=False,
            sample_seed=seed,
            no_sample=True,
            sample=None,
            retries=0,
        )
        self._case = result.nodeid
        self._trials = trials
        self.runs = 1
        self.suite = self._collect(list(map(file_of, nodeids)))
        self._files = {test.id: test.file for test in self.suite.tests}

    def _on(self, *paths: str, only: Sequence[str] | None = None) -> Request:
        args = (*paths, *self._request.pytest_args)
        return replace(self._request, pytest_args=args, only=tuple(only) if only else None)

    def _collect(self, files: Sequence[str]) -> TestsSelected:
        """The widest suite that holds the case. A record names tests only from among these."""
        for paths in ([], [os.path.dirname(file) or "." for file in files], files):
            (trial,) = self._trials.run([self._on(*paths)], Command.LIST)
            if trial.selection and any(test.id == self._case for test in trial.selection.tests):
                return trial.selection
        raise self._unfinished(trial)

    def steps_before(self, earlier: Record | None) -> tuple[list[Step], list[str]]:
        """What its worker did first in that run, and the tests of those that are not collected.

        With no run, it is what comes before the case in its file.
        """
        own = self._files[self._case]
        imported = dict.fromkeys(
            test.file
            for test in self.suite.tests
            if not (earlier and earlier.sources) or file_of(test.id) in earlier.sources
        )
        tests = _before_in(earlier, self._case) if earlier else None
        if tests is None:
            in_file = [nodeid for nodeid, file in self._files.items() if file == own]
            tests = in_file[: in_file.index(self._case)]
        others = [name for name in dict.fromkeys(tests) if name != self._case]
        steps = [
            *(Step(file) for file in imported if file != own),
            *(Step(self._files[name], name) for name in others if name in self._files),
        ]
        return steps, [name for name in others if name not in self._files]

    def needs_import(self, step: Step) -> bool:
        return step.file != self._files[self._case]

    def fails_after(self, sequences: Sequence[Sequence[Step]]) -> list[bool]:
        return self._answers(list(map(self._after, sequences)))

    def fails_alone(self, times: int) -> list[bool]:
        return self.fails_after([()] * times)

    def fails_with(self, seeds: Sequence[int]) -> list[bool]:
        return self._answers([replace(self._after(()), sample_seed=seed) for seed in seeds])

    def siblings(self) -> tuple[dict[str, bool], int]:
        """Whether each other case of the test fails, and how many of them there was no time for."""
        test = split_id(self._case)[0]
        others = [name for name in self._files if split_id(name)[0] == test and name != self._case]
        if not others:
            return {}, 0
        # They share workers, so a failure counts only if it comes again in a fresh process.
        request = replace(self._on(self._files[self._case], only=others), retries=1)
        (trial,) = self._trials.run([request])
        self.runs += 1
        outcomes = (
            {each.nodeid: each.outcome for each in trial.record.tests} if trial.record else {}
        )
        untried = sum(outcomes.get(name, Outcome.NOT_RUN) is Outcome.NOT_RUN for name in others)
        return {
            name: _ANSWERS[each] for name, each in outcomes.items() if each in _ANSWERS
        }, untried

    def _after(self, steps: Sequence[Step]) -> Request:
        wanted = {self._files[self._case], *(step.file for step in steps)}
        files = dict.fromkeys(file for file in self._files.values() if file in wanted)
        tests = [*(step.test for step in steps if step.test), self._case]
        return replace(self._on(*files, only=tests), workers="1")

    def _answers(self, requests: Sequence[Request]) -> list[bool]:
        answers = []
        for trial in self._trials.run(requests):
            results = trial.record.tests if trial.record else []
            result = next((each for each in results if each.nodeid == self._case), None)
            if result is None or result.outcome is Outcome.NOT_RUN:
                raise self._unfinished(trial)
            if result.was_skipped:
                raise Unfinished(f"In one trial, the case was skipped: {result.headline}")
            answers.append(result.outcome.is_bad)
            self.runs += 1
        return answers

    def _unfinished(self, trial: Trial) -> Unfinished:
        if self._trials.must_stop:
            return Unfinished("It was stopped before the end. --budget sets the time limit.")
        record = trial.record
        reasons = (
            [*(each.message for each in record.problems), record.stop_reason]
            if record
            else [trial.refusal]
        )
        lines = next(filter(None, reasons), "the case was not collected").splitlines()
        why = next((line for line in lines if ": error: " in line), lines[0])
        return Unfinished(f"A trial gave no result: {why}")


def _before_in(record: Record, nodeid: str) -> list[str] | None:
    """The tests that came before it on the worker where it failed, or else ran."""
    results = [each for each in record.tests if each.nodeid == nodeid]
    for result in sorted(results, key=lambda each: not each.outcome.is_bad):
        worker = record.workers.get(
            (result.attempts[0] if result.attempts else result).worker or ""
        )
        if worker and nodeid in worker.tests:
            return worker.tests[: worker.tests.index(nodeid)]
    return None
