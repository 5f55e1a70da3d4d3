"""What one run leaves for the next: each lane's next seed, and the failures not yet fixed."""

import contextlib
import fcntl
import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from gputest.debug import log_swallowed, swallow
from gputest.errors import UsageError
from gputest.history.ledger import Ledger
from gputest.records import failures
from gputest.records.codec import decode, encode, read_json, read_record
from gputest.records.findings import NO_GPU, OpenFailure, OpenFailures, Way
from gputest.records.model import Command, Outcome, Record, Result
from gputest.records.state import StateFolder, journal_of, new_run_id, replace_file
from gputest.selection.seeds import MAX_SEED, random_seed

_FILE = "history.json"
SCHEMA = 1
MAX_FAILURES = 100_000
#: The `seed_source` of a run whose seed is from here.
NEXT_SEED = "the lane's next"
_LOCK_WAIT = 5.0
_BAD = tuple(outcome.value for outcome in Outcome if outcome.is_bad)


@dataclass
class Memory:
    next_seeds: dict[str, int] = field(default_factory=dict)
    failures: OpenFailures = field(default_factory=dict)
    #: The heavy libraries that the last run's collection imported.
    libraries: list[str] = field(default_factory=list)
    #: For each run that has not ended: the bytes of its journal whose failures are in `failures`.
    journals: dict[str, int] = field(default_factory=dict)


@dataclass
class _StoredCase:
    on_gpu: bool
    ways: list[OpenFailure] = field(default_factory=list)


@dataclass
class _Stored:
    schema: int = SCHEMA
    next_seeds: dict[str, int] = field(default_factory=dict)
    failures: dict[str, _StoredCase] = field(default_factory=dict)
    libraries: list[str] = field(default_factory=list)
    journals: dict[str, int] = field(default_factory=dict)


def stored_seed(state: StateFolder, lane: str) -> int | None:
    """A glance at the lane's next seed. Unlike `History`, it repairs and reports nothing."""
    with swallow(OSError, ValueError, LookupError, TypeError, OverflowError):
        return int(read_json(state.path / _FILE)["next_seeds"][lane]) % (MAX_SEED + 1)
    return None


class History:
    """Never raises. Failures that the file cannot take wait beside it, where every run looks."""

    def __init__(self, state: StateFolder, warn: Callable[[str], None]) -> None:
        self._state = state
        self._file = state.path / _FILE
        self._warn = warn
        self._warned: set[str] = set()

    def read(self) -> Memory:
        return self._read()[0]

    def next_seed(self, lane: str) -> int:
        seed = self.read().next_seeds.get(lane)
        if seed is None:
            with self._editing() as memory:
                seed = memory.next_seeds.setdefault(lane, random_seed())
        return seed % (MAX_SEED + 1)

    def learn(
        self, record: Record, spend_seed: bool, libraries: tuple[str, ...] | None
    ) -> OpenFailures:
        """Returns all that are open afterwards."""
        with self._editing(ended=record.id) as memory:
            # Another run that had the same seed may have spent it already.
            if spend_seed and memory.next_seeds.get(record.lane, record.seed) == record.seed:
                memory.next_seeds[record.lane] = record.seed + 1
            if libraries is not None:
                memory.libraries = list(libraries)
            if record.shard is None:  # Other shards may clear what this one was given.
                failures.add_all(memory.failures, record.open_failures)
            failures.update(memory.failures, record)
        return memory.failures

    def add(self, more: OpenFailures) -> None:
        """For results that may never be part of a whole run."""
        if more:
            with self._editing() as memory:
                failures.add_all(memory.failures, more)

    @contextlib.contextmanager
    def _editing(self, ended: str | None = None) -> Iterator[Memory]:
        with contextlib.ExitStack() as stack:
            try:
                self._state.create()
                is_ours = _lock(stack.enter_context(self._file.with_suffix(".lock").open("a")))
            except OSError:
                log_swallowed()
                is_ours = False
            waiting = self._waiting_files()
            memory, may_replace = self._read(ended)
            before = dict(memory.failures)
            yield memory
            if oldest := list(memory.failures)[:-MAX_FAILURES]:
                self._warn(f"Too many failures are open. The oldest {len(oldest):,} are forgotten.")
                memory.failures = dict(list(memory.failures.items())[-MAX_FAILURES:])
            if is_ours and may_replace and self._replace(memory):
                for file in waiting:
                    with swallow(OSError):  # It would only open its failures again.
                        file.unlink()
            else:
                now = memory.failures.items()
                self._leave_beside({name: ways for name, ways in now if before.get(name) != ways})

    def _replace(self, memory: Memory) -> bool:
        try:
            replace_file(self._file, _encoded(memory))
        except OSError as error:
            self._warn_once(f"{self._file} cannot be written ({error.strerror}).")
            return False
        return True

    def _leave_beside(self, news: OpenFailures) -> None:
        if not news:
            return
        try:
            file = self._state.path / f"failures-{new_run_id()}.json"
            replace_file(file, _encoded(Memory(failures=news)))
        except OSError as error:
            self._warn_once(
                f"The next run will not know of these failures: {self._state.path} cannot be "
                f"written ({error.strerror}). Set GPUTEST_STATE_DIR to another folder."
            )

    def _waiting_files(self) -> list[Path]:
        return _matching(self._state.path, "failures-*.json")

    def _read(self, ended: str | None = None) -> tuple[Memory, bool]:
        """Also whether that is all that the file holds."""
        memory, is_all = Memory(), True
        # These first, since another run may be moving them into the file.
        waiting: OpenFailures = {}
        for file in self._waiting_files():
            with swallow(OSError, ValueError):
                failures.add_all(waiting, self._decoded(read_json(file)).failures)
        try:
            document = read_json(self._file)
            schema = document.get("schema") if isinstance(document, dict) else None
            if isinstance(schema, int) and schema > SCHEMA:
                self._warn_once(f"{self._file} is from a newer gputest. Upgrade to use it.")
                is_all = False
            else:
                memory = self._decoded(document)
        except (FileNotFoundError, NotADirectoryError):
            log_swallowed()
        except OSError as error:
            self._warn_once(f"{self._file} cannot be read ({error.strerror}).")
            memory.failures, is_all = self._in_records(), False
        except ValueError as error:
            memory.failures = self._in_records()
            self._set_aside(error, memory.failures)
        failures.add_all(memory.failures, waiting)
        self._read_journals(memory, ended)
        return memory, is_all

    def _set_aside(self, error: ValueError, rescued: OpenFailures) -> None:
        aside = self._file.with_suffix(".damaged")
        self._leave_beside(rescued)
        with swallow(OSError):
            self._file.replace(aside)
        self._warn_once(f"{self._file} was damaged: {error}. It is now {aside.name}.")

    def _in_records(self) -> OpenFailures:
        """Those that were open after the latest run that had them all."""
        for _, record in self._state.records():
            has_learnt = record.sources and record.exit_code is not None
            if has_learnt and record.shard is None and record.command != Command.BENCH:
                return failures.open_in(record)
        return {}

    def _read_journals(self, memory: Memory, ended: str | None) -> None:
        """A run that was killed has told its failures to nothing else."""
        read_to, memory.journals = memory.journals, {}
        journal = journal_of(self._state.record_file("*"))
        for file in _matching(journal.parent, journal.name):
            run = file.stem
            # One that is gone has ended, and has told the history itself.
            with swallow(OSError, UsageError):
                start = file.stat().st_size if run == ended else read_to.get(run, 0)
                bad, end = _failures_in(file, start)
                if (
                    bad
                    and (record := read_record(self._state.record_file(run))).command
                    != Command.BENCH
                ):
                    failures.add_results(memory.failures, record, bad)
                memory.journals[run] = end

    def _decoded(self, document: object) -> Memory:
        stored = decode(_Stored, document)
        cases = stored.failures
        archs = self._failing_archs([name for name, case in cases.items() if not case.ways])
        known = {name: case.ways or _ways_of(case, archs[name]) for name, case in cases.items()}
        return Memory(stored.next_seeds, known, stored.libraries, stored.journals)

    def _failing_archs(self, nodeids: list[str]) -> dict[str, list[str]]:
        archs: dict[str, list[str]] = {nodeid: [] for nodeid in nodeids}
        ledger = Ledger(self._state, self._warn_once)
        for arch in ledger.archs() if nodeids else ():
            for nodeid, entry in ledger.entries(arch).items():
                if entry.failed and nodeid in archs and arch != NO_GPU:
                    archs[nodeid].append(arch)
        return archs

    def _warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._warn(text)


def _ways_of(case: _StoredCase, failing_on: list[str]) -> list[OpenFailure]:
    """For a case that was stored without them. The case database may know its architectures."""
    ways = [OpenFailure(Way.ON_GPU, arch) for arch in failing_on]
    if not case.on_gpu:
        return [*ways, OpenFailure(Way.NO_GPU)]
    return ways or [OpenFailure(Way.ON_GPU)]


def _encoded(memory: Memory) -> str:
    cases = {
        name: _StoredCase(any(each.way is Way.ON_GPU for each in ways), ways)
        for name, ways in memory.failures.items()
    }
    return encode(_Stored(SCHEMA, memory.next_seeds, cases, memory.libraries, memory.journals))


def _matching(folder: Path, pattern: str) -> list[Path]:
    try:
        return sorted(folder.glob(pattern))
    except OSError:
        log_swallowed()
        return []


def _failures_in(journal: Path, start: int) -> tuple[list[Result], int]:
    """And where its last whole line ends."""
    bad = []
    with journal.open("rb") as lines:
        lines.seek(start)
        for line in (each for each in lines if each.endswith(b"\n")):
            start += len(line)
            with swallow(ValueError):  # A full disk may have cut it short.
                if isinstance(result := json.loads(line), dict) and result.get("outcome") in _BAD:
                    bad.append(decode(Result, result))
    return bad, start


def _lock(file: IO[str]) -> bool:
    """False if another process holds on to it."""
    deadline = time.monotonic() + _LOCK_WAIT
    while time.monotonic() < deadline:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.01)
            continue
        except OSError:
            log_swallowed()
            # The file system has no locks, as Lustre may not.
        return True
    return False
