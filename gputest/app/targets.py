"""Which tests a command line means: the paths given, the configured suites, or the bundled ones."""

import importlib.util
import os
import re
import shlex
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from gputest.config import Config, load_config
from gputest.debug import log_swallowed, swallow
from gputest.errors import UsageError
from gputest.nodeids import file_of
from gputest.records.arguments import OVERRIDE_INI, with_files_read, words_of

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
_PYTEST_SECTION = re.compile(rb"^\[(tool:)?pytest\]", re.MULTILINE)
#: With one of these, pytest may find tests where it otherwise would not.
_FINDING_OPTIONS = (
    *("--pyargs", "-c", "--config-file", "--doctest-modules", "--doctest-glob"),
    "--collect-in-virtualenv",
)
_FINDING_KEYS = ("python_files", "testpaths", "norecursedirs", "addopts")
#: What pytest collects, and where it does not look, when nothing configures it.
_TEST_FILE = re.compile(r"(test_.*|.*_test|conftest)\.py|test.*\.txt")
_NOT_SEARCHED = re.compile(r"\..*|.*\.egg|_darcs|build|CVS|dist|node_modules|venv|\{arch\}")


@dataclass(frozen=True)
class Targets:
    user_args: tuple[str, ...]
    added_args: tuple[str, ...]
    #: Where the whole lane lies; empty when pytest finds that.
    suite_paths: tuple[str, ...]
    bundled: bool

    @property
    def search_paths(self) -> list[Path]:
        given = [file_of(path) for path in paths_in(list(with_files_read(self.user_args)))]
        return list(map(Path, given or self.suite_paths or ["."]))


def _positions_of_words(args: Sequence[str]) -> Iterator[int]:
    for at, arg in enumerate(args):
        if arg and not arg.startswith("-") and not (at and args[at - 1] in _TAKE_A_VALUE):
            yield at


def paths_in(args: Sequence[str]) -> list[str]:
    paths = []
    for at in _positions_of_words(args):
        file, may_be_a_value = file_of(args[at]), at and args[at - 1].startswith("--")
        if (
            file.endswith(".py")
            or os.path.exists(file)
            or (file != args[at] and not may_be_a_value)
        ):
            paths.append(args[at])
    return paths


def suite_paths_in(args: Sequence[str]) -> list[str]:
    """Without those that follow an unknown option and hold no test, which are its values."""
    certain = {word.value for word in words_of(args) if word.option is None}
    return [
        path
        for path in paths_in(args)
        if path in certain or "::" in path or path.endswith(".py") or _holds_tests(Path(path))
    ]


def config_for(pytest_args: Sequence[str], root: Path | None = None) -> Config:
    if root is not None:
        return load_config(Path(os.path.abspath(root)))
    files = dict.fromkeys(map(file_of, suite_paths_in(list(with_files_read(pytest_args)))))
    return load_config(Path.cwd(), [Path(file) for file in files if os.path.exists(file)])


def find_targets(args: Sequence[str], config: Config, bundled: bool, cache_dir: Path) -> Targets:
    if bundled or not (config.suites or _may_find_a_suite(args)):
        root = _bundled_folder()
        args = _located(args, [root], prefer_here=False)
        own = ("-c", str(root / "pytest.ini"), f"--rootdir={root}", "-o", f"cache_dir={cache_dir}")
        return Targets(args, own if _names_paths(args) else (*own, str(root)), (str(root),), True)
    suites = [config.root / suite for suite in config.suites]
    args = _located(args, [config.root, *suites], prefer_here=True)
    paths = tuple(os.path.relpath(suite) for suite in suites)
    if _names_paths(args) or "--pyargs" in args:
        return Targets(args, (), paths, False)
    for suite in suites:
        if not suite.exists():
            raise UsageError(f"{config.file}: suites: there is no {suite}. Correct that path.")
    return Targets(args, paths, paths, False)


def _names_paths(args: Sequence[str]) -> bool:
    return bool(paths_in(list(with_files_read(args))))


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


def arguments_from_environment() -> list[str]:
    with swallow(ValueError):  # pytest reports an open quote.
        return shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))
    return []


def _may_find_a_suite(args: Sequence[str]) -> bool:
    args, here = list(with_files_read([*arguments_from_environment(), *args])), Path.cwd()
    return (
        any(os.path.exists(file_of(path)) for path in paths_in(args))
        or any(
            word.option in _FINDING_OPTIONS
            or (word.option in OVERRIDE_INI and word.value.partition("=")[0] in _FINDING_KEYS)
            for word in words_of(args)
        )
        or pytest_folder_above(here) is not None
        or _holds_tests(here)
    )


def pytest_folder_above(folder: Path) -> Path | None:
    """The nearest that has a configuration for pytest."""
    return next(filter(_configures_pytest, (folder, *folder.parents)), None)


def _configures_pytest(folder: Path) -> bool:
    if any(os.path.isfile(folder / name) for name in _PYTEST_FILES):
        return True
    try:
        for file in filter(os.path.isfile, (folder / "tox.ini", folder / "setup.cfg")):
            if _PYTEST_SECTION.search(file.read_bytes()):
                return True
        file = folder / "pyproject.toml"
        tools = os.path.isfile(file) and tomllib.loads(file.read_text("utf-8-sig")).get("tool")
    except (OSError, ValueError):
        log_swallowed()
        return True  # pytest will say what is wrong with it.
    return isinstance(tools, dict) and "pytest" in tools


def _holds_tests(top: Path) -> bool:
    seen = set()
    for folder, folders, names in os.walk(top, followlinks=True):
        is_environment = folder != str(top) and ("pyvenv.cfg" in names or "conda-meta" in folders)
        if is_environment or (real := os.path.realpath(folder)) in seen:
            folders.clear()
            continue
        if any(map(_TEST_FILE.fullmatch, names)):
            return True
        seen.add(real)
        folders[:] = (name for name in folders if not _NOT_SEARCHED.fullmatch(name))
    return False


def _bundled_folder() -> Path:
    spec = importlib.util.find_spec("gputest_suites")
    if spec is None or spec.origin is None:
        raise UsageError("The bundled suites are missing from this installation. Install it again.")
    return Path(spec.origin).parent
