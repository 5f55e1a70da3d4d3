"""Which of the project's files have been saved with new contents."""

import os
import threading
from collections.abc import Collection, Iterable
from pathlib import Path

import watchfiles

from gputest.changes.outline import digest_of
from gputest.changes.places import NATIVE_SOURCES, walk
from gputest.debug import log_swallowed, swallow

SOURCES = (".py", ".toml", ".ini", ".cfg", *NATIVE_SOURCES)
#: Milliseconds: of quiet that end a burst of events, and before the watcher says that it is up.
_QUIET, _FIRST_SIGN = 20, 1000
_LARGEST_READ = 1 << 24


class Edits:
    """watchfiles only wakes it. What has changed is then found by looking."""

    def __init__(self, top: Path) -> None:
        self._top = top
        #: Files that tests depend on, which may be of any kind and anywhere.
        self._others: set[str] = set()
        self._known: dict[str, tuple[object, str]] = {}
        self._folders: set[str] = set()
        self._stop = threading.Event()
        self._threads: list[threading.Thread] = []
        self.woken, self._wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._look()

    def also_watch(self, files: Collection[str]) -> None:
        for path in set(files) - self._others - self._known.keys():
            self._others.add(path)
            if state := self._state_of(path):
                self._known[path] = state
            self._poke()  # Its folder may be a new one.

    def take(self) -> dict[str, bool]:
        """Each file that has changed since the last call, and whether it was there all along."""
        try:
            os.read(self.woken, 1 << 16)
        except BlockingIOError:
            return {}
        return self._look()

    def _look(self) -> dict[str, bool]:
        found = list(walk(self._top))
        paths = {os.path.join(folder, name) for folder, names in found for name in names}
        paths = {each for each in paths if each.endswith(SOURCES)} | self._others
        folders = {folder for folder, _ in found} | set(map(os.path.dirname, self._others))
        if (folders := set(filter(os.path.isdir, folders))) != self._folders:
            self._watch(folders)
        before = self._known
        self._known = {path: state for path in paths if (state := self._state_of(path))}
        return {
            path: path in before and path in self._known
            for path in before.keys() | self._known.keys()
            if before.get(path, (0, None))[1] != self._known.get(path, (0, None))[1]
        }

    def _state_of(self, path: str) -> tuple[object, str] | None:
        try:
            status = os.stat(path)
            stamp = status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
            if (known := self._known.get(path)) and known[0] == stamp:
                return known
            if not os.path.isfile(path):
                return stamp, "no plain file"
            is_large = status.st_size > _LARGEST_READ
            return stamp, str(stamp) if is_large else digest_of(Path(path).read_bytes())
        except (OSError, ValueError):
            log_swallowed()
            return None

    def _watch(self, folders: set[str]) -> None:
        """Each by itself, so that no environment or state folder takes watches."""
        self._stop.set()
        self._folders, self._stop = folders, threading.Event()
        thread = threading.Thread(target=self._listen, args=(folders, self._stop), daemon=True)
        self._threads = [*(each for each in self._threads if each.is_alive()), thread]
        thread.start()

    def _listen(self, folders: Iterable[str], stop: threading.Event) -> None:
        for polls in (None, True):  # The system may have no watches left.
            with swallow(OSError, RuntimeError):
                bursts = watchfiles.watch(
                    *filter(os.path.isdir, folders),
                    watch_filter=None,
                    step=_QUIET,
                    stop_event=stop,
                    rust_timeout=_FIRST_SIGN,
                    yield_on_timeout=True,
                    force_polling=polls,
                    recursive=False,
                    ignore_permission_denied=True,
                )
                for number, burst in enumerate(bursts):
                    if burst or not number:  # An edit may have come before it was up.
                        self._poke()
                return

    def _poke(self) -> None:
        with swallow(OSError):
            os.write(self._wake, b".")

    def close(self) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join(1)
