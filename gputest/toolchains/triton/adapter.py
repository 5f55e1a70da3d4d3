"""Triton behind the toolchain protocol."""

import importlib
import importlib.metadata
import sys
from collections.abc import Callable

from gputest.cache.compile_cache import CompileCache
from gputest.debug import log_swallowed
from gputest.hardware.architectures import Arch
from gputest.toolchains.compiler import Compiler, Release, why_trial_fails
from gputest.toolchains.protocol import CacheHooks, StandInGpu
from gputest.toolchains.triton import errors, internals, own_interpreter, stand_in, tuner
from gputest.toolchains.triton.jit_hooks import JitHooks


class Triton:
    library = "triton"
    variable_prefix = "TRITON_"
    compiler_name = "triton"
    oldest = (3, 6)
    install_hint = "Install gputest with its `triton` extra."
    no_compiler = f"Triton was not found. {install_hint}"

    when_used = staticmethod(internals.when_used)
    use_tuning = staticmethod(tuner.take_over)
    when_it_interprets = staticmethod(own_interpreter.watch)
    watch_launches = staticmethod(internals.watch_launches)
    refusal_in = staticmethod(errors.refusal_in)
    compile_error_names = staticmethod(errors.error_names)

    def find_compiler(self) -> Compiler | None:
        """The library is its own."""
        try:
            wheel = importlib.metadata.distribution(self.library)
        except importlib.metadata.PackageNotFoundError:
            log_swallowed()
            return None
        return Compiler(str(wheel.locate_file(self.library)), wheel.version.partition("+")[0])

    def why_it_cannot_compile(self, arch: Arch) -> str | None:
        settings = {"TRITON_ALWAYS_COMPILE": "1", "TRITON_INTERPRET": "0"}
        return why_trial_fails("gputest.toolchains.triton.trial", arch, settings)

    def can_target(self, release: Release) -> bool:
        return True

    def is_missing_compiler(self, error: BaseException) -> bool:
        return False

    def preload(self) -> Callable[[], None]:
        for module in internals.MODULES:
            importlib.import_module(module)
        refresh: Callable[[], None] = sys.modules["triton.knobs"].refresh_knobs
        return refresh

    def use_cache(self, cache: CompileCache, true_positions: bool) -> CacheHooks:
        hooks = JitHooks(cache, true_positions)
        hooks.install()
        return hooks

    def use_cache_in_child(self, cache: CompileCache) -> None:
        self.use_cache(cache, true_positions=False).settle()

    def launch_on(self, gpu: StandInGpu) -> None:
        own_interpreter.keep_kernels_compilable()
        stand_in.launch_on(gpu)
