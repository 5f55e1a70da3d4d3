"""The commands that install a project, and gputest, into the environment that is active."""

import re
import shlex
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from gputest.app.init.origin import DISTRIBUTION, origin_of_this_copy
from gputest.errors import UsageError

_FOR_TESTS = ("test", "tests", "testing", "dev")
_REQUIREMENTS = (
    "requirements.txt",
    *(
        pattern.format(each)
        for each in _FOR_TESTS
        for pattern in (
            "requirements-{}.txt",
            "requirements_{}.txt",
            "{}-requirements.txt",
            "requirements/{}.txt",
        )
    ),
)
#: By a toolchain's library: gputest's extra for it, and its package.
_EXTRAS = {"cuda.tile": ("cutile", "cuda-tile"), "triton": ("triton", "triton")}
_NAME = re.compile(r"[\w.-]+")


@dataclass
class Installation:
    installer: str
    commands: list[str]
    #: The names of the packages that the commands ask for.
    packages: set[str]
    remarks: list[str] = field(default_factory=list)


def installation_for(root: Path, toolchains: Sequence[str], source: str | None) -> Installation:
    found = _of_the_project(root)
    if "gputest" in found.packages:
        found.remarks.append(
            "The requirements name `gputest`, which on PyPI is another project. Take that out."
        )
    if DISTRIBUTION in found.packages and source is None:
        return found
    source = source or origin_of_this_copy()
    if source is None or not (urlsplit(source).scheme or Path(source).exists()):
        raise UsageError(
            "The pipeline needs a place to install gputest from. Give --source a URL that pip "
            f"takes or a path that exists, or add `{DISTRIBUTION} @ URL` to the requirements."
        )
    lacking = [_EXTRAS[each][0] for each in toolchains if _EXTRAS[each][1] not in found.packages]
    extras = f"[{','.join(lacking)}]" if lacking else ""
    if urlsplit(source).scheme:
        requirement = f"{DISTRIBUTION}{extras} @ {source}"
    elif (path := Path(source).resolve()).is_relative_to(root.resolve()):
        requirement = f"./{path.relative_to(root.resolve())}{extras}"
    else:
        requirement = f"{path}{extras}"
        found.remarks.append(
            f"The pipeline installs gputest from {path}. A runner on another machine lacks that "
            "path: write a URL there in its place."
        )
    pip = "uv pip" if found.installer == "uv" else "pip"
    found.commands.append(f"{pip} install {shlex.quote(requirement)}")
    return found


def _of_the_project(root: Path) -> Installation:
    document = _toml(root / "pyproject.toml")
    project = document.get("project", {})
    optional = project.get("optional-dependencies", {})
    extras = [name for name in _FOR_TESTS if name in optional]
    groups = document.get("dependency-groups", {})
    asked = [
        *project.get("dependencies", ()),
        *(each for name in extras for each in optional[name]),
    ]
    if (root / "uv.lock").exists():
        options = "".join(f" --extra {name}" for name in extras)
        asked += [each for group in groups.values() for each in group]
        sync = f"uv sync --active --locked --inexact --all-groups{options}"
        return Installation("uv", ["pip install uv", sync], _names(asked))
    if (root / "poetry.lock").exists():
        locked = [each.get("name") for each in _toml(root / "poetry.lock").get("package", ())]
        options = "".join(f" --extras {name}" for name in extras)
        commands = ["pip install pipx", f"pipx run poetry install --all-groups{options}"]
        return Installation("poetry", commands, _names(locked))
    files = [name for name in _REQUIREMENTS if (root / name).is_file()]
    words = [word for name in files for word in ("--requirement", name)]
    for name in files:
        asked += (root / name).read_text(encoding="utf-8-sig", errors="replace").splitlines()
    if "name" in project or (root / "setup.py").is_file():
        words += ["--editable", f".[{','.join(extras)}]" if extras else "."]
    for name in (used := [each for each in _FOR_TESTS if each in groups]):
        words += ["--group", name]
        asked += groups[name]
    commands = ["pip install 'pip>=25.1'"] * bool(used)
    commands += [f"pip install {shlex.join(words)}"] * bool(words)
    return Installation("pip", commands, _names(asked))


def _toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig")) if file.is_file() else {}
    except (OSError, ValueError) as error:
        raise UsageError(f"{file} cannot be read: {error}. Correct that first.") from None


def _names(requirements: Sequence[object]) -> set[str]:
    names = (_NAME.match(each.strip()) for each in requirements if isinstance(each, str))
    return {re.sub(r"[_.]", "-", name[0].lower()) for name in names if name}
