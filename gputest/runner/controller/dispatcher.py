"""The one owner of a run's state. It hears from workers and the clock, and tells what happened."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from gputest.debug import log
from gputest.errors import ExitCode
from gputest.hardware.cuda_driver import UNUSABLE_ADVICE
from gputest.plan import Plan, Timeouts
from gputest.records import events
from gputest.records.model import Cause, Mode, Problem, ProblemKind, Result
from gputest.runner.controller import results
from gputest.runner.controller.audience import Audience
from gputest.runner.controller.collection import Collection
from gputest.runner.controller.crew import Crew, RunningTest, Stage, Worker, Workers
from gputest.runner.controller.deaths import FINISH_GRACE, death_of, outside_tests, see_out
from gputest.runner.controller.partial_workers import PartialWorkers
from gputest.runner.controller.placement import Placement
from gputest.runner.controller.schedule import Schedule
from gputest.runner.controller.subset import narrowed
from gputest.runner.protocol import messages

_SIGNAL_GRACE = 2.2
_EXCUSED_SHUTDOWN = 10.0
_UNWINDING = 60.0


class Dispatcher:
    def __init__(
        self,
        plan: Plan,
        timeouts: Timeouts,
        placement: Placement,
        workers: Workers,
        audience: Audience,
        clock: Callable[[], float],
        keep_going: bool,
        first_workers: int,
    ) -> None:
        self._plan = plan
        self._timeouts = timeouts
        self._placement = placement
        self._workers = workers
        self._audience = audience
        self._emit = audience.emit
        self._clock = clock
        self._cold = plan.start_method == "spawn"
        self._crew = Crew(placement, workers, first_workers, plan.fixture_seed)
        self._schedule: Schedule | None = None
        self._collection = Collection(self._emit, self.stop, keep_going)
        self._partial = PartialWorkers(audience.recall)
        self._retries = results.Retries(plan.retries)
        self._gpu_suspect = False
        self._stopped = False
        self._in_a_hurry = False
        self._problems: set[Problem] = set()

    @property
    def is_done(self) -> bool:
        return not self._crew.live

    @property
    def worker_names(self) -> set[str]:
        return set(self._crew.live)

    def begin_at(self, now: float) -> None:
        """For a run whose workers have stood by."""
        self._plan = replace(self._plan, began=now, stands_by=False)

    def start_workers(self) -> None:
        if self._stopped or not self._collection.may_start_workers:
            return
        for worker in self._crew.recruits():
            worker.watchdog.allow(self._timeouts.collect, self._clock())
            gpus = list(worker.gpus) if self._plan.machine.mode is Mode.GPU else []
            self._emit(events.WorkerStarted(worker.name, gpus))
            order = messages.Order(
                worker.name,
                tuple(gpus),
                self._placement.cache_allowance(worker.gpus),
                frozenset(self._collection.skip_files),
                self._gpu_suspect,
                self._cold,
                worker.fixture_seed,
                self._collection.with_files(worker.waiting if worker.demand.isolated else ()),
                self._plan.stands_by,
            )
            self._workers.start(order)

    def stop(self, reason: str, exit_code: int | None, in_a_hurry: bool = False) -> None:
        if self._in_a_hurry or (self._stopped and not in_a_hurry):
            return
        self._emit(events.RunStopped(reason, exit_code))
        self._stopped, self._in_a_hurry = True, in_a_hurry
        now = self._clock()
        for worker in self._crew.live.values():
            worker.retiring = True
            if worker.stage is not Stage.LEAVING:
                is_working = worker.stage is Stage.WORKING and not in_a_hurry
                worker.watchdog.interrupt(now + FINISH_GRACE * is_working)
            if in_a_hurry:
                worker.watchdog.kill(now + _SIGNAL_GRACE)

    def finish(self) -> None:
        for result, phases in self._retries.abandon():
            self._publish(result, phases, events.Cost())
        self._collection.report_failed_starts()
        for event in self._schedule.closing_events() if self._schedule else ():
            self._emit(event)
        if self._crew.scheduler is None or self._crew.scheduler.has_work:
            self.stop("Stopped because no worker can be started.", None)

    def tick(self) -> None:
        now = self._clock()
        if self._schedule is not None and self._schedule.grow(now):
            self.start_workers()
        for worker in list(self._crew.live.values()):
            if test := worker.running:
                if seconds := test.due_notice(now):
                    self._emit(
                        events.TestRunsLong(worker.name, test.began.nodeid, seconds, test.limit)
                    )
                worker.limit_output(self._workers.output_size(worker.name), now)
            worker.watchdog.tick(now, in_a_test=worker.running is not None)
            if worker.watchdog.is_unkillable(now):
                self._report(
                    ProblemKind.GPU, f"Worker {worker.name} is stuck, and outlives SIGKILL."
                )
                self.exited(worker.name, -9)

    def hear(self, name: str, message: messages.FromWorker) -> None:
        log.debug("%s says %s", name, type(message).__name__)
        worker = self._crew.live.get(name)
        if worker is None:
            return
        if worker.watchdog.sentence is not None or worker.dismissed:
            grace = None if self._in_a_hurry else self._timeouts.shutdown or _UNWINDING
            see_out(worker, message, self._workers, self._clock(), grace)
            return
        match message:
            case messages.PhaseEnded() if worker.running:
                if worker.watchdog.interrupted:  # It tells of our signal, not of the test.
                    return
                self._phase_ended(worker, worker.running, message)
            case messages.PhaseBegan(when) if worker.running:
                worker.running.phase = when
                worker.allow_phase(when, self._clock())
            case messages.TestBegan():
                self._test_began(worker, message)
            case messages.WantsNext():
                self._workers.send(name, messages.Next(self._crew.next_for(worker)))
            case messages.TestEnded():
                self._test_ended(worker, message)
            case messages.Collecting(file):
                worker.file = file
                worker.watchdog.allow(self._timeouts.collect, self._clock())
            case messages.AboutToCollect():
                self._workers.send(name, self._partial.order_for(name))
            case messages.Collected(digest):
                self._collection.note_digest(name, self._partial.whole_digest(name, digest))
                is_settled = self._collection.agrees(name) or self._stopped
                if is_settled or self._partial.must_be_replaced(name):
                    self._put_to_work(worker)
                else:
                    self._workers.send(name, messages.Describe())
            case messages.Described():
                self._described(worker, self._partial.completed(name, message))
            case messages.Remark(text):
                self._emit(events.Noted(text))
            case _ if isinstance(message, messages.ForTheCommand):
                self._emit(message)
            case messages.TearsDownOthers(fixture) if worker.running:
                worker.running.others_fixture = fixture
            case messages.Picked(pick) if worker.running:
                worker.running.picks[pick.kernel, pick.key] = pick
            case messages.UsedFixtureSeed():
                worker.used_fixture_seed = True
            case messages.Debugging():
                worker.watchdog.allow(0, self._clock())
            case messages.Finished():
                worker.farewell = message
            case _:
                self._hear_trouble(worker, message)

    def _hear_trouble(self, worker: Worker, message: messages.FromWorker) -> None:
        match message:
            case messages.NeedsColdStart(reason):
                self.start_cold(reason)
                worker.dismissed = True
                if worker.running:  # It holds the test until it has ended, so that none runs twice.
                    self._crew.take_back(worker)
                    worker.excused = True
                    worker.watchdog.end_test(Cause.CRASH, "was dismissed", self._clock())
                    return
            case messages.Refused() | messages.Interrupted() | messages.BrokeDown() if (
                worker.stage is Stage.STARTING and self._partial.excuses_failed_start(worker.name)
            ):
                worker.dismissed = True
            case messages.Refused(text):
                self._report(ProblemKind.USAGE, text)
                self.stop("Stopped by an error in the usage or the environment.", ExitCode.USAGE)
            case messages.GpuLost(text):
                self._gpu_lost(text)
            case messages.Interrupted(reason, exit_code):
                self.stop(reason, exit_code)
            case messages.BrokeDown() if worker.watchdog.interrupted:
                log.debug("swallowed, as we cut it short: %s", message.text)
            case messages.BrokeDown(text, fatal=False):
                self._report(ProblemKind.WORKER, text)
                return
            case messages.BrokeDown() if worker.broken:
                log.debug("swallowed, as a test broke it: %s", message.text)
            case messages.BrokeDown(text, in_gputest=True):
                self._report(ProblemKind.BUG, text)
                self.stop("Stopped by a bug in gputest.", ExitCode.BUG)
            case messages.BrokeDown(text) if worker.running:
                worker.watchdog.condemn(Cause.EXCEPTION, f"broke down: {text}", self._clock())
                return
            case messages.BrokeDown(text) if worker.stage is Stage.STARTING:
                self._collection.broke_down(worker.file, text)
            case messages.BrokeDown(text):
                self._report(ProblemKind.WORKER, f"A worker failed {worker.stage.value}\n\n{text}")
            case _:
                return
        self._cut_short(worker)
        worker.excused = True
        self._leave(worker)

    def _cut_short(self, worker: Worker) -> None:
        """The test under way has no result, unless it had already failed."""
        test, worker.running = worker.running, None
        result = test and results.result_of(test.began.nodeid, worker.name, test.phases)
        if test and result and result.outcome.is_bad:
            self._conclude(worker, test, result, events.Cost())

    def start_cold(self, reason: str) -> None:
        if not self._cold:
            self._cold = True
            self._emit(events.Noted(f"Workers started cold, because {reason}."))

    def _gpu_lost(self, text: str) -> None:
        if not self._stopped:
            self._report(
                ProblemKind.GPU, f"Workers cannot get a working GPU: {text}\n\n{UNUSABLE_ADVICE}"
            )
            self.stop("Stopped because the GPU no longer works.", ExitCode.FAILED)

    def _described(self, worker: Worker, description: messages.Described) -> None:
        if self._collection.selection is None:
            description = narrowed(
                description, self._plan, self._audience.to_leave_out(description.selection)
            )
            self._partial.check_that_none_is_to_run(worker.name, description.selection)
        is_of_use = not (self._stopped or self._partial.must_be_replaced(worker.name))
        if is_of_use and self._collection.described(worker.name, worker.started_at, description):
            tests = description.selection
            own, now = self._audience.own_scheduler(tests), self._clock()
            self._schedule = Schedule(self._plan, self._placement, self._crew, tests, now, own)
            self._audience.collected(worker.name, description)
        self._put_to_work(worker)
        self.start_workers()

    def _put_to_work(self, worker: Worker) -> None:
        if self._partial.must_be_replaced(worker.name):
            worker.retiring = worker.dismissed = worker.excused = True
        else:
            worker.stage = Stage.WORKING
        self._send_next(worker)

    def _send_next(self, worker: Worker) -> None:
        nodeid = self._crew.next_for(worker)
        self._workers.send(worker.name, messages.Next(nodeid))
        if nodeid is None:
            self._leave(worker)
        else:
            worker.watchdog.allow(self._timeouts.collect, self._clock())

    def _leave(self, worker: Worker) -> None:
        self._crew.release_work(worker)
        worker.stage, worker.retiring = Stage.LEAVING, True
        limit = self._timeouts.shutdown
        if worker.excused:
            limit = min(limit or _EXCUSED_SHUTDOWN, _EXCUSED_SHUTDOWN)
        worker.watchdog.allow(limit, self._clock())
        if not self._in_a_hurry:
            worker.watchdog.spare()

    def _test_began(self, worker: Worker, began: messages.TestBegan) -> None:
        worker.begin(began, self._clock())
        if worker.tests_run == 1:
            self._collection.note_good_start()
        self._emit(events.TestStarted(worker.name, began.nodeid))

    def _phase_ended(self, worker: Worker, test: RunningTest, phase: messages.PhaseEnded) -> None:
        test.phases.append(phase)
        if phase.cause is Cause.DEVICE_FAULT:
            worker.retiring = worker.excused = True
        if not phase.subtest:
            worker.allow_phase(results.phase_under_way(test.phases), self._clock())

    def _test_ended(self, worker: Worker, ended: messages.TestEnded) -> None:
        if worker.watchdog.interrupted:
            self._cut_short(worker)
        test, worker.running = worker.running, None
        if ended.broke_the_worker:
            worker.retiring = worker.excused = worker.broken = True
        if ended.compiles is not None:
            self._emit(events.KernelsCompiled(ended.compiles))
        if test is not None:
            unavailable = [phase.headline for phase in test.phases if phase.gpu_unavailable]
            if unavailable and self._gpu_suspect:
                self._gpu_lost(unavailable[0])
            elif result := results.result_of(test.began.nodeid, worker.name, test.phases):
                result.gpu_memory, result.host_memory = ended.peak_memory
                self._conclude(worker, test, result, ended.cost)
        if ended.waits:
            self._send_next(worker)
        else:
            worker.watchdog.allow(self._timeouts.collect, self._clock())
        if test is not None and (test.demand.exclusive or test.demand.memory):
            self.start_workers()

    def _conclude(
        self,
        worker: Worker,
        test: RunningTest,
        result: Result,
        cost: events.Cost,
        died: bool = False,
    ) -> None:
        worker.stamp(result, test)
        result.input_seed = self._plan.input_seed_of(result.nodeid)
        test.add_times(result, self._plan.began, cost.compiling)
        self._gpu_suspect |= result.cause in (Cause.DEVICE_FAULT, Cause.SANITIZER, Cause.TIMEOUT)
        was_alone = worker.tests_run == 1 and test.demand.exclusive
        # A retry would never set that fixture up, and so would excuse it.
        is_final = test.blame_others_fixture(result)
        is_asked_for = died and self._audience.crashed(result)
        again = self._retries.judge(result, test.phases, was_alone, is_final, is_asked_for)
        if again is None:
            self._publish(result, test.phases, cost)
        elif not self._stopped:
            self._crew.try_again(worker, test, again)
            self._emit(events.TestRetried(result, again.is_alone))

    def _publish(
        self, result: Result, phases: Sequence[messages.PhaseEnded], cost: events.Cost
    ) -> None:
        if self._schedule is not None:
            self._schedule.note(result)
        self._emit(events.TestFinished(result, cost))
        self._audience.concluded(result, phases)

    def exited(self, name: str, status: int) -> None:
        worker = self._crew.live.get(name)
        if worker is None:
            return
        sentence = worker.watchdog.sentence
        ended_well = status == 0 and worker.farewell and worker.stage is Stage.LEAVING
        blameless = worker.watchdog.interrupted or (worker.excused and not worker.running)
        if not blameless and (sentence or not ended_well):
            self._died(worker, death_of(worker, status, self._workers.remains(name)))
        self._cut_short(worker)
        self._crew.release_work(worker)
        del self._crew.live[name]
        self._emit(events.WorkerEnded(name))
        self.start_workers()

    def _died(self, worker: Worker, death: results.Death) -> None:
        if test := worker.running:
            worker.running, seconds = None, self._clock() - test.since
            result = results.result_of_death(
                test.began.nodeid,
                worker.name,
                test.phases,
                seconds,
                death,
                test.unwound,
                test.phase,
            )
            self._conclude(worker, test, result, events.Cost(), died=True)
        elif worker.stage is Stage.STARTING or (worker.waiting and not worker.tests_run):
            if not (self._stopped or self._partial.excuses_failed_start(worker.name)):
                self._collection.died(worker.name, worker.file, death)
        else:
            self._report(ProblemKind.WORKER, outside_tests(worker, death))

    def _report(self, kind: ProblemKind, message: str) -> None:
        if (problem := Problem(kind, message)) not in self._problems:
            self._problems.add(problem)
            self._emit(events.ProblemFound(problem))
