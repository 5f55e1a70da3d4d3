"""Tells whether a `repro` without a failure has really tried what it was asked to."""

import os
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from gputest.nodeids import file_of
from gputest.records.arguments import HIDDEN
from gputest.records.model import Mode, Outcome, Record, Result

_GAPS_SHOWN = 8


@dataclass(frozen=True)
class Expected:
    #: As typed. Each must run at least one case.
    nodeids: Sequence[str] = ()
    #: The cases that went wrong in the run that is repeated, each with its fixture seed.
    failures: Mapping[str, int] = field(default_factory=dict)
    failed_on_gpu: bool = False
    #: It failed after a kernel was interpreted.
    interpreted: bool = False
    #: That run's options for pytest that this one has not been given.
    lacking: Sequence[str] = ()
    #: For a line that was typed by hand: the runs in which it failed, newest first. It is slow.
    earlier_runs: Callable[[], Iterable[Record]] = tuple

    def gaps_in(self, record: Record) -> list[str]:
        gaps = list(dict.fromkeys(self._unrun(record)))[:_GAPS_SHOWN]
        if not record.gpu and self._needs_a_gpu(record):
            gaps.append(
                f"It failed on a GPU, and this run had none: {record.why_no_gpu}. "
                "Run it on a machine that has one."
            )
        if self.interpreted and (gap := _not_interpreted(record)):
            gaps.append(f"It failed in the interpreter, and {gap}.")
        if self.lacking and (self.failures or any(HIDDEN in arg for arg in self.lacking)):
            gaps.append(
                "This run lacks options of that one. If you trust them, add them, with a value "
                f"for any that is hidden: -- {shlex.join(self.lacking)}"
            )
        return gaps

    def _needs_a_gpu(self, record: Record) -> bool:
        counts = record.counts()
        if self.failed_on_gpu or not (counts[Outcome.COMPILED] or counts[Outcome.INTERPRETED]):
            return self.failed_on_gpu
        return next((run.gpu for run in self.earlier_runs()), False)

    def _unrun(self, record: Record) -> Iterator[str]:
        left_out = [nodeid for nodeids in record.left_out.values() for nodeid in nodeids]
        for typed in self.nodeids:
            results = [each for each in record.tests if _is_meant(each.nodeid, typed)]
            if not results:
                deselected = any(_is_meant(nodeid, typed) for nodeid in left_out)
                yield _absent(typed, deselected)
            elif all(each.was_skipped for each in results):
                yield _skipped(results[0])
        for result in record.tests:
            if result.was_skipped and result.nodeid in self.failures:
                yield _skipped(result)
            elif self.failures.get(result.nodeid, result.fixture_seed) != result.fixture_seed:
                yield (
                    f"{result.nodeid} had other values from a wider fixture in that run. "
                    "Give its node id alone."
                )
        if record.whole_lane:
            yield from (_absent(name, True) for name in left_out if name in self.failures)
        if not self.nodeids and all(each.was_skipped for each in record.tests):
            yield _skipped(record.tests[0]) if record.tests else "No test ran."


def _not_interpreted(record: Record) -> str | None:
    if record.mode is not Mode.INTERPRET:
        return f"this run {'had a GPU' if record.gpu else 'only compiled'}. Add --interpret"
    compiled = next((each for each in record.tests if each.outcome is Outcome.COMPILED), None)
    return f"this time it was only {compiled.headline}" if compiled else None


def _is_meant(nodeid: str, typed: str) -> bool:
    """The folders in an id depend on pytest's rootdir, and a file outside that has no name."""
    name, asked = nodeid.partition("::")[2], typed.partition("::")[2]
    file = os.path.basename(file_of(nodeid))
    typed_file = os.path.basename(file_of(typed))
    in_file = file in ("", typed_file) or not typed_file.endswith(".py")
    return in_file and (name == asked or name.startswith((f"{asked}[", f"{asked}::")))


def _absent(nodeid: str, deselected: bool) -> str:
    why = "a filter, a plugin or a conftest left it out" if deselected else "it was not collected"
    return f"{nodeid} did not run: {why}."


def _skipped(result: Result) -> str:
    how = "it was skipped" if result.outcome is Outcome.SKIPPED else "it has xfail(run=False)"
    return f"{result.nodeid} did not run: {how} ({result.headline})."
