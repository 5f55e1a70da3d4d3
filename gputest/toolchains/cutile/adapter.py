"""cuTile behind the toolchain protocol."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

from gputest.cache.compile_cache import CompileCache
from gputest.debug import swallow
from gputest.imports import when_imported
from gputest.toolchains.cutile import bytecode, compiler, internals, timing, tuner
from gputest.toolchains.cutile.jit_hooks import JitHooks, when_compiler_loads
from gputest.toolchains.protocol import CacheHooks, StandInGpu
from gputest.toolchains.tuning import Tuning


class Cutile:
    library = "cuda.tile"
    variable_prefix = "CUDA_TILE_"
    compiler_name = "tileiras"
    oldest = (13, 1)
    install_hint = compiler.INSTALL_HINT
    no_compiler = compiler.NO_COMPILER

    find_compiler = staticmethod(compiler.find_compiler)
    why_it_cannot_compile = staticmethod(compiler.why_it_cannot_compile)
    can_target = staticmethod(internals.can_target_release)
    watch_launches = staticmethod(internals.watch_launches)
    refusal_in = staticmethod(internals.refusal_in)
    compile_error_names = staticmethod(internals.error_names)
    is_missing_compiler = staticmethod(internals.is_missing_compiler)

    def when_used(self, callback: Callable[[], None]) -> None:
        when_imported(self.library, lambda _: callback())

    def when_it_interprets(self, callback: Callable[[], None]) -> None:
        """It has no interpreter of its own."""

    def use_tuning(self, tuning: Tuning, gpu: StandInGpu | None) -> None:
        tuner.take_over(tuning, gpu)

    def preload(self) -> Callable[[], None]:
        for module in internals.MODULES:
            importlib.import_module(module)
        return internals.environment_refresher()

    def use_cache(self, cache: CompileCache, true_positions: bool) -> CacheHooks:
        hooks = JitHooks(cache)
        hooks.install(true_positions)
        return hooks

    def use_cache_in_child(self, cache: CompileCache) -> None:
        hooks = JitHooks(cache)
        hooks.settle()
        with swallow(AttributeError):  # The worker says when cuTile's names have moved.
            when_compiler_loads(lambda: hooks.install(true_positions=False))

    def launch_on(self, gpu: StandInGpu) -> None:
        internals.use_driver(gpu.driver_entry_point, gpu.refusal)
        internals.answer_capability(lambda: gpu.target.capability)
        when_imported(self.library, functools.partial(_wrap_launch, gpu))
        if gpu.interprets:
            bytecode.hand_over_to(gpu)
            timing.launch_on(gpu)


def _wrap_launch(gpu: StandInGpu, cutile: Any) -> None:
    real_launch = cutile.launch

    @functools.wraps(real_launch)
    def launch(stream: Any, /, *args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        handle = getattr(stream, "cuda_stream", stream)
        gpu.launch(args, functools.partial(real_launch, handle, **kwargs))

    cutile.launch = launch
