"""`--changed` and `--track-changes`: which cases may be left out, and what a run has taught."""

import functools
import os
import re
import sys
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from gputest.app.collection_memory import CollectionMemory
from gputest.app.repro.conditions import bearing_words
from gputest.app.repro.kept_values import private_key
from gputest.app.request import Request
from gputest.app.targets import arguments_from_environment
from gputest.changes import conditions, outline
from gputest.changes.facts import VOLATILE, Facts, Kind, digest_of_settings, fact, file_in, in_words
from gputest.changes.learning import Group, Sightings
from gputest.changes.outline import digest_of
from gputest.changes.outlines import Outlines
from gputest.changes.places import Places
from gputest.changes.rehearsal import Rehearsal
from gputest.changes.store import DependencyStore
from gputest.config import Config
from gputest.debug import log_swallowed
from gputest.history.ledger import Ledger
from gputest.plan import Plan
from gputest.records import events
from gputest.records.arguments import Hider, words_of
from gputest.records.dependencies import Dependencies
from gputest.records.findings import NO_GPU
from gputest.records.model import Outcome, Record
from gputest.records.state import StateFolder
from gputest.reports.warning import warn

#: Native code reads these where no hook sees it.
_READ_NATIVELY = re.compile(
    r"(CUDA|CUBLAS|CUDNN|NVIDIA_TF32|NCCL|TORCH|PYTORCH|ATEN|TRITON|XLA|JAX|CUPY|NUMBA|OMP|MKL)_.*"
    r"|LD_PRELOAD|PYTHON(OPTIMIZE|WARNINGS|DEVMODE|UTF8)|PYTEST_(PLUGINS|DISABLE.*)|LC_ALL|TZ"
)
_PACKAGES = "the installed packages"
_FOR_EVERY_CASE = (
    *("the options", "the configuration", _PACKAGES, "Python's path"),
    *("the compiler", "the driver", "the GPU model", "a library's variable"),
)
#: A suite may skip by them.
_FOR_SKIPS = "the lane or a filter"
_OUTPUTS = ("--junitxml", "--junit-xml", "--log-file", "--html", "--report-log", "--basetemp")
_FAILED = "it failed before"


class Changes:
    def __init__(self, plan: Plan, record: Record, request: Request, config: Config) -> None:
        self._plan, self._record, self._request, self._config = plan, record, request, config
        self._state = StateFolder(config.root)
        self._store = DependencyStore(self._state, record, warn)
        self._places = Places(config.root)
        self._environment = dict(os.environ)
        self._seen = Sightings()
        self._read = events.CommandLineRead(False, {}, None, "")
        self._test_files: set[str] = set()
        self._may_look_ahead = plan.only_changed
        self._verdicts = functools.cache(self._judge)
        #: Why each case runs that has dependencies. Empty for one that is unchanged.
        self._reasons: dict[str, str] = {}

    @functools.cached_property
    def _stored(self) -> Dependencies:
        return self._store.read()

    @functools.cached_property
    def _outlines(self) -> Outlines:
        return Outlines(self._store.folder)

    @functools.cached_property
    def _facts(self) -> Facts:
        given = (each.value for each in words_of(self._plan.user_args) if each.option in _OUTPUTS)
        outputs = [self._state.path, *map(Path, filter(None, given)), *_own_output_files()]
        outputs += filter(None, [self._request.report_json, self._plan.cache_dir])
        return Facts(
            self._places,
            self._outlines,
            self._environment,
            self._conditions(),
            private_key,
            outputs,
        )

    @functools.cached_property
    def _rehearsal(self) -> Rehearsal:
        digest = self._facts.digest
        return Rehearsal(self._seen, self._places, self._outlines, self._test_files, digest)

    @functools.cached_property
    def _collection(self) -> CollectionMemory:
        return CollectionMemory(self._plan, self._store.folder, self._places, self._facts)

    def _conditions(self) -> dict[str, Callable[[], str]]:
        record, plan, places = self._record, self._plan, self._places
        native = (name for name in self._environment if _READ_NATIVELY.fullmatch(name))
        filters = [each.text for each in words_of(plan.user_args) if each.option in ("-k", "-m")]
        getters: list[Callable[[], object]] = [
            self._options,
            self._configuration,
            lambda: (sys.version, conditions.installed_packages(places)),
            lambda: conditions.import_path(places),
            lambda: record.versions.get("tileiras"),
            lambda: (record.versions.get("driver"), record.versions.get("cuda")),
            lambda: sorted(gpu.name for gpu in record.gpus),
            lambda: self._facts.of_variables(
                each for each in native if not VOLATILE.fullmatch(each)
            ),
            lambda: (plan.lane.may_hold_slow_tests, plan.no_sample, filters),
        ]
        return {
            name: functools.partial(_digest_of_answer, get)
            for name, get in zip([*_FOR_EVERY_CASE, _FOR_SKIPS], getters, strict=True)
        }

    def _configuration(self) -> object:
        files = {self._config.file, self._read.ini and Path(self._read.ini)} - {None, ""}
        return sorted(digest_of_settings(Path(str(each))) for each in files)

    def _options(self) -> object:
        plan, hider = self._plan, Hider(self._config.public_options, self._read.grammar)
        words = bearing_words(hider, [*arguments_from_environment(), *self._request.pytest_args])
        given = self._places.without_root(ascii([each.text for each in words]))
        if any(hider.shown(each) != each for each in words):
            given = self._facts.of_secret(given)
        own = plan.error_on_import_skip, plan.strict_hazards, plan.sanitize, plan.autotune
        here = self._places.name_of(os.getcwd())
        return given, own, plan.isolate, self._request.timeout, self._record.options.bundled, here

    def handle(self, event: events.Event) -> None:
        if isinstance(event, events.Observed):
            self._seen.add(event)
            if self._plan.tracks and event.nodeid is not None:
                self._rehearsal.expect(event.atoms)
        elif isinstance(event, events.CommandLineRead):
            self._read, self._may_look_ahead = event, False
        elif isinstance(event, events.SessionStarted) and self._plan.only_changed:
            self._verdicts()  # While the workers start.
        elif isinstance(event, events.TestsSelected):
            self._test_files.update(event.paths)
            self._collection.selected(event)
        elif isinstance(event, events.CollectionTraced):
            self._collection.traced(event, self._seen.modules)

    def has_work_ahead(self) -> bool:
        if self._may_look_ahead:
            return True
        # Until tests are selected, workers may yet wait for an answer.
        return bool(self._test_files) and self._rehearsal.has_steps()

    def work_ahead(self) -> None:
        """One short step towards what is decided at the start, or learnt at the end."""
        if self._may_look_ahead:
            self._look_ahead()
            return
        self._rehearsal.step()
        if self._plan.tracks:
            self._facts.digest(fact(Kind.CONDITION, _PACKAGES))

    def _look_ahead(self) -> None:
        """While the server imports. Other facts wait for pytest, whose plugins may write files."""
        self._may_look_ahead = False
        names = [name for name, _ in self._stored.facts if name.startswith(Kind.CODE)]
        for name in [*names, fact(Kind.CONDITION, _PACKAGES)]:
            self._facts.digest(name)
        for name, _ in self._stored.facts:
            self._facts.prepare(name)
        for file in filter(None, set(map(file_in, names))):
            self._outlines.graph_of(self._places.path_of(file))

    def _judge(self) -> tuple[Dependencies, dict[str, str]]:
        stored, digest = self._stored, self._facts.digest
        named = (name.partition(":") for name, _ in stored.facts)
        # What is in them now says nothing of what this run will put there.
        outputs = {fact(Kind.FILE, which) for kind, _, which in named if kind == Kind.WRITTEN}

        def fault_of(facts: list[tuple[str, str]]) -> str:
            if changed := [name for name, was in facts if digest(name) != was]:
                return f"{in_words(min(changed))} has changed"
            read = outputs.intersection(name for name, _ in facts) if outputs else ()
            return f"it reads {in_words(min(read))}, which a test writes" if read else ""

        return stored, stored.first_by_case(fault_of)

    def forecast(self) -> frozenset[str] | None:
        """Before any worker has collected, so without new cases and newly imported modules."""
        _, reasons = self._verdicts()
        return frozenset(filter(reasons.get, reasons)) | self._failed_since() if reasons else None

    def recall(self) -> events.Recalled:
        hider = Hider(self._config.public_options, self._read.grammar)
        return self._collection.recall(hider, self.unchanged)

    def unchanged(self, test_files: Collection[str]) -> frozenset[str]:
        """Once a worker has collected, and has told what that imported."""
        stored, reasons = self._verdicts()
        # Workers wait for this answer, so modules are outlined only if a case could be left out.
        newcomers = {} if all(reasons.values()) else self._newcomers(stored, test_files)
        failed = self._failed_since()
        self._reasons = {
            nodeid: _FAILED if nodeid in failed else reason or newcomers[nodeid]
            for nodeid, reason in reasons.items()
        }
        self._outlines.save()
        return frozenset(nodeid for nodeid, reason in self._reasons.items() if not reason)

    def _newcomers(self, stored: Dependencies, test_files: Collection[str]) -> dict[str, str]:
        """For each case, words for a module that was not imported when it last ran."""
        digest, name_of = self._facts.digest, self._places.name_of
        # A new test file is harmless if its import does nothing. Any other module may be a patch.
        telling = {
            name: file
            for file in {*self._seen.modules, *self._collection.modules}
            if digest(name := fact(Kind.CODE, name_of(file), outline.EFFECTS))
            or file not in test_files
        }
        marker = fact(Kind.CONDITION, _FOR_EVERY_CASE[0])

        def newcomer(facts: list[tuple[str, str]]) -> str:
            names = dict(facts).keys()
            new = telling.keys() - names if marker in names else ()
            return f"{name_of(telling[min(new)])} is newly imported" if new else ""

        return stored.first_by_case(newcomer)

    def why_it_runs(self, nodeid: str) -> str | None:
        if not self._plan.only_changed:
            return None
        if nodeid in self._plan.open_failures:
            return _FAILED
        return self._reasons.get(nodeid, "it has no good result yet") or "it goes with its group"

    def _failed_since(self) -> set[str]:
        """Runs that track nothing leave their failures only in the history."""
        archs = self._record.arch if self._record.gpu else [NO_GPU]
        return {*self._plan.open_failures, *Ledger(self._state, warn).went_wrong_on(archs)}

    def conclude(self, began_ns: int) -> None:
        """Puts in the record what its good cases depended on."""
        if self._plan.tracks:
            self._record.dependencies = Dependencies.of(self._learn(began_ns))
        if self._plan.only_changed:
            has_failures = any(each.outcome.is_bad for each in self._record.tests)
            self._record.notes += self._collection.notes(has_failures)
        if self._plan.lists_kernels:
            self._record.kernels = self._kernels()
        self._outlines.save()

    def _learn(self, began_ns: int) -> dict[str, frozenset[frozenset[tuple[str, str]]]]:
        learner = self._rehearsal.final_learner()
        edited = functools.cache(functools.partial(self._was_edited, began_ns))

        @functools.cache
        def with_digests(group: Group) -> frozenset[tuple[str, str]] | None:
            facts = frozenset((name, self._facts.digest(name)) for name in group)
            return None if any(map(edited, group)) else facts

        @functools.cache
        def finished(groups: frozenset[Group]) -> frozenset[frozenset[tuple[str, str]]] | None:
            found = frozenset(map(with_digests, groups))
            return None if None in found else frozenset(filter(None, found))

        shared = learner.shared()
        if shared is None or self._record.problems:
            return {}
        shared |= {fact(Kind.CONDITION, name) for name in _FOR_EVERY_CASE}
        shared |= self._collection.shared_facts
        self._collection.remember(shared, edited)
        for_skips, cases = frozenset([fact(Kind.CONDITION, _FOR_SKIPS)]), {}
        for result in self._record.tests:
            atoms = self._seen.cases.get(result.nodeid)
            if atoms is None or result.outcome.went_wrong or result.outcome is Outcome.NOT_RUN:
                continue
            if (groups := learner.groups_of(atoms)) is not None:
                more = [shared, for_skips] if result.was_skipped else [shared]
                if own := finished(groups.union(more)):
                    cases[result.nodeid] = own
        return cases

    def _was_edited(self, began_ns: int, name: str) -> bool:
        """Then there is no telling which version ran."""
        kind, _, which = name.partition(":")
        paths: Iterable[str] = self._facts.tree_files(which) if kind == Kind.TREE else ()
        if kind in (Kind.CODE, Kind.FILE):
            paths = [self._places.path_of(file_in(name) or "")]
        return any(_changed_at(path) >= began_ns for path in paths)

    def _kernels(self) -> dict[str, bool]:
        launched = self._seen.launched()
        return {
            f"{self._places.name_of(file)}:{line}: {name.rpartition('.')[2]}": (file, name)
            in launched
            for file in sorted(self._seen.modules)
            for name, line in self._outlines.graph_of(file).kernels.items()
        }

    def files_read(self) -> set[str]:
        """By any case that is known."""
        names = {file_in(name) for name, _ in self._store.read().facts} - {None}
        return {self._places.path_of(str(name)) for name in names}


def _digest_of_answer(get: Callable[[], object]) -> str:
    return digest_of(ascii(get()).encode())


def _changed_at(path: str) -> int:
    try:
        return os.stat(path).st_ctime_ns
    except (OSError, ValueError):
        log_swallowed()
        return 0


def _own_output_files() -> list[Path]:
    """Those that the command's output is sent to."""
    return [Path(os.path.realpath(f"/proc/self/fd/{number}")) for number in (1, 2)]
