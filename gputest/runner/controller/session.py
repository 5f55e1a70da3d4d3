"""The controller's pytest session. It takes the place of xdist's, and runs the dispatcher."""

import os
import warnings
from collections.abc import Generator, Mapping, Sequence
from dataclasses import replace
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any, NoReturn

import pytest

from gputest.changes.places import Places, own_modules
from gputest.debug import swallow
from gputest.errors import ExitCode
from gputest.plan import Plan, Timeouts
from gputest.plugin.settings import is_debugging
from gputest.processes import output
from gputest.quantities import plural
from gputest.records import events
from gputest.records.arguments import options_in, with_files_read
from gputest.records.model import Command, Problem, ProblemKind, Result
from gputest.runner import garbage, open_files
from gputest.runner.breakdowns import breakdown
from gputest.runner.clock import WatchClock
from gputest.runner.controller import command_line, crew_size, suite_hooks
from gputest.runner.controller.bench import BenchController
from gputest.runner.controller.coverage import ControllerCoverage
from gputest.runner.controller.dispatcher import Dispatcher
from gputest.runner.controller.nodes import News, NodeWorkers
from gputest.runner.controller.own_scheduler import OwnScheduler
from gputest.runner.controller.placement import Placement
from gputest.runner.controller.relay import Relay
from gputest.runner.controller.terminal import ControllerTerminal, shows_tracebacks
from gputest.runner.loop_guard import LoopGuard
from gputest.runner.protocol import messages, remote
from gputest.runner.protocol.names import DIST, FROM_HISTORY
from gputest.runner.server import forkserver
from gputest.runner.server.preload import Preloaded, why_variables_need_a_cold_start
from gputest.selection.cases import LeftOut

_TICK = 0.05


class _Distributed:
    """Plugins know that a run is distributed by a plugin under xdist's name for its session."""


class ControllerSession:
    def __init__(
        self,
        plan: Plan,
        server: forkserver.ServerClient,
        command: Connection,
        preloaded: Preloaded,
        stack_file: int,
    ) -> None:
        self._plan = plan
        self._server = server
        self._command = command
        self._preloaded = preloaded
        self._stack_file = stack_file
        self._outbox: list[events.Event] = []
        #: Reasons to stop that came while it waited for the command's answer.
        self._overheard: list[News] = []
        self._unfinished: dict[str, None] = {}
        self._problems: list[Problem] = []
        self._stop_reason = "The run ended first."
        self._stop_code: int | None = None
        self._started = False
        self.terminal = ControllerTerminal()
        self._coverage = ControllerCoverage(plan, preloaded, self.emit)

    def emit(self, event: events.Event) -> None:
        self._outbox.append(event)
        if isinstance(event, events.ProblemFound):
            self._problems.append(event.problem)
        elif isinstance(event, events.RunStopped):
            self._stop_reason, self._stop_code = event.reason, event.exit_code
        elif isinstance(event, events.OverBudget):
            for nodeid in event.nodeids:
                del self._unfinished[nodeid]

    def flush(self, to_the_end: bool = False) -> None:
        """Even with nothing to say: the command takes silence for a hang."""
        if self._started and not self._plan.list_only and (text := self.terminal.take(to_the_end)):
            self._outbox.append(events.PluginsPrinted(text))
        batch, self._outbox = self._outbox, []
        self._command.send(batch)

    def _ask(self, question: events.Question) -> Any:
        self.flush()
        self._command.send([question])
        while isinstance(reply := self._command.recv(), str):
            self._overheard.append(reply)
        return reply

    def _let_the_command_print(self) -> None:
        """Where a worker has the terminal, its lines would otherwise run into the command's."""
        if self._interactive:
            self._ask(events.TerminalWanted())

    def pytest_addoption(self, parser: pytest.Parser) -> None:
        self._pytests_own = command_line.names_known_to(parser)  # No other plugin is loaded yet.

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None]:
        early_config.stash[command_line.PYTESTS_OWN] = self._pytests_own
        known = early_config.known_args_namespace
        in_addopts = getattr(known, "numprocesses", None)
        if self._plan.workers is None and isinstance(in_addopts, int):
            self._plan = replace(self._plan, workers=max(1, in_addopts))
        known.numprocesses = 1  # pytest-cov decides here whether the run is distributed.
        self._coverage.before_pytest_cov_starts(early_config)
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, Any]:
        option = config.option
        if not hasattr(option, "numprocesses"):
            raise pytest.UsageError("gputest runs on xdist. Take out `-p no:xdist`.")
        if option.dist == "each" or option.tx or getattr(option, "looponfail", False):
            raise pytest.UsageError(
                "gputest starts its own workers and runs each test once. "
                "Take out --dist each, --tx and --looponfail."
            )
        if self._plan.shard and any(getattr(option, name, False) for name in FROM_HISTORY):
            raise pytest.UsageError(
                "--lf and --sw select from this machine's history, which other shards lack. "
                "Take them out of addopts and PYTEST_ADDOPTS, or run without --shard."
            )
        self._interactive = command_line.is_interactive(config)
        self._timeouts = self._plan.timeouts
        if is_debugging(config):
            self._timeouts = Timeouts(0, 0, 0)
        self._plan = replace(self._plan, list_only=self._plan.list_only or option.collectonly)
        if self._plan.workers is None:
            self._plan = replace(self._plan, workers=suite_hooks.workers_for_auto(config))
        self._placement = self._place(config)
        option.numprocesses, option.usepdb, option.trace = self._placement.workers, False, False
        return (yield)

    def _place(self, config: pytest.Config) -> Placement:
        plan = self._plan
        limits = [config.option.maxprocesses]
        if self._interactive or plan.list_only:
            limits.append(1)
        elif plan.workers is None and all(arg.endswith("]") for arg in config.args):
            limits.append(len(config.args))  # Each names one case.
        room = open_files.make_room_for_workers()
        limit = min(filter(None, [*limits, room]))
        if limit == room < (plan.workers or 0):
            self.emit(events.Noted(f"`ulimit -n` leaves room for only {plural(room, 'worker')}."))
        return Placement(plan.machine.devices.gpus, plan.workers, plan.worker_memory, limit)

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        self._config = config
        self._relay = Relay(config)
        if self._plan.command is Command.BENCH:
            config.pluginmanager.register(BenchController(config), "gputest-bench-controller")
        config.pluginmanager.register(_Distributed(), "dsession")
        config.option.tx = []  # Or xdist would start a session of its own.

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        suite_hooks.refuse_another_worker_module(session.config, self)
        plugins = session.config.pluginmanager
        plugins.register(LoopGuard(lambda: self._started), "gputest-loop-guard")
        plugins.register(suite_hooks.Interruption(self._why_interrupted), "gputest-interruption")

    def _why_interrupted(self) -> str | None:
        return self._stop_reason if self._stop_code == ExitCode.INTERRUPTED else None

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_getremotemodule(self) -> ModuleType:
        return remote

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[DIST] = self._config.option.dist

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> bool:
        return True  # Workers collect.

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        output.write_stacks_to(self._stack_file)
        self._preloaded.shadows.stop()
        config, plan = self._config, self._plan
        if self._coverage.needs_cold_workers:
            plan = replace(plan, start_method="spawn")
        count = self._placement.workers
        config.option.tx = ["popen"] * count
        self._own_scheduler = None if plan.list_only else suite_hooks.scheduler_of(config, plan)
        self._session, self._started = session, True
        if not plan.first_pass:
            self._relay.add_to_earlier_junit()
        self.emit(command_line.meaning_of(config, plan))
        first_workers = count
        if count > 1 and plan.workers is None and self._own_scheduler is None:
            guess = crew_size.first_guess(plan, lambda: self._ask(events.Forecast()))
            first_workers = min(count, guess)
        self.emit(
            events.SessionStarted(
                workers=first_workers,
                interactive=self._interactive,
                verbosity=config.get_verbosity(),
                list_only=plan.list_only,
                pytest_shows_failures=shows_tracebacks(config),
                each_failure=bool(options_in(with_files_read(plan.user_args)) & {"-r", "--tb"}),
            )
        )
        self.flush()
        self._let_the_command_print()
        self._workers = NodeWorkers(
            config, plan, self._server, self._command, count, self._interactive
        )
        self._dispatcher = Dispatcher(
            plan,
            self._timeouts,
            self._placement,
            self._workers,
            self,
            clock := WatchClock(),
            keep_going=config.option.continue_on_collection_errors,
            first_workers=first_workers,
        )
        changed = self._preloaded.missed_changes(os.environ)
        if missed := [name for name in changed if name not in self._preloaded.toolchain_settings]:
            self._dispatcher.start_cold(why_variables_need_a_cold_start(missed))
        self._dispatcher.start_workers()
        try:
            if plan.stands_by:
                self._stand_by()
            self._loop(clock)
        except pytest.UsageError as error:
            self.refuse(error)
        self._dispatcher.finish()
        if not plan.list_only:
            self._relay.unfinished(list(self._unfinished), self._stop_reason, self._problems)
        self.flush()
        return True

    def _stand_by(self) -> None:
        """Until the command says that there is something to run. Nothing ticks meanwhile."""
        ready: dict[str, frozenset[str]] = {}
        while self._dispatcher.worker_names - ready.keys():
            for news in self._workers.news(_TICK):
                if isinstance(news, tuple) and isinstance(news[1], events.StandingBy):
                    ready[news[0]] = news[1].loaded
                else:
                    self._handle(news)
            self._dispatcher.tick()
            self.flush()
        loaded = frozenset(own_modules(Places(self._plan.root))).union(*ready.values())
        self._dispatcher.begin_at(self._ask(events.StandingBy(loaded)))
        for name in self._dispatcher.worker_names:
            self._workers.send(name, messages.Next(None))

    def _loop(self, clock: WatchClock) -> None:
        last_tick = clock()
        while not self._dispatcher.is_done:
            for news in self._workers.news(_TICK):
                self._handle(news)
            while self._overheard:
                self._handle(self._overheard.pop())
            if clock() - last_tick >= _TICK:
                self._dispatcher.tick()
                if self._own_scheduler is not None:  # It may have found work for an empty seat.
                    self._dispatcher.start_workers()
                self.flush()
                last_tick = clock()

    def _handle(self, news: News) -> None:
        match news:
            case (_, messages.WarningRaised() as warning):
                self._relay.warning(warning)
            case (name, message):
                self._dispatcher.hear(name, message)
                if isinstance(message, messages.Collected):
                    self._announce_collection(name)
                elif isinstance(message, messages.BrokeDown) and message.fatal:
                    self._relay.internal_error(message.text)
            case forkserver.Exited(name, status):
                self._dispatcher.exited(name, status)
            case str(reason):
                self._dispatcher.stop(reason, ExitCode.INTERRUPTED, in_a_hurry=True)

    def _announce_collection(self, name: str) -> None:
        if self._session.testscollected:
            node = self._workers.node(name)
            self._config.hook.pytest_xdist_node_collection_finished(node=node, ids=self._ids)

    def recall(self) -> events.Recalled:
        return self._ask(events.Recall()) or events.Recalled()

    def to_leave_out(self, selection: events.TestsSelected) -> Mapping[str, LeftOut]:
        if not self._plan.only_changed:
            return {}
        nodeids = frozenset(test.id for test in selection.tests)
        reasons: Mapping[str, LeftOut] = self._ask(events.Narrowing(selection.paths, nodeids))
        if not nodeids.isdisjoint(reasons):
            self._coverage.some_are_unchanged()
        return reasons

    def collected(self, worker: str, description: messages.Described) -> None:
        self._ids = [test.id for test in description.selection.tests]
        self._unfinished = dict.fromkeys(self._ids)
        self._relay.collected(self._ids)
        self._session.testscollected = len(self._ids)
        for report in description.files:
            # The dispatcher decides whether these stop the run.
            with swallow(pytest.Session.Failed, pytest.Session.Interrupted):
                self._relay.file(report)
        # JUnit now has these. It does not have a file whose import killed a worker.
        relayed = tuple(report.text for report in description.files if report.failed)
        self._problems = [each for each in self._problems if not each.message.endswith(relayed)]
        for warning in description.warnings:
            self._relay.warning(warning)
        self._announce_collection(worker)
        self._let_the_command_print()

    def own_scheduler(self, selection: events.TestsSelected) -> OwnScheduler | None:
        if self._own_scheduler is None:
            return None
        if any(test.isolated and not test.failed_before for test in selection.tests):
            raise pytest.UsageError(
                "The suite's own scheduler chooses the workers, so no test can be isolated. "
                "Take out that, or --isolate and the `isolated` marks."
            )
        return OwnScheduler(self._own_scheduler, selection.tests, self._placement)

    def crashed(self, result: Result) -> bool:
        return self._relay.crash(result, self._workers.node(result.worker or ""))

    def concluded(self, result: Result, phases: Sequence[messages.PhaseEnded]) -> None:
        del self._unfinished[result.nodeid]
        self._relay.test(result, phases, self._workers.node(result.worker or ""))
        if result.outcome.is_bad:  # Its worker waits.
            self._let_the_command_print()
        session = self._session
        if self._unfinished and (reason := session.shouldfail or session.shouldstop):
            code = ExitCode.FAILED if session.shouldfail else ExitCode.INTERRUPTED
            self._dispatcher.stop(f"{str(reason).capitalize()}.", code)

    @pytest.hookimpl(tryfirst=True)
    def pytest_unconfigure(self) -> None:
        garbage.freeze()  # pytest, and then Python, would go through every report several times.

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage) -> None:
        each = warning_message
        place = f"{os.path.basename(each.filename)}:{each.lineno}"
        self.emit(events.Warned(f"{place}: {each.category.__name__}: {each.message}"))

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        error = excinfo.value
        if self._started and isinstance(error, pytest.exit.Exception):
            code = ExitCode.INTERRUPTED if error.returncode is None else error.returncode
            self.emit(events.RunStopped(f"pytest.exit: {error.msg}", code))

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> bool:
        self.broke_down(excinfo.value)
        return True

    def refuse(self, error: pytest.UsageError) -> NoReturn:
        """Once the session has begun, the command no longer takes pytest's output for the story."""
        self.emit(events.ProblemFound(Problem(ProblemKind.USAGE, str(error))))
        pytest.exit("the run was refused", ExitCode.USAGE)

    def broke_down(self, error: BaseException) -> None:
        broken = breakdown(error)
        kind = ProblemKind.BUG if broken.in_gputest else ProblemKind.USAGE
        self.emit(events.ProblemFound(Problem(kind, f"pytest cannot go on\n\n{broken.text}")))
