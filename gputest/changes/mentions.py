"""The names that a piece of source uses, and the lines at which it stores something that lasts."""

import ast
from collections.abc import Iterable, Iterator

#: The first part of a dotted name that begins at a package. The second is the package, or "".
IMPORT = "<import>"
#: A dotted name, and whether it is passed on and not called. Its first part may be "".
Mention = tuple[tuple[str, ...], bool]
Function = ast.FunctionDef | ast.AsyncFunctionDef

_MUTATORS = frozenset(
    {"add", "append", "appendleft", "extend", "insert", "update", "setdefault", "put", "set"}
)


def dotted(node: ast.AST) -> tuple[str, ...]:
    """Of `a.b(c).d[e]`, only `("", "d")`."""
    if isinstance(node, ast.Attribute):
        return (*dotted(node.value), node.attr)
    return (node.id if isinstance(node, ast.Name) else "",)


def imports_in(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each name that it binds, with the dotted name that this stands for."""
    for alias in node.names:
        parts = alias.name.split(".")
        if isinstance(node, ast.ImportFrom):
            source = [*[""] * bool(node.level), *filter(None, (node.module or "").split("."))]
            yield alias.asname or alias.name, (IMPORT, *source, alias.name)
        else:
            yield alias.asname or parts[0], (IMPORT, *(parts if alias.asname else parts[:1]))


def mentions_in(nodes: Iterable[ast.AST]) -> list[Mention]:
    found: dict[Mention, None] = {}
    imported: list[tuple[str, tuple[str, ...]]] = []
    waiting = [(node, True) for node in nodes]
    while waiting:
        node, is_value = waiting.pop()
        if isinstance(node, ast.Import | ast.ImportFrom):
            imported += imports_in(node)
        elif isinstance(node, ast.Name | ast.Attribute):
            found[dotted(node), is_value] = None
            while isinstance(node, ast.Attribute):
                node = node.value
            waiting += [(node, True)] * (not isinstance(node, ast.Name))
        else:
            called = getattr(node, "func", None)
            waiting += [(each, each is not called) for each in ast.iter_child_nodes(node)]
    for name, source in imported:
        uses = [each for each in found if each[0][0] == name] or [((name,), False)]
        found |= {((*source, *chain[1:]), is_value): None for chain, is_value in uses}
    return list(found)


def _root_of(node: ast.AST) -> tuple[str, str]:
    """The variable that `a.b[c].get(d)` begins at, and its first attribute."""
    attribute = ""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        attribute = node.attr if isinstance(node, ast.Attribute) else attribute
        node = node.func if isinstance(node, ast.Call) else node.value
    return (node.id if isinstance(node, ast.Name) else ""), attribute


def _names(node: ast.AST, context: type = ast.expr_context) -> set[str]:
    found = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    return {each.id for each in found if isinstance(each.ctx, context)}


def lasting_stores(function: Function) -> tuple[list[str], list[int]]:
    """The names in which it leaves something for later calls, and the lines that work that out.

    What runs below those lines counts for every test that touches those names.
    """
    nodes = list(ast.walk(function))
    simple = [each for each in nodes if isinstance(each, ast.stmt) and not hasattr(each, "body")]
    declared = {
        name for each in nodes if isinstance(each, ast.Global | ast.Nonlocal) for name in each.names
    }
    parameters = {each.arg for each in nodes if isinstance(each, ast.arg)}
    own = _names(function, ast.Store) - declared
    # An inner function's dict may be its maker's local, as in a decorator.
    inner = [each for each in nodes[1:] if isinstance(each, Function | ast.Lambda)]
    own -= {name for each in inner for name in _names(each) - _names(each, ast.Store)}
    aliases = {
        name: root
        for each in simple
        if isinstance(each, ast.Assign)
        and (
            not isinstance(each.value, ast.Call)
            or dotted(each.value.func)[-1] in ("get", "setdefault")
        )
        and (root := _root_of(each.value))[0]
        and root[0] not in own | parameters - {"self", "cls"}
        for name in _names(each, ast.Store)
    }

    def state_of(target: ast.AST) -> str:
        root, attribute = _root_of(target)
        if isinstance(target, ast.Name) and isinstance(target.ctx, ast.Store):
            return root if root in declared else ""
        root, attribute = aliases.get(root, (root, attribute))
        if root in ("self", "cls"):
            return "" if function.name in ("__init__", "__post_init__") else attribute
        return "" if root in own or (root in parameters and attribute) else attribute or root

    state, stores = set(), []
    for statement in simple:
        if names := set(filter(None, map(state_of, _targets_in(statement)))):
            state |= names
            stores.append(statement)
    return sorted(state), _lines_that_feed(stores, nodes, own - aliases.keys() | declared)


def _targets_in(statement: ast.stmt) -> Iterator[ast.AST]:
    for node in ast.walk(statement):
        if isinstance(getattr(node, "ctx", None), ast.Store):
            yield node
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            is_dropped = getattr(statement, "value", None) is node and isinstance(
                statement, ast.Expr
            )
            if node.func.attr in _MUTATORS and (is_dropped or node.func.attr == "setdefault"):
                yield node.func.value
        elif isinstance(node, ast.Call) and dotted(node.func) == ("setattr",) and node.args:
            yield ast.Attribute(node.args[0], "setattr", ast.Store())


def _lines_that_feed(stores: list[ast.stmt], nodes: list[ast.AST], own: set[str]) -> list[int]:
    chosen: list[ast.AST] = [*stores]
    others: list[ast.AST] = [
        each for each in nodes if isinstance(each, ast.stmt) and not hasattr(each, "body")
    ]
    others += [each for each in nodes if isinstance(each, ast.withitem)]
    others += [ast.Tuple([each.target, each.iter]) for each in nodes if isinstance(each, ast.For)]
    for statement in chosen:  # It grows.
        used = _names(statement) & own
        for other in [each for each in others if each not in chosen] if used else ():
            # A launch fills a tensor that it is given.
            written = _names(other, ast.expr_context if isinstance(other, ast.Expr) else ast.Store)
            chosen += [other] * bool(written & used)
    placed = (each for one in chosen for each in ast.walk(one) if hasattr(each, "lineno"))
    return sorted({line for each in placed for line in range(each.lineno, each.end_lineno + 1)})  # type: ignore[attr-defined]
