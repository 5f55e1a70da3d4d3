"""Which test files a run can do without, because their import leaves nothing for other tests."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

from gputest.changes import outline
from gputest.changes.doings import STORES
from gputest.changes.mentions import IMPORT
from gputest.changes.outline import Graph
from gputest.records.events import FileTraced

GraphOf = Callable[[str], Graph]
#: With these, code looks at the other files' tests.
_OF_ALL_TESTS = {("session", "items"), ("session", "testscollected")}


def is_quiet(file: str, traced: FileTraced, graph_of: GraphOf) -> bool:
    imported = {each for each, name in traced.ran if name == "<module>"}
    if imported != {file}:  # So every other module is still imported, and in its turn.
        return False
    if len(traced.brought) > 1 and _has_unused_import(graph_of(file)):
        return False
    # A call to the project's own code is judged by that code, if it ran.
    called = {part for _, name in traced.ran for part in name.split(".")}
    return all(
        doing in called or doing in graph_of(each).units
        for each, name in traced.ran
        for doing in _doings_of(graph_of(each), name)
    )


def _doings_of(graph: Graph, qualified: str) -> list[str]:
    name = qualified.partition(".<locals>")[0]
    if name not in graph.units:
        return graph.doings.get(
            outline.LAMBDAS if "<lambda>" in name else outline.SKELETON, [STORES]
        )
    is_wrapped = name in graph.bindings and graph.bindings[name].is_wrapped
    is_passed_on = any(
        ((name,), True) in each.mentions for each in graph.bindings.values() if not each.units
    )
    may_be_memoised = is_wrapped or is_passed_on or graph.units[name].state
    return [STORES] if may_be_memoised else graph.doings[f"def {name}"]


class Reliance:
    """What code takes from the import of other files. An edit to any function can change it."""

    def __init__(self, modules: Iterable[str], graph_of: GraphOf) -> None:
        #: After `import a`, a file can use `a.b` that only another has imported.
        self._users = defaultdict(set)
        self._on_all = self._on_subclasses = False
        for file in modules:
            chains = _chains_in(graph := graph_of(file))
            for name in _reached_by_attribute(graph, chains):
                self._users[name].add(file)
            self._on_all |= any(not _OF_ALL_TESTS.isdisjoint(pairwise(each)) for each in chains)
            self._on_subclasses |= any("__subclasses__" in each for each in chains)

    def is_on(self, file: str, brought: Iterable[str], has_subclasses: bool) -> bool:
        if self._on_all or (self._on_subclasses and has_subclasses):
            return True
        return any(self._users.get(name, set()) - {file} for name in brought)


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


def _reached_by_attribute(graph: Graph, chains: set[tuple[str, ...]]) -> Iterator[str]:
    inner = {chain for chain in chains if chain[0] == IMPORT}
    for chain in chains - inner:
        first, attributes = chain[0], chain[1:]
        sources = [*graph.bindings[first].imports] if first in graph.bindings else []
        # What a function imports is mentioned twice: as it is spelled, and from its package on.
        count = len(attributes)
        sources += [each[:-count] for each in inner if count and each[-count:] == attributes]
        for _, *source in sources:
            yield from (".".join([*source, *attributes[: at + 1]]) for at in range(count))
