"""Follows the names that code uses to the definitions, in any module, that give their values."""

import builtins
import functools
import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from gputest.changes import outline
from gputest.changes.mentions import IMPORT, Mention
from gputest.changes.outline import Graph

#: They read a function's code, or call it where no tracer may be.
_READ_WITHOUT_RUNNING = frozenset(
    [
        *("compile", "jit", "script", "trace", "symbolic_trace", "export", "make_fx", "njit"),
        *("register_hook", "register_full_backward_hook", "register_post_accumulate_grad_hook"),
        *("signature", "getsource"),
    ]
)


class Depth(Enum):
    #: Only definitions. It is for what an import does, which registers many a function.
    SHALLOW = auto()
    #: Also the bodies of functions that are passed on or decorated, which may count unseen.
    USUAL = auto()
    #: Every body.
    DEEP = auto()


@dataclass
class Reached:
    #: Files, each with a key of its outline.
    parts: set[tuple[str, str]] = field(default_factory=set)
    #: The functions among them whose result may be remembered from another test, by file and name.
    unseen: set[tuple[str, str]] = field(default_factory=set)
    names: set[str] = field(default_factory=set)


def reads_without_running(mentions: Iterable[Mention]) -> bool:
    return any(
        chain[-1] in _READ_WITHOUT_RUNNING and len(chain) > 1 and "re" not in chain
        for chain, _ in mentions
    )


class Closure:
    def __init__(self, modules: Mapping[str, str], graph_of: Callable[[str], Graph]) -> None:
        """`modules` are the project's files that were imported, each with its module's name."""
        self.modules, self.graph_of = dict(modules), graph_of
        self._of = functools.cache(lambda *start: _Walk(self, *start).finish())
        self.tops = {"", *(name.partition(".")[0] for name in modules.values())}
        self.by_last_name: dict[str, set[str]] = defaultdict(set)
        self.definers: dict[str, list[str]] = defaultdict(list)
        for file, module in modules.items():
            stem = os.path.basename(file.removesuffix(".py").removesuffix(f"{os.sep}__init__"))
            self.tops.add(stem)
            for last in (stem, module.rpartition(".")[2]):
                self.by_last_name[last].add(file)
        for file in modules:
            for name, binding in graph_of(file).bindings.items():
                # One that is only imported under its own name is found where it is defined.
                if not binding.imports or any(each[-1] != name for each in binding.imports):
                    self.definers[name].append(file)

    def of(self, file: str, mentions: Iterable[Mention], depth: Depth) -> Reached:
        """Equal questions share one answer, so it must not be changed."""
        return self._of(file, tuple(mentions), depth)


class _Walk:
    def __init__(
        self, closure: Closure, file: str, mentions: Iterable[Mention], depth: Depth
    ) -> None:
        self._closure = closure
        self._reached = Reached()
        self._seen: set[tuple[str, Mention, Depth]] = set()
        self._waiting = [(file, each, depth) for each in mentions]

    def finish(self) -> Reached:
        while self._waiting:
            if (step := self._waiting.pop()) not in self._seen:
                self._seen.add(step)
                file, (chain, is_value), depth = step
                self._reached.names.update(chain)
                if chain[0] != IMPORT:
                    self._follow_name(file, chain, is_value, depth)
                elif chain[1] in self._closure.tops:
                    self._follow_attributes(chain[1:], is_value, depth)
        return self._reached

    def _follow_name(self, file: str, chain: tuple[str, ...], is_value: bool, depth: Depth) -> None:
        graph, (name, *attributes) = self._closure.graph_of(file), chain
        binding = graph.bindings.get(name)
        if binding or hasattr(builtins, name):
            self._reached.parts.add((file, f"name {name}"))
        if name in ("globals", "eval"):
            self._take_all_of(file)
        if binding is None:
            starred = [""] * ("*" in graph.bindings and bool(name))
            self._follow_attributes(
                (*starred, name if starred else "", *attributes), is_value, depth
            )
            return
        self._waiting += [
            (file, ((*each, *attributes), is_value), depth) for each in binding.imports
        ]
        # Calling `f = memoise(g)` passes `g` on.
        self._waiting += [(file, each, depth) for each in binding.mentions]
        if not binding.imports:
            self._follow_attributes(("", *attributes), is_value, depth)
        is_passed = binding.is_function and is_value and not attributes
        may_be_memoised = binding.is_wrapped or is_passed
        if depth is Depth.DEEP or (depth is Depth.USUAL and may_be_memoised):
            for unit in binding.units:
                self._reached.parts.add((file, f"def {unit}"))
                if may_be_memoised:
                    self._reached.unseen.add((file, unit))
                self._waiting += [(file, each, Depth.DEEP) for each in graph.units[unit].mentions]

    def _follow_attributes(self, chain: tuple[str, ...], is_value: bool, depth: Depth) -> None:
        """Of an owner that is no known module, it may be any module's."""
        closure = self._closure
        for at, (owner, name) in enumerate(itertools.pairwise(chain), 2):
            files = set(closure.by_last_name.get(owner, ()))
            self._reached.parts.update((file, f"name {name}") for file in files)
            held = (closure.graph_of(file).bindings for file in files)
            if not files or any(
                name not in each and {"*", "__getattr__"} & each.keys() for each in held
            ):
                files.update(closure.definers.get(name, ()))
            mention = (name,), is_value and at == len(chain)
            self._waiting += [
                (file, mention, depth) for file in files if name in closure.graph_of(file).bindings
            ]
        # A module that is passed on may be asked for anything.
        is_module = is_value and chain[0] and not self._is_a_definition(chain)
        for file in closure.by_last_name.get(chain[-1], ()) if is_module else ():
            self._take_all_of(file)

    def _is_a_definition(self, chain: tuple[str, ...]) -> bool:
        """`ops.softmax` may be a function, though there is a module of that name."""
        owners = self._closure.by_last_name.get(chain[-2], ()) if len(chain) > 1 else ()
        found = (self._closure.graph_of(file).bindings.get(chain[-1]) for file in owners)
        return any(each and not each.imports for each in found)

    def _take_all_of(self, file: str) -> None:
        self._reached.parts.add((file, outline.SKELETON))
        names = self._closure.graph_of(file).bindings
        self._waiting += [(file, ((name,), False), Depth.SHALLOW) for name in names]
