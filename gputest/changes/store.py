"""Keeps dependencies in the state folder: a file for each mode and architecture."""

import fcntl
import re
from collections.abc import Callable

import msgspec

from gputest.debug import log_swallowed, swallow
from gputest.records.codec import decode, encode, read_json
from gputest.records.dependencies import Dependencies
from gputest.records.model import Record
from gputest.records.state import StateFolder, replace_file

SCHEMA = 1
MAX_CASES = 300_000
MAX_FILES = 12


class DependencyStore:
    """Never raises. What it cannot tell of runs."""

    def __init__(self, state: StateFolder, run: Record, warn: Callable[[str], None]) -> None:
        self._state = state
        self._warn = warn
        self.folder = state.dependencies_in(state.path)
        only = ["only"] * run.options.interpret
        name = re.sub(r"\W", "_", "_".join([run.mode, *only, *run.arch]))[:100]
        self._file = self.folder / f"cases-{name}.json"
        self._is_newer = False

    def read(self) -> Dependencies:
        try:
            try:
                stored = msgspec.json.decode(self._file.read_bytes(), type=Dependencies)
            except msgspec.DecodeError:  # It refuses an id that is no Unicode, and a newer schema.
                document = read_json(self._file)
                is_newer = isinstance(document, dict) and document.get("schema") not in (
                    None,
                    SCHEMA,
                )
                stored = Dependencies(SCHEMA + 1) if is_newer else decode(Dependencies, document)
            if self._is_newer or stored.schema != SCHEMA:
                self._is_newer = True
                raise ValueError("it is from a newer gputest")
            if not stored.is_whole:
                raise ValueError("it is damaged")
        except (FileNotFoundError, NotADirectoryError):
            log_swallowed()
            return Dependencies()
        except (OSError, ValueError) as error:
            self._warn(f"{self._file} cannot be used ({error}), so every case counts as changed.")
            return Dependencies()
        return stored

    def learn(self, learnt: Dependencies | None, forgotten: set[str]) -> None:
        """`forgotten` are the cases that ran. Only `learnt` says which of them went well."""
        news = learnt.unpacked() if learnt and learnt.schema == SCHEMA and learnt.is_whole else {}
        if not (news or (forgotten and self._file.exists())):
            return
        try:
            self._state.create()
            self.folder.mkdir(exist_ok=True)
            with (self.folder / "lock").open("a") as lock:
                with swallow(OSError):  # The file system may have no locks.
                    fcntl.flock(lock, fcntl.LOCK_EX)
                old = self.read().unpacked()
                cases = {name: each for name, each in old.items() if name not in forgotten} | news
                if not self._is_newer:
                    latest = dict(list(cases.items())[-MAX_CASES:])
                    replace_file(self._file, encode(Dependencies.of(latest)))
                files = sorted(
                    self.folder.glob("cases-*.json"), key=lambda each: each.stat().st_mtime
                )
                for file in files[:-MAX_FILES]:
                    file.unlink()
        except OSError as error:
            self._warn(f"{self._file} cannot be written ({error.strerror}).")
