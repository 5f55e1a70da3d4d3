"""Turns each launch into a compile for every target, and keeps count of what happened."""

import contextlib
import functools
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar

from gputest.children.invitations import Invitations
from gputest.hardware.architectures import Arch
from gputest.imports import when_imported
from gputest.nogpu import comparisons
from gputest.nogpu.asks import Asks
from gputest.nogpu.driver import StubDriver
from gputest.nogpu.escapes import Escape, Escapes, Kind
from gputest.nogpu.guesses import plain
from gputest.nogpu.refusals import ChildRefusals
from gputest.nogpu.wording import NEEDS_A_DEVICE
from gputest.toolchains.registry import TOOLCHAINS

if TYPE_CHECKING:
    from gputest.nogpu.unknown import UnknownValues

_QUESTIONS = (
    *("is_available", "device_count", "is_bf16_supported", "current_accelerator"),
    *("get_device_capability", "get_device_properties", "get_device_name"),
)


@dataclass
class Doings:
    """What a test, an import or a wider fixture has done that would take a GPU."""

    launched: bool = False
    launch_errors: list[BaseException] = field(default_factory=list)
    used_the_device: bool = False
    read_from_device: bool = False
    escapes: Counter[Escape] = field(default_factory=Counter)


class DryRun:
    #: The one that stands in for this process's driver.
    installed: ClassVar["DryRun | None"] = None
    refusal = NEEDS_A_DEVICE

    def __init__(self, archs: Sequence[Arch], pretends: bool = False) -> None:
        self._pretends = pretends
        self._driver = StubDriver(archs, self._note_launch, self._note_refusal)
        self._lock = threading.RLock()
        self._targets = list(archs)
        self._child_refusals: ChildRefusals | None = None
        self._unknown: UnknownValues | None = None
        #: Storages that the launch under way is to refuse, as it would on a GPU.
        self._on_the_host: list[object] = []
        self.asks = Asks()
        self.escapes = Escapes()
        #: Since `begin`.
        self.doings = Doings(escapes=self.escapes.seen)

    def install(self) -> None:
        DryRun.installed = self
        when_imported("torch", self._answer_queries)
        for toolchain in TOOLCHAINS:
            toolchain.launch_on(self)

    @property
    def driver_entry_point(self) -> int:
        return self._driver.entry_point

    @property
    def target(self) -> Arch:
        return self._driver.current

    def watch_children(self, invitations: Invitations, scratch: str) -> None:
        self._child_refusals = ChildRefusals(invitations, scratch)

    @property
    def refusals_in_children(self) -> int:
        return self._child_refusals.count() if self._child_refusals else 0

    def begin(self, targets: Sequence[Arch]) -> None:
        """Starts a test, whose launches compile for these architectures."""
        self._targets = list(targets)
        self._driver.current = self._targets[0]
        self._count_toward(Doings())
        if self._unknown:
            self._unknown.forget_exposed()

    def _count_toward(self, doings: Doings) -> None:
        self.doings, self.escapes.seen = doings, doings.escapes

    @property
    def has_launched(self) -> bool:
        return self.doings.launched

    def _note_launch(self) -> None:
        self.doings.launched = True
        if self._unknown and not self._driver.is_launching:  # As by cuTile's tuner.
            self._unknown.launched(())

    @contextlib.contextmanager
    def apart(self) -> Iterator[Doings]:
        """What happens within does not count toward the test under way."""
        tests = self.doings
        self._count_toward(Doings())
        try:
            yield self.doings
        finally:
            tests.launch_errors += self.doings.launch_errors
            self._count_toward(tests)

    def _note_refusal(self) -> None:
        self.escapes.note(Kind.REFUSAL, "more of the driver than a launch")

    def _note_wait(self) -> None:
        if self.has_launched:
            self.escapes.note(Kind.WAIT)

    def _note_memory_query(self) -> None:
        if self.doings.used_the_device:
            self.escapes.note(Kind.VALUE, "a GPU's memory statistics")

    def _answer_queries(self, torch: ModuleType) -> None:
        from gputest.nogpu import torch_cuda

        torch_cuda.answer_queries(lambda: self._driver.current)
        if self._pretends:
            torch_cuda.pretend_to_be_available()
        else:
            self.asks.watch(torch.cuda, *_QUESTIONS)
            self.asks.watch(torch.accelerator, *_QUESTIONS)
        # A suite that uses no toolchain has nothing to compile, and keeps the real torch.
        for toolchain in TOOLCHAINS:
            when_imported(toolchain.library, lambda _: self._stand_in_for_tensors())

    def _stand_in_for_tensors(self) -> None:
        if self._unknown:
            return
        from gputest.nogpu import tensors, torch_cuda
        from gputest.nogpu.unknown import UnknownValues

        torch_cuda.stand_in_for_streams(self._note_wait)
        torch_cuda.tell_of_memory_queries(self._note_memory_query)
        self._unknown = UnknownValues(self.escapes, lambda: self._driver.launches)
        tensors.export_as_device_memory(
            lambda: self._driver.ordinal, self._on_the_host, self._unknown.expose
        )
        tensors.HostTensors(
            self._unknown,
            on_use=lambda: setattr(self.doings, "used_the_device", True),
            on_read=lambda: setattr(self.doings, "read_from_device", True),
            may_mix=lambda: self.asks.any_made,
        ).install()
        comparisons.adapt_torch(self.escapes)
        when_imported("numpy", functools.partial(comparisons.adapt_numpy, self.escapes))
        when_imported(
            "numpy.testing", functools.partial(comparisons.adapt_numpy_testing, self.escapes)
        )

    def _look_for_host_tensors(self, arguments: object) -> None:
        # A suite that has heard of no GPU may choose the host for that reason alone.
        if self._unknown and not self.asks.any_made:
            from gputest.nogpu.storages import left_on_the_host

            self._on_the_host[:] = left_on_the_host(arguments)

    def launch(self, arguments: tuple[Any, ...], once: Callable[..., None]) -> None:
        __tracebackhide__ = True
        args = tuple(tuple(map(plain, each)) if type(each) is tuple else each for each in arguments)
        with self._lock:
            had_launched = self.doings.launched
            self._look_for_host_tensors(args)
            self._driver.is_launching = True
            try:
                for target in self._targets:
                    self._driver.current = target
                    once(*args)
            except Exception as error:
                self.doings.launched = had_launched
                self.doings.launch_errors.append(error)
                if self._driver.current != self._targets[0]:
                    error.add_note(
                        f"It compiles for {self._targets[0]}, not for {self._driver.current}."
                    )
                raise
            finally:
                self._driver.is_launching = False
                self._on_the_host.clear()
                self._driver.current = self._targets[0]
            if self._unknown:
                self._unknown.launched(args)
