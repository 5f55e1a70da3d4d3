"""Follows what each test does, for `--changed` and for an audit's list of kernels."""

import contextlib
import functools
import sys
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from types import FunctionType
from typing import Any

import pytest

from gputest.changes.accesses import Accesses
from gputest.changes.places import Places, own_modules
from gputest.changes.tracer import Tracer
from gputest.imports import when_imported
from gputest.plan import Plan
from gputest.private import pytest_names, torch_names
from gputest.records import events
from gputest.records.atoms import Atom, Did
from gputest.runner.protocol.link import Link
from gputest.toolchains import reach
from gputest.toolchains.registry import TOOLCHAINS


def _key_of(fixture: pytest.FixtureDef[Any]) -> str:
    return f"{fixture.baseid}::{fixture.argname}"


class Tracking:
    def __init__(self, plan: Plan, link: Link) -> None:
        """Made before any conftest is loaded."""
        self._link = link
        self._places = Places(plan.root)
        tracer = self._tracer = Tracer(self._places)
        self._shared, self._told = tracer.sink, set[Atom]()
        self._fixtures: dict[str, set[Atom]] = defaultdict(set)
        self._outer_sinks: dict[str, set[Atom]] = {}
        self._module_count, self._modules = 0, dict[str, str]()
        self._reach = functools.lru_cache(maxsize=1024)(self._reach_of)
        self._atoms: set[Atom] = set()
        self._tracing: Callable[[], contextlib.AbstractContextManager[None]] = (
            contextlib.nullcontext
        )
        self._accesses = Accesses(tracer, self._shared)
        self._start_up = contextlib.ExitStack()
        for toolchain in TOOLCHAINS:
            toolchain.watch_launches(self._launching)
        if plan.tracks:
            # What a preloaded module did on import went unseen.
            self._shared.update((Did.READ.value, file, "") for file in own_modules(self._places))
            self._tracing = tracer.tracing
            tracer.start()
            self._accesses.install()
            when_imported("torch", lambda _: torch_names.wrap_custom_backward(self._traced))
            self._start_up.enter_context(tracer.tracing())

    def _traced(self, backward: Callable[..., Any]) -> Callable[..., Any]:
        """On a GPU it runs in a thread that Python did not start."""

        def apply(*args: Any) -> Any:
            with self._tracing():
                return backward(*args)

        return apply

    def _reach_of(self, kernel: object, did: Did) -> list[Atom]:
        codes = (
            each.__code__ for each in reach.reachable_from(kernel) if isinstance(each, FunctionType)
        )
        own = (each for each in codes if self._tracer.owns(each.co_filename))
        return [(did.value, each.co_filename, each.co_qualname) for each in own]

    @contextlib.contextmanager
    def _launching(self, function: object, arguments: Any) -> Iterator[None]:
        __tracebackhide__ = True
        did = Did.RAN if arguments is None else Did.LAUNCHED
        with self._tracer.paused():
            for each in (function, *reach.functions_among(arguments or ())):
                for atom in self._reach(each, did):
                    self._tracer.note(atom, sys._getframe())
            yield

    def loaded(self) -> frozenset[str]:
        return frozenset([*own_modules(self._places), *(atom[1] for atom in self._shared)])

    def owns(self, file: str) -> bool:
        return self._tracer.owns(file)

    def collected(self) -> None:
        self._start_up.close()
        self._tell(None, set())

    def begin(self, item: pytest.Item) -> None:
        """A test that is skipped depends on its own code too."""
        function = getattr(item, "function", None)
        function = getattr(getattr(function, "hypothesis", None), "inner_test", function)
        while hasattr(function, "__wrapped__"):
            function = function.__wrapped__  # type: ignore[union-attr]
        code, file = getattr(function, "__code__", None), str(item.path)
        atoms = {(Did.RAN.value, code.co_filename, code.co_qualname)} if code else set()
        if not code or code.co_filename != file:  # Another file's class or factory made it.
            atoms.add((Did.RAN.value, file, "") if code else (Did.READ.value, file, ""))
        self._tracer.use_sink({each for each in atoms if self._tracer.owns(each[1])})
        self._atoms = self._tracer.sink

    def end(self, nodeid: str) -> None:
        self._tracer.use_sink(self._shared)
        self._tell(nodeid, self._atoms)

    def _tell(self, nodeid: str | None, atoms: set[Atom]) -> None:
        shared = self._shared - self._told if len(self._shared) > len(self._told) else set()
        self._told |= shared
        modules = {}
        if len(sys.modules) != self._module_count:
            modules = dict(own_modules(self._places).items() - self._modules.items())
            self._module_count, self._modules = len(sys.modules), self._modules | modules
        fixtures, self._fixtures = dict(self._fixtures), defaultdict(set)
        edges = self._tracer.take_edges()
        seen = events.Observed(nodeid, frozenset(atoms), shared, fixtures, edges, modules)
        self._link.tell(seen, more_follows=nodeid is not None)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        is_wider = fixturedef.scope != "function"
        if is_wider:
            self._turn_to(fixturedef)
        try:
            with self._tracing():
                value = yield
            if fixturedef.argname == "tmp_path_factory":
                self._accesses.made(value.getbasetemp())
            return value
        finally:
            if is_wider:
                self.pytest_fixture_post_finalizer(fixturedef)
                fixturedef.addfinalizer(lambda: self._turn_to(fixturedef))

    def _turn_to(self, fixture: pytest.FixtureDef[Any]) -> None:
        """What it does counts for every test that uses it."""
        self._outer_sinks[key := _key_of(fixture)] = self._tracer.sink
        self._tracer.use_sink(self._fixtures[key])

    def pytest_fixture_post_finalizer(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        if (outer := self._outer_sinks.pop(_key_of(fixturedef), None)) is not None:
            self._tracer.use_sink(outer)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        with self._tracing():
            return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        used = pytest_names.fixtures_used_by(item)
        wider = (each for each in used if each.scope != "function")
        self._atoms.update((Did.USED_FIXTURE.value, _key_of(each), "") for each in wider)
        with self._tracing():
            return (yield)

    def pytest_sessionfinish(self) -> None:
        self._tell(None, set())
