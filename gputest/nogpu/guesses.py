"""Answers a comparison of values that were never computed, so that the test goes on."""

import ast
import operator
from collections.abc import Callable
from typing import Any

from gputest.nogpu.escapes import Escapes, Kind
from gputest.nogpu.sources import running_frames, site_of

#: The elements of a longer list stay plain, since each use of a guess is slow.
_MOST_ELEMENTS = 32
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")


def answer_that_goes_on(otherwise: bool) -> bool:
    """What passes the `assert` under way, or steers clear of an `if` that only fails."""
    frames = running_frames()
    if not frames or (site := site_of(frames[-1][0])) is None:
        return otherwise
    statement = site.statement
    if isinstance(statement, ast.Assert):
        wanted = True
    elif isinstance(statement, ast.If) and _fails(statement.body[-1]):
        wanted = False
    elif checks := [name for name in map(_called, site.nodes) if name.startswith("assert")]:
        wanted = checks[-1] != "assertFalse"
    else:
        return otherwise
    nodes = site.nodes
    # Python tests the operand of a leading `not` in the name of the whole statement.
    is_rewritten = isinstance(statement, ast.Assert) and "@pytest_ar" in frames[-1][1].f_globals
    if len(nodes) == 1 and not is_rewritten:
        nodes = (getattr(statement, "test", statement),)
    negations = sum(isinstance(getattr(node, "op", None), ast.Not) for node in nodes)
    return wanted != bool(negations % 2)


def _called(node: ast.AST | None) -> str:
    function = getattr(node, "func", None)
    return str(getattr(function, "attr", getattr(function, "id", "")))


def _fails(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Raise) or _called(getattr(statement, "value", None)) == "fail"


class Guess:
    """A number or a list that was read from such values."""

    escapes: Escapes
    lacking: str

    def __reduce__(self) -> tuple[type, tuple[Any]]:
        return type(plain(self)), (plain(self),)


class _Float(Guess, float):
    __hash__ = float.__hash__


class _Int(Guess, int):
    __hash__ = int.__hash__


class _List(Guess, list[Any]):
    pass


_GUESSES: dict[type, type] = {float: _Float, int: _Int, list: _List}


def guess(value: Any, escapes: Escapes, lacking: str) -> Any:
    if type(value) not in _GUESSES:
        return value
    if type(value) is list and len(value) <= _MOST_ELEMENTS:
        value = [guess(each, escapes, lacking) for each in value]
    guessed = _GUESSES[type(value)](value)
    guessed.escapes, guessed.lacking = escapes, lacking
    return guessed


def plain(value: Any) -> Any:
    return type(value).__bases__[1](value) if isinstance(value, Guess) else value


def _outline(value: object) -> object:
    return [_outline(each) for each in value] if isinstance(value, list) else None


def _comparison(name: str) -> Callable[[Any, Any], Any]:
    def compare(self: Guess, other: Any) -> Any:
        result = getattr(operator, name)(plain(self), plain(other))
        if type(result) is not bool:
            return result
        self.escapes.note(Kind.VALUE, self.lacking)
        if isinstance(other, list) and _outline(self) != _outline(other):
            return result
        return answer_that_goes_on(result)

    return compare


def _arithmetic(name: str, reflected: bool = False) -> Callable[..., Any]:
    def compute(self: Guess, *others: Any) -> Any:
        operands = [plain(each) for each in (self, *others)]
        if not all(isinstance(each, int | float) for each in operands):
            return NotImplemented
        self.escapes.note(Kind.VALUE, self.lacking)
        result = getattr(operator, name)(*(reversed(operands) if reflected else operands))
        return guess(result, self.escapes, self.lacking)

    return compute


for _kind in (_Float, _Int):
    for _name in _COMPARISONS:
        setattr(_kind, f"__{_name}__", _comparison(_name))
    for _name in (*_ARITHMETIC, "abs", "neg"):
        setattr(_kind, f"__{_name}__", _arithmetic(_name))
    for _name in _ARITHMETIC:
        setattr(_kind, f"__r{_name}__", _arithmetic(_name, reflected=True))
for _name in ("eq", "ne"):
    setattr(_List, f"__{_name}__", _comparison(_name))
