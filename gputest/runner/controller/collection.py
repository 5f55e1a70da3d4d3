"""Follows workers from their start to their first test, and judges those that do not get there."""

import re
import time
from collections.abc import Callable, Iterable

from gputest.errors import ExitCode
from gputest.nodeids import file_of
from gputest.records import events
from gputest.records.model import Cause, Problem, ProblemKind
from gputest.runner.controller.results import Death
from gputest.runner.protocol import messages

#: After this many in a row, no more workers are started.
MAX_FAILED_STARTS = 4
#: Seconds. Files are stamped by a clock that lags by up to one tick of the kernel.
_STAMP_LAG = 0.02


class Collection:
    def __init__(
        self,
        emit: Callable[[events.Event], None],
        stop: Callable[[str, int], None],
        keep_going: bool,
    ) -> None:
        self._emit = emit
        self._stop = stop
        self._keep_going = keep_going
        #: The first worker's. It binds the others, whose GPUs might have them sample otherwise.
        self.selection: events.TestsSelected | None = None
        self.skip_files: set[str] = set()
        self._digests: dict[str, str | None] = {}
        self._first = ""
        #: The first worker's tests, and the files that it could not collect.
        self._first_found: set[str] = set()
        #: By the clock that stamps files.
        self._tests_began = 0.0
        self._files: dict[str, str] = {}
        self._suspects: set[str] = set()
        self._failed_starts = 0
        self._start_errors: dict[str, Problem] = {}
        self._reported: set[str] = set()

    @property
    def may_start_workers(self) -> bool:
        return self._failed_starts < MAX_FAILED_STARTS

    def note_digest(self, worker: str, digest: str | None) -> None:
        self._digests[worker] = digest

    def with_files(self, nodeids: Iterable[str]) -> tuple[tuple[str, str], ...]:
        if not self._files and self.selection is not None:
            self._files = {test.id: test.file for test in self.selection.tests}
        return tuple((nodeid, self._files[nodeid]) for nodeid in nodeids)

    def note_good_start(self) -> None:
        self._failed_starts = 0

    def agrees(self, worker: str) -> bool:
        return self._digests[worker] in (None, self._digests.get(self._first))

    def described(self, worker: str, started_at: float, description: messages.Described) -> bool:
        """Returns whether this description is the one that the run goes by."""
        if self.selection is not None:
            if not (self.agrees(worker) or self._only_saw_tests_at_work(started_at, description)):
                self._disagree(worker, description)
            return False
        self.selection, self._first = description.selection, worker
        self._first_found = _ids(self.selection) | _failed(description)
        self._tests_began = time.time() - _STAMP_LAG
        self._emit(self.selection)
        for note in description.notes:
            self._emit(events.Noted(note))
        for report in description.files:
            if not report.failed:
                self._emit(events.FileSkipped(report.file, report.text))
        self._fail_files(description)
        self.report_failed_starts()
        return True

    def _only_saw_tests_at_work(self, started_at: float, description: messages.Described) -> bool:
        """pytest collects before any test has made a file, or removed a folder under its feet."""
        changed_at = description.changed_at
        touched = {file for file, at in changed_at.items() if at >= self._tests_began}
        touched -= set(map(file_of, self._first_found))
        # A newer file may be a conftest's work, which the first worker should have found too.
        left_by_tests = {file for file in touched if changed_at[file] < started_at}
        ids, failed = _ids(description.selection), _failed(description)
        return (
            self._first_found <= ids | failed
            and set(map(file_of, failed - self._first_found)) <= touched
            and set(map(file_of, ids - self._first_found)) <= left_by_tests
        )

    def _fail_files(self, description: messages.Described) -> bool:
        errors = [report for report in description.files if report.failed]
        for report in errors:
            self._fail_file(f"{report.file or 'The suite'} cannot be collected\n\n{report.text}")
        return bool(errors)

    def _fail_file(self, message: str) -> None:
        self._report(Problem(ProblemKind.COLLECTION, message))
        if not self._keep_going:
            self._stop("Stopped by an error during collection.", ExitCode.INTERRUPTED)

    def _disagree(self, worker: str, description: messages.Described) -> None:
        if not self._fail_files(description) and self.selection is not None:
            first, second = _ids(self.selection), _ids(description.selection)
            odd = min(first ^ second, default="a test")
            has, lacks = (self._first, worker) if odd in first else (worker, self._first)
            message = (
                f"Workers collected different tests: {has} has {odd} and {lacks} does not.\n\n"
                "Give parameters ids that do not depend on the process, the time or an address. "
                "If they depend on the GPU, choose one kind with --arch."
            )
            self._report(Problem(ProblemKind.COLLECTION, message), key="different tests")
        self._stop("Stopped because workers collected different tests.", ExitCode.INTERRUPTED)

    def died(self, worker: str, file: str | None, death: Death) -> None:
        """A worker ended before it had collected."""
        if file in self.skip_files:
            return
        # SIGKILL may have come from outside, and a file that another worker imported is sound.
        doubtful = death.signal == "SIGKILL" and file not in self._suspects
        if file is not None and self.selection is None and not doubtful:
            self.skip_files.add(file)
            self._fail_file(death.describe(f"{file} cannot be collected: the worker", "on import"))
            return
        self._suspects.add(file or "")
        if death.cause is Cause.TIMEOUT:
            self._failed_starts += MAX_FAILED_STARTS // 2  # Each try costs the whole limit.
        when = f"while importing {file}" if file else "while starting"
        self._failed_to_start(ProblemKind.WORKER, death.describe(f"Worker {worker}", when))

    def broke_down(self, file: str | None, text: str) -> None:
        """A worker raised what pytest does not catch, before it had collected."""
        if file is not None and self.selection is None:
            self.skip_files.add(file)
            self._fail_file(f"{file} cannot be collected\n\n{text}")
        else:
            self._failed_to_start(ProblemKind.USAGE, f"A worker cannot start\n\n{text}")

    def _failed_to_start(self, kind: ProblemKind, message: str) -> None:
        self._failed_starts += 1
        same_for_all = re.sub(r"0x[0-9a-f]+|\d+", "", message)
        self._start_errors.setdefault(same_for_all, Problem(kind, message))
        if self.selection is not None:
            self.report_failed_starts()

    def report_failed_starts(self) -> None:
        """Held back until it is known whether any worker can start."""
        for key, problem in self._start_errors.items():
            others_did = self.selection is not None
            self._report(
                Problem(ProblemKind.WORKER, problem.message) if others_did else problem, key
            )

    def _report(self, problem: Problem, key: str | None = None) -> None:
        if (key := key or problem.message) not in self._reported:
            self._reported.add(key)
            self._emit(events.ProblemFound(problem))


def _ids(selection: events.TestsSelected) -> set[str]:
    return {test.id for test in selection.tests} | set(selection.left_out)


def _failed(description: messages.Described) -> set[str]:
    return {report.file for report in description.files if report.failed}
