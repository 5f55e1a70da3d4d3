"""Tells the project's own files from those of installed packages, and names them."""

import functools
import os
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

import gputest
from gputest.debug import swallow

GPUTEST = os.path.dirname(gputest.__file__) + os.sep
NATIVE_SOURCES = (
    *(".c", ".cc", ".cpp", ".cxx", ".cu", ".h", ".hh", ".hpp", ".cuh", ".inl", ".inc", ".ptx"),
    *(".pyx", ".pxd", ".rs", ".cmake", "CMakeLists.txt", "Makefile"),
)
_OF_THE_SYSTEM = ("/proc/", "/sys/", "/dev/", "/run/", "<")
_NOT_SEARCHED = ("__pycache__", "node_modules")


def package_folders() -> list[str]:
    """Those on the path that hold installed packages."""
    found = []
    for folder in dict.fromkeys(map(os.path.abspath, sys.path)):
        with swallow(OSError):
            found += [folder] * any(name.endswith(".dist-info") for name in os.listdir(folder))
    return found


class Places:
    def __init__(self, root: Path) -> None:
        self.root = root
        own = os.path.join(root, "")
        installed = (os.path.join(each, "") for each in package_folders())
        self._foreign = (
            *(each for each in installed if not own.startswith(each)),
            *(sysconfig.get_path("stdlib") + os.sep, GPUTEST, *_OF_THE_SYSTEM),
        )

    def is_own(self, path: str) -> bool:
        return not (path.startswith(self._foreign) or f"-packages{os.sep}" in path)

    @functools.cached_property
    def checkout(self) -> Path:
        """What moves as one: the repository, or else the root."""
        above = (self.root, *self.root.parents)
        return next((each for each in above if (each / ".git").exists()), self.root)

    def name_of(self, path: str) -> str:
        """The same after a move of the checkout."""
        is_inside = os.path.join(path, "").startswith(os.path.join(self.checkout, ""))
        return os.path.relpath(path, self.root) if is_inside else path

    def path_of(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.root, name))

    def without_root(self, text: str) -> str:
        return text.replace(str(self.checkout), "<checkout>") if self.checkout.name else text


def walk(top: Path) -> Iterator[tuple[str, list[str]]]:
    """Folders with their files, without what is hidden, installed or cached."""
    for folder, folders, names in os.walk(top):
        if folder != str(top) and ("pyvenv.cfg" in names or "conda-meta" in folders):
            folders.clear()
            continue
        folders[:] = sorted(
            name
            for name in folders
            if not (name.startswith(".") or name in _NOT_SEARCHED or name.endswith(".egg-info"))
        )
        yield folder, sorted(name for name in names if not name.startswith("."))


def own_modules(places: Places) -> dict[str, str]:
    """The project's that this process has imported: each one's name, by its file."""
    held = ((name, getattr(each, "__dict__", {})) for name, each in list(sys.modules.items()))
    files = ((name, fields.get("__file__")) for name, fields in held)
    return {
        file: name
        for name, file in files
        if isinstance(file, str)
        and file.endswith(".py")
        and os.path.isabs(file)
        and places.is_own(file)
    }
