"""Makes a worker's CUDA context while pytest starts, if the same command needed one last time."""

import os
from collections.abc import Callable

import pytest

from gputest.execution import gpu_memory, messages
from gputest.execution.cuda_driver import Contexts
from gputest.nodeids import file_of
from gputest.plan import Plan
from gputest.records.events import CollectionSeen

#: Per GPU. The driver gets through no more in the same time, and all would end as late as the last.
_MADE_AT_ONCE = 4


class EarlyContext:
    def __init__(
        self,
        plan: Plan,
        order: messages.Order,
        scratch: str | None,
        tell: Callable[[CollectionSeen], None],
    ) -> None:
        """Made before any conftest is loaded."""
        self.contexts = Contexts(gpu_expected=bool(order.gpus))
        self._tell = tell
        self._variables = _driver_variables()
        self._has_forked = False
        self._first_gpu_file: str | None = None
        self._wait_before: str | None = None
        self._is_early = False
        os.register_at_fork(before=self._note_fork)
        before = plan.workload_before
        is_wanted = before and before.uses_cuda and not before.starts_cuda_itself
        if before and is_wanted and order.gpus and not (order.cold or plan.list_only):
            self._is_early, self._wait_before = True, before.first_gpu_file
            line = int(order.name.removeprefix("gw")) // len(plan.machine.devices.gpus)
            name = f"context-{order.gpus[0]}-{line % _MADE_AT_ONCE}"
            self.contexts.make_one_meanwhile(os.path.join(scratch, name) if scratch else None)

    def _note_fork(self) -> None:
        self._has_forked = True

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        # Its import would make the context out of turn.
        if isinstance(collector, pytest.File) and file_of(collector.nodeid) == self._wait_before:
            self.contexts.wait_until_made()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if self._first_gpu_file is None and gpu_memory.torch_holds_some():
            self._first_gpu_file = file_of(report.nodeid)

    def finish(self) -> list[str]:
        """Tells the next run what collection did. Returns the variables that were set too late."""
        self.contexts.wait_until_made()
        changed = sorted(
            {name for name, _ in self._variables.items() ^ _driver_variables().items()}
        )
        self._tell(CollectionSeen(self._first_gpu_file, bool(changed) or self._has_forked))
        return changed if self._is_early else []


def _driver_variables() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith("CUDA_") and not name.startswith("CUDA_TILE_")
    }
