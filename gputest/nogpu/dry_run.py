"""Turns each cuTile launch into a compile for every target, and keeps count of what happened."""

import contextlib
import functools
import subprocess
import threading
import traceback
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any, ClassVar

from gputest.architectures import Arch
from gputest.children.inviting import Invitations
from gputest.cutile import internals
from gputest.imports import when_imported
from gputest.nogpu.driver import NEEDS_A_DEVICE, StubDriver
from gputest.nogpu.refusals import NO_DEVICE, ChildRefusals, Refusals


class DryRun:
    #: The one that stands in for this process's driver.
    installed: ClassVar["DryRun | None"] = None

    def __init__(self, archs: Sequence[Arch], pretends: bool = False) -> None:
        self._pretends = pretends
        self._driver = StubDriver(archs)
        self._lock = threading.RLock()
        self._targets = list(archs)
        self._launches_at_begin = 0
        self._child_refusals: ChildRefusals | None = None
        #: What launches have raised since `begin`.
        self.launch_errors: list[BaseException] = []
        #: Whether values have been read from a stand-in tensor since `begin`.
        self.read_from_device = False
        #: Whether a tensor was too large to be given values, since `begin`.
        self.left_unfilled = False

    def install(self) -> None:
        DryRun.installed = self
        internals.use_driver(self._driver.entry_point, NEEDS_A_DEVICE)
        internals.answer_capability(lambda: self._driver.current.capability)
        when_imported("torch", self._answer_queries)
        when_imported("cuda.tile", self._wrap_launch)

    def watch_children(self, invitations: Invitations, scratch: str) -> None:
        self._child_refusals = ChildRefusals(invitations, scratch)

    @property
    def refusals(self) -> Refusals:
        children = self._child_refusals
        return Refusals(self._driver.refusals, children.count() if children else 0)

    def begin(self, targets: Sequence[Arch]) -> None:
        """Starts a test, whose launches compile for these architectures."""
        self._targets = list(targets)
        self._driver.current = self._targets[0]
        self._launches_at_begin = self.launches
        self.launch_errors = []
        self.read_from_device = self.left_unfilled = False

    @property
    def launches(self) -> int:
        return self._driver.launches

    @property
    def has_launched(self) -> bool:
        """Since `begin`."""
        return self.launches > self._launches_at_begin

    @contextlib.contextmanager
    def apart(self) -> Iterator[None]:
        """What happens within does not count toward the test under way."""
        own_launches, read = self.launches - self._launches_at_begin, self.read_from_device
        self._launches_at_begin, self.read_from_device = self.launches, False
        try:
            yield
        finally:
            self._launches_at_begin, self.read_from_device = self.launches - own_launches, read

    def wants_a_device(self, error: BaseException, text: str) -> bool:
        """Whether this error, which has this text, says only that no real GPU is there."""
        if isinstance(error, AssertionError) and not text.startswith("Torch not compiled"):
            return False
        return bool(NO_DEVICE.search(text))

    def child_wanted_a_device(self, error: BaseException, captured: str) -> bool:
        """Whether a process that the test started has said so. It has no stand-ins."""
        values: list[object] = [error]
        for frame, _ in traceback.walk_tb(error.__traceback__):
            values += frame.f_locals.values()
        kinds = (subprocess.CompletedProcess, subprocess.CalledProcessError)
        failed = [each for each in values if isinstance(each, kinds) and each.returncode]
        return any(NO_DEVICE.search(f"{each.stderr or captured}{each.stdout}") for each in failed)

    def _answer_queries(self, torch: ModuleType) -> None:
        from gputest.nogpu import torch_cuda

        torch_cuda.answer_queries(lambda: self._driver.current)
        if self._pretends:
            torch_cuda.pretend_to_be_available()
        # A suite that does not use cuTile has nothing to compile, and keeps the real torch.
        when_imported("cuda.tile", lambda _: self._stand_in_for_tensors(torch))

    def _stand_in_for_tensors(self, torch: Any) -> None:
        from gputest.nogpu import tensors, torch_cuda

        torch_cuda.stand_in_for_streams()
        tensors.export_as_device_memory(lambda: self._driver.ordinal)
        tensors.HostTensors(
            on_read=lambda: setattr(self, "read_from_device", True),
            on_unfilled=lambda: setattr(self, "left_unfilled", True),
        ).install()
        assert_close = torch.testing.assert_close

        @functools.wraps(assert_close)
        def assert_close_until_a_launch(*args: Any, **kwargs: Any) -> None:
            # There is nothing to compare, and the test may have more launches to compile.
            __tracebackhide__ = True
            if not self.has_launched:
                assert_close(*args, **kwargs)

        torch.testing.assert_close = assert_close_until_a_launch

    def _wrap_launch(self, cutile: Any) -> None:
        real_launch = cutile.launch

        @functools.wraps(real_launch)
        def launch(stream: Any, /, *args: Any, **kwargs: Any) -> None:
            __tracebackhide__ = True
            with self._lock:
                launches_before = self.launches
                try:
                    for target in self._targets:
                        self._driver.current = target
                        real_launch(getattr(stream, "cuda_stream", stream), *args, **kwargs)
                except Exception as error:
                    self._driver.launches = launches_before
                    self.launch_errors.append(error)
                    if self._driver.current != self._targets[0]:
                        error.add_note(
                            f"It compiles for {self._targets[0]}, not for {self._driver.current}."
                        )
                    raise
                finally:
                    self._driver.current = self._targets[0]

        cutile.launch = launch
