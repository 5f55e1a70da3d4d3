"""What the user asked for. The commands make one, and the rest of `app` reads it."""

import os
from dataclasses import dataclass
from pathlib import Path

from gputest.config import Config, parse_workers
from gputest.errors import UsageError
from gputest.hardware.architectures import Arch
from gputest.records.picks import Pin
from gputest.selection.seeds import seed_from_ci
from gputest.selection.shards import Shard

SANITIZER_TOOLS = ("memcheck", "racecheck", "synccheck", "initcheck")
ISOLATIONS = ("test", "file")


@dataclass(frozen=True)
class Request:
    """A command line, checked but not yet combined with the configuration."""

    pytest_args: tuple[str, ...] = ()
    lane: str | None = None
    run_slow: bool = False
    sample_seed: int | None = None
    no_sample: bool = False
    sample: int | None = None
    arch: tuple[Arch, ...] = ()
    require_gpu: bool = False
    error_on_import_skip: bool = False
    bundled: bool = False
    workers: str | None = None
    timeout: float | None = None
    retries: int | None = None
    start_method: str | None = None
    report_json: Path | None = None
    compile_only: bool = False
    interpret: bool = False
    strict_hazards: bool = False
    no_compile_cache: bool = False
    autotune: str | None = None
    isolate: str | None = None
    changed: bool = False
    track_changes: bool = False
    #: A number of rounds, or seconds.
    stress: int | float | None = None
    shard: Shard | None = None
    durations_from: Path | None = None
    budget: float | None = None
    slurm: int | None = None
    sanitize: str | None = None
    max_age: float | None = None
    #: Exactly these tests, in this order, as a record has them.
    only: tuple[str, ...] | None = None
    #: The UUID of the one GPU that gets workers.
    only_gpu: str | None = None
    #: For `watch`: the seed, unless one was typed. Open failures still run on top.
    usual_seed: int | None = None
    #: Where to seek the configuration, in place of the paths.
    root: Path | None = None
    #: For a `repro`: the values that wider fixtures draw, on its one worker.
    fixture_seed: int | None = None
    #: For a `repro`: what inputs are drawn from, in every test or by node id.
    input_seed: int | None = None
    input_seeds: tuple[tuple[str, int], ...] = ()
    #: For a `repro`: what tuners pick, in every test or by node id.
    pick: tuple[Pin, ...] = ()
    picks: tuple[tuple[str, tuple[str, ...]], ...] = ()

    def check_sampling(self) -> None:
        if self.no_sample and self.sample:
            raise UsageError("--sample and --no-sample contradict each other. Take one out.")

    @property
    def given_seed(self) -> tuple[int, str] | None:
        """One that needs no history, and where it is from."""
        if self.sample_seed is not None:
            return self.sample_seed, ""
        if self.usual_seed is not None:
            return self.usual_seed, "one for all rounds"
        from_ci = seed_from_ci(os.environ)
        return from_ci and (from_ci[0], f"from {from_ci[1]}")

    def workers_with(self, config: Config) -> int | None:
        return config.workers if self.workers is None else parse_workers(self.workers)

    @property
    def lane_name(self) -> str:
        return "all" if self.run_slow else "fast" if self.lane is None else self.lane

    @property
    def uses_no_gpu(self) -> bool:
        return self.compile_only or self.interpret
