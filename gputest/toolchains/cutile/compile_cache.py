"""Gives a process's launches their binaries from the store, and builds each missing one once."""

import hashlib
import time
from collections.abc import Callable

from gputest.cache.store import KernelStore
from gputest.records.model import CompileCounts
from gputest.toolchains.cutile import internals


class CompileCache:
    def __init__(
        self,
        store: KernelStore | None,
        count: Callable[[CompileCounts], None],
        note: Callable[[str], None],
    ) -> None:
        """With no store it only counts what cuTile and its own cache do."""
        self._store = store
        self._count = count
        self._note = note
        self._hooks = internals.JitHooks(self._fetch, self._count_compile, self._count_hit, note)

    def install(self, true_positions: bool) -> None:
        self._hooks.install(cached=self._store is not None, true_positions=true_positions)

    def settle(self) -> None:
        """cuTile's settings from now on are the suite's own. A test that changes one is left be."""
        self._hooks.settle()

    def _count_compile(self, seconds: float) -> None:
        self._count(CompileCounts(compiled=1, seconds=seconds))

    def _count_hit(self) -> None:
        self._count(CompileCounts(cache_hits=1))

    def _fetch(self, recipe: bytes, build: Callable[[], bytes]) -> bytes:
        __tracebackhide__ = True
        store = self._store
        if store is None:
            return build()
        key = hashlib.sha256(recipe).hexdigest()
        if (binary := store.get(key)) is None:
            start = time.perf_counter()
            with store.building(key):
                self._count(CompileCounts(seconds=time.perf_counter() - start))
                if (binary := store.get(key)) is None:
                    return self._keep(store, key, build())
        self._count_hit()
        return binary

    def _keep(self, store: KernelStore, key: str, binary: bytes) -> bytes:
        try:
            store.put(key, binary)
        except OSError as error:
            advice = "Set GPUTEST_CACHE_DIR to another folder."
            self._note(f"Kernels cannot be kept in {store.folder}: {error.strerror}. {advice}")
        return binary
