"""What pytest's side of the command line means for a run, once pytest has parsed it."""

import os
import re
from collections.abc import Iterator, Sequence

import pytest

from gputest.plan import Plan
from gputest.plugin import internals
from gputest.records.events import CommandLineRead
from gputest.records.provenance import without_secrets

#: Options that choose tests, spread them or shape reports. None changes one test's outcome.
_NOT_FOR_REPRO = frozenset(
    {
        *("-k", "-m", "--deselect", "--ignore", "--ignore-glob", "--pyargs", "--keep-duplicates"),
        *("--lf", "--last-failed", "--ff", "--failed-first", "--nf", "--new-first", "--lfnf"),
        *("--sw", "--stepwise", "--sw-skip", "--stepwise-skip", "--cache-clear"),
        *("-x", "--exitfirst", "--maxfail", "--continue-on-collection-errors"),
        *("-d", "--dist", "--maxprocesses", "--max-worker-restart", "--basetemp"),
        *("-v", "--verbose", "-q", "--quiet", "-r", "-l", "--showlocals", "--tb", "--color"),
        *("--durations", "--durations-min", "--no-header", "--no-summary", "--disable-warnings"),
        *("--junitxml", "--junit-xml", "--junit-prefix", "--html", "--report-log"),
        *("--benchmark-json", "--benchmark-save", "--benchmark-autosave", "--benchmark-only"),
        *("--benchmark-compare", "--benchmark-histogram"),
        *("-s", "--capture", "--pdb", "--trace", "--no-cov", "--cov", "--cov-report"),
        *("--cov-fail-under", "--cov-append", "--cov-branch", "--cov-config", "--cov-context"),
        *("--cov-precision", "--cov-reset", "--no-cov-on-fail"),
    }
)
_FILTERS = ("-k", "-m", "--deselect", "--ignore", "--ignore-glob", "--lf", "--last-failed", "--sw")


def _options(config: pytest.Config, args: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """Each option's name, and its words on the command line. Paths are left out."""
    paths = list(config.option.file_or_dir)
    waiting = list(args)
    while waiting:
        words = [waiting.pop(0)]
        if cluster := re.fullmatch(r"(-[vqxsl])(.+)", words[0]):
            words, waiting = [cluster[1]], [f"-{cluster[2]}", *waiting]
        if not words[0].startswith("-"):
            if words[0] in paths:
                paths.remove(words[0])
            continue
        if internals.option_takes_value(config, words[0]):
            if waiting and not waiting[0].startswith("-"):
                words.append(waiting.pop(0))
            while waiting and not waiting[0].startswith("-") and waiting[0] not in paths:
                words.append(waiting.pop(0))
        yield words[0].partition("=")[0] if words[0].startswith("--") else words[0][:2], words


def meaning_of(config: pytest.Config, plan: Plan) -> CommandLineRead:
    return CommandLineRead(covers_whole_lane(config, plan), repro_args(config, plan))


def repro_args(config: pytest.Config, plan: Plan) -> list[str]:
    options = _options(config, plan.user_args)
    return without_secrets(
        word for name, words in options if name not in _NOT_FOR_REPRO for word in words
    )


def covers_whole_lane(config: pytest.Config, plan: Plan) -> bool:
    if config.getoption("setuponly", False):
        return False
    if any(name in _FILTERS for name, _ in _options(config, plan.user_args)):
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
    wants_terminal = ("usepdb", "trace", "setupshow")
    return config.getoption("capture", "fd") == "no" or any(
        config.getoption(name, False) for name in wants_terminal
    )
