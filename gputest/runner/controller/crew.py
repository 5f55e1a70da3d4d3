"""The live workers and the work that each holds. It starts one wherever there is work and room."""

import functools
import itertools
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Protocol

from gputest.hardware.host import kills_for_memory
from gputest.processes.output import MAX_OUTPUT
from gputest.quantities import format_size
from gputest.records.model import Cause, Result
from gputest.records.picks import Pick
from gputest.runner.controller.placement import Demand, Occupant, Placement
from gputest.runner.controller.results import Again
from gputest.runner.controller.scheduling.units import Source, Unit
from gputest.runner.controller.watchdog import Watchdog
from gputest.runner.protocol import messages
from gputest.runner.protocol.files import Remains

_LONG_RUNNING = 60.0


class Workers(Protocol):
    """The processes themselves."""

    def start(self, order: messages.Order) -> None: ...

    def send(self, name: str, reply: messages.Reply) -> None: ...

    def signal(self, name: str, number: int) -> None: ...

    def output_size(self, name: str) -> int: ...

    def remains(self, name: str) -> Remains: ...


class Stage(Enum):
    STARTING = "while starting"
    WORKING = "between tests"
    LEAVING = "while shutting down"


@dataclass
class RunningTest:
    began: messages.TestBegan
    since: float
    demand: Demand
    phases: list[messages.PhaseEnded] = field(default_factory=list)
    #: When next to say that it runs long, in seconds since it began.
    notice_at: float = 0.0
    #: How many of the worker's waiting tests are of this test's unit.
    rest_of_unit: int = 0
    #: A wider fixture that it does not use, and that is torn down with it.
    others_fixture: str | None = None
    #: Given only where a plugin holds the reports back.
    phase: str | None = None
    #: What it reported after its time was up.
    unwound: list[messages.PhaseEnded] = field(default_factory=list)
    picks: dict[tuple[str, str], Pick] = field(default_factory=dict)
    #: By the real clock, for the record.
    began_at: float = field(default_factory=time.monotonic)

    @property
    def limit(self) -> float:
        return self.began.call_limit or self.began.limit

    def add_times(self, result: Result, run_began: float, compiling: float) -> None:
        result.started = round(self.began_at - run_began, 3)
        # A test's threads or processes may have compiled side by side.
        result.compiling = round(min(compiling, result.duration), 3)

    def blame_others_fixture(self, result: Result) -> bool:
        """Returns whether it failed in a teardown that included one."""
        if result.phase != "teardown" or self.others_fixture is None:
            return False
        result.message += (
            f"\n\nIts teardown included {self.others_fixture}, a fixture of earlier tests."
        )
        return True

    def due_notice(self, now: float) -> float:
        """The seconds to tell of, if it is time to say that it runs long. Else 0."""
        if not (seconds := self.notice_at) or now - self.since < seconds:
            return 0.0
        self.notice_at += max(seconds, _LONG_RUNNING)
        return seconds


@dataclass
class Worker:
    name: str
    gpus: tuple[int, ...]
    watchdog: Watchdog
    #: The demand of the tests that wait.
    demand: Demand
    waiting: deque[str] = field(default_factory=deque)
    stage: Stage = Stage.STARTING
    #: By the clock that stamps files.
    started_at: float = field(default_factory=time.time)
    #: The file that it is importing.
    file: str | None = None
    running: RunningTest | None = None
    tests_run: int = 0
    #: It gets no more tests.
    retiring: bool = False
    #: What is wrong with it has been reported, so a bad exit says nothing new.
    excused: bool = False
    farewell: messages.Finished | None = None
    kills_for_memory_before: int = field(default_factory=kills_for_memory)
    #: Its work goes to a new worker, so nothing that it says counts.
    dismissed: bool = False
    #: A test has broken it, so an error as it leaves says nothing new.
    broken: bool = False
    fixture_seed: int = 0
    used_fixture_seed: bool = False

    def begin(self, began: messages.TestBegan, now: float) -> None:
        self.waiting.popleft()
        test = self.running = RunningTest(began, now, self.demand, rest_of_unit=len(self.waiting))
        test.notice_at = min(_LONG_RUNNING, test.limit / 2) if test.limit else _LONG_RUNNING
        self.tests_run += 1
        self.watchdog.allow(began.limit, now)

    def limit_output(self, size: int, now: float) -> None:
        if size > MAX_OUTPUT:
            what = f"was killed for writing more than {format_size(MAX_OUTPUT)} of output"
            self.watchdog.condemn(Cause.CRASH, what, now)

    def stamp(self, result: Result, test: RunningTest) -> None:
        """Adds what a repro line needs of this worker."""
        result.fixture_seed = self.fixture_seed if self.used_fixture_seed else 0
        if test.picks and result.outcome.went_wrong:
            result.picks = list(test.picks.values())
            headline, _, rest = result.message.partition("\n")
            said = "\n".join(f"Tuner: {pick}." for pick in result.picks)
            result.message = f"{headline}\n\n{said}\n{rest}".rstrip()

    def allow_phase(self, when: str, now: float) -> None:
        """Starts the phase's own limit, if the test function has one apart."""
        if self.running and (call_limit := self.running.began.call_limit) is not None:
            self.watchdog.allow(call_limit if when == "call" else self.running.began.limit, now)

    @property
    def occupant(self) -> Occupant:
        held = [self.demand, self.running.demand] if self.running else [self.demand]
        memory = max(demand.memory for demand in held)
        return Occupant(
            self.gpus, memory, any(demand.exclusive for demand in held), self.fixture_seed
        )


class Crew:
    def __init__(
        self, placement: Placement, workers: Workers, size: int, first_fixture_seed: int = 0
    ) -> None:
        self._first_fixture_seed = first_fixture_seed
        self._placement = placement
        #: How many workers there should be, up to the placement's limit.
        self.size = size
        self._workers = workers
        self._names = (f"gw{number}" for number in itertools.count())
        self._next_name = next(self._names)
        self.live: dict[str, Worker] = {}
        #: None until a worker has collected.
        self.scheduler: Source | None = None

    def recruits(self) -> Iterator[Worker]:
        """Workers to start now. Once the tests are known, each comes with its first unit."""
        while len(self.live) < self.size:
            others = [worker.occupant for worker in self.live.values()]
            seat_for = functools.partial(self._placement.seat_for, others=others)
            unit = self._first_unit(seat_for)
            if unit is None or (gpus := seat_for(unit.demand)) is None:
                return
            name, self._next_name = self._next_name, next(self._names)
            watchdog = Watchdog(functools.partial(self._workers.signal, name))
            worker = Worker(name, gpus, watchdog, unit.demand, deque(unit.tests))
            worker.fixture_seed = self._fixture_seed_for(unit.demand)
            self.live[name] = worker
            yield worker

    def _fixture_seed_for(self, demand: Demand) -> int:
        if demand.fixture_seed is not None:
            return demand.fixture_seed
        taken = {worker.fixture_seed for worker in self.live.values()}
        return next(seed for seed in itertools.count(self._first_fixture_seed) if seed not in taken)

    def _first_unit(self, seat_for: Callable[[Demand], object]) -> Unit | None:
        if self.scheduler is None:
            return Unit((), self._placement.anywhere)
        return self.scheduler.take(self._next_name, lambda each: bool(seat_for(each)), new=True)

    def next_for(self, worker: Worker) -> str | None:
        def may_run(demand: Demand) -> bool:
            others = (other.occupant for other in self.live.values() if other is not worker)
            is_apart = demand.isolated or worker.demand.isolated
            return not is_apart and self._placement.may_run(worker.gpus, demand, others)

        if not (worker.retiring or worker.waiting):
            if self.scheduler and (unit := self.scheduler.take(worker.name, may_run)):
                worker.waiting, worker.demand = deque(unit.tests), unit.demand
            else:
                worker.retiring = True
        return None if worker.retiring else worker.waiting[0]

    def try_again(self, worker: Worker, test: RunningTest, again: Again) -> None:
        """In another worker, which also takes over the rest of the test's group."""
        rest = [worker.waiting.popleft() for _ in range(test.rest_of_unit)]
        demand = replace(test.demand, exclusive=True) if again.is_alone else test.demand
        if worker.used_fixture_seed:  # With other inputs, a certain failure could pass as flaky.
            demand = replace(demand, fixture_seed=worker.fixture_seed)
        if self.scheduler is not None:
            unit = Unit((test.began.nodeid, *rest), demand)
            if again is Again.ALONE and demand.fixture_seed is None:
                self.scheduler.add_for_any_worker(unit)
            else:
                self.scheduler.add_for_new_worker(unit)
        worker.retiring = True

    def take_back(self, worker: Worker) -> None:
        """Its test under way is to run on another, as though it had never begun."""
        if worker.running is not None:
            worker.waiting.appendleft(worker.running.began.nodeid)
            worker.running = None

    def release_work(self, worker: Worker) -> None:
        if self.scheduler is None:
            return
        if worker.waiting:
            unit = Unit(tuple(worker.waiting), worker.demand)
            # It may be a retry, which needs a new process.
            if worker.stage is Stage.STARTING or worker.demand.fixture_seed is not None:
                self.scheduler.add_for_new_worker(unit)
            else:
                self.scheduler.give_back(worker.name, unit)
            worker.waiting.clear()
        self.scheduler.forget(worker.name)
