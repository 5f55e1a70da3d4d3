"""Makes each case's dependencies of what workers saw. It runs in the command."""

import functools
import os
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from gputest.changes import outline
from gputest.changes.closure import Closure, Depth, Reached, reads_without_running
from gputest.changes.facts import VOLATILE, Kind, fact
from gputest.changes.places import Places
from gputest.records import events
from gputest.records.atoms import Atom, Did, Edge

#: Names of facts. Cases share these, which keeps the store small.
Group = frozenset[str]
#: A file, and a function in it.
UnitKey = tuple[str, str]
_OF_CODE = (Did.RAN, Did.LAUNCHED)
_OF_PATHS = {
    Did.READ: Kind.FILE,
    Did.WROTE: Kind.WRITTEN,
    Did.LISTED: Kind.FOLDER,
    Did.LOOKED_FOR: Kind.EXISTS,
}
#: With one of these, a test compiles native sources that may include others.
_NATIVE_COMPILERS = frozenset(
    {"RawKernel", "RawModule", "SourceModule", "Program", "nvrtcCreateProgram", "cpp_extension"}
    | {"load_inline", "load_library", "_compile_kernel"}
)
_INLINE = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
_UNSEEN = (Did.WENT_UNSEEN.value, "", "")


class Sightings:
    """All that a run's workers have told."""

    def __init__(self) -> None:
        self.cases: dict[str, frozenset[Atom]] = {}
        self.shared: set[Atom] = set()
        self.fixtures: dict[str, set[Atom]] = defaultdict(set)
        self.edges: set[Edge] = set()
        self.modules: dict[str, str] = {}
        self._distinct: dict[frozenset[Atom], frozenset[Atom]] = {}

    def add(self, seen: events.Observed) -> None:
        if seen.nodeid is not None:  # It may have several passes.
            atoms = seen.atoms | self.cases.get(seen.nodeid, frozenset())
            self.cases[seen.nodeid] = self._distinct.setdefault(atoms, atoms)
        self.shared.update(seen.shared)
        self.edges.update(seen.edges)
        self.modules.update(seen.modules)
        for _, file, name in (*seen.shared, *seen.atoms):
            if name == "<module>" and file.endswith(".py"):  # It may never enter `sys.modules`.
                self.modules.setdefault(file, "")
        for fixture, of_it in seen.fixtures.items():
            self.fixtures[fixture].update(of_it)

    def episodes(self) -> list[Collection[Atom]]:
        """What ran together: outside tests, in a case, or in a shared fixture."""
        return [self.shared, *self._distinct, *self.fixtures.values()]

    def launched(self) -> set[tuple[str, str]]:
        return {atom[1:] for each in self.episodes() for atom in each if atom[0] == Did.LAUNCHED}


def _unit_name(qualified: str) -> str:
    return qualified.partition(".<locals>")[0]


def _unit_of(atom: Atom) -> UnitKey:
    name = _unit_name(atom[2])
    return atom[1], "<lambda>" if name.endswith("<lambda>") else name


class Learner:
    def __init__(
        self, seen: Sightings, places: Places, test_files: Collection[str], closure: Closure
    ) -> None:
        self._seen = seen
        self._test_files = test_files
        self._name_of = functools.cache(places.name_of)
        self._places = places
        self._graph_of = closure.graph_of
        self._closure = closure
        #: What has run below a function, and below the lines that store in a name.
        self._below: dict[UnitKey, set[Atom]] = defaultdict(set)
        self._stored_in: dict[str, dict[UnitKey, set[Atom]]] = defaultdict(dict)
        self._episodes_of: dict[UnitKey, list[Collection[Atom]]] = defaultdict(list)
        for episode in seen.episodes():
            for key in set(map(_unit_of, episode)):
                self._episodes_of[key].append(episode)
        self._at_import: set[Atom] = set()
        for file, qualified, line, atom in seen.edges:
            if unit := self._graph_of(file).units.get(name := _unit_name(qualified)):
                self._below[file, name].add(atom)
                for state in unit.state if line in unit.lasting_lines else ():
                    self._stored_in[state].setdefault((file, name), set()).add(atom)
            elif "<lambda>" in name:
                self._below[file, "<lambda>"].add(atom)
            else:
                self._at_import.add(atom)
        self._inherited = functools.cache(self._inherited_from)
        self._meaning = functools.cache(self._meaning_of)
        self.groups_of = functools.cache(self._groups_of)

    def shared(self) -> Group | None:
        """What every case depends on. None if some of it went unseen."""
        lazily = self._at_import - self._seen.shared  # A test imported it, for all later ones.
        atoms = self._seen.shared | self._with_all_below(lazily)
        if _UNSEEN in atoms:
            return None
        facts = {name for atom in atoms for name in self._meaning(atom, Depth.SHALLOW)[0]}
        for file in self._seen.modules:
            graph, is_test = self._graph_of(file), file in self._test_files
            parts = [outline.EFFECTS, outline.IMPORTS, *[outline.FOR_PYTEST] * (not is_test)]
            facts.update(fact(Kind.CODE, self._name_of(file), part) for part in parts)
            facts |= self._facts_in(self._closure.of(file, graph.of_effects, Depth.SHALLOW))
            # Hooks also run where nothing is traced, as in the controller.
            hooks = [((name,), True) for name in graph.bindings if name.startswith("pytest_")]
            facts |= self._facts_in(self._closure.of(file, hooks * (not is_test), Depth.DEEP))
        return frozenset(facts)

    def _with_all_below(self, atoms: Iterable[Atom], among: set[Atom] | None = None) -> set[Atom]:
        found, waiting = set(), list(atoms)
        while waiting:
            if (atom := waiting.pop()) not in found and (among is None or atom in among):
                found.add(atom)
                waiting += self._below.get(_unit_of(atom), ())
        return found

    def _inherited_from(self, unit: UnitKey, state: str | None) -> set[Atom]:
        """What ran below it, or below its lines that store in `state`.

        Only what ran together with it, since a dispatcher has every kernel below it.
        """
        first = self._below.get(unit, set()) if state is None else self._stored_in[state][unit]
        episodes = self._episodes_of.get(unit) if first else None
        among = {atom for each in episodes for atom in each} | first if episodes else None
        return self._with_all_below(first, among)

    def _groups_of(self, atoms: frozenset[Atom]) -> frozenset[Group] | None:
        """None if some of what the case did went unseen."""
        units = (
            self._graph_of(each[1]).units.get(_unit_name(each[2])) for each in self._code(atoms)
        )
        is_deep = any(unit and reads_without_running(unit.mentions) for unit in units)
        groups, found, waiting = set(), set(), list(atoms)
        while waiting:
            if (atom := waiting.pop()) not in found:
                found.add(atom)
                group, inherited = self._meaning(atom, Depth.DEEP if is_deep else Depth.USUAL)
                groups.add(group)
                waiting += inherited
        return None if _UNSEEN in found else frozenset(filter(None, groups))

    def _code(self, atoms: Iterable[Atom]) -> Iterator[Atom]:
        for atom in atoms:
            if atom[0] == Did.USED_FIXTURE:
                yield from (each for each in self._seen.fixtures[atom[1]] if each[0] in _OF_CODE)
            elif atom[0] in _OF_CODE:
                yield atom

    def _meaning_of(self, atom: Atom, depth: Depth) -> tuple[Group, Collection[Atom]]:
        """Its facts, and what it takes over from other tests' runs of the same code."""
        did, what, part = atom
        if did == Did.USED_FIXTURE:
            return frozenset(), self._seen.fixtures[what]
        if did not in _OF_CODE:
            return frozenset(self._facts_of_access(Did(did), what, part)), ()
        graph, name = self._graph_of(what), _unit_name(part)
        own = {(what, outline.FOR_PYTEST)} if depth is not Depth.SHALLOW else set()
        if unit := graph.units.get(name):
            own.add((what, f"def {name}"))
            mentions = [*unit.mentions, *[((name.partition(".")[0],), False)] * ("." in name)]
        elif "<lambda>" in name:
            mentions, own = graph.of_lambdas, {*own, (what, outline.LAMBDAS)}
        elif what.endswith(".py") and (depth is Depth.SHALLOW or part == "<module>"):
            return frozenset(), ()  # What an import does is every case's.
        elif what.endswith(".py") and name.partition(".")[0] in ("", *_INLINE, *graph.bindings):
            mentions = [((each,), True) for each in graph.bindings]
            own.add((what, outline.SKELETON))
        else:  # Code that was made from a text, or in another language.
            return frozenset([fact(Kind.FILE, self._name_of(os.path.abspath(what)))]), ()
        if what in self._test_files and depth is not Depth.SHALLOW:
            mentions = [*mentions, (("pytestmark",), False)]
        reached = self._closure.of(what, mentions, depth)
        reached = replace(reached, parts=reached.parts | own)
        inherited = [self._inherited(unit, None) for unit in reached.unseen]
        for state in reached.names & self._stored_in.keys():
            inherited += [self._inherited(unit, state) for unit in self._stored_in[state]]
        return frozenset(self._facts_in(reached)), {atom for each in inherited for atom in each}

    def _facts_in(self, reached: Reached) -> set[str]:
        facts = {fact(Kind.CODE, self._name_of(file), part) for file, part in reached.parts}
        return facts | ({fact(Kind.TREE, "native")} if reached.names & _NATIVE_COMPILERS else set())

    def _facts_of_access(self, did: Did, what: str, by: str) -> Iterator[str]:
        if did in _OF_PATHS:
            yield fact(_OF_PATHS[did], self._name_of(what))
        elif did is Did.GOT_VARIABLE and not (by and VOLATILE.fullmatch(what)):
            yield fact(Kind.VARIABLE, what)
        elif did is Did.WENT_NATIVE:
            yield fact(Kind.TREE, "native")
        elif did in (Did.STARTED, Did.ASKED):
            if did is Did.STARTED:
                yield from (fact(Kind.TREE, "all"), fact(Kind.VARIABLE, "*"))
            elif os.sep in what and Path(what).absolute().is_relative_to(self._places.checkout):
                yield fact(Kind.TREE, "native")  # It may load the project's libraries.
            if what not in ("", sys.executable):
                is_path = os.path.isabs(what)
                yield fact(Kind.PROGRAM, self._name_of(what) if is_path else what)
