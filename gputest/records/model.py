"""The run record. docs/reference/records.md describes it as JSON."""

import re
from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from gputest.records.benchmarks import Benchmark, GpuRates
from gputest.records.coverage import Coverage
from gputest.records.dependencies import Dependencies
from gputest.records.findings import Debt, Diagnosis, OpenFailures
from gputest.records.options import Options
from gputest.records.picks import Pick
from gputest.selection.cases import OF_ITS_OWN_SHARE, LeftOut
from gputest.selection.grids import Grid
from gputest.selection.shards import Shard

SCHEMA = 1
#: In the headline of a `compiled` test that did not get to its end, before the file and line.
STOPPED_AT = "stopped at "
#: In the headline of a `compiled` test of which a launch was to be interpreted, before the reason.
NOT_INTERPRETED = "not interpreted: "


def speaks_of_gpus(reason: str) -> bool:
    return bool(re.search(r"gpu|cuda|nvidia|device|sm_\d|hopper|blackwell", reason, re.IGNORECASE))


class Command(StrEnum):
    """The kind of run."""

    RUN = "run"
    AUDIT = "audit"
    REPRO = "repro"
    BENCH = "bench"
    COMPILE = "compile"
    LIST = "list"
    MERGE = "merge"
    #: One of the trials of `repro --diagnose`.
    DIAGNOSE = "diagnose"


class Mode(StrEnum):
    """What becomes of a kernel's launch."""

    GPU = "gpu"
    INTERPRET = "interpret"
    COMPILE = "compile"


class Objection(StrEnum):
    """What keeps a run from being green, though none of its tests is bad."""

    SLOWER = "slower"
    NOTHING_COMPARED = "nothing_compared"
    LOW_COVERAGE = "low_coverage"
    NO_COVERAGE = "no_coverage"
    DEBT = "debt"
    OPEN_FAILURE_LEFT_OUT = "open_failure_left_out"
    NOT_CLEARED = "not_cleared"
    NOT_TRIED = "not_tried"
    REPORT_UNWRITTEN = "report_unwritten"


class Outcome(StrEnum):
    FAILED = "failed"
    ERROR = "error"
    PASSED = "passed"
    FLAKY = "flaky"
    INTERPRETED = "interpreted"
    COMPILED = "compiled"
    SKIPPED = "skipped"
    XFAILED = "xfailed"
    XPASSED = "xpassed"
    NOT_RUN = "not_run"

    @property
    def is_bad(self) -> bool:
        return self in (Outcome.FAILED, Outcome.ERROR)

    @property
    def went_wrong(self) -> bool:
        """Also if a later try passed."""
        return self.is_bad or self is Outcome.FLAKY


class Cause(StrEnum):
    ASSERTION = "assertion"
    EXCEPTION = "exception"
    COMPILE_ERROR = "compile_error"
    CRASH = "crash"
    TIMEOUT = "timeout"
    DEVICE_FAULT = "device_fault"
    OUT_OF_MEMORY = "out_of_memory"
    SANITIZER = "sanitizer"


@dataclass(slots=True)
class Attempt:
    """A try that was followed by another."""

    worker: str | None = None
    cause: Cause | None = None
    duration: float = 0.0
    message: str = ""
    started: float = 0.0


@dataclass(frozen=True)
class Hazard:
    """Something undefined that a kernel did in the interpreter, and that a GPU may forgive."""

    kind: str
    file: str
    line: int
    source: str = ""
    #: Which block did what.
    message: str = ""

    @property
    def headline(self) -> str:
        return f"{self.kind} at {self.file}:{self.line}"

    def __str__(self) -> str:
        return "\n  ".join(filter(None, [self.headline, self.source, self.message]))


@dataclass(frozen=True)
class Site:
    """The user's own line that a failure leads to. In a kernel, if it is the kernel's."""

    file: str
    line: int
    source: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.source}".removesuffix(": ")


@dataclass(slots=True)
class Result:
    nodeid: str
    outcome: Outcome
    cause: Cause | None = None
    worker: str | None = None
    duration: float = 0.0
    #: The first line sums it up. A traceback or stack follows, and then the captured output.
    message: str = ""
    phase: str | None = None
    signal: str | None = None
    site: Site | None = None
    #: The node id as one types it in the folder of the run, where that differs.
    target: str | None = None
    attempts: list[Attempt] = field(default_factory=list)
    #: Seconds: from the run's start to this test's, and of its duration in the compiler.
    started: float = 0.0
    compiling: float = 0.0
    #: For a failure: the commit at which the history last saw it pass.
    last_passed: str | None = None
    #: Its worker's, if a wider fixture there drew from `random`.
    fixture_seed: int = 0
    #: What its inputs were drawn from, if not the run's seed: an open failure keeps its own.
    input_seed: int | None = None
    hazards: list[Hazard] = field(default_factory=list)
    #: Peak bytes, where they can be had.
    gpu_memory: int | None = None
    host_memory: int | None = None
    #: Under `--stress`: in how many rounds it went wrong, and in how many it ran.
    stress: tuple[int, int] | None = None
    #: For a failure: the configurations that tuners gave its kernels.
    picks: list[Pick] = field(default_factory=list)
    #: The labels of those that failed.
    subtests: list[str] = field(default_factory=list)
    #: From `record_property`. A name that was given several times has a list.
    properties: dict[str, Any] = field(default_factory=dict)
    #: For a failure: a kernel had been interpreted, so that its values may be the cause.
    interpreted: bool = False
    #: In a merged record: the index among `parts` of the run that it is from, and its GPU's kind.
    part: int | None = None
    arch: str | None = None

    @property
    def headline(self) -> str:
        return self.message.partition("\n")[0]

    @property
    def own_seconds(self) -> float | None:
        """Without compiling. None if it was cut short, which says nothing of the next time."""
        if self.cause in (Cause.TIMEOUT, Cause.CRASH):
            return None
        return max(0.0, self.duration - self.compiling)

    @property
    def stopped(self) -> bool:
        """For want of a GPU, before its end. The lines after that were not checked."""
        return self.outcome is Outcome.COMPILED and STOPPED_AT in self.headline

    @property
    def was_skipped(self) -> bool:
        """Also by `xfail(run=False)`."""
        never_called = self.outcome is Outcome.XFAILED and self.message.startswith("[NOTRUN]")
        return never_called or self.outcome is Outcome.SKIPPED


class ProblemKind(StrEnum):
    COLLECTION = "collection"
    WORKER = "worker"
    GPU = "gpu"
    USAGE = "usage"
    BUG = "bug"


@dataclass(frozen=True)
class Problem:
    """Something wrong that is no test's result."""

    kind: ProblemKind
    message: str


@dataclass
class CompileCounts:
    compiled: int = 0
    cache_hits: int = 0
    #: In the compiler, or waiting for another worker that is.
    seconds: float = 0.0

    def add(self, other: "CompileCounts") -> None:
        self.compiled += other.compiled
        self.cache_hits += other.cache_hits
        self.seconds += other.seconds


@dataclass
class TimeSpent:
    #: From the command's start to its first test.
    startup: float = 0.0
    #: After that, summed over the workers.
    compiling: float = 0.0
    tests: float = 0.0
    idle: float = 0.0


@dataclass
class GpuEntry:
    name: str
    arch: str
    memory: int


@dataclass
class WorkerEntry:
    #: Indices into the record's `gpus`.
    gpus: list[int] = field(default_factory=list)
    tests: list[str] = field(default_factory=list)
    #: In a merged record, `gpus` are those of this one among `parts`.
    part: int | None = None


@dataclass(kw_only=True)
class Record:
    schema: int = SCHEMA
    id: str = ""
    #: A `Command`, in any record that this release wrote.
    command: str = Command.RUN
    started: str = ""
    duration: float = 0.0
    seed: int
    seed_source: str = ""
    lane: str
    arch: list[str]
    gpu: bool
    #: A record that lacks it has `gpu`, and is from before the interpreter.
    mode: Mode = Mode.COMPILE
    #: False if nothing in the suite has to do with GPUs, so that reports leave them out.
    about_gpus: bool = True
    complete: bool = False
    #: None until the run ends, and for ever if it is killed.
    exit_code: int | None = None
    stop_reason: str | None = None
    #: What `exit_code` was decided from, beside the results: the code that the stop asked for,
    #: pytest's own, and what was found afterwards.
    stop_code: int | None = None
    pytest_exit_code: int | None = None
    objections: list[Objection] = field(default_factory=list)
    #: No path or filter narrowed the lane.
    whole_lane: bool = False
    #: The suite samples in a way of its own, so gputest cannot tell what a run would take.
    own_sampler: bool = False
    options: Options = field(default_factory=Options)
    #: What went to pytest: all of it, and the part that bears on a single test's outcome.
    pytest_args: list[str] = field(default_factory=list)
    repro_args: list[str] = field(default_factory=list)
    commit: str | None = None
    gpus: list[GpuEntry] = field(default_factory=list)
    why_no_gpu: str | None = None
    compiler: str | None = None
    #: The libraries of those that the suite imports, such as "triton".
    toolchains: list[str] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)
    compile: CompileCounts = field(default_factory=CompileCounts)
    time: TimeSpent = field(default_factory=TimeSpent)
    shard: Shard | None = None
    #: For a shard: the digest of all shards' tests together.
    selection: str | None = None
    deselected: dict[str, int] = field(default_factory=dict)
    skipped_files: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: dict[str, int] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    workers: dict[str, WorkerEntry] = field(default_factory=dict)
    tests: list[Result]
    #: The ids of the cases that `deselected` counts, by reason.
    left_out: dict[str, list[str]] = field(default_factory=dict)
    #: Of all that was collected: the tests with parameters, the slow cases, each file's digest.
    grids: dict[str, Grid] = field(default_factory=dict)
    slow: list[str] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)
    benchmarks: list[Benchmark] = field(default_factory=list)
    gpu_rates: GpuRates | None = None
    coverage: Coverage | None = None
    #: Also those of earlier runs, whether or not they ran in this one.
    open_failures: OpenFailures = field(default_factory=dict)
    debt: Debt | None = None
    diagnosis: Diagnosis | None = None
    #: Of its good cases, if it tracked them.
    dependencies: Dependencies | None = None
    #: For an audit, by "file:line: name": whether a test launched it.
    kernels: dict[str, bool] = field(default_factory=dict)
    #: For a merged record: each run that it joins, without its tests.
    parts: list["Record"] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.mode = Mode.GPU if self.gpu else self.mode

    @property
    def runs(self) -> list["Record"]:
        """Those that it joins, or else itself."""
        return self.parts or [self]

    def run_of(self, result: Result) -> "Record":
        """Where to find the seed, options and GPUs that this result came from."""
        is_known = result.part is not None and 0 <= result.part < len(self.parts)
        return self.parts[result.part or 0] if is_known else self

    def arch_of(self, result: Result) -> str | None:
        """The kind of GPU that its worker had, if any."""
        run = self.run_of(result)
        if result.arch or not run.gpu:
            return result.arch
        worker = self.workers.get(result.worker or "")
        held = [gpu.arch for at, gpu in enumerate(run.gpus) if worker and at in worker.gpus]
        return next(iter(held or run.arch), None)

    @property
    def nothing_fit_the_budget(self) -> bool:
        return LeftOut.BUDGET in self.left_out and all(each.was_skipped for each in self.tests)

    @property
    def all_is_unchanged(self) -> bool:
        return not self.tests and LeftOut.UNCHANGED in self.left_out

    def cases_in_scope(self) -> list[str]:
        """Those within its paths, lane and filters, whether or not it was their turn."""
        unrun = (LeftOut.SAMPLE, LeftOut.SHARD, *OF_ITS_OWN_SHARE)
        left_out = (nodeid for why in unrun for nodeid in self.left_out.get(why, ()))
        return list(dict.fromkeys([*(each.nodeid for each in self.tests), *left_out]))

    def counts(self) -> Counter[Outcome]:
        return Counter(result.outcome for result in self.tests)
