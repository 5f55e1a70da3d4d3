"""Tells coverage.py which lines of a kernel the interpreter has been through."""

import ast
import functools
import os
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from gputest.interpreter.findings import Site
from gputest.nogpu.sources import tree_of

if TYPE_CHECKING:
    from gputest.interpreter.tileir.launch import Effects, Kernel


class FileLines(NamedTuple):
    #: The front end went through these. It works some out itself, and drops others as unused.
    read: frozenset[int]
    #: Those that became operations, and those of which an operation ran.
    coded: frozenset[int]
    executed: frozenset[int]
    #: The branches that are decided as the kernel runs, and those that some block did not take.
    branches: frozenset[int]
    passed_over: frozenset[int]


def add_to_coverage(read: Iterable[tuple[str, int]], kernel: "Kernel", effects: "Effects") -> None:
    coverage = getattr(sys.modules.get("coverage"), "Coverage", None)
    if (measuring := coverage and coverage.current()) is None:
        return
    with warnings.catch_warnings(action="ignore"):  # That nothing has been measured yet.
        data = measuring.get_data()
    measured = {os.path.realpath(name): name for name in data.measured_files()}
    columns = (
        _by_file(read),
        *(_by_file(_lines_of(each)) for each in (kernel.sites, effects.executed)),
        *(_by_file(_innermost(each)) for each in (kernel.branches, effects.passed_over)),
    )
    for file in columns[0]:
        if (name := measured.get(os.path.realpath(file))) is not None:
            lines = FileLines(*(frozenset(each[file]) for each in columns))
            if data.has_arcs():
                data.add_arcs({name: arcs_of(file, lines)})
            else:
                data.add_lines({name: covered(file, lines)})


def _lines_of(sites: Iterable[Site]) -> Iterator[tuple[str, int]]:
    return (frame for site in sites for frame in site.frames)


def _innermost(sites: Iterable[Site]) -> Iterator[tuple[str, int]]:
    return ((site.file, site.line) for site in sites)


def _by_file(places: Iterable[tuple[str, int]]) -> dict[str, set[int]]:
    lines = defaultdict(set)
    for file, line in places:
        if file:
            lines[file].add(line)
    return lines


def _span(node: ast.stmt) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def _bodies(node: ast.stmt) -> list[list[ast.stmt]]:
    return [each for name in ("body", "orelse") if (each := getattr(node, name, None))]


def _heading(node: ast.stmt) -> range:
    bodies = _bodies(node)
    return range(node.lineno, max(bodies[0][0].lineno, node.lineno + 1)) if bodies else _span(node)


def _was_entered(body: list[ast.stmt], lines: FileLines) -> bool:
    span = range(body[0].lineno, _span(body[-1]).stop)
    is_run = not lines.executed.isdisjoint(span) or lines.coded.isdisjoint(span)
    return is_run and not lines.read.isdisjoint(span)


def _reached(body: list[ast.stmt], lines: FileLines, is_entered: bool) -> Iterator[ast.stmt]:
    """A line that left no operation counts with the statements around it."""
    for node in body:
        heading = _heading(node)
        is_reached = is_entered
        if not lines.coded.isdisjoint(heading):
            is_entered = is_reached = not lines.executed.isdisjoint(heading)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            is_reached = is_entered and not lines.read.isdisjoint(heading)
        if is_reached:
            yield node
        is_definition = isinstance(node, ast.FunctionDef | ast.ClassDef)
        for inner in _bodies(node):
            may_enter = isinstance(node, ast.FunctionDef) or (is_reached and not is_definition)
            is_inside = may_enter and _was_entered(inner, lines) and _is_its_own(node, lines)
            yield from _reached(inner, lines, is_inside)
            if is_inside and not is_definition and _leaves(inner):
                # Where the front end chose this branch, it never read what follows.
                rest = range(_span(node).stop, _span(body[-1]).stop)
                is_entered = is_entered and not lines.read.isdisjoint(rest)


def _is_its_own(node: ast.stmt, lines: FileLines) -> bool:
    """False for a host function that only holds a kernel."""
    if not isinstance(node, ast.FunctionDef):
        return True
    inner = (each for each in ast.walk(node) if isinstance(each, ast.FunctionDef | ast.Lambda))
    nested = {
        line
        for each in inner
        if each is not node
        for line in range(_first_line(each), (each.end_lineno or 0) + 1)
    }
    return bool(lines.read.intersection(_span(node)) - nested)


def _first_line(node: ast.FunctionDef | ast.Lambda) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))


def _leaves(body: list[ast.stmt]) -> bool:
    return isinstance(body[-1], ast.Return | ast.Break | ast.Continue | ast.Raise)


@functools.lru_cache(maxsize=256)
def _statements(file: str, lines: FileLines) -> list[ast.stmt]:
    tree = tree_of(file)
    return list(_reached(tree.body, lines, False)) if tree else []


def covered(file: str, lines: FileLines) -> set[int]:
    return {node.lineno for node in _statements(file, lines)}


@functools.cache
def _possible_arcs(file: str) -> set[tuple[int, int]]:
    from coverage.parser import PythonParser

    parser: Any = PythonParser(filename=file)
    parser.parse_source()
    return set(parser.arcs())


@functools.lru_cache(maxsize=256)
def arcs_of(file: str, lines: FileLines) -> set[tuple[int, int]]:
    """coverage.py's arcs among the covered lines. A negative line is a function's way in or out."""
    reached, never_false = covered(file, lines), {}
    for node in _statements(file, lines):
        if isinstance(node, ast.If):
            is_decided_late = not lines.branches.isdisjoint(_heading(node))
            was_false = not lines.passed_over.isdisjoint(_heading(node))
            was_false |= bool(node.orelse) and node.orelse[0].lineno in reached
            if not was_false and (is_decided_late or node.body[0].lineno in reached):
                never_false[node.lineno] = node.body[0].lineno
    return {
        (start, end)
        for start, end in _possible_arcs(file)
        if all(each in reached or each < 0 for each in (start, end)) and max(start, end) > 0
        if never_false.get(start, end) == end
    }
