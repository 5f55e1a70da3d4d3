"""`independent_files`: which test files need no import, and what a whole collection remembers."""

import os
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

from gputest.app.planner import passes_of
from gputest.app.repro.conditions import bearing_words
from gputest.app.targets import arguments_from_environment
from gputest.changes import known_collection, outline
from gputest.changes.facts import Facts, Kind, fact
from gputest.changes.known_collection import KnownCollection, KnownFile
from gputest.changes.places import Places
from gputest.plan import Plan
from gputest.quantities import plural
from gputest.records import events
from gputest.records.arguments import Hider

_MISLED = (
    "The suite collects differently unless every test file is imported. So all were, and will be "
    "until an edit outside functions."
)
_RELIES = "If a failure passes without --changed, take out `independent_files`."


class CollectionMemory:
    def __init__(self, plan: Plan, folder: Path, places: Places, facts: Facts) -> None:
        self._plan, self._folder, self._places, self._facts = plan, folder, places, facts
        self._key = ""
        #: Only while all that it rests on holds.
        self._known: KnownCollection | None = None
        self._spared: events.Spared | None = None
        self._trace: tuple[events.CollectionTraced, list[str]] | None = None
        self._selection: events.TestsSelected | None = None

    @property
    def modules(self) -> Collection[str]:
        """Those that a whole collection imports, where this run's may be less."""
        return self._known.modules if self._known else ()

    @property
    def shared_facts(self) -> set[str]:
        return {name for name, _ in self._known.shared} if self._known else set()

    def recall(
        self, hider: Hider, unchanged: Callable[[Collection[str]], frozenset[str]]
    ) -> events.Recalled:
        plan, digest = self._plan, self._facts.digest
        if len(passes_of(plan)) > 1:  # Each architecture may have other cases.
            return events.Recalled()
        self._key = self._key_of(hider)
        known = known_collection.read(self._folder, self._key)
        if known is None or any(digest(name) != was for name, was in (*known.shared, *known.shape)):
            return events.Recalled(wants_a_trace=not plan.list_only)
        self._known = known
        if files := self._unedited(known):
            left_out = unchanged(known.selection.paths)
            self._spared = known.spare(files, left_out, plan.seed, plan.earlier_failures)
        return events.Recalled(self._spared)

    def _unedited(self, known: KnownCollection) -> list[str]:
        return [path for path, file in known.sparable.items() if file.digest == self._whole(path)]

    def notes(self, has_failures: bool) -> list[str]:
        if self._spared and self._trace:
            return [_MISLED]
        if self._spared and has_failures:
            count = plural(len(self._spared.selection.paths), "test file")
            return [f"This run did not import {count} with no case to run. {_RELIES}"]
        return []

    def _key_of(self, hider: Hider) -> str:
        """Options that bear on outcomes may be secrets, and are among the shared facts."""
        plan = self._plan
        args = [*arguments_from_environment(), *plan.added_args, *plan.user_args]
        bearing = bearing_words(hider, args)
        words = [each.text for each in hider.words_of(args) if each not in bearing]
        machine = plan.machine.mode, plan.machine.archs, plan.machine.pretends
        choice = plan.lane, plan.sample, plan.no_sample, plan.workers is None, plan.shard is None
        return outline.digest_of(ascii([os.getcwd(), words, machine, choice]).encode())

    def _code(self, path: str, part: str) -> str:
        return fact(Kind.CODE, self._places.name_of(path), part)

    def _whole(self, path: str) -> str:
        return self._facts.digest(self._code(path, outline.WHOLE))

    def traced(self, trace: events.CollectionTraced, modules: Collection[str]) -> None:
        self._trace = self._trace or (trace, sorted(modules))

    def selected(self, selection: events.TestsSelected) -> None:
        self._selection = selection

    def remember(self, shared: Collection[str], was_edited: Callable[[str], bool]) -> None:
        """After a run that met no problem."""
        known = self._known
        if self._trace and self._selection:
            news = self._new(*self._trace, self._selection, shared)
            # Workers trace what is known only when it has misled them, which it would do again.
            news = news if known is None else replace(news, sparable={})
        elif known and len(self._unedited(known)) < len(known.sparable):
            sparable = {
                path: replace(each, digest=self._whole(path))
                for path, each in known.sparable.items()
            }
            news = replace(known, sparable=sparable)
        else:
            return
        is_edited = any(was_edited(name) for name, _ in (*news.shared, *news.shape))
        if not is_edited and all(map(os.path.exists, news.modules)):
            known_collection.write(self._folder, self._key, news)

    def _new(
        self,
        trace: events.CollectionTraced,
        modules: list[str],
        selection: events.TestsSelected,
        shared: Collection[str],
    ) -> KnownCollection:
        sparable = {path: KnownFile(self._whole(path), each) for path, each in trace.files.items()}
        shape = [self._code(path, outline.SKELETON) for path in modules]
        shape += [fact(Kind.FOLDER, self._places.name_of(path)) for path in trace.folders]
        ids = {*selection.left_out, *(test.id for test in selection.tests)}
        return KnownCollection(
            known_collection.SCHEMA,
            [(name, self._facts.digest(name)) for name in sorted(shared)],
            [(name, self._facts.digest(name)) for name in shape],
            modules,
            replace(selection, tests=[], left_out={}, sources={}, whole=None),
            trace.notes,
            sparable,
            sorted(ids.difference(*(each.ids() for each in sparable.values()))),
        )
