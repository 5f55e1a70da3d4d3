"""How long tests took before. It decides where and when they run, and never which."""

import statistics
from collections import defaultdict
from dataclasses import dataclass, field

from gputest.debug import log_swallowed, swallow
from gputest.history.warm_ups import TimedTest, less_first_costs, take_out_warm_ups
from gputest.nodeids import file_of
from gputest.records import events
from gputest.records.codec import decode, encode, read_json
from gputest.records.state import StateFolder, replace_file
from gputest.selection.cases import LeftOut

SCHEMA = 1

#: Seconds. What is shorter cannot leave the other workers idle for long.
LONG = 0.5
#: A test that is quicker is not worth remembering.
_SHORTEST = 0.05
_MAX_TESTS, _MAX_RUNS = 20_000, 200


@dataclass
class Workload:
    #: All its tests together, without compiling.
    seconds: float
    uses_cuda: bool = False
    #: The first file whose import put something on the GPU.
    first_gpu_file: str | None = None
    #: A worker set the driver's variables or forked before its tests, so CUDA must wait for that.
    starts_cuda_itself: bool = False
    #: Its sample left cases out, so the next run may meet new ones.
    rotates: bool = False


@dataclass
class Timings:
    schema: int = SCHEMA
    #: By node id: the test alone, and its kernels when they last had to be compiled.
    tests: dict[str, float] = field(default_factory=dict)
    compiles: dict[str, float] = field(default_factory=dict)
    #: By file: what one worker spends on fixtures to enter it, what its first test there
    #: takes beyond the others, and the mean of its tests, each counted up to `LONG`.
    fixtures: dict[str, float] = field(default_factory=dict)
    warm_ups: dict[str, float] = field(default_factory=dict)
    paces: dict[str, float] = field(default_factory=dict)
    #: By a digest of the command line.
    runs: dict[str, Workload] = field(default_factory=dict)


class TimingsFile:
    """Never raises. Two runs at once may lose each other's figures, which costs only time."""

    def __init__(self, state: StateFolder, on_gpu: bool) -> None:
        self._file = state.path / f"timings-{'gpu' if on_gpu else 'no-gpu'}.json"
        self._finished: list[events.TestFinished] = []
        self._collections: list[events.CollectionSeen] = []
        self._rotates = False
        try:
            self.timings = decode(Timings, read_json(self._file))
        except (OSError, ValueError):
            log_swallowed()
            self.timings = Timings()

    def handle(self, event: events.Event) -> None:
        if isinstance(event, events.TestFinished):
            self._finished.append(event)
        elif isinstance(event, events.CollectionSeen):
            self._collections.append(event)
        elif isinstance(event, events.TestsSelected):
            self._rotates = LeftOut.SAMPLE in event.left_out.values()

    def save(self, run: str | None) -> None:
        """`run` names the command line, if the run was whole."""
        timings = self.timings
        if timings.schema > SCHEMA or not self._finished:
            return
        total = self._learn()
        if run is not None:
            timings.runs.pop(run, None)
            timings.runs[run] = Workload(
                round(total, 3),
                any(event.cost.has_context for event in self._finished),
                next((each.first_gpu_file for each in self._collections), None),
                any(each.starts_cuda_itself for each in self._collections),
                self._rotates,
            )
        by_file = timings.fixtures, timings.warm_ups, timings.paces
        for table in (timings.tests, timings.compiles, *by_file, timings.runs):
            for oldest in list(table)[: -(_MAX_RUNS if table is timings.runs else _MAX_TESTS)]:
                del table[oldest]
        with swallow(OSError):
            replace_file(self._file, encode(timings))

    def _learn(self) -> float:
        """Returns the seconds of all the tests, less what depends on the cache or on workers."""
        timings, tests = self.timings, []
        fixtures: dict[tuple[str, str | None], float] = defaultdict(float)
        for event in self._finished:
            result, cost = event.result, event.cost
            own = max(0.0, result.duration - cost.compiling - cost.fixtures)
            tests.append(TimedTest(result.nodeid, result.worker, own))
            if cost.compiling:
                _remember(timings.compiles, result.nodeid, cost.compiling)
            fixtures[file_of(result.nodeid), result.worker] += cost.fixtures
        for (file, _), seconds in sorted(fixtures.items(), key=lambda each: each[1]):
            _remember(timings.fixtures, file, seconds)

        pairs = zip(tests, self._finished, strict=True)
        called = [test for test, event in pairs if not event.result.was_skipped]
        long_before = {name for name, seconds in timings.tests.items() if seconds >= LONG}
        for file, seconds in take_out_warm_ups(called, timings.warm_ups, long_before).items():
            _remember(timings.warm_ups, file, seconds)
        for test in tests:
            _remember(timings.tests, test.nodeid, test.seconds)

        # More workers would make more work, and that would ask for more workers.
        first_of_worker = {test.worker: test for test in reversed(called)}
        for test in first_of_worker.values():
            test.seconds = less_first_costs(test.seconds)
        self._learn_paces(tests)
        return sum(test.seconds for test in tests)

    def _learn_paces(self, tests: list[TimedTest]) -> None:
        by_file: dict[str, list[float]] = defaultdict(list)
        for test in tests:
            by_file[file_of(test.nodeid)].append(min(test.seconds, LONG))
        for file, seconds in by_file.items():
            self.timings.paces.pop(file, None)
            self.timings.paces[file] = round(statistics.fmean(seconds), 4)


def _remember(table: dict[str, float], name: str, seconds: float) -> None:
    table.pop(name, None)
    if seconds >= _SHORTEST:
        table[name] = round(seconds, 2)
