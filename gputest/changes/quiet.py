"""Which test files a run can do without, because their import leaves nothing for other tests."""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

from gputest.changes import outline
from gputest.changes.doings import STORES
from gputest.changes.mentions import IMPORT
from gputest.changes.outline import Graph
from gputest.records.events import FileTraced


class Quiet:
    def __init__(self, modules: Collection[str], graph_of: Callable[[str], Graph]) -> None:
        """`modules` are the files of the project's that collection imported."""
        self._modules, self._graph_of = modules, graph_of

    def holds_for(self, file: str, traced: FileTraced) -> bool:
        imported = {each for each, name in traced.ran if name == "<module>"}
        if imported != {file}:  # So every other module is still imported, and in its turn.
            return False
        if len(traced.brought) > 1 and _has_unused_import(self._graph_of(file)):
            return False
        if any(self._users.get(name, set()) - {file} for name in traced.brought):
            return False
        # A call to the project's own code is judged by that code, if it ran.
        called = {part for _, name in traced.ran for part in name.split(".")}
        return all(
            doing in called or doing in self._graph_of(each).units
            for each, name in traced.ran
            for doing in self._doings_of(each, name)
        )

    def _doings_of(self, file: str, qualified: str) -> list[str]:
        doings, name = self._graph_of(file).doings, qualified.partition(".<locals>")[0]
        other = outline.LAMBDAS if "<lambda>" in name else outline.SKELETON
        return doings.get(f"def {name}", doings.get(other, [STORES]))

    @functools.cached_property
    def _users(self) -> dict[str, set[str]]:
        """After `import a`, a file can use `a.b` that only another has imported."""
        users = defaultdict(set)
        for file in self._modules:
            for name in _reached_by_attribute(self._graph_of(file)):
                users[name].add(file)
        return users


def _chains_in(graph: Graph) -> set[tuple[str, ...]]:
    mentions = {*graph.of_effects}.union(
        *(each.mentions for each in graph.units.values()),
        *(each.mentions for each in graph.bindings.values()),
    )
    return {chain for chain, _ in mentions}


def _has_unused_import(graph: Graph) -> bool:
    """Such an import is there for what it does."""
    used = {chain[0] for chain in _chains_in(graph)}
    unused = (binding for name, binding in graph.bindings.items() if name not in used)
    packages = {source[1] for binding in unused for source in binding.imports}
    return bool(packages - outline.HARMLESS_IMPORTS - {""})


def _reached_by_attribute(graph: Graph) -> Iterator[str]:
    chains = _chains_in(graph)
    inner = {chain for chain in chains if chain[0] == IMPORT}
    for chain in chains - inner:
        first, attributes = chain[0], chain[1:]
        sources = [*graph.bindings[first].imports] if first in graph.bindings else []
        # What a function imports is mentioned twice: as it is spelled, and from its package on.
        count = len(attributes)
        sources += [each[:-count] for each in inner if count and each[-count:] == attributes]
        for _, *source in sources:
            yield from (".".join([*source, *attributes[: at + 1]]) for at in range(count))
