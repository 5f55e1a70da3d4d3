"""Each thing that a case can depend on has a name. This gives its digest now, and words for it."""

import configparser
import functools
import hashlib
import os
import re
import shutil
import stat
import time
import tomllib
from collections.abc import Callable, Iterable, Mapping
from enum import StrEnum
from pathlib import Path

from gputest.changes import outline
from gputest.changes.outline import digest_of
from gputest.changes.outlines import Outlines
from gputest.changes.places import NATIVE_SOURCES, Places, walk
from gputest.debug import log_swallowed, swallow
from gputest.git import git_says

#: They differ from job to job, or from shell to shell, and say nothing about the code.
VOLATILE = re.compile(
    r"(GITHUB|ACTIONS|RUNNER|CI|GITLAB|BUILDKITE|JENKINS|BUILD|SLURM|SSH|XDG|DBUS|TERM|TMUX|VSCODE"
    r"|PYTEST|GPUTEST|COV|COVERAGE|FF|SYSTEMD)_.*|.*_(DIR|HOME|PATH)|PYTHON(HASHSEED|PATH)|PATH"
    r"|_|PWD|OLDPWD|SHLVL|HOME|HOSTNAME|USER|LOGNAME|TERM|TMUX|COLUMNS|LINES|TMPDIR|TEMP|TMP"
    r"|VIRTUAL_ENV|INVOCATION_ID|JOURNAL_STREAM|(CUDA|NVIDIA)_VISIBLE_DEVICES"
)
_SECRET = re.compile(r"TOKEN|SECRET|KEY|PASS|AUTH|CRED|PRIVATE|URL|URI|DSN|PROXY", re.IGNORECASE)
_PUBLIC_VALUE = re.compile(r"|[-+.,\d]{1,8}|true|false|yes|no|on|off", re.IGNORECASE)
_ABSENT = "absent"
_LARGEST_READ = 1 << 28
_LONGEST_LISTING = 300
#: Seconds, on any file system.
_COARSEST_STAMP = 2


class Kind(StrEnum):
    """A fact's name is its kind, a colon, and which one."""

    #: A file, two colons, and a key of its outline.
    CODE = "code"
    FILE = "file"
    #: That the case writes this file. It never changes, and makes the file's readers run.
    WRITTEN = "written"
    FOLDER = "folder"
    EXISTS = "exists"
    #: "*" stands for all.
    VARIABLE = "variable"
    PROGRAM = "program"
    #: "all" or "native".
    TREE = "tree"
    CONDITION = "condition"


def fact(kind: Kind, which: str, part: str = "") -> str:
    return f"{kind}:{which}::{part}" if part else f"{kind}:{which}"


def file_in(name: str) -> str | None:
    kind, _, which = name.partition(":")
    if kind == Kind.CODE:
        return which.rpartition("::")[0]
    return which if kind in (Kind.FILE, Kind.EXISTS) else None


def in_words(name: str) -> str:
    kind, _, which = name.partition(":")
    if kind == Kind.CODE:
        file, _, part = which.rpartition("::")
        what = {
            outline.EFFECTS: "what the import of {} does",
            outline.IMPORTS: "what {} imports",
            outline.FOR_PYTEST: "the fixtures, hooks or marks of {}",
        }.get(part, "{}")
        return f"{part.partition(' ')[2]} in {file}" if " " in part else what.format(file)
    words = {
        Kind.FOLDER: f"the listing of {which}",
        Kind.EXISTS: f"whether {which} exists",
        Kind.VARIABLE: "the environment" if which == "*" else f"the variable {which}",
        Kind.PROGRAM: f"the program {which}",
        Kind.TREE: "a native source" if which == "native" else "a file that its child may read",
    }
    return next((text for each, text in words.items() if each == kind), which)


def digest_of_settings(path: Path) -> str:
    """Of a TOML or INI file, without its comments."""
    with swallow(OSError, ValueError, configparser.Error):
        text = path.read_text("utf-8-sig")
        if path.suffix == ".toml":
            return digest_of(ascii(tomllib.loads(text)).encode())
        parser = configparser.RawConfigParser(strict=False)
        parser.read_string(text)
        return digest_of(ascii({name: dict(each) for name, each in parser.items()}).encode())
    return _digest_of_file(str(path))


def _digest_of_file(path: str) -> str:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return "no plain file"
        if status.st_size > _LARGEST_READ:
            return f"{status.st_size} {status.st_mtime_ns}"
        if time.time() - status.st_ctime < _COARSEST_STAMP:  # A next write might get the same one.
            return _digest_of_bytes(path)
        return _digest_while(path, status.st_ino, status.st_size, status.st_ctime_ns)
    except (OSError, ValueError):
        log_swallowed()
        return _ABSENT


def _digest_of_bytes(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


@functools.lru_cache(maxsize=4096)
def _digest_while(path: str, *unchanged: int) -> str:
    return _digest_of_bytes(path)


@functools.lru_cache(maxsize=1024)
def _slow_digest(text: str, salt: bytes) -> str:
    """A value can be guessed from a quick one."""
    return hashlib.scrypt(os.fsencode(text), salt=salt, n=2048, r=8, p=1, dklen=8).hex()


class Facts:
    """As things stand when each is first asked for."""

    def __init__(
        self,
        places: Places,
        outlines: Outlines,
        environment: Mapping[str, str],
        conditions: Mapping[str, Callable[[], str]],
        private_key: Callable[[], bytes],
        outputs: Iterable[Path] = (),
    ) -> None:
        """`private_key` never leaves the machine. `outputs` are what the run itself writes."""
        self._places = places
        self._environment = environment
        self._conditions = conditions
        self._private_key = private_key
        self._outputs = tuple(map(os.path.abspath, outputs))
        self._digests_of = functools.cache(outlines.digests_of)
        self.digest = functools.cache(self._digest)

    def prepare(self, name: str) -> None:
        """Reads its files early. It is not settled, and a file that changes is read again."""
        if name.startswith((Kind.FILE, Kind.PROGRAM)):
            self._digest(name)

    def _digest(self, name: str) -> str:
        kind, _, which = name.partition(":")
        path = self._places.path_of(which)
        match kind:
            case Kind.CODE:
                file, _, part = which.rpartition("::")
                digests = self._digests_of(self._places.path_of(file))
                return _ABSENT if digests is None else digests.get(part, "")
            case Kind.FILE:
                return _digest_of_file(path)
            case Kind.WRITTEN:
                return ""
            case Kind.FOLDER:
                return self._listing(path)
            case Kind.EXISTS:
                return "folder" if os.path.isdir(path) else str(os.path.exists(path))
            case Kind.VARIABLE:
                return self._variable(which)
            case Kind.PROGRAM:
                found = shutil.which(path if os.sep in which else which)
                return _digest_of_file(found) if found else _ABSENT
            case Kind.TREE:
                return self._tree(which)
        return self._conditions[which]() if which in self._conditions else _ABSENT

    def _listing(self, path: str) -> str:
        with swallow(OSError, ValueError):
            names = (name for name in os.listdir(path) if name[0] != "." and name != "__pycache__")
            own = (name for name in names if os.path.join(path, name) not in self._outputs)
            return digest_of(ascii(sorted(own)).encode())
        return _ABSENT

    def _variable(self, name: str) -> str:
        if name == "*":
            steady = {each for each in self._environment if not VOLATILE.fullmatch(each)}
            return self.of_variables(steady)
        return self.of_variables([name]) if name in self._environment else _ABSENT

    def of_variables(self, names: Iterable[str]) -> str:
        held = {name: self._places.without_root(self._environment[name]) for name in sorted(names)}
        telling = [name for name, value in held.items() if not _PUBLIC_VALUE.fullmatch(value)]
        if not telling:
            return digest_of(ascii(held).encode())
        return self.of_secret(ascii(held), any(map(_SECRET.search, telling)))

    def of_secret(self, text: str, is_private: bool = True) -> str:
        """A private one differs on another machine, where its cases then run."""
        return _slow_digest(text, self._private_key() if is_private else b"gputest")

    def tree_files(self, which: str) -> list[str]:
        return [path for path in self._files if which == "all" or path.endswith(NATIVE_SOURCES)]

    def _tree(self, which: str) -> str:
        def digest(path: str) -> str:
            if path.endswith(".py"):
                return (self._digests_of(path) or {}).get(outline.WHOLE, _ABSENT)
            is_settings = path.endswith((".toml", ".ini", ".cfg"))
            return digest_of_settings(Path(path)) if is_settings else _digest_of_file(path)

        named = ((self._places.name_of(path), digest(path)) for path in self.tree_files(which))
        return digest_of(ascii(sorted(named)).encode())

    @functools.cached_property
    def _files(self) -> list[str]:
        """Those of the checkout that git does not ignore."""
        top = self._places.checkout
        which = "--cached", "--others", "--exclude-standard"
        listed = git_says(top, "ls-files", "-z", *which, patience=_LONGEST_LISTING)
        roots = [top / name for name in listed.split("\0") if name]
        if not any(each.is_relative_to(self._places.root) for each in roots):
            roots = [self._places.root]
        # A submodule is listed as its folder.
        paths = [str(each) for each in roots if not each.is_dir()]
        inner = (each for root in roots if root.is_dir() for each in walk(root))
        paths += [os.path.join(folder, name) for folder, names in inner for name in names]
        return [
            path
            for path in paths
            if self._places.is_own(path) and not (path.endswith(".pyc") or self._is_output(path))
        ]

    def _is_output(self, path: str) -> bool:
        is_hidden = os.path.basename(path).startswith((".coverage", "gputest-debug"))
        inside = (os.path.join(each, "") for each in self._outputs)
        return is_hidden or os.path.join(path, "").startswith(tuple(inside))
