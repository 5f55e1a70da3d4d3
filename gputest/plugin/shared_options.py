"""The four options that a suite's conftest may define as well.

pytest refuses a name that is registered twice, so gputest registers none of them. It reads them
from the command line, and takes out those that the suite has not defined.
"""

from dataclasses import dataclass

import pytest

from gputest.private import pytest_names

SEED = "--sample-seed"
NO_SAMPLE = "--no-sample"
ERROR_ON_IMPORT_SKIP = "--error-on-import-skip"
_NAMES = (SEED, NO_SAMPLE, "--run-slow", ERROR_ON_IMPORT_SKIP)
_SAMPLING_HOOKS = ("pytest_collection_modifyitems", "pytest_generate_tests")

HELP = (
    f"{SEED}=S picks the sample, {NO_SAMPLE} runs every case, and {ERROR_ON_IMPORT_SKIP} fails "
    "a test that is skipped for a missing import."
)


@dataclass
class SharedOptions:
    parser: pytest.Parser
    #: Each option that was given, with its value or an empty text.
    given: dict[str, str]
    #: Those that nothing defined when the command line was read.
    unclaimed: set[str]
    has_own_sampler: bool = False
    _seed_is_defined: bool = False

    @classmethod
    def find(cls, parser: pytest.Parser, args: list[str]) -> "SharedOptions":
        given = {}
        for index, arg in enumerate(args):
            name, equals, value = arg.partition("=")
            if name in _NAMES:
                follows = name == SEED and not equals
                given[name] = "".join(args[index + 1 : index + 2]) if follows else value
        return cls(parser, given, set())

    def take_out_unclaimed(self, args: list[str]) -> None:
        self.unclaimed = {name for name in self.given if not self.is_the_suites(name)}
        kept = [
            arg
            for before, arg in zip(["", *args], args, strict=False)
            if arg.partition("=")[0] not in self.unclaimed
            and not (before == SEED and SEED in self.unclaimed)
        ]
        args[:] = kept

    def is_the_suites(self, name: str) -> bool:
        return pytest_names.option_dest(self.parser, name) is not None

    def notice_plugin(self, config: pytest.Config, plugin: object) -> None:
        """Hands a conftest that loads late the options that it defines."""
        # pytest 8 gives such a flag no default.
        for name in _NAMES if hasattr(plugin, "pytest_addoption") else ():
            if (dest := pytest_names.option_dest(self.parser, name)) and dest not in config.option:
                setattr(config.option, dest, getattr(self.parser.parse_known_args([]), dest))
        for name in list(self.unclaimed):
            if dest := pytest_names.option_dest(self.parser, name):
                self.unclaimed.remove(name)
                arg = f"{name}={self.given[name]}" if name == SEED else name
                setattr(config.option, dest, getattr(self.parser.parse_known_args([arg]), dest))
        if not self._seed_is_defined and self.is_the_suites(SEED):
            self._seed_is_defined = True
            self.has_own_sampler = any(hasattr(plugin, hook) for hook in _SAMPLING_HOOKS)


SHARED_OPTIONS = pytest.StashKey[SharedOptions]()


class NoticePlugins:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def pytest_plugin_registered(self, plugin: object) -> None:
        self._config.stash[SHARED_OPTIONS].notice_plugin(self._config, plugin)
