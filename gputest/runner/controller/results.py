"""Makes one result of a test's phases, and decides whether the test is tried again."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum

from gputest.processes.output import MAX_TRACEBACK_KEPT, clip
from gputest.records.model import Attempt, Cause, Outcome, Result
from gputest.runner.protocol.files import Remains
from gputest.runner.protocol.messages import BEYOND_RERUNS, PhaseEnded

_MAKE_UP_FOR_A_FAILURE = (Outcome.PASSED, Outcome.XPASSED, Outcome.INTERPRETED, Outcome.COMPILED)


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(text.strip("\n") for text in texts if text.strip())


def _failures(phases: Sequence[PhaseEnded]) -> list[PhaseEnded]:
    return [phase for phase in phases if phase.outcome is Outcome.FAILED]


def _labelled(phase: PhaseEnded, text: str) -> str:
    return f"Subtest {phase.subtest}: {text}" if phase.subtest else text


def _tracebacks(failures: Sequence[PhaseEnded]) -> str:
    texts = (_labelled(phase, "\n") * bool(phase.subtest) + phase.details for phase in failures)
    return clip(_paragraphs(*texts), 2 * MAX_TRACEBACK_KEPT)


def _after_reruns(phases: Sequence[PhaseEnded]) -> Sequence[PhaseEnded]:
    """The last try's. The teardown of a try that is repeated may or may not be reported."""
    if any(phase.cause in BEYOND_RERUNS for phase in phases):
        return phases
    start = max((at + 1 for at, phase in enumerate(phases) if phase.is_rerun), default=0)
    if start and start < len(phases) and phases[start].when == "teardown":
        start += 1
    return phases[start:]


def _add_details(
    result: Result, phases: Sequence[PhaseEnded], last_try: Sequence[PhaseEnded]
) -> None:
    result.hazards = list(dict.fromkeys(each for phase in phases for each in phase.hazards))
    result.subtests = [phase.subtest for phase in _failures(last_try) if phase.subtest]
    given = defaultdict(list)
    for name, value in max((phase.properties for phase in last_try), key=len, default=()):
        given[name].append(value)
    result.properties = {name: each if len(each) > 1 else each[0] for name, each in given.items()}
    result.attempts = [
        Attempt(result.worker, each.cause, each.duration, _paragraphs(each.headline, each.details))
        for each in phases
        if each.is_rerun
    ]


def result_of(nodeid: str, worker: str, phases: Sequence[PhaseEnded]) -> Result | None:
    """None when no phase said how the test went."""
    last_try = _after_reruns(phases)
    if (result := _plain_result(nodeid, worker, last_try)) is None:
        return None
    _add_details(result, phases, last_try)
    if any(phase.interpreted for phase in last_try):
        result.interpreted = result.outcome.is_bad
        if result.outcome is Outcome.PASSED:
            result.outcome = Outcome.INTERPRETED
    if result.attempts and result.outcome in _MAKE_UP_FOR_A_FAILURE:
        result.outcome, result.message = Outcome.FLAKY, result.attempts[-1].message
    return result


def _plain_result(nodeid: str, worker: str, phases: Sequence[PhaseEnded]) -> Result | None:
    whole = [phase for phase in phases if phase.outcome and not phase.subtest]
    duration = round(sum(phase.duration for phase in whole), 6)
    if failures := _failures(phases):
        faults = (phase for phase in failures if phase.cause is Cause.DEVICE_FAULT)
        worst = min(faults, key=lambda phase: not phase.by_sanitizer, default=failures[0])
        cause = Cause.SANITIZER if worst.by_sanitizer else worst.cause
        is_error = worst.when in ("setup", "teardown") and worst.cause is not Cause.DEVICE_FAULT
        headline = _labelled(worst, worst.headline)
        text = _tracebacks(failures)
        has_headline = text.startswith(f"{headline}\n")
        message = _paragraphs("" if has_headline else headline, text, phases[-1].output)
        outcome = Outcome.ERROR if is_error else Outcome.FAILED
        phase = worst.when.strip("?") or None
        return Result(nodeid, outcome, cause, worker, duration, message, phase, site=worst.site)
    # A teardown decides only if it launched, or had to stop, where launches are only compiled.
    deciding = [
        each for each in whole if each.when != "teardown" or each.outcome is Outcome.COMPILED
    ]
    if not deciding or (last := deciding[-1]).outcome is None:
        return None
    if last.when == "setup" and last.outcome is Outcome.PASSED:
        return Result(nodeid, Outcome.SKIPPED, None, worker, duration, "set up, but not called")
    return Result(nodeid, last.outcome, None, worker, duration, last.headline)


def phase_under_way(phases: Sequence[PhaseEnded]) -> str:
    ended = [phase for phase in phases if not phase.subtest]
    if not ended:
        return "setup"
    set_up = ended[-1].when == "setup" and ended[-1].outcome is Outcome.PASSED
    return "call" if set_up else "teardown"


@dataclass(frozen=True)
class Death:
    """How a worker ended when it should not have."""

    cause: Cause
    #: Such as "was killed by SIGSEGV (Segmentation fault)".
    what: str
    signal: str | None
    remains: Remains
    advice: str = ""

    def describe(self, subject: str, when: str, *more: str) -> str:
        headline = f"{subject} {self.what} {when}"
        if found := self.remains.finding:
            headline = _paragraphs(found.headline, found.text, headline)
        return _paragraphs(headline, self.advice, self.remains.stack, *more, self.remains.output)


def result_of_death(
    nodeid: str,
    worker: str,
    phases: Sequence[PhaseEnded],
    duration: float,
    death: Death,
    unwound: Sequence[PhaseEnded] = (),
    phase: str | None = None,
) -> Result:
    """`unwound` are the phases that ended after the test's time was up."""
    last_try = _after_reruns(phases)
    phase, failures = phase or phase_under_way(phases), _failures(last_try)
    subject = "The test" if death.cause is Cause.TIMEOUT else "The worker"
    earlier_output = next((each.output for each in reversed([*phases, *unwound])), "")
    unsaid = [each for each in failures if not each.by_sanitizer]  # The remains have the finding.
    unsaid += [each for each in _failures(unwound) if each.when == "teardown"]
    message = death.describe(subject, f"in {phase}", _tracebacks(unsaid), earlier_output)
    # A poisoned context may well take the process down as its fixtures are torn down.
    faulted = any(each.cause is Cause.DEVICE_FAULT for each in failures)
    cause = Cause.DEVICE_FAULT if faulted else death.cause
    if death.remains.finding:  # No earlier test's: a worker runs none after a finding.
        cause = Cause.SANITIZER
    duration = round(duration, 6)
    result = Result(nodeid, Outcome.FAILED, cause, worker, duration, message, phase, death.signal)
    _add_details(result, phases, last_try)
    return result


class Again(Enum):
    FRESH = "in a fresh process"
    #: Starting a process for each of many such tests would take longer than the run.
    ALONE = "alone on the GPU, in any other process"
    FRESH_AND_ALONE = "alone on the GPU, in a fresh process"

    @property
    def is_alone(self) -> bool:
        return self is not Again.FRESH


@dataclass
class _Tries:
    latest: tuple[Result, Sequence[PhaseEnded]]
    earlier: list[Attempt] = field(default_factory=list)
    retries: int = 0
    again: Again = Again.FRESH


def _was_crowded_out(phases: Sequence[PhaseEnded]) -> bool:
    return any(phase.cause is Cause.OUT_OF_MEMORY or phase.gpu_taken for phase in phases)


class Retries:
    def __init__(self, allowed: int) -> None:
        self._allowed = allowed
        self._open: dict[str, _Tries] = {}

    def judge(
        self,
        result: Result,
        phases: Sequence[PhaseEnded],
        was_alone: bool,
        is_final: bool,
        plugin_asks: bool = False,
    ) -> Again | None:
        """How to try the test again. If it is not, the result is completed with earlier tries."""
        tries = self._open.pop(result.nodeid, None)
        crowded_out = _was_crowded_out(phases)
        if tries is None:
            if not (result.outcome.is_bad or crowded_out):
                return None
            tries = _Tries((result, phases))
        else:
            before = tries.latest[0]
            really_failed = before.outcome.is_bad and not _was_crowded_out(tries.latest[1])
            is_no_pass = result.outcome in (Outcome.SKIPPED, Outcome.XFAILED) or result.stopped
            is_no_pass |= before.interpreted and result.outcome is Outcome.COMPILED
            if really_failed and is_no_pass:
                # Only a pass makes up for a failure.
                result.outcome, result.cause, result.site = (
                    before.outcome,
                    before.cause,
                    before.site,
                )
                result.message, result.interpreted = before.message, before.interpreted
            if not result.outcome.is_bad or (really_failed and is_no_pass):
                result.picks = before.picks
            tries.earlier = [*before.attempts]
            tries.earlier.append(
                Attempt(
                    before.worker, before.cause, before.duration, before.message, before.started
                )
            )
            tries.latest = result, phases
        result.attempts = [*tries.earlier, *result.attempts]
        # A finding is proof, though a race may not show again.
        is_final |= result.cause is Cause.SANITIZER
        if crowded_out and not (tries.again is Again.FRESH_AND_ALONE or was_alone or is_final):
            tries.again = Again.ALONE if tries.again is Again.FRESH else Again.FRESH_AND_ALONE
        elif (
            result.outcome.is_bad
            and (plugin_asks or tries.retries < self._allowed)
            and not is_final
        ):
            tries.retries += 1
            if tries.again is Again.ALONE:
                tries.again = Again.FRESH_AND_ALONE
        else:
            if tries.retries and result.outcome in _MAKE_UP_FOR_A_FAILURE:
                result.outcome, result.message = Outcome.FLAKY, tries.earlier[-1].message
            return None
        self._open[result.nodeid] = tries
        return tries.again

    def abandon(self) -> Iterator[tuple[Result, Sequence[PhaseEnded]]]:
        """The last results of the tests that the run ended too early to try again."""
        while self._open:
            yield self._open.popitem()[1].latest
