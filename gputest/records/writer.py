"""Keeps a run's record on disk while the run goes on. A disk that fails never stops the run."""

import fcntl
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from gputest.debug import swallow
from gputest.errors import UsageError
from gputest.records import events
from gputest.records.codec import encode
from gputest.records.model import Record
from gputest.records.report_file import RecordCopy
from gputest.records.state import StateFolder, journal_of, replace_file

_MIN_INTERVAL = 0.5
#: Rewriting a large record may take one part in this many of the run's time.
_INTERVAL_PER_WRITE_TIME = 30


class RecordWriter:
    """Appends each result to a journal at once, and rewrites the whole record now and then."""

    def __init__(
        self, record: Record, state: StateFolder, copy: Path | None, warn: Callable[[str], None]
    ) -> None:
        self._record = record
        self._state = state
        self._copy = RecordCopy(copy) if copy else None
        self._warn = warn
        self._file = state.record_file(record.id)
        self._journal: BinaryIO | None = None
        self._next_write = 0.0
        self._changed = False
        #: Set when the file that `--report-json` names could not be written at the end.
        self.copy_error: str | None = None

    @property
    def would_displace_a_record(self) -> bool:
        return self._copy is not None and self._copy.held_a_record

    def start(self) -> None:
        if self._copy is not None:
            try:
                self._copy.begin(encode(self._record))
            except OSError as error:
                with swallow(OSError):
                    self._copy.withdraw()
                why = _cannot_write(self._copy.file, error)
                raise UsageError(
                    f"--report-json: {why}. Choose a file that can be written."
                ) from None
        with swallow(OSError):  # `finish` reports a folder that is not usable.
            self._state.create()
            replace_file(self._file, encode(self._record))
            self._journal = journal_of(self._file).open("ab", buffering=0)
            fcntl.flock(self._journal, fcntl.LOCK_EX)

    def handle(self, event: events.Event) -> None:
        self._changed = True
        if isinstance(event, events.TestFinished) and self._journal is not None:
            with swallow(OSError):
                self._journal.write(encode(event.result).encode() + b"\n")
        elif isinstance(event, events.TestsSelected):
            self._next_write = 0.0
            self.tick()

    def tick(self) -> None:
        start = time.monotonic()
        if self._changed and start >= self._next_write:
            text = encode(self._record)
            _try_writing(self._file, text)
            if self._copy is not None:
                with swallow(OSError):
                    self._copy.update(text)
            took = time.monotonic() - start
            self._next_write = start + max(_MIN_INTERVAL, took * _INTERVAL_PER_WRITE_TIME)
            self._changed = False

    def finish(self) -> Path | None:
        """Writes the final record, and returns where it can be read."""
        text = encode(self._record) + "\n"
        self._finish_copy(text)
        with swallow(OSError):
            self._state.create()
        error = _try_writing(self._file, text)
        if self._journal is not None:
            self._journal.close()
        if error:
            self._warn(
                f"The state folder is not usable: {error}. Set GPUTEST_STATE_DIR to another."
            )
            return self._copy.file if self._copy and not self.copy_error else self._rescue(text)
        with swallow(OSError):
            journal_of(self._file).unlink()
        self._state.prune(self._file)
        return self._file

    def _finish_copy(self, text: str) -> None:
        if self._copy is None:
            return
        try:
            if earlier := self._copy.finish(self._record, text):
                self._warn(f"The record that {self._copy.file} held before is in {earlier}.")
        except OSError as error:
            self.copy_error = _cannot_write(self._copy.file, error)

    def withdraw(self) -> None:
        """For a command line that turned out to run no tests, such as `--collect-only`."""
        self.discard()
        if self._copy is not None:
            try:
                self._copy.withdraw()
            except OSError as error:
                self._warn(f"--report-json: {_cannot_write(self._copy.file, error)}.")

    def discard(self) -> None:
        """Takes the record out of the state folder."""
        if self._journal is not None:
            self._journal.close()
        for file in (self._file, journal_of(self._file)):
            with swallow(OSError):
                file.unlink()

    def _rescue(self, text: str) -> Path | None:
        with swallow(OSError):
            file = Path(tempfile.mkdtemp(prefix="gputest-record-"), self._file.name)
            replace_file(file, text)
            return file
        return None


def _try_writing(file: Path, text: str) -> str | None:
    try:
        replace_file(file, text)
    except OSError as error:
        return _cannot_write(file, error)
    return None


def _cannot_write(file: Path, error: OSError) -> str:
    return f"cannot write {file} ({error.strerror})"
