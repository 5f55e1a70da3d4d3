"""Lets a worker's children use its cache. They leave a line for each compile or hit."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from gputest.cache.compile_cache import CompileCache
from gputest.cache.store import KernelStore
from gputest.children.invitations import Invitations
from gputest.debug import swallow
from gputest.records.model import CompileCounts
from gputest.toolchains import registry
from gputest.toolchains.protocol import Toolchain


class SharedCache:
    def __init__(self, invitations: Invitations, cache_dir: Path, scratch: str) -> None:
        self._invitations = invitations
        self._cache_dir = cache_dir
        self._tally_file = os.path.join(scratch, f"compiles-{os.getpid()}")
        self._read_up_to = 0

    def invite_from_now_on(self) -> None:
        for toolchain in registry.TOOLCHAINS:
            self._invitations.call_on_import(
                toolchain.library,
                _join,
                name=toolchain.library,
                cache_dir=str(self._cache_dir),
                variables=_variables_of(toolchain),
                tally_file=self._tally_file,
            )

    def new_counts(self) -> Iterator[CompileCounts]:
        """What children have done since the last call."""
        if not self._invitations.any_sent:
            return
        with swallow(OSError), open(self._tally_file, "rb") as file:
            file.seek(self._read_up_to)
            for line in itertools.takewhile(lambda line: line.endswith(b"\n"), file):
                self._read_up_to += len(line)
                with swallow(ValueError):  # A full disk cuts lines short.
                    compiled, hits, seconds = line.split()
                    yield CompileCounts(int(compiled), int(hits), float(seconds))


def _variables_of(toolchain: Toolchain) -> dict[str, str]:
    """Those that its settings come from. The two others say where its own cache is."""
    return {
        name: value
        for name, value in os.environ.items()
        if toolchain.variable_prefix in name or name in ("HOME", "XDG_CACHE_HOME")
    }


def _join(name: str, cache_dir: str, variables: dict[str, str], tally_file: str) -> None:
    """In a child, as soon as it has imported the library. One with other settings tests them."""
    toolchain = registry.for_library(name)
    if toolchain is None or _variables_of(toolchain) != variables:
        return

    def count(counts: CompileCounts) -> None:
        with swallow(OSError), open(tally_file, "a") as file:
            file.write(f"{counts.compiled} {counts.cache_hits} {counts.seconds}\n")

    # Its output belongs to the test, so notes are left to the worker.
    toolchain.use_cache_in_child(CompileCache(KernelStore(Path(cache_dir)), count, lambda _: None))
