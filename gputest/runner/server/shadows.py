"""Sees when the suite would import a preloaded module from somewhere else, such as a checkout."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.machinery import ModuleSpec
from typing import Any

from gputest.debug import swallow


class Shadows:
    """Made in the server after preloading, and watched in each process that forks from it."""

    def __init__(self, modules: Iterable[str] = (), libraries: Iterable[str] = ()) -> None:
        specs: dict[str, Any] = {
            name: getattr(sys.modules.get(name), "__dict__", {}).get("__spec__") for name in modules
        }
        specs = {name: spec for name, spec in specs.items() if spec and spec.name == name}
        namespaces = {""}
        for name in sorted(specs):  # One within a package, as `triton._C` is, goes with that.
            if not specs[name].origin and name.rpartition(".")[0] in namespaces:
                namespaces.add(name)
        #: The files of the outermost packages and modules.
        self._origins = {
            name: os.path.realpath(spec.origin)
            for name, spec in specs.items()
            if spec and spec.has_location and name.rpartition(".")[0] in namespaces
        }
        self._tops = {name.partition(".")[0] for name in self._origins}
        self._libraries = {name.partition(".")[0] for name in libraries}
        self._path, self._finders = list(sys.path), list(sys.meta_path)
        self._listed = set(sys.path)
        self._on_shadow: Callable[[str], object] | None = None
        self._spec_class = type("ModuleSpec", (ModuleSpec,), {"__module__": ModuleSpec.__module__})
        for spec in specs.values():
            if type(spec) is ModuleSpec:
                spec.__class__ = self._spec_class

    def watch(self, on_shadow: Callable[[str], object]) -> None:
        """Checks at each import of a preloaded module, since a path may be added only for that.

        Python calls no finder for a loaded module, but does ask its spec whether it is finished.
        """
        self._on_shadow = on_shadow
        self._spec_class._initializing = property(lambda _: self.check())  # type: ignore[attr-defined]

    def stop_watching_imports(self) -> None:
        self.check()
        with swallow(AttributeError):
            del self._spec_class._initializing  # type: ignore[attr-defined]

    def stop(self) -> None:
        self.stop_watching_imports()
        self._on_shadow = None

    def check(self) -> None:
        if (sys.path == self._path and sys.meta_path == self._finders) or not self._on_shadow:
            return
        self._path, self._finders = list(sys.path), list(sys.meta_path)
        suspects = self._libraries.union(self._names_in_new_folders())
        for name, origin in self._origins.items():
            if name.partition(".")[0] in suspects and (found := _origin_of(name)) not in (
                None,
                origin,
            ):
                on_shadow, self._on_shadow = self._on_shadow, None
                on_shadow(f"the suite takes {name} from {found}, not from where it was preloaded")
                return

    def _names_in_new_folders(self) -> Iterator[str]:
        for folder in set(self._path) - self._listed:
            with swallow(OSError):  # It may be made later.
                yield from self._tops & {
                    name.partition(".")[0] for name in os.listdir(folder or ".")
                }
                self._listed.add(folder)


def _origin_of(name: str) -> str | None:
    """The file that an import would load, if nothing had been imported."""
    path: Sequence[str] | None = None
    parts, spec = name.split("."), None
    for depth in range(1, len(parts) + 1):
        finders = (each for each in sys.meta_path if hasattr(each, "find_spec"))
        specs = (finder.find_spec(".".join(parts[:depth]), path) for finder in finders)
        spec = next(filter(None, specs), None)
        if spec is None or spec.has_location:
            break
        path = list(spec.submodule_search_locations or ())
    return os.path.realpath(spec.origin) if spec and spec.has_location and spec.origin else None
