"""A worker's use of the compile cache, with that of the processes that its tests start."""

from collections.abc import Callable

from gputest.cache.compile_cache import CompileCache
from gputest.cache.store import KernelStore
from gputest.children.invitations import Invitations
from gputest.plan import Plan
from gputest.records.model import CompileCounts
from gputest.toolchains.child_cache import SharedCache
from gputest.toolchains.registry import TOOLCHAINS


class Compiles:
    def __init__(
        self, plan: Plan, invitations: Invitations, scratch: str | None, note: Callable[[str], None]
    ) -> None:
        """Made before any conftest can change a toolchain."""
        self._tally = CompileCounts()
        store = KernelStore(plan.cache_dir) if plan.cache_dir else None
        cache = self.cache = CompileCache(store, lambda counts: self._tally.add(counts), note)
        self._hooks = [each.use_cache(cache, plan.true_positions) for each in TOOLCHAINS]
        self._children = None
        # Where true positions are wanted, a toolchain's own cache gives them to children.
        if plan.cache_dir and scratch and not plan.true_positions:
            self._children = SharedCache(invitations, plan.cache_dir, scratch)

    def settle(self) -> None:
        """Collection is over, so the suite has made its settings."""
        for hooks in self._hooks:
            hooks.settle()
        if self._children:
            self._children.invite_from_now_on()

    def take_tally(self) -> CompileCounts | None:
        tally, self._tally = self._tally, CompileCounts()
        for counts in self._children.new_counts() if self._children else ():
            tally.add(counts)
        return tally if tally != CompileCounts() else None
