"""Acts on a module when the suite imports it, without importing it first."""

import contextlib
import importlib.util
import itertools
import os
import sys
import sysconfig
from collections.abc import Callable, Collection, Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Callback = Callable[[ModuleType], object]
Around = Callable[[ModuleType], contextlib.AbstractContextManager[None]]


def when_imported(name: str, callback: Callback) -> None:
    """Calls back with the module: now if it is loaded, else right after its import."""
    if module := sys.modules.get(name):
        callback(module)
    else:
        sys.meta_path.insert(0, _Watch(name, callback))


class _Watch:
    def __init__(self, name: str, callback: Callback) -> None:
        self._name = name
        self._callback = callback
        self._passing = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != self._name or self._passing:
            return None
        self._passing = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._passing = False
        if spec is not None and spec.loader is not None:
            spec.loader = _WrappedLoader(spec.loader, self._then_call_back)  # type: ignore[assignment]
        return spec

    @contextlib.contextmanager
    def _then_call_back(self, module: ModuleType) -> Iterator[None]:
        yield
        self._passing = True  # Leaving sys.meta_path now could upset an import in another thread.
        self._callback(module)


class AroundOwnImports:
    """A finder that runs each module of the user's own code, not of a library, within a context."""

    def __init__(self, around: Around) -> None:
        self._around = around
        self._libraries = tuple({sysconfig.get_path("stdlib"), os.path.dirname(__file__) + os.sep})

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        later = itertools.dropwhile(lambda finder: finder is not self, list(sys.meta_path))
        for finder in itertools.islice(later, 1, None):
            if spec := hasattr(finder, "find_spec") and finder.find_spec(name, path, target):
                origin = spec.origin or ""
                is_library = origin.startswith(self._libraries) or "-packages/" in origin
                if origin.endswith(".py") and not is_library:
                    spec.loader = _WrappedLoader(spec.loader, self._around)  # type: ignore[assignment]
                return spec
        return None


class _WrappedLoader:
    def __init__(self, loader: Any, around: Around) -> None:
        self._loader = loader
        self._around = around

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        __tracebackhide__ = True
        module.__loader__ = self._loader
        if module.__spec__ is not None:
            module.__spec__.loader = self._loader
        with self._around(module):
            self._loader.exec_module(module)


class _Before:
    def __init__(self, names: Collection[str], callback: Callable[[], object]) -> None:
        self._names = names
        self._callback: Callable[[], object] | None = callback

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._names or self._callback is None:
            return None
        callback, self._callback = self._callback, None
        callback()
        return importlib.util.find_spec(name)  # The callback may have added finders before this.


def before_import(names: Collection[str], callback: Callable[[], object]) -> None:
    """Calls back once, when the first of these modules is about to be imported."""
    sys.meta_path.insert(0, _Before(names, callback))
