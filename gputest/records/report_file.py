"""The file that `--report-json` names, which may hold an earlier run's record.

That record must outlast a run that brings nothing to replace it, and must not pass for the
result of a run that died. So it is set aside while the run goes on.
"""

import os
import shutil
from pathlib import Path

from gputest.debug import swallow
from gputest.records.codec import peek
from gputest.records.model import Outcome, Record
from gputest.records.state import replace_file, was_given

SET_ASIDE = ".previous"


class RecordCopy:
    """Its methods raise `OSError`."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self._real = Path(os.path.realpath(file))
        self._aside = self._real.with_name(self._real.name + SET_ASIDE)
        self._is_input = was_given(file)
        # A pipe or a device cannot be rewritten, and other shards may yet read an input.
        self._is_live = not (self._is_input or file.is_fifo() or file.is_char_device())
        self._before: bytes | None = None
        self._has_begun = self._has_set_aside = False
        self.held_a_record = False

    def begin(self, text: str) -> None:
        if self.file.is_file():
            self._before = self.file.read_bytes()
            earlier = peek(self.file)
            self.held_a_record = earlier is not None and earlier.get("exit_code") is not None
            if self.held_a_record and self._is_live:
                self._set_aside()
        self._has_begun = True
        self.update(text)

    def update(self, text: str) -> None:
        if self._is_live:
            replace_file(self.file, text)

    def finish(self, record: Record, text: str) -> Path | None:
        """Returns where the earlier record is, if this one is too little to replace it."""
        has_results = any(each.outcome is not Outcome.NOT_RUN for each in record.tests)
        replaces = has_results and (record.complete or not self._is_input)
        if self.held_a_record and self._is_input and not replaces:
            self._set_aside()
        replace_file(self.file, text)
        if not self._aside.is_file() or peek(self._aside) is None:
            return None
        if replaces:
            self._aside.unlink(missing_ok=True)
            return None
        return self._aside

    def withdraw(self) -> None:
        """Leaves the file as it was."""
        if not (self._is_live and self._has_begun):
            return
        if self._has_set_aside:
            self._aside.replace(self._real)
        elif self._before is not None:
            self._real.write_bytes(self._before)
        else:
            self._real.unlink(missing_ok=True)

    def _set_aside(self) -> None:
        """One that is there already has outlasted runs that died, and so is worth more."""
        if self._aside.exists() and not (peek(self._real) or {}).get("complete"):
            return
        if self._aside.exists() and peek(self._aside) is None:
            raise FileExistsError(0, f"{self._aside.name} is in the way of the record that it has")
        try:
            shutil.copy2(self._real, self._aside)
        except OSError:
            with swallow(OSError):
                self._aside.unlink()
            raise
        self._has_set_aside = True
