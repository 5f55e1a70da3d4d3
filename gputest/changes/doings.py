"""What a piece of source may leave behind when it runs. In doubt, it leaves something."""

import ast
import builtins
import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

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
_Nodes = dict[type, list[Any]]


def doings_in(scope: ast.AST, is_inert: Callable[[ast.AST], bool]) -> list[str]:
    """The names that it calls which may leave something, and `STORES` if it does so itself."""
    nodes = _nodes_run_by(scope)
    own = _own_values(scope, nodes)
    dropped = {node.value for node in nodes[ast.Expr]}
    definitions = [*nodes[ast.FunctionDef], *nodes[ast.AsyncFunctionDef], *nodes[ast.ClassDef]]
    decorators = {each for node in definitions for each in node.decorator_list}

    def is_own(node: ast.AST) -> bool:
        return isinstance(node, ast.Name) and node.id in own

    found = set()
    for call in decorators.union(nodes[ast.Call]):
        function = getattr(call, "func", call)
        *owners, name = dotted(function)
        if _OF_PYTEST.fullmatch(name) or is_own(getattr(function, "value", None) or call):
            continue
        reads = name in (_READERS if owners else _BUILTINS) or _QUESTIONS.fullmatch(name)
        if call in dropped or not (is_inert(call) or (reads and call not in decorators)):
            found.add(name)
    parts = [*nodes[ast.Attribute], *nodes[ast.Subscript]]
    changed = [each.value for each in parts if not isinstance(each.ctx, ast.Load)]
    changed += [each.target for each in nodes[ast.AugAssign]]
    reaches_out = nodes[ast.Global] or nodes[ast.Nonlocal] or nodes[ast.With]
    adds_plugins = any(each.id == "pytest_plugins" for each in nodes[ast.Name])
    if reaches_out or adds_plugins or not all(map(is_own, changed)):
        found.add(STORES)
    return sorted(found)


def _nodes_run_by(scope: ast.AST) -> _Nodes:
    """A module's import runs none of its lambdas. A function may run all that is in it."""
    nodes: _Nodes = defaultdict(list)
    leaves = (ast.Name, ast.Constant, *[ast.Lambda] * isinstance(scope, ast.Module))
    waiting: list[ast.AST] = [*scope.body] if isinstance(scope, Function) else [scope]
    for node in waiting:  # It grows.
        nodes[type(node)].append(node)
        if not isinstance(node, leaves):
            waiting += ast.iter_child_nodes(node)
    return nodes


def _own_values(scope: ast.AST, nodes: _Nodes) -> set[str]:
    """The variables that only ever hold what the scope has made, which nothing else can see."""
    assignments = [*nodes[ast.Assign], *nodes[ast.AnnAssign]]
    made = (each for each in assignments if isinstance(each.value, _NEW_VALUES))
    targets = {
        target for each in made for target in getattr(each, "targets", None) or [each.target]
    }
    own = {each.id for each in targets if isinstance(each, ast.Name)}
    targets.update(each.target for each in nodes[ast.AugAssign])
    stored = (each for each in nodes[ast.Name] if isinstance(each.ctx, ast.Store))
    own -= {each.id for each in stored if each not in targets}
    own -= {each.asname or each.name for each in nodes[ast.alias]}
    if isinstance(scope, Function):
        parameters = [*ast.walk(scope.args), *nodes[ast.arg]]
        own -= {each.arg for each in parameters if isinstance(each, ast.arg)}
        own.update(["self"] * (scope.name in ("__init__", "__post_init__")))
    return own
