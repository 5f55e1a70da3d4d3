"""What the other files here share of Triton's private names."""

import functools
import hashlib
import importlib.metadata
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gputest.debug import log_swallowed, swallow
from gputest.imports import when_imported
from gputest.toolchains.protocol import AroundLaunch

#: What to import so that a first launch imports nothing more.
MODULES = ("triton", "triton.compiler.code_generator", "triton.language.extra.cuda")
_THE_IMPORT_SYSTEM = ("importlib", "_frozen_importlib", "contextlib", "gputest.imports", __name__)


def module(name: str) -> Any:
    """Triton's packages hide several of their modules behind a function of the same name."""
    return sys.modules[f"triton.{name}"]


def when_used(callback: Callable[[], None]) -> None:
    """torch imports Triton wherever it is installed, as for any optimiser. That is no use of it."""

    def look_at_the_importer(_: object) -> None:
        frame: Any = sys._getframe()
        while str(frame.f_globals.get("__name__")).startswith(_THE_IMPORT_SYSTEM):
            frame = frame.f_back
        if not _is_torchs(frame.f_globals.get("__name__")):
            callback()
        else:
            with swallow(KeyError, AttributeError):
                _when_a_kernel_is_defined(callback)

    when_imported("triton", look_at_the_importer)


def _is_torchs(name: object) -> bool:
    return str(name).partition(".")[0] in ("torch", "triton")


def _when_a_kernel_is_defined(callback: Callable[[], None]) -> None:
    kernel = module("runtime.jit").JITFunction
    define = kernel.__init__

    @functools.wraps(define)
    def define_and_tell(self: Any, fn: Any, *args: Any, **kwargs: Any) -> None:
        define(self, fn, *args, **kwargs)
        if not _is_torchs(fn.__module__):
            callback()

    kernel.__init__ = define_and_tell


def watch_launches(around: AroundLaunch) -> None:
    def watch(kernel: Any) -> None:
        real_run = kernel.run

        @functools.wraps(real_run)
        def run(self: Any, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            with around(self.fn, (args, tuple(kwargs.values()))):
                return real_run(self, *args, **kwargs)

        kernel.run = run

    def watch_interpreted(interpreter: Any) -> None:
        if "run" in vars(interpreter.InterpretedFunction):  # gputest's own has the other's.
            watch(interpreter.InterpretedFunction)

    when_imported("triton", lambda _: watch(module("runtime.jit").JITFunction))
    when_imported("triton.runtime.interpreter", watch_interpreted)


def function_behind(kernel: Any) -> Any:
    """The Python function below `autotune`, `heuristics` and `jit`."""
    while hasattr(kernel, "fn"):
        kernel = kernel.fn
    return kernel


def package_folder() -> Path:
    return Path(sys.modules["triton"].__file__ or "").parent


@functools.cache
def build_of_triton() -> str:
    """The same for each Python's wheel of one release, whose libraries differ in their bytes."""
    try:
        wheel = importlib.metadata.distribution("triton")
        is_release = wheel.version == sys.modules["triton"].__version__
        is_release &= wheel.read_text("direct_url.json") is None
        is_release &= Path(str(wheel.locate_file("triton"))) == package_folder()
    except importlib.metadata.PackageNotFoundError:
        log_swallowed()
        is_release = False
    if not is_release:
        return str(module("runtime.cache").triton_key())
    passes = (module(name).__file__ for name in ("compiler.compiler", "backends.nvidia.compiler"))
    return (
        wheel.version
        + hashlib.sha256(b"".join(map(Path.read_bytes, map(Path, passes)))).hexdigest()
    )
