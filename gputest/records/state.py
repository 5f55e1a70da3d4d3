"""The state folder: where it is, how files in it are replaced, and the records that it keeps."""

import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from gputest.debug import log_swallowed, swallow
from gputest.errors import UsageError
from gputest.records.codec import decode, parse, peek, read_record
from gputest.records.model import Record, Result

RECORDS_KEPT = 50

#: The real paths of the records that this command was given. It must leave them as they are.
_given: set[str] = set()


def starting_now() -> str:
    """With milliseconds, since quick runs are ordered by it."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def new_run_id() -> str:
    """Unique, and sorts by time."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{secrets.token_hex(2)}"


def replace_file(file: Path, text: str) -> None:
    """Writes the whole text or leaves the file as it was."""
    if file.exists() and not file.is_file():  # Such as /dev/stdout, which must not be replaced.
        file.write_text(text, encoding="utf-8")
        return
    file = file.resolve()
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{file.name}.{os.getpid()}.tmp")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(file)
    finally:
        with swallow(OSError):
            draft.unlink()


def journal_of(record_file: Path) -> Path:
    return record_file.with_suffix(".journal")


def spare(file: Path) -> None:
    _given.add(os.path.realpath(file))


def was_given(file: Path) -> bool:
    return os.path.realpath(file) in _given


def refuse_to_overwrite_record(file: Path, option: str) -> None:
    if peek(file) is not None:
        raise UsageError(f"{file} is a record, which would be lost. Give {option} another file.")


def load_record(file: Path) -> Record:
    """The record and, if its run has not ended, the results since it was last written."""
    spare(file)
    return _load(file)


def _load(file: Path) -> Record:
    record = read_record(file)
    if record.exit_code is None:
        position = {result.nodeid: index for index, result in enumerate(record.tests)}
        # A killed run may leave its last line cut short.
        with swallow(OSError, ValueError), journal_of(file).open("rb") as journal:
            for line in journal:
                result = decode(Result, parse(line))
                at = position.get(result.nodeid)
                # With several passes, a later one's result must not hide a failure.
                if at is not None and not record.tests[at].outcome.is_bad:
                    record.tests[at] = result
    return record


class StateFolder:
    def __init__(self, project_root: Path) -> None:
        self.path = Path(
            os.environ.get("GPUTEST_STATE_DIR") or project_root / ".gputest"
        ).absolute()
        self._runs = self.path / "runs"

    def create(self) -> None:
        if not self.path.is_dir():
            self.path.mkdir(parents=True, exist_ok=True)
            (self.path / ".gitignore").write_text("*\n")

    def record_file(self, run_id: str) -> Path:
        return self._runs / f"{run_id}.json"

    @staticmethod
    def dependencies_in(state: Path) -> Path:
        return state / "dependencies"

    def log_dir(self, run_id: str) -> Path:
        return self.path / "logs" / run_id

    def records(self) -> Iterator[tuple[Path, Record]]:
        """The readable records, newest first."""
        for file in self.record_files():
            with swallow(UsageError):
                yield file, _load(file)

    def prune(self, own: Path) -> None:
        """By when they ended, since a long run starts before many short ones."""
        ended = (file for file in self.record_files() if not _is_under_way(file))
        for file in sorted(ended, key=_last_written, reverse=True)[RECORDS_KEPT:]:
            if file != own and not was_given(file):
                shutil.rmtree(self.log_dir(file.stem), ignore_errors=True)
                with swallow(OSError):
                    journal_of(file).unlink(missing_ok=True)
                    file.unlink()

    def record_files(self) -> list[Path]:
        try:
            return sorted(self._runs.glob("[0-9]*T[0-9]*-????.json"), reverse=True)
        except OSError:
            log_swallowed()
            return []


def _is_under_way(file: Path) -> bool:
    """A run holds a lock on its journal, which goes with it if it is killed."""
    try:
        with journal_of(file).open("rb") as journal:
            fcntl.flock(journal, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _last_written(file: Path) -> float:
    try:
        return file.stat().st_mtime
    except OSError:  # Another run has just pruned it.
        log_swallowed()
        return 0.0
