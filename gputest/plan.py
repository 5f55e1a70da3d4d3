"""Everything that is decided before a run starts. All its processes read the same plan."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gputest.config import Config
from gputest.hardware.architectures import Arch
from gputest.hardware.devices import PRETENDED_MEMORY, Devices, Gpu
from gputest.history.timings import Timings, Workload
from gputest.records.model import Command, Mode
from gputest.records.picks import Autotune, Pin
from gputest.selection.budgets import Budget
from gputest.selection.lanes import Lane
from gputest.selection.shards import Shard
from gputest.toolchains.compiler import Compiler

DEFAULT_TIMEOUT = 600.0


@dataclass(frozen=True)
class Machine:
    mode: Mode
    devices: Devices
    #: The GPUs' architectures or, with no GPU, those to compile for.
    archs: tuple[Arch, ...]
    compiler: Compiler | None
    #: There is no GPU, but tests are to believe in one of the architecture.
    pretends: bool = False
    #: Why there is none, with the remedy, if a test that wants one must end the run.
    lost_gpu: str | None = None

    @property
    def interprets_only(self) -> bool:
        return self.pretends and self.mode is Mode.INTERPRET

    def gpus_as_seen(self, allows: Callable[[Arch], bool]) -> tuple[Gpu, ...]:
        """By a test whose marks allow these architectures."""
        if self.pretends:
            arch = next(filter(allows, self.archs), self.archs[0])
            return (Gpu("no GPU", "", arch, PRETENDED_MEMORY, PRETENDED_MEMORY),)
        return self.devices.gpus


@dataclass(frozen=True)
class Timeouts:
    """Limits in seconds, where 0 is no limit."""

    #: From the command line, the lane or the configuration; None when none of them sets it.
    test: float | None
    #: For each file, and for starting pytest.
    collect: float
    shutdown: float

    @classmethod
    def choose(cls, test: float | None, config: Config) -> "Timeouts":
        limit = DEFAULT_TIMEOUT if test is None else test
        # A tight limit for tests must still leave time to collect, and to exit.
        collect = limit and max(limit, DEFAULT_TIMEOUT)
        shutdown = limit and min(max(limit, 10.0), 60.0)
        return cls(
            test=test,
            collect=collect if config.collect_timeout is None else config.collect_timeout,
            shutdown=shutdown if config.shutdown_timeout is None else config.shutdown_timeout,
        )


@dataclass(frozen=True)
class Plan:
    command: Command
    #: The folder of gputest's configuration, or else the working directory.
    root: Path
    machine: Machine
    lane: Lane
    seed: int
    no_sample: bool
    #: How many cases of every parametrized test, marked or not.
    sample: int | None
    earlier_failures: frozenset[str]
    seed_inputs: bool
    error_on_import_skip: bool

    #: What the user gave for pytest, and what gputest adds to that.
    user_args: tuple[str, ...]
    added_args: tuple[str, ...]
    #: The paths that the whole lane lies in; empty when pytest finds them.
    suite_paths: tuple[str, ...]
    #: For `list`, and for any command that is given `--collect-only`.
    list_only: bool

    workers: int | None
    worker_memory: int
    #: Set in every process of the run, from its start.
    variables: Mapping[str, str]
    start_method: str
    preload: tuple[str, ...]
    timeouts: Timeouts
    retries: int
    #: Where output that is too long for the record goes.
    log_dir: Path

    #: None leaves each toolchain to its own cache.
    cache_dir: Path | None
    #: Whether every binary is built with its source positions.
    true_positions: bool
    timings: Timings
    #: This command line's name among the timings, then those that stand in until it has run.
    workloads: tuple[str, ...]
    test_files: int
    #: When the command started, by `time.monotonic`.
    began: float
    shard: Shard | None = None
    #: From the record that all shards were given.
    shard_durations: Mapping[str, float] = field(default_factory=dict)
    budget: Budget | None = None
    #: Exactly these tests, in this order.
    only: tuple[str, ...] | None = None
    #: The tool of compute-sanitizer that workers run under.
    sanitize: str | None = None
    strict_hazards: bool = False
    #: In steps, for each test. None leaves it to the interpreter.
    interpret_budget: int | None = None
    #: False for the later passes of `--compile-only`, which add to the first one's reports.
    first_pass: bool = True
    #: That of the first worker. The others count on from it.
    fixture_seed: int = 0
    public_options: tuple[str, ...] = ()
    #: In place of `seed` for tests' own inputs: for every test, or by node id.
    input_seed: int | None = None
    input_seeds: Mapping[str, int] = field(default_factory=dict)
    #: Workers tell what each case depends on, and which kernels it launches.
    tracks: bool = False
    lists_kernels: bool = False
    #: The controller asks the command which cases to leave out.
    only_changed: bool = False
    #: Test files with no case to run need not be imported.
    spares_files: bool = False
    #: Also those that are not to run on top of the sample.
    open_failures: frozenset[str] = frozenset()
    #: For a round of `watch`: open failures go first, and workers may wait for the edit.
    is_watched: bool = False
    stands_by: bool = False
    #: "test" or "file".
    isolate: str | None = None
    autotune: Autotune = Autotune.SAMPLE
    #: Picks that tuners are to make again: in every test, or by node id.
    pins: tuple[Pin, ...] = ()
    pins_by_test: Mapping[str, tuple[Pin, ...]] = field(default_factory=dict)

    def input_seed_of(self, nodeid: str) -> int | None:
        """None where it is the run's seed."""
        seed = self.input_seeds.get(nodeid) if self.input_seed is None else self.input_seed
        return seed if self.seed_inputs and seed != self.seed else None

    @property
    def workload_before(self) -> Workload | None:
        return next(filter(None, map(self.timings.runs.get, self.workloads)), None)

    @property
    def pytest_args(self) -> list[str]:
        """The command line of the controller and of every worker."""
        in_effect = {
            "--no-sample": self.no_sample,
            "--run-slow": self.lane.may_hold_slow_tests,
            "--error-on-import-skip": self.error_on_import_skip,
        }
        shared = [f"--sample-seed={self.seed}", *(flag for flag, on in in_effect.items() if on)]
        return ["-p", "xdist", *shared, *self.added_args, *self.user_args]
