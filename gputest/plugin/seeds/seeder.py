"""Gives each test the same inputs alone, in any order and on any worker.

Before a test, an import of the suite's and a wider fixture, each library is seeded from the run's
seed and a name. One that the suite has seeded is put in the state that the suite left it in.
"""

import contextlib
import inspect
import sys
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from gputest.imports import AroundOwnImports
from gputest.plugin.cases import portable_name
from gputest.plugin.seeds.generators import Generators, State, States
from gputest.plugin.seeds.own_seeds import FixtureDraws, ImportSeeds, after
from gputest.private import pytest_names
from gputest.selection.seeds import stable_hash

Fixture = pytest.FixtureDef[Any]


@dataclass(frozen=True)
class _Stream:
    name: str
    #: The suite's own states, to go on from.
    resumed: States
    #: Those that only take the place of the run's seed, since others go on from them.
    derived: States
    #: Tells workers apart, for `random`.
    fixture_seed: int = 0
    #: In place of the run's.
    seed: int | None = None


class Seeding:
    NAME = "gputest-seeding"

    def __init__(self, seed: int) -> None:
        self._seed = seed
        #: Wider fixtures often draw a port or a name from `random`, which workers must not share.
        self.fixture_seed = 0
        self.on_fixture_seed_used: Callable[[], None] = lambda: None
        #: The seed of the test under way, if it has its own.
        self.input_seed: int | None = None
        self._generators = Generators(self._seed_library, self._suite_seeded)
        self._stream: _Stream | None = None
        self._imports = ImportSeeds()
        self._of_file: dict[Path, States] = {}
        self._draws: dict[Fixture, FixtureDraws] = {}
        #: For each import or wider fixture that is under way, the libraries that it has seeded.
        self._under_way: list[set[str]] = []
        self._test: pytest.Item | None = None
        self._by_hooks: States = {}
        self._test_is_seeded = self._fixtures_seed = False

    def begin(self, config: pytest.Config) -> "Seeding":
        self._stream = _Stream("conftest", {}, {})
        return self.watch(config)

    def watch(self, config: pytest.Config) -> "Seeding":
        self._generators.watch()
        config.add_cleanup(self._generators.close)
        finder = AroundOwnImports(self._importing)
        sys.meta_path.insert(0, finder)
        config.add_cleanup(
            lambda: sys.meta_path.remove(finder) if finder in sys.meta_path else None
        )
        return self

    def _start(self, stream: _Stream) -> None:
        self._stream = stream
        for library in self._generators.by_library:
            self._seed_library(library)

    def _seed_library(self, library: str) -> None:
        generator, stream = self._generators.by_library[library], self._stream
        if stream is None:
            return
        if library in stream.resumed:
            generator.restore(stream.resumed[library])
        elif library in stream.derived:
            generator.seed(stable_hash(stream.derived[library].on_host.hex(), stream.name))
        elif library == "random" and stream.fixture_seed:
            generator.seed(stable_hash(self._seed, stream.name, stream.fixture_seed))
        else:
            seed = self._seed if stream.seed is None else stream.seed
            generator.seed(stable_hash(seed, stream.name))

    def _suite_seeded(self, library: str, state: Callable[[], State]) -> None:
        if self._under_way:
            self._under_way[-1].add(library)
        if self._test is None:
            self._imports.note_for_caller({library: state()})
        elif not (self._under_way or self._test_is_seeded):
            self._by_hooks[library] = state()

    @contextlib.contextmanager
    def _apart(self, stream: _Stream | None, keep: bool) -> Iterator[set[str]]:
        """Yields the libraries that are seeded meanwhile. With `keep`, it takes no numbers away."""
        outer = self._stream
        self._under_way.append(set())
        with self._generators.kept() if keep else contextlib.nullcontext():
            try:
                if stream is not None:
                    self._start(stream)
                yield self._under_way[-1]
            finally:
                self._under_way.pop()
                self._stream = outer

    @contextlib.contextmanager
    def _importing(self, module: ModuleType) -> Iterator[None]:
        """A helper or a conftest draws the same numbers whoever imports it."""
        file, imports = Path(module.__file__ or ""), self._imports
        if file == imports.module:
            yield
            return
        is_conftest, own = file.name == "conftest.py", imports.of(file)
        resumed = own if is_conftest else imports.from_helpers_of(file)
        stream = self._stream and _Stream(f"import {file.name}", resumed, own)
        with self._apart(stream, keep=stream is not None) as seeded:
            yield
            libraries = imports.of(file) if is_conftest else {*seeded, *resumed}
            left = self._generators.states(libraries)
        if is_conftest:
            imports.note_for_path(file.parent, left)
        elif left and self._test is None:
            imports.note_for_helper(module.__name__, left)
            self._generators.restore(left)
            for importer in self._under_way[-1:]:
                importer.update(left)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        if not isinstance(collector, pytest.File):
            return (yield)
        imports, file = self._imports, collector.path
        imports.module = file
        self._start(_Stream(f"import {portable_name(collector)}", imports.of(file), {}))
        try:
            return (yield)
        finally:
            imports.module = None
            imports.note_for_path(file, self._generators.states(imports.of(file)))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        self._test, self._by_hooks, self._test_is_seeded = item, {}, False
        self._renew_fixtures(self._fixtures_in_order())
        return (yield)

    def _seed_test(self) -> None:
        """Once its wider fixtures are set up, since those may set a seed."""
        if (item := self._test) is not None and not self._test_is_seeded:
            self._test_is_seeded = True
            states = self._states_of(item.path) | self._by_hooks
            resumed = after(states, self._draws_of(self._fixtures_in_order()))
            self._start(_Stream(portable_name(item), resumed, {}, seed=self.input_seed))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self) -> Generator[None, Any, Any]:
        self._seed_test()
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Fixture, request: Any) -> Generator[None, Any, Any]:
        if request.scope == "function":
            self._seed_test()
            return (yield)
        is_midway = self._test_is_seeded or bool(self._under_way)
        start = self._start_of(fixturedef, in_turn=not is_midway)
        param = getattr(request, "param_index", 0)
        name = f"fixture {portable_name(request.node)} {fixturedef.argname} {param}"
        stream = _Stream(name, {} if is_midway else start, start, self.fixture_seed)
        draws = self._draws[fixturedef] = FixtureDraws(start, in_turn=not is_midway)
        # A test that asks for it midway draws the same numbers whether or not it was set up before.
        with self._apart(stream, keep=is_midway) as draws.seeded:
            before = self._generators.states()
            try:
                value = yield
            finally:
                self._note_end(draws, before)
        if not is_midway and fixturedef in (order := self._fixtures_in_order()):
            self._renew_fixtures(order[order.index(fixturedef) + 1 :])
        return value

    def _note_end(self, draws: FixtureDraws, before: States) -> None:
        draws.end = {
            library: state
            for library, state in self._generators.states().items()
            if library in draws.seeded or state != before.get(library, state)
        }
        self._fixtures_seed |= bool(draws.seeded)
        if "random" in draws.end and "random" not in draws.start:
            self.on_fixture_seed_used()

    def pytest_fixture_post_finalizer(self, fixturedef: Fixture) -> None:
        self._draws.pop(fixturedef, None)

    def _renew_fixtures(self, fixtures: list[Fixture]) -> None:
        """One that drew from the suite's seed at another point than this test's is made anew."""
        for fixture in fixtures:
            if (draws := self._draws.get(fixture)) is None:
                return  # What comes after it depends on what it draws.
            if self._test and draws.would_differ_from(self._start_of(fixture, in_turn=True)):
                pytest_names.tear_down_fixture(fixture, self._test)
                return

    def _start_of(self, fixture: Fixture, in_turn: bool) -> States:
        order = self._fixtures_in_order()
        if in_turn and fixture in order:
            earlier = order[: order.index(fixture)]
        else:
            autouse = pytest_names.autouse_names_of(self._test) if self._test else ()
            earlier = [
                each
                for each in self._draws
                if each.argname in fixture.argnames
                or (
                    each in order
                    and each.argname in autouse
                    and each.scope in ("session", fixture.scope)
                )
            ]
        # A session's fixture must not depend on the module of the test that first asks for it.
        home = Path(getattr(inspect.getmodule(fixture.func), "__file__", None) or ".")
        file = self._test.path if self._test and fixture.scope in ("module", "class") else home
        return after(self._states_of(file), self._draws_of(earlier))

    def _fixtures_in_order(self) -> list[Fixture]:
        """The test's wider ones. They matter only in a suite that has seeds of its own."""
        has_seeds = self._imports.are_any or self._fixtures_seed
        return pytest_names.wider_fixtures_of(self._test) if self._test and has_seeds else []

    def _draws_of(self, fixtures: list[Fixture]) -> list[FixtureDraws]:
        return [self._draws[each] for each in fixtures if each in self._draws]

    def _states_of(self, file: Path) -> States:
        if file not in self._of_file:
            self._of_file[file] = self._imports.of(file)
        return self._of_file[file]
