"""Gives a process's launches their binaries from the store, and builds each missing one once."""

import time
from collections.abc import Callable

from gputest.cache.store import KernelStore, key_for
from gputest.records.model import CompileCounts


class CompileCache:
    def __init__(
        self,
        store: KernelStore | None,
        count: Callable[[CompileCounts], None],
        note: Callable[[str], None],
    ) -> None:
        """With no store it only counts what a toolchain and its own cache do."""
        self._store = store
        self._count = count
        self.note = note
        self.keeps_kernels = store is not None

    def count_compile(self, seconds: float) -> None:
        self._count(CompileCounts(compiled=1, seconds=seconds))

    def count_hit(self) -> None:
        self._count(CompileCounts(cache_hits=1))

    def count_seconds(self, seconds: float) -> None:
        self._count(CompileCounts(seconds=seconds))

    def fetch(self, recipe: bytes, build: Callable[[], bytes], is_kernel: bool = True) -> bytes:
        """`recipe` is all that decides the binary. A fetch in `build` would free its lock."""
        __tracebackhide__ = True
        store = self._store
        if store is None:
            return build()
        key = key_for(recipe, is_kernel)
        if (binary := store.get(key)) is None:
            start = time.perf_counter()
            with store.building(key):
                self.count_seconds(time.perf_counter() - start)
                if (binary := store.get(key)) is None:
                    return self._keep(store, key, build())
        if is_kernel:
            self.count_hit()
        return binary

    def _keep(self, store: KernelStore, key: str, binary: bytes) -> bytes:
        try:
            store.put(key, binary)
        except OSError as error:
            advice = "Set GPUTEST_CACHE_DIR to another folder."
            self.note(f"Kernels cannot be kept in {store.folder}: {error.strerror}. {advice}")
        return binary
