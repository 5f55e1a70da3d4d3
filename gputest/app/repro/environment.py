"""Gives a `repro` the option values and variables of the run that it repeats."""

import os
import platform
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace

from gputest.app.repro.kept_values import Kept, kept_under
from gputest.errors import UsageError
from gputest.records.arguments import HIDDEN, OVERRIDE_INI, Word, as_typed, words_of
from gputest.records.model import Record
from gputest.records.provenance import CARRIED_VARIABLES, THREADS, VISIBLE_GPUS

#: None of the carried variables names a file or a program.
_HARMLESS = re.compile(r"[\w:,.\[\]> -]{0,200}", re.ASCII)
_MAX_THREADS = 4096


def with_hidden_values(args: Sequence[str], kept: Kept | None) -> tuple[str, ...]:
    """A value goes only to the option that it was given to."""
    pairs = list(zip(words_of(kept.shown), kept.given, strict=False)) if kept else []
    words, lacking = [], []
    for word in words_of(args):
        if word.option and HIDDEN in word.value:
            if pair := next((each for each in pairs if each[0] == word), None):
                pairs.remove(pair)
                word = replace(word, lead="", value=pair[1])
            else:
                lacking.append(_name_of(word))
        words.append(word)
    if lacking:
        raise UsageError(
            f"This line lacks the value of {' and '.join(dict.fromkeys(lacking))}. Values are "
            f"kept only on the machine and for the folder of the run. Type each for its {HIDDEN}, "
            "or list options that hold no secret under public_options in the configuration."
        )
    return tuple(as_typed(words))


def _name_of(word: Word) -> str:
    if word.option in OVERRIDE_INI:
        return f"-o {word.value.partition('=')[0]}"
    return word.option or ""


def options_not_given(run: Record, args: Sequence[str]) -> tuple[list[str], list[str] | None]:
    """As the record shows them and, if the user typed them in this folder, as they were typed."""
    typed = set(_settings_in(args))
    wanted = [at for at, name in enumerate(_settings_in(run.repro_args)) if name not in typed]
    shown = [run.repro_args[at] for at in wanted]
    kept = kept_under(run.options.kept)
    if kept is None or kept.shown != run.repro_args:
        return shown, None
    return shown, [kept.given[at] for at in wanted]


def _settings_in(args: Sequence[str]) -> list[str]:
    """What each argument sets. One `-o`, `-p` or `-W` does not stand for another."""
    words = words_of(args)
    names = []
    for word, following in zip(words, [*words[1:], Word(None)], strict=False):
        valued = replace(word, value=word.value or following.value)
        is_additive = word.option in ("-p", "-W")
        if not word.clustered:
            names.append(f"{word.option} {valued.value}" if is_additive else _name_of(valued))
    return names


def set_variables(typed: Mapping[str, str], run: Record | None, kept: Kept | None) -> list[str]:
    """Returns notes. What was typed outranks the record, which outranks the shell."""
    theirs = run.environment if run else {}
    recorded = {
        name: theirs[name]
        for name in CARRIED_VARIABLES
        if name in theirs and name not in typed and _is_harmless(name, theirs[name])
    }
    # A shell that names GPUs may have been allotted just those.
    if kept and kept.gpus is not None and kept.host == platform.node():
        recorded |= {} if VISIBLE_GPUS in os.environ else {VISIBLE_GPUS: kept.gpus}
    os.environ.setdefault(THREADS, "1")  # A line that names no count means one, whatever -n is.
    changed = {name: held for name, held in recorded.items() if os.environ.get(name) != held}
    os.environ.update({**recorded, **typed})
    notes = [f"Set as in that run: {_spelt(changed)}"] if changed else []
    if kept and kept.gpus is not None:
        theirs = {**theirs, VISIBLE_GPUS: kept.gpus}
    differing = {
        name: theirs[name]
        for name in (*CARRIED_VARIABLES, VISIBLE_GPUS)
        if name not in typed and theirs.get(name) not in (None, os.environ.get(name))
    }
    if differing:
        notes.append(f"That run had these set, and this one does not: {_spelt(differing)}")
    extra = {
        name: os.environ[name]
        for name in CARRIED_VARIABLES
        if run and name in os.environ and name not in (THREADS, *theirs, *typed)
    }
    if extra:
        notes.append(f"This run has these set, and that one did not: {_spelt(extra)}")
    return notes


def _is_harmless(name: str, value: str) -> bool:
    if name.endswith("_NUM_THREADS"):
        return bool(re.fullmatch(r"[0-9]{1,4}", value)) and int(value) <= _MAX_THREADS
    return bool(_HARMLESS.fullmatch(value))


def _spelt(variables: Mapping[str, str]) -> str:
    return " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
