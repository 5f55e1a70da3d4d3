"""What a record holds of pytest-cov's measurements, so that they can be merged elsewhere."""

import os
import site
from dataclasses import dataclass, field
from pathlib import Path

from gputest.debug import swallow

#: Stands for whichever site-packages folder a machine has.
INSTALLED = "<installed>"


@dataclass
class Coverage:
    #: By file, as `portable_name` gives it, and then by context: the lines that ran or, with
    #: `branch`, the two ends of each arc in turn.
    files: dict[str, dict[str, list[int]]] = field(default_factory=dict)
    branch: bool = False
    #: For each file that a plugin of coverage measured, the plugin's name.
    plugins: dict[str, str] = field(default_factory=dict)
    #: The percentage that the whole run must reach, and the decimals that it is judged to.
    fail_under: float = 0.0
    precision: int = 0


def _site_folders() -> list[Path]:
    return [Path(each).resolve() for each in (*site.getsitepackages(), site.getusersitepackages())]


def portable_name(file: Path, root: Path) -> str:
    """The same on every machine, wherever its checkout and its packages are."""
    file = file.resolve()
    for folder in _site_folders():
        if file.is_relative_to(folder):
            return f"{INSTALLED}/{file.relative_to(folder)}"
    return os.path.relpath(file, root.resolve())


def file_named(name: str, root: Path) -> Path | None:
    """Only in the checkout or an installed package: a report may publish the file's text."""
    root = root.resolve()
    checkout = next((each for each in (root, *root.parents) if (each / ".git").exists()), root)
    places = [(root / name, checkout)]
    if name.startswith(f"{INSTALLED}/"):
        places = [(each / name.removeprefix(f"{INSTALLED}/"), each) for each in _site_folders()]
    for file, bounds in places:
        with swallow(OSError, ValueError, RuntimeError):  # No path, or a loop of links.
            if file.resolve().is_relative_to(bounds) and file.is_file():
                return file.resolve()
    return None
