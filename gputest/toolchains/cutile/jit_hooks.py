"""Sends the compiles of cuTile's launches through gputest's cache, by way of its private names."""

import dataclasses
import functools
import importlib
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, ClassVar

from gputest.cache.compile_cache import CompileCache
from gputest.debug import swallow
from gputest.imports import when_imported
from gputest.toolchains.tampering import contents_of, expecting


def when_compiler_loads(callback: Callable[[], None]) -> None:
    """Calls back before the first compile, so that a process that never compiles imports nothing.

    It does not call back if the program has by then replaced how kernels compile.
    """
    kernel = sys.modules["cuda.tile"].kernel
    plain = ready = kernel._compile

    @functools.wraps(plain)
    def load_and_compile(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        importlib.import_module("cuda.tile._compile")
        return ready(*args, **kwargs)

    def loaded(_: ModuleType) -> None:
        nonlocal ready
        if kernel._compile is load_and_compile:
            kernel._compile = plain
            callback()
            ready = kernel._compile

    kernel._compile = load_and_compile
    when_imported("cuda.tile._compile", loaded)


def is_under_test(context: object) -> bool:
    """Whether the compile that was given this context is one that a test has tampered with."""
    return JitHooks.are_routing and not isinstance(context, SimpleNamespace)


@dataclasses.dataclass
class _Launch:
    """A just-in-time compile that goes through gputest's cache."""

    #: Writes the bytecode again with source positions, if it was written without.
    with_positions: Callable[[], bytes] | None = None


@dataclasses.dataclass
class JitHooks:
    """Counts compiles, and sends those of launches to gputest's cache in place of cuTile's.

    The bytecode is written without source positions, so the binary holds no line that could go
    stale. A kernel with an assert keeps them, and so does the second try after a compiler error.
    """

    are_routing: ClassVar[bool] = False

    cache: CompileCache
    _state: threading.local = dataclasses.field(default_factory=threading.local)
    _settings: dict[str, Any] | None = None

    def install(self, true_positions: bool) -> None:
        def patch(cutile: Any) -> None:
            try:
                module = importlib.import_module("cuda.tile._compile")
                self._count(module)
                if self.cache.keeps_kernels:
                    self._route(cutile.kernel, module, true_positions)
            except (ImportError, AttributeError, TypeError) as error:
                self.cache.note(
                    f"cuda-tile {getattr(cutile, '__version__', '')} has moved what gputest's "
                    f"cache needs ({error}), so cuTile's own cache is used."
                )

        when_imported("cuda.tile", patch)

    def settle(self) -> None:
        with swallow(KeyError, AttributeError):
            self._settings = _settings_in(
                sys.modules["cuda.tile._cext"].default_tile_context.config
            )

    def _count(self, module: Any) -> None:
        compile_cubin, cache_lookup = module.compile_cubin, module.cache_lookup

        @functools.wraps(compile_cubin)
        def timed(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            start = time.perf_counter()
            try:
                return compile_cubin(*args, **kwargs)
            finally:
                self.cache.count_compile(time.perf_counter() - start)

        @functools.wraps(cache_lookup)
        def counted(*args: Any, **kwargs: Any) -> Any:
            cubin = cache_lookup(*args, **kwargs)
            if cubin is not None:
                self.cache.count_hit()
            return cubin

        module.compile_cubin, module.cache_lookup = timed, counted

    def _route(self, kernel: Any, module: Any, true_positions: bool) -> None:
        debug = importlib.import_module("cuda.tile._debug")
        if debug.EXPERIMENTAL_CUDA_TILE_DEBUG_BUILD:
            return
        if debug.CUDA_TILE_DUMP_BYTECODE is not None or debug.CUDA_TILE_DUMP_TILEIR is not None:
            return
        compile_for_launch = expecting(kernel._compile, "self", "signature", "context")
        get_bytecode = self._bytecode_writer(module, true_positions)
        module._get_bytecode, module.compile_cubin = get_bytecode, self._cubin_builder(module)

        def machinery() -> tuple[Any, ...]:
            return contents_of(module), contents_of(module._CompilerBinary), subprocess.run

        untouched = machinery()

        @functools.wraps(compile_for_launch)
        def _compile(kernel: Any, signature: Any, context: Any, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            settings = _settings_in(context.config)
            self._settings = self._settings or settings
            wants_logs = any(value is True for value in settings.values())
            # A test that tampers with the compiler or its settings is testing them.
            if wants_logs or settings != self._settings or machinery() != untouched:
                return compile_for_launch(kernel, signature, context, *args, **kwargs)
            uncached = SimpleNamespace(config=dataclasses.replace(context.config, cache_dir=None))
            outer, self._state.launch = self._launch(), _Launch()
            try:
                return compile_for_launch(kernel, signature, uncached, *args, **kwargs)
            finally:
                self._state.launch = outer

        kernel._compile, JitHooks.are_routing = _compile, True

    def _launch(self) -> _Launch | None:
        return getattr(self._state, "launch", None)

    def _bytecode_writer(self, module: Any, true_positions: bool) -> Callable[..., Any]:
        write = expecting(
            module._get_bytecode, "ir_keeper", "compiler_options", "anonymize_debug_info"
        )
        assertion = importlib.import_module("cuda.tile._ir.ops").TileAssert
        final_ir = module._IrKeeper.get_final_ir

        def get_bytecode(keeper: Any, options: Any, anonymize_debug_info: bool) -> Any:
            __tracebackhide__ = True
            launch = self._launch()
            if launch is None or true_positions:
                return write(keeper, options, anonymize_debug_info)
            # The IR is kept, because a second run of the front end would repeat its side effects.
            keeper.final_ir = keeper.final_ir or [None] * keeper.num_signatures
            bodies = [final_ir(keeper, index) for index in range(keeper.num_signatures)]
            if any(isinstance(op, assertion) for body in bodies for op in body.traverse()):
                return write(keeper, options, anonymize_debug_info)

            def with_positions() -> bytes:
                written = write(keeper, options, False)
                return bytes(getattr(written, "bytecode", written))

            launch.with_positions = with_positions
            return write(keeper, options, True)

        return get_bytecode

    def _cubin_builder(self, module: Any) -> Callable[..., Any]:
        run = expecting(module.compile_cubin, "fname_bytecode", "compiler_options", "sm_arch")
        compiler_version, refusal = (
            module._get_compiler_version_string,
            module.TileCompilerExecutionError,
        )

        @functools.wraps(run)
        def compile_cubin(source: str, options: Any, arch: str, *args: Any, **flags: Any) -> Any:
            __tracebackhide__ = True
            launch = self._launch()
            # Linked libraries are files whose content the key would not cover.
            if launch is None or args or flags.get("linker_inputs") or not compiler_version():
                return run(source, options, arch, *args, **flags)

            def build() -> bytes:
                __tracebackhide__ = True
                if launch.with_positions is not None:
                    with swallow(refusal):
                        return Path(run(source, options, arch, **flags)).read_bytes()
                    Path(source).write_bytes(launch.with_positions())
                return Path(run(source, options, arch, **flags)).read_bytes()

            deciding = {name: value for name, value in flags.items() if name != "timeout_sec"}
            facts = (compiler_version(), arch, options.opt_level_for_target(arch), deciding)
            recipe = repr(facts).encode() + b"\0" + Path(source).read_bytes()
            binary = self.cache.fetch(recipe, build)
            cubin = Path(source).with_suffix(".cubin")
            cubin.write_bytes(binary)
            return cubin

        return compile_cubin


def _settings_in(config: object) -> dict[str, Any]:
    """Libraries limit the compiler's time as they tune. Only a test of that asks for so little."""
    settings = dict(vars(config))
    if (limit := settings.get("compiler_timeout_sec")) is None or limit >= 1:
        settings.pop("compiler_timeout_sec", None)
    return settings
