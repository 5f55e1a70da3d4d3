"""The states that a suite's own seeds leave, and where each applies.

Run alone under pytest, a test finds a generator as its conftests, its module and its wider fixtures
left it, in that order. These classes work that out for a test that is not alone.
"""

import inspect
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gputest.debug import log_swallowed
from gputest.plugin.seeds.generators import States


class ImportSeeds:
    def __init__(self) -> None:
        #: The test module that is being collected.
        self.module: Path | None = None
        self.are_any = False
        self._everywhere: States = {}
        #: By the folder of the conftest, or the file of the test module, that left them.
        self._by_path: dict[Path, States] = defaultdict(dict)
        #: By the name of any other module. It is imported once, for whichever test comes first.
        self._by_helper: dict[str, States] = defaultdict(dict)

    def of(self, file: Path) -> States:
        if not self.are_any:
            return {}
        states = dict(self._everywhere)
        for folder in reversed(file.parents):
            states |= self._by_path.get(folder, {})
        return states | self.from_helpers_of(file) | self._by_path.get(file, {})

    def from_helpers_of(self, file: Path) -> States:
        """Less those that a conftest above it has imported, and gone on from."""
        states: States = {}
        if self._by_helper:
            conftests = (each / "conftest.py" for each in file.parents if each in self._by_path)
            earlier = {name for each in conftests if each != file for name in _imported_by(each)}
            for name in (*_imported_by(file), file.stem):
                states |= {} if name in earlier else self._by_helper.get(name, {})
        return states

    def note_for_caller(self, states: States) -> None:
        self.are_any = True
        for scope in self._scopes_of_caller():
            scope |= states

    def note_for_path(self, path: Path, states: States) -> None:
        if states:
            self._by_path[path] |= states

    def note_for_helper(self, name: str, states: States) -> None:
        self._by_helper[_short_name(name)] |= states
        self.note_for_caller(states)

    def _scopes_of_caller(self) -> Iterator[States]:
        frame = inspect.currentframe()
        while frame := frame and frame.f_back:
            file = Path(frame.f_code.co_filename)
            if file.name == "conftest.py" or file == self.module:
                yield self._by_path[file if file == self.module else file.parent]
                return
            is_import = frame.f_code.co_name == "<module>" and "__file__" in frame.f_globals
            if is_import and frame.f_globals["__name__"] != "__main__":
                yield self._by_helper[_short_name(frame.f_globals["__name__"])]
        yield self._by_path[self.module] if self.module else self._everywhere


def _short_name(module: str) -> str:
    return module.rpartition(".")[2]


def _imported_by(file: Path) -> list[str]:
    try:
        source = file.read_text(errors="replace")
    except OSError:
        log_swallowed()
        return []
    lines = re.findall(r"^[ \t]*(?:from|import) .*", source, re.MULTILINE)
    return re.findall(r"\w+", " ".join(lines))


@dataclass
class FixtureDraws:
    """What a wider fixture did to the generators as it was set up."""

    #: The suite's own states that it began with.
    start: States
    seeded: set[str] = field(default_factory=set)
    #: Of the libraries that it seeded or drew from.
    end: States = field(default_factory=dict)
    #: False if it was asked for midway, and so had a stream of its own.
    in_turn: bool = True

    def would_differ_from(self, start: States) -> bool:
        began = self.start if self.in_turn else {}
        return any(began.get(each) != start.get(each) for each in self.end.keys() - self.seeded)


def after(states: States, fixtures: Iterable[FixtureDraws]) -> States:
    states = dict(states)
    for fixture in fixtures:
        for library, end in fixture.end.items():
            goes_on = library in states and fixture.start.get(library) == states[library]
            if goes_on or library in fixture.seeded:
                states[library] = end
    return states
