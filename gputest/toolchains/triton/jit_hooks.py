"""Sends the compiles of Triton's launches through gputest's cache, by way of its private names.

The key is the front end's IR without positions, so that any change that a kernel can see misses.
`triton.compile` itself, which Inductor calls, is left as it is.
"""

import contextlib
import copy
import functools
import hashlib
import io
import os
import tempfile
import threading
import time
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from gputest.cache.compile_cache import CompileCache
from gputest.debug import swallow
from gputest.imports import when_imported
from gputest.toolchains.tampering import contents_of, expecting
from gputest.toolchains.triton import errors, host_code
from gputest.toolchains.triton.internals import build_of_triton, module

_NO_LINES = "TRITON_DISABLE_LINE_INFO"
#: With one of these set, the user wants to see or steer Triton's own compile.
_KNOBS = {
    "compilation": (
        *("override", "dump_ir", "dump_ir_extract_di_local_variables", "always_compile"),
        *("use_ir_loc", "instrumentation_mode", "listener", "store_binary_only"),
    ),
    "cache": ("manager_class",),
    "nvidia": ("dump_nvptx", "dump_ptxas_log", "disable_ptxas_opt"),
    "runtime": ("add_stages_inspection_hook",),
}
_LOGGING = ("DUMP", "TIMING", "DEBUG", "REPRODUCER", "DIAGNOSTICS")


class JitHooks:
    def __init__(self, cache: CompileCache, true_positions: bool) -> None:
        self._cache = cache
        self._true_positions = true_positions
        #: A compile sets a variable, and closing one lock file frees all of a process's locks.
        self._lock = threading.RLock()
        self._building = threading.local()
        self._is_routing = False
        self._own_folder: str | None = None
        self._is_settled = False

    def install(self) -> None:
        def patch(triton: Any) -> None:
            try:
                self._count()
                if self._cache.keeps_kernels:
                    self._route()
            except (KeyError, AttributeError, TypeError) as error:
                self._fall_back(error)

        when_imported("triton", patch)

    def _fall_back(self, error: Exception) -> None:
        self._is_routing = False
        self._cache.note(
            f"This release of Triton has moved what gputest's cache needs ({error}), "
            "so Triton's own cache is used."
        )

    def settle(self) -> None:
        self._own_folder, self._is_settled = os.environ.get("TRITON_CACHE_DIR"), True

    def _count(self) -> None:
        kernel = module("runtime.jit").JITFunction
        create_binder = kernel.create_binder

        @functools.wraps(create_binder)
        def create_and_route(function: Any) -> Any:
            made = create_binder(function)
            function.compile = functools.partial(self._compile, function.compile)
            return made

        kernel.create_binder = create_and_route

    def _route(self) -> None:
        compiler = module("compiler.compiler")
        self._real = expecting(compiler.compile, "src", "target", "options")
        get_key, get_manager = compiler.get_cache_key, compiler.get_cache_manager
        self._backend = module("backends.nvidia.compiler").CUDABackend
        self._untouched = contents_of(self._backend)
        host_code.use_cache(self._cache, self._lock)

        def get_cache_key(*args: Any, **kwargs: Any) -> Any:
            return getattr(self._building, "key", None) or get_key(*args, **kwargs)

        def get_cache_manager(key: str) -> Any:
            return getattr(self._building, "files", None) or get_manager(key)

        compiler.get_cache_key, compiler.get_cache_manager = get_cache_key, get_cache_manager
        self._is_routing = True

    def _compile(
        self, real: Callable[..., Any], source: Any, target: Any, options: Any, **more: Any
    ) -> Any:
        __tracebackhide__ = True
        try:
            if self._is_routing and real is self._real and not more:
                try:
                    if not self._is_tritons(target, options):
                        with self._lock:
                            return self._fetch(source, target, options)
                except _Moved as moved:
                    self._fall_back(moved)
            return self._counted(real, source, target=target, options=options, **more)
        except Exception as error:
            with swallow(AttributeError):
                errors.explain(error, source.fn)
            raise

    def _counted(self, real: Callable[..., Any], source: Any, **arguments: Any) -> Any:
        """Triton runs the front end only when its own cache misses."""
        __tracebackhide__ = True
        make_ir, start, missed = source.make_ir, time.perf_counter(), list[bool]()

        def note_miss(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            missed.append(True)
            return make_ir(*args, **kwargs)

        source.make_ir = note_miss
        try:
            return real(source, **arguments)
        finally:
            del source.make_ir
            if missed:
                self._cache.count_compile(time.perf_counter() - start)
            else:
                self._cache.count_hit()

    def _is_tritons(self, target: Any, options: dict[str, Any]) -> bool:
        with _expecting_names():
            knobs = module("knobs")
            loads = knobs.runtime.kernel_load_start_hook, knobs.runtime.kernel_load_end_hook
            return bool(
                target.backend != "cuda"
                or options.get("ir_override")
                or any(
                    getattr(getattr(knobs, group), name, None)
                    for group, names in _KNOBS.items()
                    for name in names
                )
                or any(getattr(hook, "calls", hook) for hook in loads)
                or any(word in name for name in _variables() for word in _LOGGING)
                or contents_of(self._backend) != self._untouched
                or self._has_a_cache_of_its_own()
            )

    def _has_a_cache_of_its_own(self) -> bool:
        """As a test of Triton's cache has. Inductor sets the variable for itself, and for good."""
        folder, inductors = map(os.environ.get, ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"))
        is_inductors = bool(folder and inductors and folder.startswith(inductors))
        return self._is_settled and folder != self._own_folder and not is_inductors

    def _fetch(self, source: Any, target: Any, options: dict[str, Any]) -> Any:
        __tracebackhide__ = True
        start = time.perf_counter()
        with _expecting_names():
            compiler = module("compiler.compiler")
            backend = compiler.make_backend(target)
            parsed = backend.parse_options(options)
            facts = (build_of_triton(), backend.hash(), parsed.hash(), sorted(_variables().items()))
            front_end = functools.partial(_front_end, source, target, backend, parsed)
        with_lines = self._true_positions
        with _lines(with_lines):
            text, ir = front_end()
        if "tt.assert" in text and not with_lines:  # Its message holds the line.
            with_lines, (text, ir) = True, front_end()
        recipe = f"triton {facts} {ir if with_lines else text}".encode(errors="backslashreplace")
        key = hashlib.sha256(recipe).hexdigest()
        self._cache.count_seconds(time.perf_counter() - start)

        def build() -> bytes:
            __tracebackhide__ = True
            if not with_lines:
                with swallow(RuntimeError), _lines(False):
                    return self._build(source, ir, key, target, options)
            # A pass that fails prints where, if it knows.
            return self._build(source, ir if with_lines else front_end()[1], key, target, options)

        with tempfile.TemporaryDirectory() as folder:
            with zipfile.ZipFile(io.BytesIO(self._cache.fetch(recipe, build))) as files:
                paths = {name: files.extract(name, folder) for name in files.namelist()}
            with _expecting_names():
                return compiler.CompiledKernel(source, paths, key)

    def _build(self, source: Any, ir: Any, key: str, target: Any, options: Any) -> bytes:
        __tracebackhide__ = True
        prepared, start, packed = copy.copy(source), time.perf_counter(), io.BytesIO()
        prepared.make_ir = lambda *_: ir
        with tempfile.TemporaryDirectory() as folder:
            self._building.key, self._building.files = key, _Files(Path(folder))
            try:
                self._real(prepared, target=target, options=options)
            finally:
                self._building.key = self._building.files = None
                self._cache.count_compile(time.perf_counter() - start)
            with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as files:
                for file in sorted(Path(folder).iterdir()):
                    files.writestr(file.name, file.read_bytes())
        return packed.getvalue()


class _Files:
    """Takes the place of Triton's cache for one compile."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get_group(self, name: str) -> None:
        return None

    def put_group(self, name: str, group: dict[str, str]) -> None:
        pass

    def put(self, data: object, name: str, binary: bool = True) -> str:
        (self._folder / name).write_bytes(data if isinstance(data, bytes) else str(data).encode())
        return str(self._folder / name)


class _Moved(Exception):
    pass


@contextlib.contextmanager
def _expecting_names() -> Iterator[None]:
    try:
        yield
    except (KeyError, AttributeError, TypeError) as error:
        raise _Moved(error) from None


def _variables() -> dict[str, str]:
    """Those that Triton says can change a binary."""
    found: dict[str, str] = module("compiler.compiler").get_cache_invalidating_env_vars()
    return {name: held for name, held in found.items() if name != "TRITON_INTERPRET"}


@contextlib.contextmanager
def _lines(are_wanted: bool) -> Iterator[None]:
    """Triton's builder asks the environment, in native code."""
    if are_wanted or _NO_LINES in os.environ:
        yield
        return
    os.environ[_NO_LINES] = "1"
    try:
        yield
    finally:
        del os.environ[_NO_LINES]


def _front_end(source: Any, target: Any, backend: Any, options: Any) -> tuple[str, Any]:
    """The IR's text without positions, and the IR."""
    __tracebackhide__ = True
    with _expecting_names():
        compiler = module("compiler.compiler")
        context, hide_own_frames = compiler.ir.context(), compiler.filter_traceback
        compiler.ir.load_dialects(context)
        backend.load_dialects(context)
        helpers = backend.get_codegen_implementation(options), backend.get_module_map()
        make_ir = expecting(source.make_ir, "target", "options", "codegen_fns", "module_map")
    try:
        ir = make_ir(target, options, *helpers, context)
    except Exception as error:
        hide_own_frames(error)
        raise
    with _expecting_names():
        return ir.str_nodebug(), ir
