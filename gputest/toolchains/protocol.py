"""What gputest needs from a kernel language. Each method says which process calls it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from gputest.cache.compile_cache import CompileCache
from gputest.hardware.architectures import Arch
from gputest.toolchains.compiler import Compiler, Release
from gputest.toolchains.tuning import Tuning

#: Given a kernel's Python function, and its arguments or None if it is only to be compiled. That
#: happens within the context.
AroundLaunch = Callable[[Any, Any], AbstractContextManager[None]]


class CacheHooks(Protocol):
    def settle(self) -> None:
        """The settings from now on are the suite's own. A test that changes one is left be."""


@dataclass
class BuiltKernel:
    """What a toolchain has just made for a launch, and is about to load."""

    #: The first bytes of what the driver will be given.
    image: bytes
    #: Tile IR, with source positions.
    bytecode: bytes
    #: The folder of the toolchain's own sources, whose lines mean nothing to a user.
    library: str
    #: Each file and line that the front end went through, whether or not code came of it.
    lines: frozenset[tuple[str, int]]
    #: Runs the compiler, if that has been put off.
    compile: Callable[[], object] | None


@dataclass(frozen=True)
class Refusal:
    """A compile error, without the toolchain's own frames."""

    reason: str
    #: Files and lines of the user's kernel and its helpers, the innermost first.
    places: tuple[tuple[str, int], ...] = ()
    #: What else it says.
    details: str = ""


class StandInGpu(Protocol):
    """What a toolchain's launches go to where there is no GPU."""

    @property
    def driver_entry_point(self) -> int:
        """The address of a pointer to a stand-in for `cuGetProcAddress`."""

    @property
    def refusal(self) -> str:
        """The words for an error that only the lack of a GPU has caused."""

    @property
    def target(self) -> Arch:
        """What to compile for at this moment."""

    @property
    def ordinal(self) -> int:
        """Each target has a device of its own."""

    @property
    def is_first_target(self) -> bool: ...

    @property
    def interprets(self) -> bool: ...

    @property
    def is_launching(self) -> bool: ...

    @property
    def compiles(self) -> bool:
        """False if the launch under way can do without the compiler."""

    def built(self, kernel: BuiltKernel) -> None: ...

    def launch(
        self,
        arguments: tuple[Any, ...],
        once: Callable[..., None],
        on_cpu: Callable[[str], None] | None = None,
    ) -> None:
        """Calls `once` with the arguments for each of the test's architectures, and interprets.

        `on_cpu` takes the place of gputest's interpreter. It may raise `CannotInterpret`, and must
        if it is given a reason: why the inputs hold no true values.
        """

    def for_each_target(self, action: Callable[[], object]) -> None: ...

    def is_out_of_reach(self, argument: object) -> bool:
        """Whether it is a tensor that the test has left on the host, in the launch under way."""

    def try_out(self, arguments: tuple[Any, ...], once: Callable[..., None]) -> int:
        """A tuner's launch. Returns the steps that the interpreter took."""

    def forgive_fault(self) -> None:
        """The latest fault was a trial's, which a GPU would have met in another process."""


class Toolchain(Protocol):
    """An adapter imports its library only in the methods that need it."""

    #: The module whose import shows that a suite uses it.
    library: str
    #: How the names of the variables that it reads its settings from begin.
    variable_prefix: str
    compiler_name: str
    #: Of the compiler.
    oldest: Release
    install_hint: str
    #: The error for a suite that needs its compiler, where there is none.
    no_compiler: str

    def find_compiler(self) -> Compiler | None:
        """In the command, for the plan."""

    def why_it_cannot_compile(self, arch: Arch) -> str | None:
        """In the command, for `doctor`. It tries a real kernel."""

    def when_used(self, callback: Callable[[], None]) -> None:
        """Calls back, perhaps several times, once the suite is seen to use the library."""

    def preload(self) -> Callable[[], None]:
        """In the server: imports all that a launch needs. Forks call the result, to read settings.

        Raises ImportError, AttributeError or TypeError for a release that cannot do that.
        """

    def can_target(self, release: Release) -> bool:
        """In a worker: whether the library can use that release of its compiler."""

    def use_cache(self, cache: CompileCache, true_positions: bool) -> CacheHooks:
        """In a worker, before any conftest is imported."""

    def use_cache_in_child(self, cache: CompileCache) -> None:
        """In a process that a test has started, once it has imported the library."""

    def use_tuning(self, tuning: Tuning, gpu: StandInGpu | None) -> None:
        """In a worker, before any conftest is imported."""

    def when_it_interprets(self, callback: Callable[[], None]) -> None:
        """In a worker with a GPU: calls back for each launch that runs on the CPU instead."""

    def watch_launches(self, around: AroundLaunch) -> None:
        """In a worker, before any conftest is imported."""

    def launch_on(self, gpu: StandInGpu) -> None:
        """In the server or a cold worker, before the library is imported."""

    def refusal_in(self, error: BaseException) -> Refusal | None:
        """None unless it is a compile error."""

    def compile_error_names(self) -> set[str]: ...

    def is_missing_compiler(self, error: BaseException) -> bool: ...
