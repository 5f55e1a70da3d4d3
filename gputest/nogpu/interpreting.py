"""Gives a launch to the interpreter, with the memory of the tensors that it may touch."""

import contextlib
import functools
import linecache
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from gputest.debug import log, swallow
from gputest.interpreter.budget import DEFAULT_STEPS, Budget
from gputest.interpreter.findings import Block, CannotInterpret, Deadlock, FoundHazard, HazardKind
from gputest.nogpu import kernel_lines
from gputest.nogpu.doings import Doings
from gputest.nogpu.driver import Call
from gputest.nogpu.wording import NEEDS_EARLIER_RESULTS, RESULTS
from gputest.records.model import Hazard
from gputest.requirements import is_older
from gputest.toolchains.protocol import BuiltKernel

if TYPE_CHECKING:
    from gputest.interpreter.arrays import Array
    from gputest.interpreter.tileir.launch import Effects, Kernel


class _Ready(NamedTuple):
    built: BuiltKernel
    kernel: "Kernel"
    grid: Block
    parameters: list[bytes]
    has_attributes: bool


@dataclass
class Launch:
    """What is gathered while the toolchain's own launcher runs."""

    #: The tensors that it has asked torch for.
    tensors: list[Any] = field(default_factory=list)
    built: BuiltKernel | None = None
    ready: _Ready | CannotInterpret | None = None


@functools.lru_cache(maxsize=64)
def _decoded(bytecode: bytes, library: str) -> "Kernel":
    import numpy

    if is_older(numpy.__version__, "2.0"):  # It promotes numbers by their values.
        raise CannotInterpret("the interpreter needs NumPy 2")
    from gputest.interpreter.tileir.launch import Kernel

    return Kernel(bytecode, library)


def _as_reason(error: Exception) -> CannotInterpret:
    """A fault of the interpreter's own says nothing about the kernel."""
    if isinstance(error, CannotInterpret):
        return error
    log.debug("the interpreter broke down", exc_info=error)
    return CannotInterpret(f"the interpreter has met an error of its own ({error!r})")


class Interpreter:
    def __init__(self, steps: int | None) -> None:
        self.budget = Budget(steps or DEFAULT_STEPS)
        #: Set once the test has made a stream, on which another kernel could run meanwhile.
        self.has_streams = False
        self._excused: HazardKind | None = None

    @contextlib.contextmanager
    def as_a_trial(self) -> Iterator[None]:
        """Tuners often time a kernel on scratch memory, and throw its results away."""
        self._excused = HazardKind.UNINITIALIZED
        try:
            yield
        finally:
            self._excused = None

    def begin_test(self) -> None:
        self.budget.spent, self.has_streams = 0, False

    def receive(self, launch: Launch, call: Call) -> None:
        """Within the driver's call, from which no error can be raised."""
        launch.built = built = call.kernel
        try:
            if built is None or not built.bytecode:
                raise CannotInterpret("gputest was not given the kernel's bytecode")
            kernel = _decoded(built.bytecode, built.library)
            parameters = call.read_parameters(kernel.parameter_sizes)
            launch.ready = _Ready(built, kernel, call.grid, parameters, call.has_attributes)
        except Exception as error:
            launch.ready = _as_reason(error)

    def run(
        self, launch: Launch, exposed: Iterable[Any], buffers: Mapping[int, int], doings: Doings
    ) -> None:
        """Raises CannotInterpret, or the kernel's fault."""
        __tracebackhide__ = True
        if not isinstance(ready := launch.ready, _Ready):
            raise ready or CannotInterpret("the driver was given no launch")
        exposed = list(exposed)  # They must outlive the launch.
        try:
            arrays = _arrays_of(launch.tensors)
            others = _other_arrays(launch.tensors, exposed, buffers)
            effects = ready.kernel.launch(
                ready.grid, ready.parameters, arrays, self.budget, _routines(), others
            )
        except Exception as error:
            raise _as_reason(error) from None
        if isinstance(effects.fault, Deadlock) and self._could_be_woken(ready, launch):
            site = effects.fault.site
            raise CannotInterpret(f"{site} waits, perhaps for the host or for another kernel")
        self._tell(ready, effects, doings)
        if effects.fault is not None:
            doings.fault = effects.fault
            raise effects.fault

    def run_in_another(
        self, on_cpu: Callable[[str], None], arguments: object, unknown: str, doings: Doings
    ) -> None:
        """In a toolchain's own interpreter, which works on the tensors' memory."""
        __tracebackhide__ = True
        from gputest.nogpu import allocations
        from gputest.nogpu.storages import tensors_in
        from gputest.private import torch_names

        tensors = tensors_in(arguments)
        allocations.take_for_written(tensors)
        was_interpreted, doings.interpreted = doings.interpreted, True  # Also if it fails the test.
        try:
            unknown = unknown or _why_without_values(tensors)
            with torch_names.without_torch_functions():
                on_cpu(unknown)
        except Exception as error:
            if isinstance(error, CannotInterpret) or error in doings.launch_errors:
                doings.interpreted = was_interpreted
            raise

    def _could_be_woken(self, ready: _Ready, launch: Launch) -> bool:
        if self.has_streams or ready.has_attributes:
            return True
        from gputest.nogpu.storages import is_pinned

        return any(map(is_pinned, launch.tensors))

    def _tell(self, ready: _Ready, effects: "Effects", doings: Doings) -> None:
        doings.interpreted = True
        for found in effects.hazards:
            if found.kind is not self._excused:
                doings.add_hazard(_hazard_of(found))
        if effects.printed:
            with swallow(OSError), open(1, "wb", closefd=False) as output:
                output.write(effects.printed.encode())
        kernel_lines.add_to_coverage(ready.built.lines, ready.kernel, effects)


def _hazard_of(found: FoundHazard) -> Hazard:
    file, line = found.site.file, found.site.line
    source = linecache.getline(file, line).strip()
    what = f"Block {found.block} {found.what}."
    return Hazard(str(found.kind), os.path.abspath(file), line, source, what)


def _why_without_values(tensors: list[Any]) -> str:
    from gputest.nogpu.storages import lacking_in

    lacking = lacking_in(*tensors)
    return lacking and (NEEDS_EARLIER_RESULTS if lacking == RESULTS else f"it needs {lacking}")


def _arrays_of(tensors: list[Any]) -> list["Array"]:
    if not tensors:
        return []
    from gputest.nogpu import allocations

    if reason := _why_without_values(tensors):
        raise CannotInterpret(reason)
    return list(map(allocations.array_of, tensors))


def _other_arrays(
    tensors: list[Any], exposed: list[Any], buffers: Mapping[int, int]
) -> Iterator["Array"]:
    """The toolchain's lists of arrays, and the storages whose address the test has taken."""
    from gputest.interpreter.arrays import Allocation, whole

    yield from (whole(Allocation(*buffer)) for buffer in buffers.items())
    if not exposed:
        return
    from gputest.nogpu import allocations
    from gputest.nogpu.storages import lacking_on, storage_of

    own = {id(storage_of(each)) for each in tensors}
    for storage in exposed:
        if id(storage) not in own and not lacking_on(storage):
            yield whole(allocations.allocation_of(storage))


def _routines() -> Mapping[str, Any]:
    if "torch" not in sys.modules:
        return {}
    from gputest.nogpu.torch_math import ROUTINES

    return ROUTINES
