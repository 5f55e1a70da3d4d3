"""What a piece of source may leave behind when it runs. In doubt, it leaves something."""

import ast
import builtins
import re
from collections.abc import Callable, Iterator

from gputest.changes.mentions import Function, dotted

#: A doing that is no call, and so has no function to vouch for it.
STORES = "="
_BUILTINS = frozenset(dir(builtins)) - {
    *("setattr", "delattr", "exec", "eval", "__import__", "open", "next", "id", "hash")
}
_READERS = frozenset([*dir(str), "keys", "values", "items", "copy", "device", "finfo", "iinfo"])
#: By convention these answer, and change nothing.
_QUESTIONS = re.compile(
    r"(is|has|can|supports|get)(_.*)?|get(env|option|ini)|find_spec|exists|is(file|dir)|which"
    r"|version|Version|device_count|current_device"
)
_OF_PYTEST = re.compile(r"skip(If|Unless)?|importorskip|xfail")
_NEW_VALUES = (
    *(ast.Constant, ast.JoinedStr, ast.BinOp, ast.List, ast.Tuple, ast.Set, ast.Dict),
    *(ast.ListComp, ast.SetComp, ast.DictComp),
)


def doings_in(scope: ast.AST, is_inert: Callable[[ast.AST], bool]) -> list[str]:
    """The names that it calls which may leave something, and `STORES` if it does so itself."""
    nodes = list(_nodes_run_by(scope))
    own = _own_values(scope, nodes)
    dropped = {node.value for node in nodes if isinstance(node, ast.Expr)}
    decorators = {each for node in nodes for each in getattr(node, "decorator_list", ())}

    def is_own(node: ast.AST) -> bool:
        return isinstance(node, ast.Name) and node.id in own

    def is_harmless(call: ast.AST) -> bool:
        function = getattr(call, "func", call)
        *owners, name = dotted(function)
        if _OF_PYTEST.fullmatch(name) or is_own(getattr(function, "value", function)):
            return True
        reads = name in (_READERS if owners else _BUILTINS) or _QUESTIONS.fullmatch(name)
        return call not in dropped and bool(is_inert(call) or (reads and call not in decorators))

    found = set()
    for node in nodes:
        if (isinstance(node, ast.Call) or node in decorators) and not is_harmless(node):
            found.add(dotted(getattr(node, "func", node))[-1])
        if isinstance(node, ast.Attribute | ast.Subscript):
            stores = not (isinstance(node.ctx, ast.Load) or is_own(node.value))
        elif isinstance(node, ast.AugAssign):
            stores = not is_own(node.target)
        else:
            stores = isinstance(node, ast.Global | ast.Nonlocal | ast.With)
        if stores or getattr(node, "id", "") == "pytest_plugins":
            found.add(STORES)
    return sorted(found)


def has_unused_import(module: ast.Module, harmless: frozenset[str]) -> bool:
    """Such an import is there for what it does."""
    nodes = list(ast.walk(module))
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    return any(
        (alias.asname or alias.name.partition(".")[0]) not in used
        and (getattr(node, "module", None) or alias.name).partition(".")[0] not in harmless
        for node in nodes
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0)
        for alias in node.names
    )


def _nodes_run_by(scope: ast.AST) -> Iterator[ast.AST]:
    """A module's import runs none of its lambdas. A function may run all that is in it."""
    waiting: list[ast.AST] = [*scope.body] if isinstance(scope, Function) else [scope]
    while waiting:
        yield (node := waiting.pop())
        if not (isinstance(scope, ast.Module) and isinstance(node, ast.Lambda)):
            waiting += ast.iter_child_nodes(node)


def _own_values(scope: ast.AST, nodes: list[ast.AST]) -> set[str]:
    """The variables that only ever hold what the scope has made, which nothing else can see."""
    fresh: set[ast.AST] = {node.target for node in nodes if isinstance(node, ast.AugAssign)}
    made: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, _NEW_VALUES):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            fresh.update(targets)
            made.update(each.id for each in targets if isinstance(each, ast.Name))
    for node in ast.walk(scope) if isinstance(scope, Function) else nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node not in fresh:
            made.discard(node.id)
        elif isinstance(node, ast.alias):
            made.discard(node.asname or node.name)
        elif isinstance(node, ast.arg) and isinstance(scope, Function):
            made.discard(node.arg)
    return made | (
        {"self"} if getattr(scope, "name", "") in ("__init__", "__post_init__") else set()
    )
