"""What a record may hold beyond its results: open failures, coverage debt and a diagnosis."""

from dataclasses import dataclass, field
from enum import StrEnum

#: Stands for an architecture in the history of runs that had none.
NO_GPU = "no GPU"


class Way(StrEnum):
    """How a test was run."""

    ON_GPU = "gpu"
    #: A suite takes its CPU path, and launches are compiled and interpreted.
    NO_GPU = "no_gpu"
    COMPILE_ONLY = "compile_only"
    INTERPRET_ONLY = "interpret_only"


class Check(StrEnum):
    """What the interpreter was checking when a test failed."""

    VALUES = "values"
    #: No GPU checks these two.
    ACCESSES = "accesses"
    HAZARDS = "hazards"


@dataclass(frozen=True)
class OpenFailure:
    """One way in which a case failed, and which no later result has cleared."""

    way: Way
    #: None if it does not depend on one.
    arch: str | None = None
    #: The sanitizer's tool, if that found it.
    sanitize: str | None = None
    #: When the run began, in seconds since the epoch.
    since: float = 0.0
    #: What its inputs were drawn from. It runs again on those, since others may pass.
    seed: int | None = None
    check: Check | None = None
    #: Its tuners' picks, as a repro line has them.
    pins: tuple[str, ...] = ()


#: By node id, the oldest first.
OpenFailures = dict[str, list[OpenFailure]]


@dataclass
class ArchDebt:
    arch: str
    cases: int = 0
    never_run: list[str] = field(default_factory=list)
    #: With the day on which each last ran.
    stale: dict[str, str] = field(default_factory=dict)
    #: Those whose latest outcome is bad, with the commit at which each last passed.
    failing: dict[str, str | None] = field(default_factory=dict)


@dataclass
class Saving:
    test: str
    cases: int = 1
    #: Of workers' time, in each run of the fast lane.
    seconds: float = 0.0


@dataclass
class Debt:
    #: Seconds after which a case is stale.
    max_age: float = 0.0
    archs: list[ArchDebt] = field(default_factory=list)
    always_skipped: list[str] = field(default_factory=list)
    #: By lane: how many runs it takes for every case to have had its turn.
    rotation: dict[str, int] = field(default_factory=dict)
    should_be_slow: list[Saving] = field(default_factory=list)
    should_be_sampled: list[Saving] = field(default_factory=list)
    #: When the history was read, in seconds since the epoch.
    as_of: float | None = None

    @property
    def is_owed(self) -> bool:
        return any(each.never_run or each.stale for each in self.archs)


class Verdict(StrEnum):
    DETERMINISTIC = "deterministic"
    ORDER_DEPENDENT = "order_dependent"
    FLAKY = "flaky"
    NOT_REPRODUCED = "not_reproduced"


@dataclass
class Diagnosis:
    verdict: Verdict
    #: The node id of a test, or the path of a file whose import is enough.
    polluter: str | None = None
    #: The values at which the test fails, for the parameters that matter.
    region: dict[str, list[str]] | None = None
    nodeid: str = ""
    #: The region in words.
    fails_when: str | None = None
    failing: list[str] = field(default_factory=list)
    passing: int = 0
    smallest: str | None = None
    depends_on_seed: bool | None = None
    #: Of the tries alone: how many there were, and how many failed.
    tries: int = 0
    failures: int = 0
    runs: int = 0
    #: What could not be settled.
    notes: list[str] = field(default_factory=list)
