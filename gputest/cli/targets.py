"""Which tests a command line means: the paths given, the configured suites, or the bundled ones."""

import importlib.util
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from gputest.config import Config, load_config
from gputest.errors import UsageError
from gputest.execution.preload import test_files_under
from gputest.nodeids import file_of

#: Those of pytest and its usual plugins whose value may look like a path. pytest has the last word.
_TAKE_A_VALUE = frozenset(
    {
        *("-k", "-m", "-c", "-o", "-p", "-W", "--config-file", "--override-ini", "--rootdir"),
        *("--deselect", "--ignore", "--ignore-glob", "--basetemp", "--confcutdir", "--log-file"),
        *("--junitxml", "--junit-xml", "--cov", "--cov-config", "--html", "--report-log"),
        *("--benchmark-json", "--benchmark-storage", "--benchmark-histogram"),
    }
)
_PYTEST_FILES = ("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml")
_PYTEST_SECTION = re.compile(rb"^\s*\[(tool[.:])?pytest\b", re.MULTILINE)


@dataclass(frozen=True)
class Targets:
    user_args: tuple[str, ...]
    added_args: tuple[str, ...]
    #: Where the whole lane lies; empty when pytest finds that.
    suite_paths: tuple[str, ...]
    bundled: bool

    @property
    def search_paths(self) -> list[Path]:
        given = [file_of(path) for path in paths_in(self.user_args)]
        return list(map(Path, given or self.suite_paths or ["."]))


def _positions_of_words(args: Sequence[str]) -> Iterator[int]:
    for at, arg in enumerate(args):
        if arg and not arg.startswith("-") and not (at and args[at - 1] in _TAKE_A_VALUE):
            yield at


def paths_in(args: Sequence[str]) -> list[str]:
    return [
        args[at]
        for at in _positions_of_words(args)
        if "::" in args[at] or args[at].endswith(".py") or os.path.exists(args[at])
    ]


def config_for(pytest_args: Sequence[str]) -> Config:
    return load_config(Path.cwd())


def find_targets(args: Sequence[str], config: Config, bundled: bool, cache_dir: Path) -> Targets:
    given_here = any(os.path.exists(file_of(path)) for path in paths_in(args))
    elsewhere = given_here or config.suites or {"--pyargs", "-c", "--config-file"} & set(args)
    if bundled or not (elsewhere or _holds_a_suite(Path.cwd())):
        root = _bundled_folder()
        args = _located(args, [root], prefer_here=False)
        own = ("-c", str(root / "pytest.ini"), f"--rootdir={root}", "-o", f"cache_dir={cache_dir}")
        return Targets(args, own if paths_in(args) else (*own, str(root)), (str(root),), True)
    suites = [config.root / suite for suite in config.suites]
    args = _located(args, [config.root, *suites], prefer_here=True)
    paths = tuple(os.path.relpath(suite) for suite in suites)
    if paths_in(args) or "--pyargs" in args:
        return Targets(args, (), paths, False)
    for suite in suites:
        if not suite.exists():
            raise UsageError(f"{config.file}: suites: there is no {suite}. Correct that path.")
    return Targets(args, paths, paths, False)


def _located(args: Sequence[str], roots: Sequence[Path], prefer_here: bool) -> tuple[str, ...]:
    """A node id may be given as a record shows it, from the suite's folder rather than this one."""
    located = list(args)
    for at in _positions_of_words(args):
        file, separator, name = args[at].partition("::")
        # A bare word after an unknown option is most likely its value.
        if at and args[at - 1].startswith("--") and "=" not in args[at - 1] and ".py" not in file:
            continue
        if not (prefer_here and os.path.exists(file)):
            for root in roots:
                if os.path.exists(root / file):
                    located[at] = f"{root / file}{separator}{name}"
                    break
    return tuple(located)


def _holds_a_suite(folder: Path) -> bool:
    if any((folder / name).exists() for name in _PYTEST_FILES):
        return True
    for file in (folder / name for name in ("pyproject.toml", "tox.ini", "setup.cfg")):
        if os.access(file, os.R_OK) and _PYTEST_SECTION.search(file.read_bytes()):
            return True
    return next(test_files_under(folder), None) is not None


def _bundled_folder() -> Path:
    spec = importlib.util.find_spec("gputest_suites")
    if spec is None or spec.origin is None:
        raise UsageError("The bundled suites are missing from this installation. Install it again.")
    return Path(spec.origin).parent
