"""Does while the tests run what learning would otherwise do after them."""

import functools
import itertools
from collections import deque
from collections.abc import Callable, Collection, Iterable

from gputest.changes.closure import Closure
from gputest.changes.facts import Kind
from gputest.changes.learning import Group, Learner, Sightings
from gputest.changes.outlines import Outlines
from gputest.changes.places import Places
from gputest.records.atoms import Atom

#: Files, folders and trees wait for the end, since tests write them.
_STEADY = (f"{Kind.CODE}:", f"{Kind.PROGRAM}:")


class Rehearsal:
    """It only fills caches. What it learns lacks what later tests will show, and is dropped."""

    def __init__(
        self,
        seen: Sightings,
        places: Places,
        outlines: Outlines,
        test_files: Collection[str],
        digest: Callable[[str], object],
    ) -> None:
        self._seen, self._outlines, self._digest = seen, outlines, digest
        self._learner_with = functools.partial(Learner, seen, places, test_files)
        self._outlined = 0
        self._waiting: deque[frozenset[Atom]] = deque()
        self._digested: set[Group] = set()
        self._early: tuple[Closure, Learner] | None = None

    def expect(self, atoms: frozenset[Atom]) -> None:
        self._waiting.append(atoms)

    def has_steps(self) -> bool:
        return len(self._seen.modules) > self._outlined or bool(self._waiting)

    def step(self) -> None:
        """One module or one case."""
        modules = self._seen.modules
        if len(modules) > self._outlined:
            self._outlines.graph_of(next(itertools.islice(modules, self._outlined, None)))
            self._outlined += 1
            return
        if self._early is None:
            closure = Closure(modules, self._outlines.graph_of)
            self._early = closure, self._learner_with(closure)
            self._take_digests(filter(None, [self._early[1].shared()]))
        atoms, (closure, learner) = self._waiting.popleft(), self._early
        # To begin again after each late import could cost far more than it saves.
        if len(closure.modules) == len(modules):
            self._take_digests(learner.groups_of(atoms) or ())

    def _take_digests(self, groups: Iterable[Group]) -> None:
        for group in set(groups) - self._digested:
            self._digested.add(group)
            for name in (each for each in group if each.startswith(_STEADY)):
                self._digest(name)

    def final_learner(self) -> Learner:
        modules = self._seen.modules
        if self._early and self._early[0].modules == modules:
            return self._learner_with(self._early[0])
        return self._learner_with(Closure(modules, self._outlines.graph_of))
