"""Where in the suite's own source a frame is."""

import ast
import functools
import itertools
import linecache
import os
import sys
import sysconfig
import traceback
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FrameType, TracebackType
from typing import NamedTuple

from gputest.debug import log_swallowed
from gputest.toolchains.registry import TOOLCHAINS

Function = ast.FunctionDef | ast.AsyncFunctionDef

_LIBRARIES: tuple[str, ...] = ("_pytest.", "pluggy.", "execnet.", "torch.", "numpy.")
_LIBRARIES += tuple(f"{each.library}." for each in TOOLCHAINS)
_EXPLAINERS = ("_pytest._io.", "_pytest._code.", "_pytest.assertion.")
_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD = sysconfig.get_path("stdlib")


class Place(NamedTuple):
    file: str
    start: tuple[int, int]
    end: tuple[int, int]


#: The outermost first.
Stack = tuple[Place, ...]

#: By the code's id, since its hash is slow. The code is kept, so that the id stays its own.
_places: dict[tuple[int, int], tuple[CodeType, Place]] = {}


def is_the_suites(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    is_standard = file.startswith(_STANDARD) and "-packages/" not in file
    is_library = f"{frame.f_globals.get('__name__')}.".startswith(_LIBRARIES)
    return not (is_standard or is_library or file.startswith(("<", _OURS)))


def _place(code: CodeType, offset: int) -> Place:
    if (id(code), offset) not in _places:
        line, last, column, end = next(itertools.islice(code.co_positions(), offset // 2, None))
        place = Place(code.co_filename, (line or 0, column or 0), (last or 0, end or 0))
        _places[id(code), offset] = code, place
    return _places[id(code), offset][1]


def running_frames() -> list[tuple[Place, FrameType]]:
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe()) if is_the_suites(frame)]
    return [(_place(frame.f_code, frame.f_lasti), frame) for frame in reversed(frames)]


def running_stack() -> Stack:
    return tuple(place for place, _ in running_frames())


def is_explaining_a_failure() -> bool:
    """Whether pytest, or the message of an `assert`, is looking at what has already failed."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        is_import = frame.f_code.co_name == "exec_module"
        if is_import or frame.f_globals.get("__name__") == "pluggy._callers":
            break
        if str(frame.f_globals.get("__name__")).startswith(_EXPLAINERS):
            return True
        if is_the_suites(frame):
            site = site_of(_place(frame.f_code, frame.f_lasti))
            if site and isinstance(site.statement, ast.Assert) and site.statement.msg in site.nodes:
                return True
    return False


def entries_of(error: BaseException) -> Iterator[TracebackType]:
    entry = error.__traceback__
    while entry is not None:
        yield entry
        entry = entry.tb_next


def frames_of(error: BaseException) -> list[tuple[Place, FrameType]]:
    return [
        (_place(entry.tb_frame.f_code, entry.tb_lasti), entry.tb_frame)
        for entry in entries_of(error)
        if is_the_suites(entry.tb_frame)
    ]


@dataclass(frozen=True)
class Site:
    module: ast.Module
    #: A class body, a lambda and a comprehension count as part of the scope around them.
    scope: ast.Module | Function
    statement: ast.stmt
    #: From the statement down to the expression that was running.
    nodes: tuple[ast.AST, ...]
    in_a_while: bool


@functools.cache
def tree_of(file: str) -> ast.Module | None:
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse("".join(linecache.getlines(file)))
        except (SyntaxError, ValueError):
            log_swallowed()
            return None


def _holds(node: ast.AST, place: Place) -> bool:
    if not isinstance(node, ast.stmt | ast.expr):
        return any(_holds(child, place) for child in ast.iter_child_nodes(node))
    first = next(iter(getattr(node, "decorator_list", ())), node)
    end = (node.end_lineno or 0, node.end_col_offset or 0)
    return (first.lineno, first.col_offset) <= place.start and place.end <= end


@functools.cache
def site_of(place: Place) -> Site | None:
    """None where the source cannot be had."""
    if (module := tree_of(place.file)) is None:
        return None
    path: list[ast.AST] = [module]
    while inner := [each for each in ast.iter_child_nodes(path[-1]) if _holds(each, place)]:
        path.append(inner[0])
    if not (statements := [node for node in path if isinstance(node, ast.stmt)]):
        return None
    *around, statement = statements
    functions = [node for node in around if isinstance(node, Function)]
    return Site(
        module,
        functions[-1] if functions else module,
        statement,
        tuple(path[path.index(statement) :]),
        any(isinstance(node, ast.While) for node in statements),
    )
