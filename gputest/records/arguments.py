"""Reads pytest's side of a command line, and hides the values that may be secrets."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

HIDDEN = "<hidden>"
OVERRIDE_INI = ("-o", "--override-ini")

_NUMBER = re.compile(r"[-+]?(\d{1,20}(\.\d{0,20})?|\.\d{1,20})([eE][-+]?\d{1,3})?", re.ASCII)
_URL_LOGIN = re.compile(r"(?<=://)[^/\s]+@")
_MAX_FILE_DEPTH = 16


@dataclass(frozen=True)
class Shape:
    """What is known of an option. By default nothing is, so all words after it may be values."""

    #: How many words it takes; None for as many as follow.
    count: int | None = None
    #: It is pytest's own, or it can hold no free text.
    public: bool = False
    #: It takes one word, or none.
    at_most_one: bool = False


#: By each name of an option, and by each key of pytest's configuration.
Grammar = Mapping[str, Shape]

#: What can be relied on before pytest has loaded its plugins and conftests.
USUAL: Grammar = {
    **dict.fromkeys(("-v", "-q", "-x", "-s", "-l", "--lf", "--ff", "--pyargs"), Shape(0, True)),
    **dict.fromkeys(("-k", "-m", "-c", "-p", "-r", "-W", *OVERRIDE_INI), Shape(1, True)),
    **dict.fromkeys(("--deselect", "--ignore", "--ignore-glob", "--tb"), Shape(1, True)),
    **dict.fromkeys(("--junitxml", "--junit-xml", "--log-file", "--basetemp"), Shape(1, True)),
    **dict.fromkeys(("--config-file", "--rootdir", "--confcutdir", "--dist"), Shape(1, True)),
}


@dataclass(frozen=True)
class Word:
    #: The option that it names or is a value of; None for a path.
    option: str | None
    #: Such as `--tile=`, `--tile` or `-D`. Empty for a word that is all value.
    lead: str = ""
    value: str = ""
    #: It was typed as one word with the flag before it, as in `-vx`.
    clustered: bool = False

    @property
    def text(self) -> str:
        return self.lead + self.value


def with_files_read(args: Iterable[str], depth: int = 0) -> Iterator[str]:
    """With each `@file` replaced by its lines. pytest reports one that cannot be read."""
    for arg in args:
        file = arg[1:]
        is_readable = arg.startswith("@") and os.path.isfile(file) and os.access(file, os.R_OK)
        if is_readable and depth < _MAX_FILE_DEPTH:
            yield from with_files_read(os.fsdecode(Path(file).read_bytes()).splitlines(), depth + 1)
        else:
            yield arg


def words_of(args: Iterable[str], grammar: Grammar = USUAL) -> list[Word]:
    words: list[Word] = []
    option: str | None = None
    shape = Shape(0)
    left = shape.count
    for arg in args:
        if left or not _names_an_option(arg, grammar, may_be_a_value=left is None):
            words.append(Word(None if left == 0 else option, value=arg))
            left = 0 if shape.at_most_one else left and left - 1
        else:
            words += _options_in(arg, grammar)
            last = words[-1]
            option = last.option
            shape = grammar.get(option or "", Shape())
            left = 0 if last.value or last.lead.endswith("=") else shape.count
    return words


def _names_an_option(arg: str, grammar: Grammar, may_be_a_value: bool) -> bool:
    if not arg.startswith("-") or arg == "-":
        return False
    if arg.partition("=")[0] in grammar:
        return True
    if _NUMBER.fullmatch(arg):
        return False
    return not may_be_a_value or arg[:2] in grammar or " " not in arg.partition("=")[0]


def _options_in(arg: str, grammar: Grammar) -> Iterator[Word]:
    name, equals, value = arg.partition("=")
    if name.startswith("--") or name in grammar:
        yield Word(name, name + equals, value)
        return
    for at, letter in enumerate(arg[1:], 1):
        name, rest = f"-{letter}", arg[at + 1 :]
        if grammar.get(name, Shape()).count != 0:
            equals = "=" * rest.startswith("=")
            yield Word(name, name + equals, rest.removeprefix("="), clustered=at > 1)
            return
        yield Word(name, name, clustered=at > 1)


def options_in(args: Iterable[str]) -> set[str]:
    return {word.option for word in words_of(args) if word.option}


def as_typed(words: Iterable[Word]) -> list[str]:
    args: list[str] = []
    for word in words:
        args.append(args.pop() + word.text[1:] if word.clustered else word.text)
    return args


class Hider:
    def __init__(self, public_options: Collection[str], grammar: Grammar = USUAL) -> None:
        self._listed = {name.lstrip("-") for name in public_options}
        self._grammar = grammar

    def words_of(self, args: Iterable[str]) -> list[Word]:
        return words_of(with_files_read(args), self._grammar)

    def hide(self, args: Iterable[str]) -> list[str]:
        return as_typed(map(self.shown, self.words_of(args)))

    def shown(self, word: Word) -> Word:
        name, key, value = word.option, "", word.value
        if name in OVERRIDE_INI and value:
            name, equals, value = value.partition("=")
            key, value = (name + equals, value) if equals else ("", name)
        if name is not None and value and not self._is_public(name, value):
            value = HIDDEN
        return Word(word.option, word.lead, key + _without_logins(value), word.clustered)

    def _is_public(self, name: str, value: str) -> bool:
        if name.lstrip("-") in self._listed or _NUMBER.fullmatch(value):
            return True
        return self._grammar.get(name, Shape()).public

    def scrub(self, text: str, args: Sequence[str]) -> str:
        """pytest quotes the command line when it refuses it."""
        replacements = {}
        for word in self.words_of(args):
            if (shown := self.shown(word)) != word:
                value = word.value
                inner = value.partition("=")[2] if word.option in OVERRIDE_INI else ""
                for each in filter(None, (value, repr(value)[1:-1], inner)):
                    replacements[each] = HIDDEN if each == inner else shown.value
                replacements[word.text] = shown.text
        if not replacements:
            return text
        longest_first = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
        pattern = rf"(?<![\w-])({longest_first})(?!\w)"
        return re.sub(pattern, lambda match: replacements[match[1]], text)


def _without_logins(text: str) -> str:
    return _URL_LOGIN.sub(f"{HIDDEN}@", text)
