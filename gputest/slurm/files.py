"""An array's folder under the state folder, and what each task leaves in it."""

import os
import shutil
import time
from pathlib import Path

from gputest.debug import swallow
from gputest.errors import UsageError
from gputest.records.codec import decode, encode, parse
from gputest.records.model import Record, Result
from gputest.records.state import StateFolder, journal_of, load_record, replace_file

FOLDERS_KEPT = 10
#: A folder that nothing has touched for so long is that of a command that was killed.
_ABANDONED_AFTER = 7 * 24 * 3600
_ENDED = "ended"
_LOG_TAIL = 1 << 16


class TaskFiles:
    """Those of one try at one task. Any of them may be late, as on NFS."""

    def __init__(self, state: Path) -> None:
        self.state = state
        self.log = state.with_name(f"{state.name}.log")
        self._journal: Path | None = None
        self._read_to = 0

    def record(self) -> Record | None:
        with swallow(UsageError):
            if file := self._record_file():
                return load_record(file)
        return None

    def new_results(self) -> list[Result]:
        """From the journal, since the last call."""
        if (file := self._record_file()) is None:
            return []
        if journal_of(file) != self._journal:  # Slurm itself may have started the task again.
            self._journal, self._read_to = journal_of(file), 0
        results = []
        with swallow(OSError, ValueError), journal_of(file).open("rb") as journal:
            journal.seek(self._read_to)
            for line in journal:
                if line.endswith(b"\n"):
                    results.append(decode(Result, parse(line)))
                    self._read_to += len(line)
        return results

    def end_of_log(self) -> str | None:
        with swallow(OSError), self.log.open("rb") as log:
            log.seek(max(0, os.fstat(log.fileno()).st_size - _LOG_TAIL))
            return log.read().decode(errors="replace")
        return None

    def _record_file(self) -> Path | None:
        with swallow(OSError):
            return max((self.state / "runs").glob("[0-9]*.json"), default=None)
        return None


class ArrayFolder:
    def __init__(self, state: StateFolder, run_id: str) -> None:
        self._state = state
        self.path = state.path / "slurm" / run_id
        self.durations = self.path / "durations.json"

    def create(self, durations: Record) -> None:
        try:
            self._state.create()
            self.path.mkdir(parents=True)
            replace_file(self.durations, encode(durations))
        except OSError as error:
            raise UsageError(
                f"Tasks report through {self.path}, which cannot be written ({error.strerror}). "
                "Set GPUTEST_STATE_DIR to a folder that the nodes share."
            ) from None

    def files_of(self, index: object, attempt: int) -> TaskFiles:
        return TaskFiles(self.path / f"task-{index}.{attempt}")

    def hand_dependencies_to(self, index: int, attempt: int) -> None:
        """A task that lacks them runs all its cases."""
        own = StateFolder.dependencies_in(self.files_of(index, attempt).state)
        with swallow(OSError):
            shutil.copytree(StateFolder.dependencies_in(self._state.path), own)

    def mark_in_use(self) -> None:
        with swallow(OSError):
            os.utime(self.path)

    def close(self, keep: bool) -> None:
        """Also prunes the folders of other arrays, but never one that is in use."""
        with swallow(OSError):
            if keep:
                (self.path / _ENDED).touch()
            else:
                shutil.rmtree(self.path, ignore_errors=True)
            folders = sorted(self.path.parent.iterdir(), reverse=True)
            ended = [each for each in folders if (each / _ENDED).exists()]
            for folder in folders:
                idle = time.time() - folder.stat().st_mtime
                if folder in ended[FOLDERS_KEPT:] or idle > _ABANDONED_AFTER:
                    shutil.rmtree(folder, ignore_errors=True)
