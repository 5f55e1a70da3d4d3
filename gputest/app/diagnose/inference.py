"""Chooses each experiment by the last one's answer. The diagnosis is valid at every step."""

from collections.abc import Callable, Sequence

from gputest.app.diagnose.experiments import Experiments, Step
from gputest.nodeids import split_id
from gputest.quantities import plural
from gputest.records.findings import Diagnosis, Verdict
from gputest.records.model import Cause, Result
from gputest.selection import bisection, regions
from gputest.selection.seeds import MAX_SEED

#: Tries alone: before the earlier tests are suspected, and before a verdict rests on tries only.
_FIRST_TRIES, _ALL_TRIES = 3, 8
_CONFIRMATIONS = 2
_OTHER_SEEDS = 4
_INTERPRETERS_FINDINGS = (Cause.SANITIZER, Cause.DEVICE_FAULT)


class Reasoning:
    def __init__(
        self,
        diagnosis: Diagnosis,
        experiments: Experiments,
        workers: int,
        announce: Callable[[str], None],
    ) -> None:
        self._diagnosis = diagnosis
        self._experiments = experiments
        self._workers = workers
        self._announce = announce

    def work_out(self, steps: Sequence[Step], seed: int | None, first: Result) -> None:
        """`seed` is None where inputs don't follow it. `first` is what the repro itself gave."""
        diagnosis = self._diagnosis
        self._try_alone(1)
        if not diagnosis.failures:
            if steps:
                self._blame_earlier(steps)
            if diagnosis.verdict is Verdict.NOT_REPRODUCED:
                self._try_alone(_ALL_TRIES)
            return
        self._find_region()
        if first.cause is Cause.COMPILE_ERROR:
            diagnosis.notes.append("The compiler gives the same answer each time, so it ran once.")
            return
        others = self._fails_with_other_seeds(seed)
        if others and all(others):
            diagnosis.depends_on_seed = False
        is_certain = first.interpreted and first.cause in _INTERPRETERS_FINDINGS
        if not is_certain:  # A failure with another seed is also one more failure alone.
            self._try_alone(_ALL_TRIES - len(others) * all(others))
        if diagnosis.verdict is Verdict.FLAKY:
            self._forget_what_chance_explains()
        elif not all(others):
            diagnosis.depends_on_seed = True
            if diagnosis.failing:
                diagnosis.notes.append(
                    "Each case has inputs of its own, so with another seed other cases may fail."
                )

    def _fails_with_other_seeds(self, seed: int | None) -> list[bool]:
        if seed is None:
            return []
        self._announce(f"with the inputs of {_OTHER_SEEDS} other seeds")
        return self._experiments.fails_with(
            [(seed + at + 1) % (MAX_SEED + 1) for at in range(_OTHER_SEEDS)]
        )

    def _forget_what_chance_explains(self) -> None:
        diagnosis = self._diagnosis
        diagnosis.region = diagnosis.fails_when = diagnosis.smallest = None
        diagnosis.failing, diagnosis.passing, diagnosis.depends_on_seed = [], 0, None

    def _try_alone(self, in_all: int) -> None:
        diagnosis = self._diagnosis
        if (more := in_all - diagnosis.tries) > 0:
            self._announce(f"alone, {plural(more, 'more time')}, each in a fresh process")
            diagnosis.failures += sum(self._experiments.fails_alone(more))
            diagnosis.tries += more
        if 0 < diagnosis.failures < diagnosis.tries:
            diagnosis.verdict = Verdict.FLAKY
        elif diagnosis.failures:
            diagnosis.verdict = Verdict.DETERMINISTIC
        elif diagnosis.verdict is Verdict.DETERMINISTIC:
            diagnosis.verdict = Verdict.NOT_REPRODUCED

    def _fails_after(self, sequences: list[Sequence[Step]]) -> list[bool]:
        self._announce(f"after {_in_words(sequences)}")
        return self._experiments.fails_after(sequences)

    def _blame_earlier(self, steps: Sequence[Step]) -> None:
        diagnosis = self._diagnosis
        if not any(self._fails_after([steps])):
            return
        self._try_alone(_FIRST_TRIES)
        if diagnosis.failures:
            return
        diagnosis.verdict = Verdict.ORDER_DEPENDENT
        suspect = bisection.lone_suspect(steps, self._fails_after, self._workers)
        if all(self._fails_after([[suspect]] * _CONFIRMATIONS)):
            only_import = Step(suspect.file)
            may_be_import = suspect.test and self._experiments.needs_import(suspect)
            by_import = may_be_import and any(self._fails_after([[only_import]]))
            diagnosis.polluter = suspect.file if by_import else suspect.test or suspect.file
            return
        self._try_alone(_ALL_TRIES)
        if diagnosis.failures:
            return
        if not all(self._fails_after([steps] * _CONFIRMATIONS)):
            diagnosis.verdict = Verdict.FLAKY
            diagnosis.notes.append(
                "It fails only sometimes, and was seen to only after other tests."
            )
            return
        suspect = bisection.last_needed(steps, self._fails_after, self._workers)
        diagnosis.polluter = suspect.test or suspect.file
        diagnosis.notes.append("The polluter is not enough alone: it needs tests before it too.")

    def _find_region(self) -> None:
        diagnosis = self._diagnosis
        test, case = split_id(diagnosis.nodeid)
        grid = self._experiments.suite.grids.get(test)
        if grid is None or case not in grid.cases:
            return
        self._announce(f"the other {plural(len(grid.cases) - 1, 'case')} of its test")
        answers, untried = self._experiments.siblings()
        failed = {split_id(nodeid)[1]: each for nodeid, each in answers.items()} | {case: True}
        failing = [each for each in grid.cases if failed.get(each)]
        passing = [each for each in grid.cases if failed.get(each) is False]
        diagnosis.failing, diagnosis.passing = [test + each for each in failing], len(passing)
        diagnosis.smallest = test + regions.smallest(grid, set(failing))
        if untried:
            diagnosis.notes.append(
                f"{plural(untried, 'case')} of its test did not run, so no region is given. "
                "--budget sets the time limit."
            )
        elif (region := regions.region_of(grid, failing, passing)) is not None:
            diagnosis.region = region
            diagnosis.fails_when = regions.in_words(region, grid, [*failing, *passing])


def _in_words(sequences: Sequence[Sequence[Step]]) -> str:
    steps = sequences[0]
    tests = sum(step.test is not None for step in steps)
    if len(steps) == 1:
        words = steps[0].test or f"the import of {steps[0].file}"
    else:
        counts = {"earlier test": tests, "import": len(steps) - tests}
        words = " and ".join(plural(count, noun) for noun, count in counts.items() if count)
    return words + f", and {plural(len(sequences) - 1, 'more such trial')}" * (len(sequences) > 1)
