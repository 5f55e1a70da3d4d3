"""Imports the heavy libraries once, in the server that the controller and workers fork from."""

import contextlib
import functools
import importlib
import importlib.util
import itertools
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gputest.debug import log_swallowed, swallow
from gputest.hardware import cuda_driver
from gputest.runner.server.shadows import Shadows
from gputest.toolchains import registry

#: Those known to be safe to fork after, in the order of their import.
LIBRARIES = ("numpy", "torch", *(each.library for each in registry.TOOLCHAINS))

_BY_PACKAGE = {library.partition(".")[0].encode(): library for library in LIBRARIES}
_IMPORT = re.compile(
    rb"""(?:^\s*(?:import|from)\s+|importorskip\(["'])(%s)\b""" % b"|".join(_BY_PACKAGE), re.M
)
#: Its first call imports hundreds of modules. Only a suite that calls it gains by a head start.
_COMPARISON = "torch.testing"
_USES_COMPARISON = re.compile(rb"torch\.testing(\.| import .*)assert_(all)?close")
_FILES_SCANNED = 200
_PLUGINS = (
    *("xdist.plugin", "xdist.looponfail", "xdist.newhooks", "xdist.remote", "xdist.workermanage"),
    *("anyio.pytest_plugin", "pytest_benchmark.plugin", "pytest_cov.plugin", "pytest_timeout"),
    *("gputest.plugin.autoload", "gputest.runner.worker.tracking"),
)
#: The variables that native code reads where Python cannot see it, by the file that holds it.
_READ_NATIVELY = {
    r"/lib\w?omp|openblas|/libmkl": ("OMP_", "GOMP_"),
    r"/libi?omp": ("KMP_",),
    r"openblas": ("OPENBLAS_", "GOTO_"),
    r"/libmkl|/libtorch_cpu": ("MKL_",),
    r"/_multiarray_umath": ("NPY_",),
    r"/libtriton": ("TRITON_INTERPRET", "TRITON_PLUGIN", "PTXAS_OPTIONS"),
    r"/libc10": ("TORCH_", "PYTORCH_", "ATEN_", "C10_"),
}
_READ_LATER = (
    "PYTEST_",  # Set for each worker.
    "CUDA_VISIBLE_DEVICES",  # The driver reads it when first used.
    *("KMP_DUPLICATE_LIB_OK", "KMP_INIT_AT_FORK"),  # For a second OpenMP runtime, as it loads.
    *("TORCH_CUDA_ARCH_LIST", "TORCH_EXTENSIONS_DIR", "TORCH_HOME"),  # Read at each use.
)


def first_sources(paths: Iterable[Path]) -> set[Path]:
    """Test files and conftests: enough of them to guess a run's libraries and its size."""
    return set(itertools.islice(_sources(paths), _FILES_SCANNED))


def libraries_imported_by(sources: Iterable[Path], known: Iterable[str]) -> tuple[str, ...]:
    """A guess from the sources and from the last run. A wrong one costs only time."""
    found = set(known)
    for file in sources:
        with swallow(OSError):
            source = file.read_bytes()
            found |= {_BY_PACKAGE[name] for name in _IMPORT.findall(source)}
            found |= {_COMPARISON} if _USES_COMPARISON.search(source) else set()
    return tuple(name for name in (*LIBRARIES, _COMPARISON) if name in found)


def _sources(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_file():
            yield from (path, path.with_name("conftest.py"))
        yield from test_files_under(path)


def test_files_under(path: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(path):
        skipped = ("node_modules", "venv", "build", "dist")
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in skipped)
        if "pyvenv.cfg" in names:
            folders.clear()
        for name in names:
            if re.fullmatch(r"(test_.*|.*_test|conftest)\.py", name):
                yield Path(folder, name)


def for_many_starts(interprets: bool, libraries: Sequence[str]) -> tuple[str, ...]:
    """What each new process would import again. They are known to be safe to fork after."""
    wants_interpreter = interprets and registry.DEFAULT.library in libraries
    return (*_PLUGINS, *["gputest.interpreter.tileir.launch"] * wants_interpreter)


class UnsafeToFork(Exception):
    pass


@dataclass
class Preloaded:
    modules: frozenset[str] = frozenset()
    #: The environment as the libraries saw it, and the names that they asked for.
    environment: dict[str, str] = field(default_factory=dict)
    names_read: set[str] = field(default_factory=set)
    prefixes_read: tuple[str, ...] = ()
    shadows: Shadows = field(default_factory=Shadows)
    #: Each makes a toolchain read its settings again, from these variables.
    refreshers: list[Callable[[], None]] = field(default_factory=list)
    toolchain_settings: set[str] = field(default_factory=set)
    scratch: str | None = None
    _toolchains_used: set[str] = field(default_factory=set)

    def watch_toolchains(self) -> None:
        for each in registry.TOOLCHAINS:
            each.when_used(functools.partial(self._toolchains_used.add, each.library))

    def start_process(self) -> None:
        """Gives a fork what a new process would have: its own settings, folder and entropy."""
        for refresh in self.refreshers:
            usual, tempfile.tempdir = tempfile.tempdir, self.scratch
            try:
                refresh()
            finally:
                tempfile.tempdir = usual
        for name in self.toolchain_settings:
            self.environment[name] = os.environ.get(name, "")
        if torch := sys.modules.get("torch"):
            torch.default_generator.seed()
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()

    def libraries_in_use(self) -> tuple[str, ...]:
        """Those that the suite imported. One that was only preloaded does not count."""
        used = {name for name in LIBRARIES if name in sys.modules and name not in self.modules}
        used -= {each.library for each in registry.TOOLCHAINS} - self._toolchains_used
        preloaded = {id(sys.modules[name]): name for name in LIBRARIES if name in self.modules}
        for name in set(sys.modules) - self.modules if preloaded else ():
            if name.startswith(("torch.", "triton.")):  # They import much for themselves.
                continue
            values = list(getattr(sys.modules[name], "__dict__", {}).values())
            used |= {preloaded[id(value)] for value in values if id(value) in preloaded}
        return tuple(name for name in LIBRARIES if name in used)

    def missed_changes(self, environment: Mapping[str, str]) -> list[str]:
        """The variables that have changed since a library read them."""
        if not self.modules:
            return []
        return sorted(
            name
            for name in {*environment, *self.environment}
            if environment.get(name, "") != self.environment.get(name, "")
            and (name in self.names_read or name.startswith(self.prefixes_read))
            and not name.startswith(_READ_LATER)
        )


def why_variables_need_a_cold_start(names: Sequence[str]) -> str:
    return f"the suite sets {', '.join(names)}. Set that before gputest starts, to keep them warm"


def preload(libraries: Sequence[str]) -> Preloaded:
    before = set(sys.modules)
    preloaded = Preloaded()
    with _noting_variables_read(preloaded.names_read):
        for name in filter(is_installed, libraries):
            try:
                _import(name)
            except Exception as error:
                raise UnsafeToFork(f"importing {name} raised {error!r}") from None
            if cuda_driver.is_initialised():
                raise UnsafeToFork(f"importing {name} initialises CUDA")
            preloaded.modules = frozenset(sys.modules) - before
        _prepare_toolchains(preloaded)
        preloaded.modules = frozenset(sys.modules) - before
    preloaded.environment, preloaded.prefixes_read = dict(os.environ), _prefixes_read_natively()
    with _noting_variables_read(preloaded.toolchain_settings):
        for refresh in preloaded.refreshers:
            refresh()
    preloaded.shadows = Shadows(preloaded.modules, libraries)
    return preloaded


def _prefixes_read_natively() -> tuple[str, ...]:
    loaded = os.fsdecode(Path("/proc/self/maps").read_bytes())
    return tuple(
        prefix
        for file, each in _READ_NATIVELY.items()
        if re.search(file, loaded)
        for prefix in each
    )


def is_installed(name: str) -> bool:
    try:
        return importlib.util.find_spec(name) is not None
    except ModuleNotFoundError:
        log_swallowed()
        return False


def _import(name: str) -> None:
    module = importlib.import_module(name)
    if name == _COMPARISON:
        one = sys.modules["torch"].ones(1)  # So small that it starts no thread pool.
        module.assert_close(one, one)


def _prepare_toolchains(preloaded: Preloaded) -> None:
    """Also one that another of the libraries has imported."""
    for toolchain in registry.TOOLCHAINS:
        if toolchain.library in sys.modules:
            try:
                preloaded.refreshers.append(toolchain.preload())
            except (ImportError, AttributeError, TypeError):
                why = f"this release of {toolchain.library} keeps its settings elsewhere"
                raise UnsafeToFork(why) from None


class _Listed(str):
    """A name that came from going through the whole environment, not from asking for it."""


@contextlib.contextmanager
def _noting_variables_read(names: set[str]) -> Iterator[None]:
    environ: Any = type(os.environ)
    get, iterate = environ.__getitem__, environ.__iter__

    def noting_get(self: Any, name: Any) -> Any:
        if type(name) is str:
            names.add(name)
        return get(self, name)

    def marking_iterate(self: Any) -> Iterator[Any]:
        return (_Listed(name) if isinstance(name, str) else name for name in iterate(self))

    environ.__getitem__, environ.__iter__ = noting_get, marking_iterate
    try:
        yield
    finally:
        environ.__getitem__, environ.__iter__ = get, iterate
