"""A worker's pytest session: it runs the tests that it is handed, one at a time."""

import functools
import gc
import importlib
import linecache
import os
import warnings
from collections.abc import Callable, Generator
from time import monotonic
from typing import Any, NoReturn

import pytest

from gputest.debug import log
from gputest.hardware import cuda_driver
from gputest.hardware.architectures import Arch
from gputest.nodeids import split_id
from gputest.plugin import outcomes
from gputest.plugin.seeds.seeder import Seeding
from gputest.plugin.selector import SELECTING, Candidate
from gputest.private import pytest_names
from gputest.processes import output
from gputest.records.events import StandingBy
from gputest.records.model import Cause
from gputest.runner import garbage
from gputest.runner.breakdowns import breakdown
from gputest.runner.loop_guard import LoopGuard
from gputest.runner.protocol import messages
from gputest.runner.protocol.link import Link
from gputest.runner.server.preload import why_variables_need_a_cold_start
from gputest.runner.worker import gpu_memory, health, time_limits
from gputest.runner.worker.assignment import Assignment, Watchers
from gputest.runner.worker.collection import WorkerCollection
from gputest.runner.worker.faults import Faults
from gputest.runner.worker.fixture_costs import FixtureCosts
from gputest.runner.worker.footprints import PeakMemory
from gputest.runner.worker.gpu_wanted import SKIPS
from gputest.runner.worker.phases import PhaseWriter
from gputest.runner.worker.tracebacks import Tracebacks
from gputest.runner.worker.without_gpu import WithoutGpu
from gputest.toolchains import registry

_ALLOCATIONS_PER_SWEEP = 200_000
#: Seconds. After a case as quick as this, waiting for the controller would be a large part of it.
_QUICK = 0.05
_TRY_INTERPRET = (
    "Some tests skipped themselves for want of a GPU. With --interpret they believe in one, "
    "and their kernels run on the CPU."
)


class WorkerSession:
    def __init__(
        self,
        config: pytest.Config,
        assignment: Assignment,
        link: Link,
        watchers: Watchers,
        dist: str,
    ) -> None:
        interrupting = self._interrupting = watchers.interrupting
        self._config = config
        self._assignment = assignment
        self._plan = assignment.plan
        self._link = link
        self._dist = dist
        self.collection = WorkerCollection(config, self._plan, assignment.order, link)
        self._writer = PhaseWriter(config, self._plan.log_dir)
        self._compiles, self._tuners = watchers.compiles, watchers.tuners
        self._early_context = watchers.early_context
        self._contexts = watchers.early_context.contexts
        self._faults = Faults(
            self._contexts,
            self._end_for_a_fault,
            lambda: interrupting.timed_out,
            assignment.sanitizer,
        )
        self._fixture_costs, self._peaks = FixtureCosts(), PeakMemory()
        self._tracking, self._threads = watchers.tracking, watchers.threads
        self._before_describing: Callable[[messages.Described], None] = lambda _: None
        self._collected = False
        self._current: Candidate | None = None
        self._next: messages.Next | None = None
        self._must_wait = False
        #: The test whose case has just run, if that was quick.
        self._quick_test: str | None = None
        self._asked_ahead = self._has_advised = self._is_a_fork = False
        self._pid = os.getpid()

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        # The controller has emptied that folder. A late worker would delete the others' results.
        config.option.clean_alluredir = False

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        plugins = config.pluginmanager
        config.option.maxfail = 0  # The controller counts, across workers.
        config.addinivalue_line("markers", time_limits.DECLARATION)
        self._limits = time_limits.TimeLimits(config, self._plan.timeouts.test)
        plugins.register(self._limits, "gputest-time-limits")
        plugins.register(self.collection, "gputest-collection")
        plugins.register(self._fixture_costs, "gputest-costs")
        plugins.register(self._early_context, "gputest-early-context")
        plugins.register(self._tuners, "gputest-tuners")
        plugins.register(Tracebacks(config), "gputest-tracebacks")
        plugins.register(self._faults, "gputest-faults")
        plugins.register(LoopGuard(lambda: self._collected), "gputest-loop-guard")
        if self._tracking and self._plan.spares_files and not self._assignment.order.only:
            from gputest.runner.worker.sparing import Sparing

            sparing = Sparing(config, self._link, self._tracking.owns)
            self._before_describing = sparing.tell_of
            plugins.register(sparing, "gputest-sparing")
        if isinstance(seeding := plugins.get_plugin(Seeding.NAME), Seeding):
            seeding.fixture_seed = self._assignment.order.fixture_seed
            seeding.on_fixture_seed_used = lambda: self._link.tell(messages.UsedFixtureSeed())
        if dry_run := self._assignment.dry_run:
            if scratch := self._assignment.preloaded.scratch:
                dry_run.watch_children(self._assignment.invitations, scratch)
            archs, is_strict = self._plan.machine.archs, self._plan.strict_hazards
            without_gpu = WithoutGpu(dry_run, archs, self._allows, self._gpu_wanted, is_strict)
            plugins.register(without_gpu, "gputest-without-gpu")
        output.write_stacks_to(self._assignment.files.stack)  # pytest has pointed them elsewhere.

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self) -> Generator[None, Any, Any]:
        if self._assignment.order.stands_by and self._tracking:
            self._link.ask(StandingBy(self._tracking.loaded()))
            importlib.invalidate_caches()
            linecache.checkcache()
        # What collection makes lives to the end, so looking through it for garbage is waste.
        thresholds = gc.get_threshold()
        gc.set_threshold(_ALLOCATIONS_PER_SWEEP, *thresholds[1:])
        try:
            return (yield)
        finally:
            garbage.freeze()
            if gc.get_threshold()[0] == _ALLOCATIONS_PER_SWEEP:
                gc.set_threshold(*thresholds)

    def _end_for_a_fault(self, text: str) -> NoReturn:
        """One outside any test. Nothing that this process would go on to do can be trusted."""
        self._link.tell(messages.BrokeDown(text))
        os._exit(1)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        value = yield
        if fixturedef.scope != "function":
            fixturedef.addfinalizer(lambda: self._before_teardown_of(fixturedef.argname))
        return value

    def _before_teardown_of(self, fixture: str) -> None:
        if self._current and fixture not in getattr(self._current.item, "fixturenames", ()):
            self._link.tell(messages.TearsDownOthers(fixture))

    def _gpu_wanted(self, how: str) -> None:
        if why := self._plan.machine.lost_gpu:
            text = f"{how}, but {why}"
            self._link.tell(messages.Refused(text))
            pytest.exit(text)
        if how.endswith(SKIPS) and not self._has_advised:
            self._has_advised = True
            self._link.tell(messages.Remark(_TRY_INTERPRET))

    def _allows(self, arch: Arch) -> bool:
        return self._current is None or self._current.needs.allows(arch)

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self._collected = True
        candidates = self._config.stash[SELECTING].candidates
        pytest_names.around_each_phase(
            session, self._before_phase, self._choose_next, self._after_phase
        )
        following = dict(zip(session.items, session.items[1:], strict=False))
        nodeid = self._first_test()
        while nodeid is not None:
            candidate = candidates[nodeid]
            ended, nodeid = nodeid, self._run(nodeid, candidate, following.get(candidate.item))
            if self._must_wait:
                self._tear_down_for(session, candidates[nodeid].item if nodeid else None)
            self._faults.check_between_tests(ended)
        return True

    def _first_test(self) -> str | None:
        preloaded = self._assignment.preloaded
        if self._tracking:
            self._tracking.collected()
        self._compiles.settle()
        self._threads.blame_new_ones_on("an import or a conftest")
        self._peaks.take()
        preloaded.shadows.stop_watching_imports()
        if missed := preloaded.missed_changes(os.environ) + self._early_context.finish():
            self._link.tell(messages.NeedsColdStart(why_variables_need_a_cold_start(missed)))
            return None
        order = self._assignment.order
        if order.check_gpu and order.gpus and (why := cuda_driver.why_gpu_is_unusable()):
            self._link.tell(messages.GpuLost(why))
            return None
        for nodeid, candidate in self._config.stash[SELECTING].candidates.items():
            self._limits.of(nodeid, candidate.item)  # A bad mark is refused before any test runs.
        reply = self._link.ask(messages.Collected(self.collection.digest()))
        if isinstance(reply, messages.Describe):
            description = self.collection.describe(self._dist, preloaded.libraries_in_use())
            self._before_describing(description)
            reply = self._link.ask(description)
        return _as_next(reply).nodeid

    def _run(
        self, nodeid: str, candidate: Candidate, likely_next: pytest.Item | None
    ) -> str | None:
        item, session = candidate.item, candidate.item.session
        self._current, self._next, self._must_wait = candidate, None, False
        log.debug("running %s", nodeid)
        if isinstance(seeding := self._config.pluginmanager.get_plugin(Seeding.NAME), Seeding):
            seeding.input_seed = self._plan.input_seed_of(nodeid)
        self._writer.begin_test()
        test, start = split_id(nodeid)[0], monotonic()
        self._asked_ahead = test == self._quick_test
        self._link.tell(self._limits.of(nodeid, item), more_follows=self._asked_ahead)
        if self._asked_ahead:
            self._link.tell(messages.WantsNext())
        self._tuners.begin(nodeid, item, candidate.autotune)
        if self._tracking:
            self._tracking.begin(item)
        self._config.hook.pytest_runtest_protocol(item=item, nextitem=likely_next)
        if self._tracking:
            self._tracking.end(nodeid)
        self._tuners.end()
        self._threads.blame_new_ones_on(nodeid)
        self._quick_test = test if monotonic() - start < _QUICK else None
        pytest_names.forget_output(item)
        allowance = 0 if candidate.needs.memory else self._assignment.order.cache_allowance
        gpu_memory.release_cached_memory(allowance)

        ended = functools.partial(
            messages.TestEnded,
            compiles=self._compiles.take_tally(),
            fixture_seconds=self._fixture_costs.take(),
            has_context=self._contexts.found_one,
            peak_memory=self._peaks.take(),
        )
        if reason := session.shouldfail or session.shouldstop:
            self._link.tell(ended(False))
            self._link.tell(messages.Interrupted(str(reason), 1 if session.shouldfail else 2))
            self._must_wait = True
            return None
        is_broken = self._interrupting.timed_out or health.is_broken(self._config)
        if is_broken or self._must_wait or self._next is None or self._next.nodeid is None:
            self._must_wait = True
            return self._ask(ended(True, broke_the_worker=is_broken)).nodeid
        self._link.tell(ended(False), more_follows=True)
        return self._next.nodeid

    def _ask(self, message: messages.FromWorker) -> messages.Next:
        self._early_answer()  # It is out of date, and must not be taken for this one's.
        return _as_next(self._link.ask(message))

    def _early_answer(self) -> messages.Next | None:
        asked, self._asked_ahead = self._asked_ahead, False
        return _as_next(self._link.answer()) if asked else None

    def _before_phase(self, when: str, is_logged: bool) -> None:
        if when == "setup" and os.getpid() != self._pid:
            self._is_a_fork = True  # pytest-forked's. The worker waits for it, and says nothing.
            self._link.take_over()
        if not is_logged:  # A plugin holds the reports back, which would have told of this.
            self._link.tell(messages.PhaseBegan(when))

    def _after_phase(self, report: pytest.TestReport) -> None:
        if self._is_a_fork:
            outcomes.make_portable(report)

    def _choose_next(self) -> pytest.Item | None:
        if self._is_a_fork:
            return None
        if not self._must_wait:  # A failure may have changed the answer.
            self._next = self._next or self._early_answer()
        self._next = self._next or self._ask(messages.WantsNext())
        nodeid = self._next.nodeid
        return self._config.stash[SELECTING].candidates[nodeid].item if nodeid else None

    def _tear_down_for(self, session: pytest.Session, upcoming: pytest.Item | None) -> None:
        """What was kept for a next test that has since been taken back."""
        try:
            pytest_names.tear_down_for(session, upcoming)
        except (
            Exception,
            BaseExceptionGroup,
            pytest.fail.Exception,
            pytest.skip.Exception,
        ) as error:
            text = f"A fixture failed in teardown, between tests\n\n{breakdown(error).text}"
            self._link.tell(messages.BrokeDown(text, fatal=False))

    # Other plugins may change the report, or send it on, which they cannot with our observation.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, Any, Any]:
        observed = outcomes.take_observation(report)
        result = yield
        self._tell_of(report, observed)
        return result

    def _tell_of(self, report: pytest.TestReport, observed: outcomes.Observation) -> None:
        if observed.compiler_missing and self._plan.machine.compiler is None:
            self._link.tell(messages.Refused(registry.DEFAULT.no_compiler))
            pytest.exit(registry.DEFAULT.no_compiler)
        self._assignment.preloaded.shadows.check()  # A fixture or a test may have added a path.
        gpus = self._plan.machine.devices.gpus
        gpu_taken = observed.gpu_unavailable and len(gpus) > 1 and any(g.one_process for g in gpus)
        if gpu_taken:
            observed.gpu_unavailable = False
        elif observed.gpu_unavailable and self._assignment.order.gpus:
            observed.gpu_unavailable = False
            if why := cuda_driver.why_gpu_is_unusable():
                self._link.tell(messages.GpuLost(why))
                pytest.exit(why)
        self._must_wait |= (
            report.outcome not in ("passed", "skipped")
            or gpu_taken
            or observed.cause is Cause.OUT_OF_MEMORY
        )
        phase = self._writer.phase(report, observed)
        phase.gpu_taken = gpu_taken
        # Each write wakes the controller. After these two, the next message comes at once.
        is_routine = report.passed and report.when != "setup" and not phase.subtest
        is_routine &= not self._is_a_fork
        self._link.tell(phase, more_follows=is_routine)

    def pytest_warning_recorded(
        self, warning_message: warnings.WarningMessage, when: str, nodeid: str
    ) -> None:
        classes = (each for each in warning_message.category.__mro__ if issubclass(each, Warning))
        warning = messages.WarningRaised(
            tuple((each.__module__, each.__qualname__) for each in classes),
            output.clip(str(warning_message.message), output.MAX_OUTPUT_KEPT),
            warning_message.filename,
            warning_message.lineno,
            nodeid,
            when,
        )
        if self._collected:
            self._link.tell(warning)
        else:
            self.collection.warnings.append(warning)

    def pytest_enter_pdb(self) -> None:
        self._link.tell(messages.Debugging())

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        error = excinfo.value
        if isinstance(error, pytest.exit.Exception):
            code = 2 if error.returncode is None else int(error.returncode)
            self._link.tell(messages.Interrupted(f"pytest.exit: {error.msg}", code))
        else:
            self._link.tell(messages.Interrupted(str(error) or "A test was interrupted.", 2))

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> bool:
        self._link.tell(breakdown(excinfo.value))
        return True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, Any, Any]:
        before = session.exitstatus
        stops = {"shouldfail": session.shouldfail, "shouldstop": session.shouldstop}
        getattr(self._config, "workeroutput", {}).update(stops, exitstatus=int(before))
        result = yield
        # The controller counts warnings, across workers.
        if session.exitstatus not in (before, 0, getattr(pytest.ExitCode, "MAX_WARNINGS_ERROR", 0)):
            text = f"A plugin or conftest set a worker's exit code to {int(session.exitstatus)}."
            self._link.tell(messages.BrokeDown(text, fatal=False))
        return result


def _as_next(reply: messages.Reply) -> messages.Next:
    return reply if isinstance(reply, messages.Next) else messages.Next(None)
