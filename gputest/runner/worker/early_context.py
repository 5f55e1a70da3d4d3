"""Makes a worker's CUDA context while pytest starts, if the same command needed one last time."""

import os

import pytest

from gputest.hardware.cuda_driver import Contexts
from gputest.history.timings import Workload
from gputest.nodeids import file_of
from gputest.plan import Plan
from gputest.records.events import CollectionSeen
from gputest.runner.protocol import messages
from gputest.runner.protocol.link import Link
from gputest.runner.worker import gpu_memory
from gputest.toolchains.registry import TOOLCHAINS

#: Per GPU. The driver gets through no more in the same time, and all would end as late as the last.
_MADE_AT_ONCE = 4
_TOOLCHAINS_OWN = tuple(each.variable_prefix for each in TOOLCHAINS)


class EarlyContext:
    def __init__(self, plan: Plan, order: messages.Order, scratch: str | None, link: Link) -> None:
        """Made before any conftest is loaded."""
        self.contexts = Contexts(gpu_expected=bool(order.gpus))
        self._link = link
        self._has_gpus, self._pid = bool(order.gpus), os.getpid()
        self._variables = _driver_variables()
        self._has_forked = self._has_collected = False
        self._first_gpu_file: str | None = None
        #: What the last run saw, if a context is made early.
        self._before: Workload | None = None
        os.register_at_fork(before=self._note_fork)
        before = plan.workload_before
        may_be_early = order.gpus and not (order.cold or plan.list_only)
        if order.stands_by and order.name != "gw0":  # An idle `watch` holds one context at most.
            may_be_early = False
        if may_be_early and before and before.uses_cuda and not before.starts_cuda_itself:
            self._before = before
            on_its_gpu = int(order.name.removeprefix("gw")) // len(plan.machine.devices.gpus)
            queue = f"context-{order.gpus[0]}-{on_its_gpu % _MADE_AT_ONCE}"
            self.contexts.make_one_meanwhile(os.path.join(scratch, queue) if scratch else None)

    def _note_fork(self) -> None:
        """The child of a process with a context cannot use CUDA."""
        if os.getpid() != self._pid:
            return
        if self._has_forked or (self._has_collected and gpu_memory.torch_holds_some()):
            return  # With a context of the suite's own making, it could not under pytest either.
        self._has_forked = True
        if self._has_collected and self._has_gpus:
            self._link.tell(CollectionSeen(self._first_gpu_file, starts_cuda_itself=True))
        if self._before:
            self._link.tell(messages.NeedsColdStart("the suite has begun to fork"))
            if not self._has_collected:
                os._exit(0)

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if self._before and file_of(collector.nodeid) == self._before.first_gpu_file:
            self.contexts.wait_until_made()  # Or its import would make the context out of turn.

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if self._first_gpu_file is None and gpu_memory.torch_holds_some():
            self._first_gpu_file = file_of(report.nodeid)

    def finish(self) -> list[str]:
        """Tells the next run what collection did. Returns the variables that were set too late."""
        self._has_collected = True
        self.contexts.wait_until_made()
        changed = {name for name, _ in self._variables.items() ^ _driver_variables().items()}
        self._link.tell(CollectionSeen(self._first_gpu_file, bool(changed) or self._has_forked))
        return sorted(changed) if self._before else []


def _driver_variables() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith("CUDA_") and not name.startswith(_TOOLCHAINS_OWN)
    }
