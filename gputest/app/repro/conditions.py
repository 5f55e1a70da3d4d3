"""Notes in a run's record all that its repro lines must carry, once that is known."""

import ctypes
import os
import platform
from pathlib import Path

from gputest.app.repro.kept_values import Kept, keep
from gputest.app.targets import pytest_folder_above
from gputest.cache.store import default_cache_folder
from gputest.config import Config, find_config
from gputest.debug import log_swallowed
from gputest.errors import UsageError
from gputest.records import events
from gputest.records.arguments import Hider, Word, options_in, with_files_read
from gputest.records.model import Record
from gputest.records.provenance import VISIBLE_GPUS
from gputest.records.state import StateFolder

#: Options that choose tests, spread them or shape reports. None changes one test's outcome.
_NOT_FOR_REPRO = frozenset(
    {
        *("-k", "-m", "--deselect", "--ignore", "--ignore-glob", "--pyargs", "--keep-duplicates"),
        *("--lf", "--last-failed", "--ff", "--failed-first", "--nf", "--new-first", "--lfnf"),
        *("--sw", "--stepwise", "--sw-skip", "--stepwise-skip", "--cache-clear"),
        *("-x", "--exitfirst", "--maxfail", "--continue-on-collection-errors"),
        *("-d", "--dist", "--maxprocesses", "--max-worker-restart", "--basetemp"),
        *("-v", "--verbose", "-q", "--quiet", "-r", "-l", "--showlocals", "--tb", "--color"),
        *("--durations", "--durations-min", "--no-header", "--no-summary", "--disable-warnings"),
        *("--junitxml", "--junit-xml", "--junit-prefix", "--html", "--report-log"),
        *("--benchmark-json", "--benchmark-save", "--benchmark-autosave", "--benchmark-only"),
        *("--benchmark-compare", "--benchmark-histogram"),
        *("-s", "--capture", "--pdb", "--trace", "--no-cov", "--cov", "--cov-report"),
        *("--cov-fail-under", "--cov-append", "--cov-branch", "--cov-config", "--cov-context"),
        *("--cov-precision", "--cov-reset", "--no-cov-on-fail"),
    }
)


def bearing_words(hider: Hider, args: list[str]) -> list[Word]:
    """The options among these that can change a test's outcome."""
    words = hider.words_of(args)
    return [word for word in words if word.option and word.option not in _NOT_FOR_REPRO]


class Conditions:
    def __init__(self, record: Record, args: tuple[str, ...], config: Config) -> None:
        self._record = record
        self._args = args
        self._config = config
        self._read: events.CommandLineRead | None = None

    def handle(self, event: events.Event) -> None:
        if isinstance(event, events.CommandLineRead):
            self._read = event
            self._hider = Hider(self._config.public_options, event.grammar)
            self._record.pytest_args = self._hider.hide(self._args)
        elif isinstance(event, events.TestsSelected) and self._read is not None:
            files = () if self._record.options.bundled else {test.file for test in event.tests}
            # A line names one test, from which another configuration may be the nearest.
            folders = {Path(os.path.abspath(file)).parent for file in files}
            self._note_root(folders)
            self._note_options(self._hider, _pinning_pytest(self._read, folders, self._args))

    def _note_options(self, hider: Hider, added: list[str]) -> None:
        record = self._record
        words = bearing_words(hider, [*added, *self._args])
        given = [word.text for word in words]
        record.repro_args = [hider.shown(word).text for word in words]
        gpus = self._chosen_gpus()
        if not given and gpus is None:
            return
        host = None if gpus is None else platform.node()
        shared = StateFolder(self._config.root).path, default_cache_folder()
        try:
            kept = Kept(os.getcwd(), record.repro_args, given, gpus, host)
            record.options.kept, record.options.chose_gpus = keep(kept, shared), gpus is not None
        except OSError as error:
            note = (
                f"Hidden values cannot be kept for repro lines: {error}. "
                "Set XDG_STATE_HOME to a folder of your own."
            )
            if given != record.repro_args and note not in record.notes:
                record.notes.append(note)

    def _chosen_gpus(self) -> str | None:
        record = self._record
        visible = record.environment.get(VISIBLE_GPUS)
        if visible is None or record.options.compile_only or record.options.interpret:
            return None
        return visible if record.gpu or _has_a_driver() else None

    def _note_root(self, folders: set[Path]) -> None:
        try:
            differs = any(find_config([folder]) != self._config.file for folder in folders)
        except UsageError:  # There is one, and it is broken.
            log_swallowed()
            differs = True
        if differs:
            self._record.options.root = os.path.relpath(self._config.root)


def _pinning_pytest(
    read: events.CommandLineRead, folders: set[Path], args: tuple[str, ...]
) -> list[str]:
    used = Path(read.ini).parent if read.ini else None
    nearest = set(map(pytest_folder_above, folders)) - {None, used}
    if not nearest or options_in(with_files_read(args)) & {"-c", "--config-file"}:
        return []
    if read.ini is None:
        return ["-c", os.devnull, f"--rootdir={os.path.relpath(read.rootdir)}"]
    return ["-c", os.path.relpath(read.ini)]


def _has_a_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        log_swallowed()
        return False
    return True
