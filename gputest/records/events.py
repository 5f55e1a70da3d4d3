"""What a run tells its record and its reports, in the order that it happens."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from gputest.records.arguments import Grammar
from gputest.records.atoms import Atom, Edge
from gputest.records.benchmarks import Benchmark, GpuRates
from gputest.records.coverage import Coverage
from gputest.records.model import CompileCounts, Problem, Result
from gputest.selection.cases import Case, LeftOut
from gputest.selection.grids import Grid
from gputest.selection.needs import Needs


@dataclass(frozen=True, slots=True)
class SelectedTest:
    id: str
    #: Its file, relative to the working directory.
    file: str
    needs: Needs = field(default_factory=Needs)
    #: Tests that share one of these run on one worker, in order.
    groups: tuple[str, ...] = ()
    skip_reason: str | None = None
    failed_before: bool = False
    #: Asked for by its full node id, by `--lf`, or by a record.
    named: bool = False
    #: It runs in a fresh process, with no tests but those of its groups.
    isolated: bool = False

    @property
    def target(self) -> str:
        _, separator, name = self.id.partition("::")
        return f"{self.file}{separator}{name}"


@dataclass(frozen=True)
class SessionStarted:
    workers: int
    #: A worker has the terminal, for `-s` or `--pdb`.
    interactive: bool
    verbosity: int
    list_only: bool
    #: In the style of `--tb`, at the end.
    pytest_shows_failures: bool = False
    each_failure: bool = False


@dataclass(frozen=True)
class CommandLineRead:
    """What pytest's side of it means, now that pytest has parsed it."""

    whole_lane: bool
    grammar: Grammar
    #: pytest's configuration file, and its rootdir.
    ini: str | None
    rootdir: str


@dataclass(frozen=True)
class TestsSelected:
    tests: list[SelectedTest]
    left_out: dict[str, LeftOut]
    #: The heavy libraries that collection imported.
    libraries: tuple[str, ...] = ()
    #: As in the record.
    toolchains: tuple[str, ...] = ()
    grids: dict[str, Grid] = field(default_factory=dict)
    slow: list[str] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)
    #: For a shard: the digest of all shards' tests together.
    whole: str | None = None
    own_sampler: bool = False
    #: Tests that a record has, and that were not collected.
    missing: list[str] = field(default_factory=list)
    #: A library for GPUs is imported, or a test's marks or reason to skip speak of one.
    about_gpus: bool = True
    #: Of all the files that tests were collected from.
    paths: frozenset[str] = frozenset()


@dataclass(frozen=True)
class CollectionSeen:
    """What one worker's conftests and test files did about CUDA, in the terms of `Workload`."""

    first_gpu_file: str | None
    starts_cuda_itself: bool


@dataclass(frozen=True)
class OverBudget:
    """Selected tests that there turned out to be no time for."""

    nodeids: list[str]


@dataclass(frozen=True)
class FileSkipped:
    file: str
    reason: str


@dataclass(frozen=True)
class WorkerStarted:
    worker: str
    gpus: list[int]


@dataclass(frozen=True)
class WorkerEnded:
    worker: str


@dataclass(frozen=True, slots=True)
class TestStarted:
    worker: str
    nodeid: str


@dataclass(frozen=True)
class TestRunsLong:
    worker: str
    nodeid: str
    seconds: float
    limit: float


@dataclass(frozen=True)
class TestRetried:
    result: Result
    alone: bool


@dataclass(frozen=True, slots=True)
class Cost:
    """The seconds of a test's duration that went to other things than the test."""

    compiling: float = 0.0
    fixtures: float = 0.0
    has_context: bool = False


@dataclass(frozen=True, slots=True)
class TestFinished:
    result: Result
    cost: Cost = Cost()


@dataclass(frozen=True)
class KernelsCompiled:
    counts: CompileCounts


@dataclass(frozen=True)
class Measured:
    """Figures for the record, from a plugin."""

    figures: Benchmark | GpuRates | Coverage


@dataclass(frozen=True)
class ProblemFound:
    problem: Problem


@dataclass(frozen=True)
class Noted:
    text: str


@dataclass(frozen=True)
class Warned:
    text: str


@dataclass(frozen=True)
class PluginsPrinted:
    text: str


@dataclass(frozen=True)
class Observed:
    """What a worker has seen of the suite since it last told."""

    #: None after collection, and at the end.
    nodeid: str | None
    atoms: frozenset[Atom]
    #: It bears on every test.
    shared: Collection[Atom]
    fixtures: Mapping[str, Collection[Atom]]
    edges: Collection[Edge]
    #: The project's own, by file.
    modules: Mapping[str, str]


@dataclass(frozen=True)
class FileCollected:
    cases: list[Case] = field(default_factory=list)
    #: The ids that `-k`, `-m` or `--deselect` left out.
    filtered: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class CollectionTraced:
    #: By path, those that the worker saw no reason to import in every run.
    files: Mapping[str, FileCollected]
    folders: Collection[str]
    notes: list[str]


@dataclass(frozen=True)
class Spared:
    """Test files that need no import, since no case of theirs is to run."""

    #: Their part of it. Its tests are all to be left out, so they have only an id and a file.
    selection: TestsSelected
    notes: list[str]
    #: Of the ids that a worker is to find without them, and with them.
    digest_of_the_others: str
    digest_of_all: str


@dataclass(frozen=True)
class Recalled:
    spared: Spared | None = None
    wants_a_trace: bool = False


@dataclass(frozen=True)
class Recall:
    """Workers are about to collect. The command answers with `Recalled`."""


@dataclass(frozen=True)
class TerminalWanted:
    """The command answers once it has printed all that came before."""


@dataclass(frozen=True)
class Forecast:
    """The command answers with the known cases that are to run again, or None if it knows none."""


@dataclass(frozen=True)
class Narrowing:
    """The command answers with the cases that are not to run, each with why."""

    test_files: frozenset[str]
    nodeids: frozenset[str]


@dataclass(frozen=True)
class StandingBy:
    """Workers are about to collect. The command answers with the time, when they may."""

    #: The project's files that are loaded already.
    loaded: frozenset[str]


#: The controller waits for the answer.
Question = TerminalWanted | Forecast | Recall | Narrowing | StandingBy


@dataclass(frozen=True)
class RunStopped:
    """The run ends early. `exit_code` is set when the reason brings its own."""

    reason: str
    exit_code: int | None = None


@dataclass(frozen=True)
class SessionEnded:
    pytest_exit_code: int


Event = (
    SessionStarted
    | CommandLineRead
    | TestsSelected
    | CollectionSeen
    | OverBudget
    | FileSkipped
    | WorkerStarted
    | WorkerEnded
    | TestStarted
    | TestRunsLong
    | TestRetried
    | TestFinished
    | KernelsCompiled
    | Measured
    | ProblemFound
    | Noted
    | Warned
    | PluginsPrinted
    | Observed
    | CollectionTraced
    | RunStopped
    | SessionEnded
)
