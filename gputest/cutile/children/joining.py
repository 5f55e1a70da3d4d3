"""A child's side: it uses its worker's cache, and leaves a line for each compile or hit."""

import contextlib
import os
from pathlib import Path

from gputest.cutile import internals
from gputest.cutile.caching import CompileCache
from gputest.cutile.store import KernelStore
from gputest.records.model import CompileCounts


def cutile_variables() -> dict[str, str]:
    """Those that cuTile's settings come from. The two others say where its own cache is."""
    return {
        name: value
        for name, value in os.environ.items()
        if "CUDA_TILE" in name or name in ("HOME", "XDG_CACHE_HOME")
    }


def join(cache_dir: str, variables: dict[str, str], tally_file: str) -> None:
    """Called as soon as cuTile is imported. A child with other settings is testing them."""
    if cutile_variables() != variables:
        return

    def count(counts: CompileCounts) -> None:
        with contextlib.suppress(OSError), open(tally_file, "a") as file:
            file.write(f"{counts.compiled} {counts.cache_hits} {counts.seconds}\n")

    # Its output belongs to the test, so notes are left to the worker.
    cache = CompileCache(KernelStore(Path(cache_dir)), count, note=lambda _: None)
    cache.settle()
    with contextlib.suppress(AttributeError):  # The worker says when cuTile's names have moved.
        internals.when_compiler_loads(lambda: cache.install(true_positions=False))
