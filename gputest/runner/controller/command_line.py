"""What pytest's side of the command line means for a run, once pytest has parsed it."""

import os

import pytest

from gputest.plan import Plan
from gputest.private import pytest_names
from gputest.records.arguments import Grammar, Shape, with_files_read, words_of
from gputest.records.events import CommandLineRead

#: The names of pytest's own options and keys.
PYTESTS_OWN = pytest.StashKey[frozenset[str]]()

_FILTERS = ("-k", "-m", "--deselect", "--ignore", "--ignore-glob", "--lf", "--last-failed", "--sw")
#: pytest declares these later than its others. So it does `addopts`, which may hold any option.
_LATE_KEYS = ("pythonpath", "minversion", "required_plugins")


def names_known_to(parser: pytest.Parser) -> frozenset[str]:
    return frozenset(
        {*pytest_names.actions_of(parser), *pytest_names.ini_types(parser), *_LATE_KEYS}
    )


def meaning_of(config: pytest.Config, plan: Plan) -> CommandLineRead:
    grammar = _grammar_of(config, plan)
    ini = str(config.inipath) if config.inipath else None
    return CommandLineRead(
        covers_whole_lane(config, plan, grammar), grammar, ini, str(config.rootpath)
    )


def _grammar_of(config: pytest.Config, plan: Plan) -> Grammar:
    """pytest has accepted the command line, so each value is of its option's type or choices."""
    parser, own = pytest_names.parser_of(config), config.stash[PYTESTS_OWN]
    grammar = {
        key: Shape(1, key in own or (kind == "bool" and _is_a_flag(config, key)))
        for key, kind in pytest_names.ini_types(parser).items()
    }
    listed = {name.lstrip("-") for name in plan.public_options}
    for name, action in pytest_names.actions_of(parser).items():
        count = 1 if action.nargs is None else action.nargs
        public = (
            name in own
            or action.choices is not None
            or action.type in (int, float)
            or any(alias.lstrip("-") in listed for alias in action.option_strings)
        )
        grammar[name] = Shape(count if isinstance(count, int) else None, public, count == "?")
    return grammar


def _is_a_flag(config: pytest.Config, key: str) -> bool:
    return str(pytest_names.ini_setting(config, key)).lower() in ("true", "false")


def covers_whole_lane(config: pytest.Config, plan: Plan, grammar: Grammar) -> bool:
    if config.getoption("setuponly", False):
        return False
    if any(word.option in _FILTERS for word in words_of(with_files_read(plan.user_args), grammar)):
        return False
    given = [os.path.realpath(path) for path in config.option.file_or_dir]
    usual = plan.suite_paths or [config.rootpath / path for path in config.getini("testpaths")]
    if not given:
        return True
    if not usual:  # Only pytest knows where the tests are, so any folder may hold them all.
        return all(map(os.path.isdir, given))
    return all(
        any(os.path.commonpath([folder, os.path.realpath(path)]) == folder for folder in given)
        for path in usual
    )


def is_interactive(config: pytest.Config) -> bool:
    wants_terminal = ("usepdb", "trace", "setupshow", "setuponly", "setupplan")
    return config.getoption("capture", "fd") == "no" or any(
        config.getoption(name, False) for name in wants_terminal
    )
