"""Which statements of a function or module can be swayed by a value, judged from its source.

Values are followed by word: `name` for a variable, and `.name` for an attribute of anything.
"""

import ast
from collections.abc import Callable, Collection, Iterable, Iterator

from gputest.nogpu.sources import Function

_BLOCKS = (ast.stmt, ast.ExceptHandler, ast.match_case)
_LOOPS = (ast.For, ast.AsyncFor, ast.While)
_JUMPS = (ast.Return, ast.Continue, ast.Break)


def words_in(node: ast.AST, true_shapes: Collection[str] = ()) -> Iterator[str]:
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
        yield node.id
    elif isinstance(node, ast.Attribute):
        if node.attr == "dtype":  # No value decides one.
            return
        if node.attr in ("shape", "ndim", "size") and getattr(node.value, "id", "") in true_shapes:
            return
        yield f".{node.attr}"
    elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        yield node.target.id
    for child in ast.iter_child_nodes(node):
        yield from words_in(child, true_shapes)


def _heading(statement: ast.stmt) -> list[ast.AST]:
    """All of it but the statements that it runs."""
    children = list(ast.iter_child_nodes(statement))
    if isinstance(statement, Function) or not any(isinstance(each, _BLOCKS) for each in children):
        return [statement]
    return [each for each in children if not isinstance(each, _BLOCKS)]


def _inner(node: ast.AST) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield child
        elif isinstance(child, _BLOCKS):
            yield from _inner(child)


def _root(node: ast.AST) -> str:
    while isinstance(node, ast.Subscript):
        node = node.value
    return f".{node.attr}" if isinstance(node, ast.Attribute) else getattr(node, "id", "")


class Influence:
    def __init__(
        self,
        scope: ast.Module | Function,
        words: Iterable[str],
        sources: Collection[ast.stmt] = (),
        sources_assign: bool = True,
        can_be_filled: Callable[[str], bool] = lambda _: False,
        true_shapes: Collection[str] = (),
    ) -> None:
        """The value is in `words` at the start, and arises in the statements `sources`."""
        self._given = frozenset(words)
        self.words = set(self._given)
        #: Whether these run at all depends on it.
        self.steered: set[ast.stmt] = set()
        #: These are steered, or use it.
        self.swayed: set[ast.stmt] = set()
        self._scope = scope
        #: Arrays of which only the elements are unknown.
        self._true_shapes = true_shapes
        self._sources = sources
        self._sources_assign = sources_assign
        self._can_be_filled = can_be_filled
        self._follow(scope.body, steered=False)

    def is_within(self, statement: ast.stmt) -> bool:
        return any(node in self.swayed or node in self._sources for node in ast.walk(statement))

    def words_that_outlive(self) -> set[str]:
        """Attributes, and variables that are not the function's own."""
        if isinstance(self._scope, ast.Module):
            return self.words | {f".{word}" for word in self.words if word[0] != "."}
        own, shared = set(), set()
        for node in ast.walk(self._scope):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                own.add(node.id)
            elif isinstance(node, ast.arg):
                own.add(node.arg)
            elif isinstance(node, ast.Global | ast.Nonlocal):
                shared.update(node.names)
        return self.words - (own - shared)

    def _follow(self, block: Iterable[ast.stmt], steered: bool) -> None:
        for statement in block:
            used = (
                word for node in _heading(statement) for word in words_in(node, self._true_shapes)
            )
            is_swayed = steered or not self.words.isdisjoint(used)
            is_source = statement in self._sources
            if steered:
                self.steered.add(statement)
            if is_swayed:
                self.swayed.add(statement)
            if is_swayed or (is_source and self._sources_assign):
                self.words.update(filter(None, self._assigned_by(statement)))
            elif isinstance(statement, ast.Assign) and statement in self._scope.body:
                fresh = {each.id for each in statement.targets if isinstance(each, ast.Name)}
                self.words -= fresh - self._given
            steers = self._follow_inside(statement, steered, is_swayed or is_source)
            steered |= steers and any(isinstance(node, _JUMPS) for node in ast.walk(statement))

    def _follow_inside(self, statement: ast.stmt, steered: bool, has_it: bool) -> bool:
        """Returns whether the value chooses among the statement's branches."""
        if isinstance(statement, Function):
            return False
        if isinstance(statement, ast.Try | ast.TryStar):
            self._follow(statement.body, steered)
            steers = bool(statement.handlers) and any(map(self.is_within, statement.body))
            for branch in (*(handler.body for handler in statement.handlers), statement.orelse):
                self._follow(branch, steered or steers)
            self._follow(statement.finalbody, steered)
            return steers
        steers = has_it and isinstance(statement, (ast.If, ast.Match, *_LOOPS))
        self._follow(_inner(statement), steered or steers)
        if isinstance(statement, _LOOPS):  # The next round sees what this one has assigned.
            leaves_early = any(
                isinstance(node, _JUMPS) and node in self.steered for node in ast.walk(statement)
            )
            steers |= isinstance(statement, ast.While) and not self.words.isdisjoint(
                words_in(statement.test)
            )
            self._follow(_inner(statement), steered or steers or leaves_early)
        return steers

    def _assigned_by(self, statement: ast.stmt) -> Iterator[str]:
        if isinstance(statement, Function):
            yield statement.name
            return
        for node in (each for part in _heading(statement) for each in ast.walk(part)):
            if isinstance(getattr(node, "ctx", None), ast.Store):
                yield _root(node)
            elif isinstance(node, ast.Call) and not isinstance(statement, ast.Assert):
                receiver = [node.func.value] if isinstance(node.func, ast.Attribute) else []
                given = [*receiver, *node.args, *(each.value for each in node.keywords)]
                yield from filter(
                    self._can_be_filled, (w for each in given for w in words_in(each))
                )
                if receiver and getattr(node.func, "attr", "") in ("append", "extend", "update"):
                    yield _root(receiver[0])
