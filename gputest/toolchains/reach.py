"""All that a kernel's front end can read, from the kernel's Python function on.

Front ends read source and globals and run no bytecode, so tracing never sees this.
"""

import functools
import hashlib
import sys
from collections.abc import Iterable, Iterator
from enum import Enum
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from gputest.debug import swallow

#: Their contents go with their versions.
_LIBRARIES = frozenset({"cuda", "triton", "torch", "numpy", "gputest", *sys.stdlib_module_names})
_PLAIN = (int, float, complex, str, bytes, type(None))
#: Where toolchains' decorators keep the function.
_WRAPPED = ("_pyfunc", "fn", "__wrapped__", "__func__", "fget")


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def names_in(code: CodeType) -> list[str]:
    """Its globals and attributes."""
    return list(dict.fromkeys(name for each in codes_in(code) for name in each.co_names))


def _is_a_librarys(module: object) -> bool:
    """A project's own `test` package has the name of one in the standard library."""
    top = str(module).partition(".")[0]
    return top in _LIBRARIES and top != "test"


def reachable_from(root: object) -> Iterator[object]:
    """Functions, classes and values, each once, in an order that only their contents decide."""
    seen: dict[object, object] = {}
    waiting: list[tuple[object, tuple[str, ...]]] = [(root, ())]
    while waiting:
        value, names = waiting.pop()
        # What a module gives depends on the names that the code at hand uses.
        identity = (id(value), names) if isinstance(value, ModuleType) else id(value)
        if isinstance(value, _PLAIN):
            yield value
        elif identity not in seen:
            seen[identity] = value
            yield value
            if isinstance(value, FunctionType):
                names = tuple(names_in(value.__code__))
            with swallow(Exception):  # Any object's attributes can run its code.
                waiting += [(each, names) for each in _parts_of(value, names)]


def _parts_of(value: Any, names: tuple[str, ...]) -> Iterable[object]:
    if isinstance(value, FunctionType):
        return _parts_of_function(value, names)
    if isinstance(value, ModuleType):
        held = {} if _is_a_librarys(value.__name__) else vars(value)
        return [held[name] for name in names if name in held]
    if isinstance(value, type):
        own = [each for each in value.__mro__ if not _is_a_librarys(each.__module__)]
        members = (member for each in own for member in vars(each).items())
        return [held for name, held in members if callable(held) or not name.startswith("_")]
    if isinstance(value, dict):
        return [*value, *value.values()]
    if isinstance(value, list | tuple):
        return [type(value), *value]
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    wrapped = [getattr(value, name) for name in _WRAPPED if hasattr(value, name)]
    if _is_a_librarys(type(value).__module__):
        is_record = type(value).__name__ in ("constexpr", "SimpleNamespace")
        return [*wrapped, *(vars(value).values() if is_record else ())]
    return [type(value), *wrapped, *getattr(value, "__dict__", {}).values()]


def _parts_of_function(function: FunctionType, names: tuple[str, ...]) -> Iterator[object]:
    yield getattr(function, "__wrapped__", None)
    if _is_a_librarys(function.__globals__.get("__name__")):
        return
    yield from (function.__defaults__, function.__kwdefaults__)
    yield from (function.__globals__[name] for name in names if name in function.__globals__)
    for cell in function.__closure__ or ():
        with swallow(ValueError):  # It is empty.
            yield cell.cell_contents


def functions_among(arguments: object) -> Iterator[object]:
    """Those that a launch is given as constants."""
    if isinstance(arguments, tuple | list):
        for each in arguments:
            yield from functions_among(each)
    elif isinstance(arguments, FunctionType):
        yield arguments
    elif isinstance(function := getattr(arguments, "__dict__", {}).get("fn"), FunctionType):
        yield function


def text_of_code(code: CodeType) -> str:
    """Without its file and positions."""
    parts = []
    for each in codes_in(code):
        constants = [
            sorted(map(repr, one)) if isinstance(one, frozenset) else one
            for one in each.co_consts
            if not isinstance(one, CodeType)
        ]
        parts.append((each.co_code, constants, each.co_names, each.co_varnames))
    return repr(parts)


def fingerprint(kernel: object) -> str:
    """The same after a comment or a move."""
    digest = hashlib.sha256()
    for value in reachable_from(kernel):
        if isinstance(value, FunctionType):
            text = text_of_code(value.__code__)
        elif isinstance(value, (*_PLAIN, Enum)) or type(value).__name__.lower() == "dtype":
            text = repr(value)
        else:
            text = type(value).__qualname__
        digest.update(text.encode(errors="backslashreplace") + b"\0")
    return digest.hexdigest()
