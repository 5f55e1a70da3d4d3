"""Takes a module apart into what can change alone: functions, names, and what its import does.

Digests are of syntax trees, so comments and layout change none.
"""

import ast
import hashlib
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from gputest.changes import mentions
from gputest.changes.mentions import Function, Mention, dotted, mentions_in

#: Decorators that leave a function to be called as it is written.
_PLAIN = frozenset(
    [
        *("staticmethod", "classmethod", "property", "setter", "abstractmethod", "overload"),
        *("wraps", "contextmanager", "dataclass", "fixture", "hookimpl", "no_grad", "override"),
    ]
)
#: Those of toolchains, which read a function and never run it.
KERNELS = frozenset({"kernel", "jit"})
#: Calls and decorators that only make a value.
_INERT = frozenset(
    [
        *(
            *_PLAIN,
            *KERNELS,
            "function",
            "autotune",
            "heuristics",
            "Config",
            "constexpr",
            "ByTarget",
        ),
        *("cache", "lru_cache", "cached_property", "partial", "field", "namedtuple", "TypeVar"),
        *("list", "tuple", "dict", "set", "frozenset", "range", "zip", "enumerate", "sorted"),
        *("len", "int", "float", "str", "bool", "min", "max", "sum", "abs", "product", "auto"),
        *("param", "getLogger", "SimpleNamespace", "Path", "join", "dirname", "split", "format"),
    ]
)
_PLAIN_BASES = frozenset(
    {"object", "Enum", "IntEnum", "NamedTuple", "Protocol", "Exception", "Function", "Module"}
)
_BLOCKS = ("body", "orelse", "handlers", "finalbody", "cases")
_HARMLESS_IMPORTS = (sys.stdlib_module_names - {"test"}) | {"pytest"}
_OF_PYTEST = ("pytest_", "setup_", "teardown_", "setUp", "tearDown", "pytestmark")


@dataclass
class Unit:
    """A function or a method, with all that is nested in it."""

    mentions: list[Mention] = field(default_factory=list)
    #: See `mentions.lasting_stores`.
    state: list[str] = field(default_factory=list)
    lasting_lines: list[int] = field(default_factory=list)


@dataclass
class Binding:
    """All that gives one of the module's names its value, without any function's body."""

    mentions: list[Mention] = field(default_factory=list)
    imports: list[tuple[str, ...]] = field(default_factory=list)
    units: list[str] = field(default_factory=list)
    is_function: bool = False
    #: A decorator may compile it or remember its results, so it can count without running.
    is_wrapped: bool = False


@dataclass
class Graph:
    units: dict[str, Unit] = field(default_factory=dict)
    bindings: dict[str, Binding] = field(default_factory=dict)
    of_effects: list[Mention] = field(default_factory=list)
    of_lambdas: list[Mention] = field(default_factory=list)
    #: By the qualified name of the code: its line.
    kernels: dict[str, int] = field(default_factory=dict)


#: The keys of an outline's digests, beside "def NAME" and "name NAME".
WHOLE, SKELETON, LAMBDAS = "whole", "skeleton", "lambdas"
EFFECTS, IMPORTS, FOR_PYTEST = "effects", "imports", "pytest"


def digest_of(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()


def outline_of(source: bytes) -> tuple[dict[str, str], Graph]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _Outliner().outline(ast.parse(source))
    except (SyntaxError, ValueError, RecursionError):
        broken = digest_of(source)
        return dict.fromkeys(
            [WHOLE, SKELETON, LAMBDAS, EFFECTS, IMPORTS, FOR_PYTEST], broken
        ), Graph()


def _name_of(decorator: ast.AST) -> tuple[str, ...]:
    return dotted(decorator.func if isinstance(decorator, ast.Call) else decorator)


def _is_inert(call: ast.AST, among: frozenset[str] = _INERT) -> bool:
    name = _name_of(call)
    if name[-1] == "set" and len(name) > 1:  # A method, as of a `ContextVar`.
        return False
    return name[-1] in among or "mark" in name or name[0] in ("math", "itertools")


def _effects_in(node: ast.AST) -> Iterator[ast.AST]:
    """The parts of a module's own code that may leave something behind outside it."""
    stores = isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)
    calls = isinstance(node, ast.Call) and not _is_inert(node)
    # One whose value is dropped is made for its effect, whatever its name.
    calls |= isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
    if stores or calls or isinstance(node, ast.AugAssign | ast.Delete):
        yield node
    elif not isinstance(node, ast.Lambda):
        doers = [each for each in getattr(node, "decorator_list", ()) if not _is_inert(each)]
        doers += [each for each in getattr(node, "bases", ()) if not _is_inert(each, _PLAIN_BASES)]
        if doers := [*doers, *(node.keywords if isinstance(node, ast.ClassDef) else ())]:
            yield ast.Tuple([ast.Constant(getattr(node, "name", "")), *doers])
        for child in ast.iter_child_nodes(node):
            yield from _effects_in(child)


class _Outliner:
    def __init__(self) -> None:
        self._graph = Graph()
        self._texts: dict[str, list[str]] = defaultdict(list)

    def outline(self, module: ast.Module) -> tuple[dict[str, str], Graph]:
        self._find_kernels(module, "")
        self._take_bodies_out(module, "")
        for statement in module.body:
            self._read(statement, [])
        lambdas = [each for each in ast.walk(module) if isinstance(each, ast.Lambda)]
        self._graph.of_lambdas = mentions_in(lambdas)
        self._texts[LAMBDAS] = list(map(ast.dump, lambdas))
        self._texts[SKELETON] = [ast.dump(module)]
        digests = {key: digest_of(ascii(texts).encode()) for key, texts in self._texts.items()}
        return digests | {WHOLE: digest_of(ascii(digests).encode())}, self._graph

    def _find_kernels(self, node: ast.AST, prefix: str) -> None:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, Function):
                names = map(_name_of, child.decorator_list)
                if any(each[-1] == "kernel" or each[-2:] == ("triton", "jit") for each in names):
                    self._graph.kernels[prefix + child.name] = child.lineno
                self._find_kernels(child, f"{prefix}{child.name}.<locals>.")
            elif not isinstance(child, ast.expr):
                inner = f"{prefix}{child.name}." if isinstance(child, ast.ClassDef) else prefix
                self._find_kernels(child, inner)

    def _take_bodies_out(self, node: ast.AST, prefix: str) -> None:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, Function):
                self._add_unit(prefix + child.name, child)
                child.body = child.body[: ast.get_docstring(child) is not None]
            elif not isinstance(child, ast.expr):
                inner = f"{prefix}{child.name}." if isinstance(child, ast.ClassDef) else prefix
                self._take_bodies_out(child, inner)

    def _add_unit(self, name: str, function: Function) -> None:
        self._texts[f"def {name}"].append(ast.dump(function))
        unit = self._graph.units.setdefault(name, Unit())
        unit.mentions += mentions_in([function])
        state, lines = mentions.lasting_stores(function)
        if "." in name and not all(_is_inert(each, _PLAIN) for each in function.decorator_list):
            state.append(function.name)  # As by `cached_property`.
            lines = list(range(function.lineno, (function.end_lineno or 0) + 1))
        unit.state += state
        unit.lasting_lines += lines

    def _read(self, statement: ast.AST, conditions: list[ast.AST]) -> None:
        """`conditions` are the heads of the statements that it is in."""
        if isinstance(statement, ast.Import | ast.ImportFrom):
            self._read_import(statement, conditions)
        elif isinstance(statement, Function | ast.ClassDef):
            self._read_definition(statement, conditions)
            self._add_effects(list(_effects_in(statement)), conditions)
        else:
            fields = list(ast.iter_fields(statement))
            blocks = {name: held for name, held in fields if name in _BLOCKS}
            head = [each for each in ast.iter_child_nodes(statement) if not _is_in(each, blocks)]
            whole = head if blocks else [statement]
            if isinstance(statement, ast.With) or any(
                next(_effects_in(each), None) for each in whole
            ):
                self._add_effects(whole, conditions)
            for node in (each for part in whole for each in ast.walk(part)):
                if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                    self._bind(node.id, [*conditions, *whole])
            for name, block in blocks.items():
                for inner in block:
                    self._read(inner, [*conditions, *head, ast.Constant(name)])

    def _read_import(self, node: ast.Import | ast.ImportFrom, conditions: list[ast.AST]) -> None:
        for name, source in mentions.imports_in(node):
            self._bind(name, [*conditions, ast.Constant(str(source))]).imports.append(source)
        modules = [alias.name for alias in node.names]
        if isinstance(node, ast.ImportFrom):
            base = "." * node.level + (node.module or "")
            modules = [base + " *" * (modules == ["*"])] if node.module else [base, *modules]
        for module in modules:
            if module.partition(".")[0] not in _HARMLESS_IMPORTS:
                self._texts[IMPORTS].append(str([module, *map(ast.dump, conditions)]))
                self._graph.of_effects += mentions_in(conditions)

    def _read_definition(self, node: Function | ast.ClassDef, conditions: list[ast.AST]) -> None:
        binding = self._bind(node.name, [*conditions, node])
        binding.is_function = not isinstance(node, ast.ClassDef)
        binding.is_wrapped |= not all(_is_inert(each, _PLAIN) for each in node.decorator_list)
        binding.units = [name for name in self._graph.units if name.partition(".")[0] == node.name]
        if any(_name_of(each)[-1] == "fixture" for each in node.decorator_list):
            self._texts[FOR_PYTEST].append(ast.dump(node))

    def _bind(self, name: str, nodes: list[ast.AST]) -> Binding:
        texts = list(map(ast.dump, nodes))
        self._texts[f"name {name}"] += texts
        if name.startswith(_OF_PYTEST):
            self._texts[FOR_PYTEST] += texts
        binding = self._graph.bindings.setdefault(name, Binding())
        binding.mentions += mentions_in(nodes)
        return binding

    def _add_effects(self, nodes: list[ast.AST], conditions: list[ast.AST]) -> None:
        if nodes:
            self._texts[EFFECTS] += map(ast.dump, [*conditions, *nodes])
            self._graph.of_effects += mentions_in([*conditions, *nodes])


def _is_in(node: ast.AST, blocks: dict[str, list[ast.AST]]) -> bool:
    return any(node in block for block in blocks.values())
