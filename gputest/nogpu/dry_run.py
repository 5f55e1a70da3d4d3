"""Stands in for a GPU: compiles each launch for every target, interprets it, and keeps count."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar

from gputest.children.invitations import Invitations
from gputest.hardware.architectures import Arch, parse_arch
from gputest.imports import when_imported
from gputest.interpreter.findings import CannotInterpret
from gputest.nogpu import child_reports, comparisons
from gputest.nogpu.asks import Asks
from gputest.nogpu.doings import Doings
from gputest.nogpu.driver import Call, StubDriver
from gputest.nogpu.escapes import Escapes, Kind
from gputest.nogpu.guesses import Guess, plain
from gputest.nogpu.interpreting import Interpreter, Launch
from gputest.nogpu.refusals import ChildRefusals
from gputest.nogpu.wording import NEEDS_A_DEVICE, NEEDS_EARLIER_RESULTS, TIMING
from gputest.toolchains.protocol import BuiltKernel
from gputest.toolchains.registry import TOOLCHAINS

if TYPE_CHECKING:
    from gputest.nogpu.unknown import UnknownValues

_QUESTIONS = (
    *("is_available", "device_count", "is_bf16_supported", "current_accelerator"),
    *("get_device_capability", "get_device_properties", "get_device_name"),
)


class DryRun:
    #: The one that stands in for this process's driver.
    installed: ClassVar["DryRun | None"] = None
    refusal = NEEDS_A_DEVICE

    def __init__(
        self, archs: Sequence[Arch], pretends: bool, interprets: bool, steps: int | None
    ) -> None:
        self._pretends = pretends
        self.interprets = interprets
        self._interpreter = Interpreter(steps)
        self._launch: Launch | None = None
        #: How many launches have been left without results.
        self._uninterpreted = 0
        #: Above 0 while the test expects an error, which may be the compiler's.
        self.expected_errors = 0
        #: What the processes that the test starts are told. It changes from test to test.
        self._for_children: dict[str, Any] = {"pretends": pretends, "steps": steps}
        self._children: child_reports.ChildReports | None = None
        self._worker = 0
        self._driver = StubDriver(archs, self._note_launch, self._note_refusal)
        self._lock = threading.RLock()
        self.targets = list(archs)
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

    @property
    def ordinal(self) -> int:
        return self._driver.ordinal

    @property
    def is_first_target(self) -> bool:
        return self._driver.current == self.targets[0]

    @property
    def is_launching(self) -> bool:
        return self._driver.is_launching

    @property
    def compiles(self) -> bool:
        return not (self.interprets and self._pretends) or self.expected_errors > 0

    def built(self, kernel: BuiltKernel) -> None:
        self._driver.built = kernel

    def forgive_fault(self) -> None:
        self.doings.fault = None

    def watch_children(self, invitations: Invitations, scratch: str) -> None:
        self._child_refusals = ChildRefusals(invitations, scratch)
        self._worker = os.getpid()
        if self.interprets:
            self._invite(invitations, os.path.join(scratch, f"launches-{self._worker}"))

    def _invite(self, invitations: Invitations, file: str) -> None:
        self._children = child_reports.ChildReports(file)
        self._for_children |= {"file": file, "targets": list(map(str, self.targets))}
        roots = ["torch", *(each.library.partition(".")[0] for each in TOOLCHAINS)]
        invitations.call_before_import(roots, _stand_in_for_a_child, self._for_children)

    def hear_from_children(self) -> None:
        if self._children:
            self._children.add_to(self.doings)

    @property
    def refusals_in_children(self) -> int:
        refused = self._child_refusals.count() if self._child_refusals else 0
        return refused + (self._children.fallbacks if self._children else 0)

    def begin(self, targets: Sequence[Arch]) -> None:
        """Starts a test, whose launches compile for these architectures and run on the first."""
        self.hear_from_children()
        self.expected_errors = 0
        self.targets = list(targets if self.compiles else targets[:1])
        self._for_children["targets"] = list(map(str, self.targets))
        self._driver.current = self.targets[0]
        self._count_toward(Doings())
        self._interpreter.begin_test()
        if self._unknown:
            self._unknown.forget_exposed()

    def _count_toward(self, doings: Doings) -> None:
        self.doings, self.escapes.seen = doings, doings.escapes

    @property
    def has_launched(self) -> bool:
        return self.doings.launched

    def _note_launch(self, call: Call) -> None:
        if self._launch is None:  # As by cuTile's tuner, where nothing is interpreted.
            self._leave_without_results("it was launched past gputest", ())
        elif self.interprets and self.is_first_target:
            self._interpreter.receive(self._launch, call)

    def _leave_without_results(self, reason: str, arguments: object) -> None:
        self._uninterpreted += 1
        self.doings.fall_back(reason if self.interprets else "")
        if self._unknown:
            self._unknown.launched(arguments)

    @contextlib.contextmanager
    def apart(self) -> Iterator[Doings]:
        """What happens within does not count toward the test under way."""
        tests = self.doings
        self._count_toward(Doings())
        try:
            yield self.doings
        finally:
            self.hear_from_children()
            tests.launch_errors += self.doings.launch_errors
            tests.fault = tests.fault or self.doings.fault
            self.doings.fault = None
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
            toolchain.when_used(self._stand_in_for_tensors)

    def _stand_in_for_tensors(self) -> None:
        if self._unknown:
            return
        from gputest.nogpu import tensors, torch_cuda
        from gputest.nogpu.unknown import UnknownValues

        torch_cuda.stand_in_for_streams(self._note_wait)
        torch_cuda.tell_of_memory_queries(self._note_memory_query)
        torch_cuda.Stream.on_made = lambda: setattr(self._interpreter, "has_streams", True)
        if self.interprets:
            torch_cuda.Event.on_timing = lambda: self.escapes.note(Kind.VALUE, TIMING)
        self._unknown = UnknownValues(self.escapes, lambda: self._uninterpreted)
        tensors.export_as_device_memory(
            lambda: self._driver.ordinal, self._on_the_host, self._note_export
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

    def is_out_of_reach(self, argument: object) -> bool:
        if not self._on_the_host:
            return False
        from gputest.nogpu.storages import storage_of

        return any(storage_of(argument) is each for each in self._on_the_host)

    def _note_export(self, tensor: Any) -> None:
        if self._launch is not None:
            self._launch.tensors.append(tensor)
        elif self._unknown:
            self._unknown.expose(tensor)

    def try_out(self, arguments: tuple[Any, ...], once: Callable[..., None]) -> int:
        __tracebackhide__ = True
        with self._lock, self._interpreter.as_a_trial():
            spent = self._interpreter.budget.spent
            self.launch(arguments, once)
            return self._interpreter.budget.spent - spent

    def launch(
        self,
        arguments: tuple[Any, ...],
        once: Callable[..., None],
        on_cpu: Callable[[str], None] | None = None,
    ) -> None:
        __tracebackhide__ = True
        args = tuple(tuple(map(plain, each)) if type(each) is tuple else each for each in arguments)
        with self._lock:
            launch = self._compile(args, once)
            try:
                if not self.interprets:
                    raise CannotInterpret
                unknown = NEEDS_EARLIER_RESULTS if _has_guesses(arguments) else ""
                if on_cpu is not None:
                    self._interpreter.run_in_another(on_cpu, args, unknown, self.doings)
                elif unknown:
                    raise CannotInterpret(unknown)
                else:
                    exposed = self._unknown.exposed if self._unknown else ()
                    self._interpreter.run(launch, exposed, self._driver.buffers, self.doings)
            except CannotInterpret as reason:
                self._leave_without_results(str(reason), (args, *launch.tensors))
            finally:
                if self._children and os.getpid() != self._worker:
                    child_reports.tell(self._children.file, self.doings)
            if self.has_launched:
                self.compile_the_rest()

    def for_each_target(self, action: Callable[[], object]) -> None:
        __tracebackhide__ = True
        with self._lock:
            try:
                for target in self.targets:
                    self._driver.current = target
                    action()
            except Exception as error:
                if not self.is_first_target:
                    error.add_note(f"It compiles for {self.targets[0]}, not for {self.target}.")
                raise
            finally:
                self._driver.current = self.targets[0]

    def _compile(self, args: tuple[Any, ...], once: Callable[..., None]) -> Launch:
        __tracebackhide__ = True
        self._look_for_host_tensors(args)
        launch = self._launch = Launch()
        self._driver.is_launching = True
        try:
            self.for_each_target(functools.partial(once, *args))
            if launch.built and launch.built.compile:
                self.doings.uncompiled.append(launch.built)
        except Exception as error:
            self.doings.launch_errors.append(error)
            raise
        finally:
            self._driver.is_launching, self._launch = False, None
            self._on_the_host.clear()
        if self.expected_errors:
            self.compile_the_rest(self.doings.uncompiled[-1:])
        return launch

    def compile_the_rest(self, kernels: Sequence[BuiltKernel] | None = None) -> None:
        """Those that `--interpret` has launched, since a test that is `compiled` must have been."""
        __tracebackhide__ = True
        for kernel in self.doings.uncompiled if kernels is None else kernels:
            try:
                if kernel.compile is not None:
                    kernel.compile()
            except Exception as error:
                self.doings.launch_errors.append(error)
                raise
            kernel.compile = None


def _has_guesses(arguments: tuple[Any, ...]) -> bool:
    return any(isinstance(one, Guess) for each in arguments if type(each) is tuple for one in each)


def _stand_in_for_a_child(targets: list[str], pretends: bool, steps: int | None, file: str) -> None:
    """In a process that a test has started, before it imports torch or a toolchain."""
    dry_run = DryRun(list(map(parse_arch, targets)), pretends, True, steps)
    dry_run.install()
    dry_run._invite(Invitations(), file)
