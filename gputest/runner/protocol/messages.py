"""What the controller and a worker say to each other. A worker speaks first, and then waits."""

from dataclasses import dataclass, field
from typing import Any

from gputest.records.events import (
    CollectionSeen,
    CollectionTraced,
    Cost,
    Measured,
    Observed,
    StandingBy,
    TestsSelected,
)
from gputest.records.model import Cause, CompileCounts, Hazard, Outcome, Site
from gputest.records.picks import Pick

#: A plugin may run such a test again, but no pass makes up for it.
BEYOND_RERUNS = (Cause.DEVICE_FAULT, Cause.SANITIZER)


@dataclass(frozen=True)
class Order:
    """What a new worker is told beyond the plan."""

    name: str
    #: Indices into the machine's GPUs.
    gpus: tuple[int, ...]
    #: How much GPU memory it may keep cached between tests.
    cache_allowance: int
    #: Files whose import ended an earlier worker.
    skip_files: frozenset[str]
    #: An earlier fault may have left the GPU unusable.
    check_gpu: bool
    #: A new interpreter, not a fork of the server.
    cold: bool
    #: Sets what its wider fixtures draw from `random` apart from other workers'.
    fixture_seed: int = 0
    #: For an isolated worker: its tests' ids, each with its file. It collects no other file.
    only: tuple[tuple[str, str], ...] = ()
    #: It waits before it collects.
    stands_by: bool = False


@dataclass(frozen=True)
class AboutToCollect:
    """Only with `independent_files`. Answered by `Spare`."""


@dataclass(frozen=True)
class Collecting:
    #: None once every file is imported.
    file: str | None


@dataclass(frozen=True)
class Collected:
    """Answered by `Describe` or `Next`."""

    #: None from an isolated worker that has found its tests.
    digest: str | None


@dataclass(frozen=True)
class FileReport:
    """A file or folder whose collection failed or was skipped."""

    file: str
    failed: bool
    text: str
    data: dict[str, Any]


@dataclass(frozen=True)
class Described:
    """Answered by `Next`."""

    selection: TestsSelected
    files: list[FileReport]
    notes: list[str]
    warnings: list["WarningRaised"]
    #: When each file and folder that it went through last changed, by the name that node ids have.
    changed_at: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class NeedsColdStart:
    """A warm worker would differ from pytest. A test under way is run again, whatever it gives."""

    reason: str


@dataclass(frozen=True, slots=True)
class TestBegan:
    nodeid: str
    #: Seconds, where 0 is no limit. `call_limit` is for the test function alone.
    limit: float
    call_limit: float | None = None


@dataclass(frozen=True, slots=True)
class PhaseBegan:
    """Only where a plugin holds a test's reports back until its end."""

    when: str


@dataclass(slots=True)
class PhaseEnded:
    when: str
    #: None for a report that decides nothing, such as another plugin's "rerun".
    outcome: Outcome | None
    duration: float
    #: pytest's report, serialised.
    data: dict[str, Any]
    #: For a subtest's report: its label.
    subtest: str = ""
    #: It failed, and a plugin runs the test again.
    is_rerun: bool = False
    properties: tuple[tuple[str, Any], ...] = ()
    cause: Cause | None = None
    headline: str = ""
    site: Site | None = None
    details: str = ""
    output: str = ""
    gpu_unavailable: bool = False
    #: It failed for a GPU that admits one process, which may have been another worker.
    gpu_taken: bool = False
    #: The device fault is a sanitizer's finding. Its worker is replaced as after any other.
    by_sanitizer: bool = False
    #: The test rests on results that the CPU computed in a GPU's place.
    interpreted: bool = False
    hazards: tuple[Hazard, ...] = ()


@dataclass(frozen=True)
class TearsDownOthers:
    """The teardown under way has reached a fixture that the test does not use."""

    fixture: str


@dataclass(frozen=True)
class WantsNext:
    """Sent by teardown at the latest, which must know the next test. Answered by `Next`."""


@dataclass(frozen=True, slots=True)
class TestEnded:
    #: Whether it waits for `Next` again, as it does after a failure.
    waits: bool
    compiles: CompileCounts | None = None
    fixture_seconds: float = 0.0
    has_context: bool = False
    #: It has left the worker unfit for another.
    broke_the_worker: bool = False
    #: On the GPU, and on the host.
    peak_memory: tuple[int | None, int | None] = (None, None)

    @property
    def cost(self) -> Cost:
        compiling = self.compiles.seconds if self.compiles else 0.0
        return Cost(compiling, self.fixture_seconds, self.has_context)


@dataclass(frozen=True)
class WarningRaised:
    #: The module and name of its class, and of each above that.
    categories: tuple[tuple[str, str], ...]
    text: str
    filename: str
    line: int
    nodeid: str
    when: str


@dataclass(frozen=True)
class Remark:
    """For the run's notes."""

    text: str


@dataclass(frozen=True)
class UsedFixtureSeed:
    """A wider fixture has drawn from `random`, so a repro line needs this worker's number."""


@dataclass(frozen=True)
class Picked:
    """Told at once, since the kernel may take the worker down."""

    pick: Pick


@dataclass(frozen=True)
class Unwinding:
    """Told that its time is up, the test is running its `finally` blocks and teardown."""


@dataclass(frozen=True)
class Debugging:
    """A person is at the debugger's prompt, so the test has no time limit."""


@dataclass(frozen=True)
class Refused:
    """The usage or the environment is wrong, and the run cannot go on."""

    text: str


@dataclass(frozen=True)
class GpuLost:
    text: str


@dataclass(frozen=True)
class Interrupted:
    """By `pytest.exit`, KeyboardInterrupt or a plugin."""

    reason: str
    exit_code: int


@dataclass(frozen=True)
class BrokeDown:
    """An error outside any test. Unless it is `fatal`, the worker goes on."""

    text: str
    fatal: bool = True
    in_gputest: bool = False


@dataclass(frozen=True)
class Finished:
    #: xdist's `workeroutput`.
    output: dict[str, Any] = field(default_factory=dict)
    #: Those that Python will wait for, each with what started it.
    threads: tuple[tuple[str, str], ...] = ()


#: The controller only passes these on.
ForTheCommand = Measured | CollectionSeen | CollectionTraced | Observed
FromWorker = (
    AboutToCollect
    | Collecting
    | Collected
    | ForTheCommand
    | Described
    | NeedsColdStart
    | TestBegan
    | PhaseBegan
    | PhaseEnded
    | TearsDownOthers
    | WantsNext
    | TestEnded
    | WarningRaised
    | Remark
    | StandingBy
    | UsedFixtureSeed
    | Picked
    | Unwinding
    | Debugging
    | Refused
    | GpuLost
    | Interrupted
    | BrokeDown
    | Finished
)


@dataclass(frozen=True)
class Spare:
    #: The paths of the test files not to import.
    files: frozenset[str] = frozenset()
    #: Whether to send `CollectionTraced` before a description.
    traces: bool = False


@dataclass(frozen=True)
class Describe:
    pass


@dataclass(frozen=True, slots=True)
class Next:
    #: None tells the worker to leave.
    nodeid: str | None


Reply = Spare | Describe | Next
