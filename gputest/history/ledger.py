"""Each case's latest result on each architecture. It has one row for each, however many runs."""

import contextlib
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from gputest.debug import log_swallowed, swallow
from gputest.nodeids import file_of
from gputest.records.findings import NO_GPU
from gputest.records.model import Cause, Outcome, Record
from gputest.records.state import StateFolder

SCHEMA = 1
MAX_ROWS = 500_000
_LOCK_WAIT = 10.0
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_FAILURES = frozenset(outcome.value for outcome in Outcome if outcome.is_bad)
_PASSES = (Outcome.PASSED, Outcome.XPASSED, Outcome.FLAKY, Outcome.INTERPRETED)
_NOT_RUNS = (Outcome.SKIPPED, Outcome.COMPILED)

_CREATE = """
CREATE TABLE IF NOT EXISTS cases (
    arch TEXT NOT NULL, nodeid BLOB NOT NULL, visited REAL NOT NULL, outcome TEXT NOT NULL,
    ran REAL NOT NULL, passed REAL NOT NULL, passed_commit TEXT, seconds REAL, compiling REAL,
    source TEXT NOT NULL, PRIMARY KEY (arch, nodeid)
) WITHOUT ROWID
"""
# Records may be merged in any order, so an older one never replaces what a newer one said.
_UPSERT = """
INSERT INTO cases VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (arch, nodeid) DO UPDATE SET
    visited = max(visited, excluded.visited),
    ran = max(ran, excluded.ran),
    passed = max(passed, excluded.passed),
    passed_commit =
        CASE WHEN excluded.passed >= passed THEN excluded.passed_commit ELSE passed_commit END,
    outcome = CASE WHEN excluded.visited >= visited THEN excluded.outcome ELSE outcome END,
    source = CASE WHEN excluded.visited >= visited THEN excluded.source ELSE source END,
    seconds = coalesce(excluded.seconds, seconds),
    compiling = coalesce(excluded.compiling, compiling)
"""
_DROP_OLDEST = """
DELETE FROM cases WHERE (arch, nodeid) IN (SELECT arch, nodeid FROM cases ORDER BY visited LIMIT ?)
"""
_SELECT = """
SELECT nodeid, visited, outcome, ran, passed_commit, seconds, coalesce(compiling, 0), source
    FROM cases WHERE arch = ?
"""


class Entry(NamedTuple):
    #: When it last had any outcome, and which.
    visited: float
    outcome: str
    #: When it last really ran, or 0.
    ran: float
    passed_commit: str | None
    #: Its own time if it was ever timed, and the compiler's when it last had to build.
    seconds: float | None
    compiling: float
    source: str

    @property
    def failed(self) -> bool:
        return self.outcome in _FAILURES


def ended_at(record: Record) -> float:
    """Never in the future, which would hide a case's debt for good."""
    try:
        return min(
            time.time(), datetime.fromisoformat(record.started).timestamp() + record.duration
        )
    except (ValueError, OverflowError):
        log_swallowed()
        return time.time()


class Ledger:
    """Never raises: a run matters more than its history."""

    def __init__(self, state: StateFolder, warn: Callable[[str], None]) -> None:
        self._state = state
        self._file = state.path / "cases.sqlite"
        self._warn = warn
        self._has_warned = False
        #: What the file could not take. This ledger's answers still include it.
        self._unsaved: list[Record] = []

    def archs(self) -> list[str]:
        with self._reading() as database:
            return [arch for (arch,) in database.execute("SELECT DISTINCT arch FROM cases")]
        return []

    def entries(self, arch: str) -> dict[str, Entry]:
        with self._reading() as database:
            rows = database.execute(_SELECT, [arch])
            return {row[0].decode(errors="surrogatepass"): Entry._make(row[1:]) for row in rows}
        return {}

    def went_wrong_on(self, archs: Iterable[str]) -> set[str]:
        """The cases whose latest outcome on one of them is bad or flaky."""
        query = (
            "SELECT nodeid FROM cases WHERE arch = ? AND outcome IN ('failed', 'error', 'flaky')"
        )
        with self._reading() as database:
            rows = (row for arch in archs for row in database.execute(query, [arch]))
            return {nodeid.decode(errors="surrogatepass") for (nodeid,) in rows}
        return set()

    def learn(self, record: Record) -> None:
        """Also tells each of the record's failures the commit at which it last passed."""
        with swallow(OSError):
            self._state.create()
        for _ in range(2):  # Again if the file had to be set aside.
            if self._write(record):
                return
            if self._file.exists():
                break
        self._unsaved.append(record)

    def _write(self, record: Record) -> bool:
        with self._tolerating_errors(), contextlib.closing(self._connect(self._file)) as database:
            if database.execute("PRAGMA user_version").fetchone()[0] > SCHEMA:
                self._warn_once(f"{self._file} is from a newer gputest. Upgrade to add to it.")
                return False
            database.execute("BEGIN IMMEDIATE")
            database.execute(_CREATE)
            database.execute(f"PRAGMA user_version = {SCHEMA}")
            database.executemany(_UPSERT, _rows(record))
            (count,) = database.execute("SELECT count(*) FROM cases").fetchone()
            if count > MAX_ROWS:
                database.execute(_DROP_OLDEST, [count - MAX_ROWS])
            query = "SELECT passed_commit FROM cases WHERE arch = ? AND nodeid = ?"
            for result in (each for each in record.tests if each.outcome in _FAILURES):
                key = _text(record.arch_of(result) or NO_GPU), _blob(result.nodeid)
                for (commit,) in database.execute(query, key):
                    result.last_passed = commit or result.last_passed
            database.execute("COMMIT")
            return True
        return False

    @contextlib.contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        try:
            database = self._connect(self._file if self._file.is_file() else ":memory:")
        except (OSError, sqlite3.Error) as error:
            self._go_without(error)
            database = self._connect(":memory:")
        if self._unsaved:
            database = self._copy_with_unsaved(database)
        with self._tolerating_errors(), contextlib.closing(database):
            yield database

    def _copy_with_unsaved(self, stored: sqlite3.Connection) -> sqlite3.Connection:
        copy = self._connect(":memory:")
        copy.execute(_CREATE)
        with self._tolerating_errors(), contextlib.closing(stored):
            copy.executemany(_UPSERT, stored.execute("SELECT * FROM cases"))
        for record in self._unsaved:
            copy.executemany(_UPSERT, _rows(record))
        return copy

    def _connect(self, file: object) -> sqlite3.Connection:
        return sqlite3.connect(str(file), timeout=_LOCK_WAIT, isolation_level=None)

    @contextlib.contextmanager
    def _tolerating_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in _DAMAGED:
                aside = self._file.with_suffix(".damaged")
                with swallow(OSError):
                    self._file.replace(aside)
                    self._warn(f"{self._file} was damaged: {error}. It is now {aside.name}.")
            elif code == sqlite3.SQLITE_BUSY:
                self._warn(f"Another process holds {self._file}, so this run goes without it.")
            elif "no such table" not in str(error):  # As before the first run.
                self._go_without(error)

    def _go_without(self, error: Exception) -> None:
        self._warn_once(f"{self._file} cannot be used ({error}), so this run goes without it.")

    def _warn_once(self, text: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            self._warn(text)


def _blob(nodeid: str) -> bytes:
    return nodeid.encode(errors="surrogatepass")


def _text(text: str) -> str:
    return text.encode(errors="replace").decode()


def _rows(record: Record) -> Iterable[tuple[object, ...]]:
    ends = {id(run): ended_at(run) for run in (record, *record.parts)}
    commit = record.commit and _text(record.commit)
    sources = {file: _text(digest) for file, digest in record.sources.items()}
    archs: dict[tuple[str | None, str | None], str] = {}
    for result in record.tests:
        outcome = Outcome.SKIPPED if result.was_skipped else result.outcome
        run = record.run_of(result)
        if outcome is Outcome.NOT_RUN:
            continue
        if (place := (result.worker, result.arch)) not in archs:
            archs[place] = _text(record.arch_of(result) or NO_GPU)
        if run.gpu and outcome is Outcome.INTERPRETED:  # By Triton, beside the GPU.
            continue
        when, passed = ends[id(run)], outcome in _PASSES and commit is not None
        yield (
            archs[place],
            _blob(result.nodeid),
            when,
            str(outcome),
            0.0 if outcome in _NOT_RUNS or result.cause is Cause.COMPILE_ERROR else when,
            when if passed else 0.0,
            commit if passed else None,
            None if run.options.sanitize else result.own_seconds,
            result.compiling or None,
            sources.get(file_of(result.nodeid), ""),
        )
