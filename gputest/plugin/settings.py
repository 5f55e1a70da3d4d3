"""What selection goes by: gputest's plan or, under plain pytest, the command line."""

import functools
import os
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pytest

from gputest.errors import UsageError
from gputest.nodeids import file_of
from gputest.plugin import shared_options
from gputest.selection.lanes import BUILT_IN_LANES, Lane
from gputest.selection.seeds import parse_seed, random_seed, seed_from_ci

if TYPE_CHECKING:
    from gputest.plan import Machine, Plan

PLAN: "pytest.StashKey[Plan]" = pytest.StashKey()
SEED_FOR_WORKERS = "gputest_seed"


@dataclass(frozen=True)
class Settings:
    seed: int
    no_sample: bool
    error_on_import_skip: bool
    lane: Lane = BUILT_IN_LANES["all"]
    sample: int | None = None
    earlier_failures: frozenset[str] = frozenset()
    plan: "Plan | None" = None

    @classmethod
    def of(cls, config: pytest.Config) -> "Settings":
        if plan := config.stash.get(PLAN, None):
            return cls(
                plan.seed,
                plan.no_sample,
                plan.error_on_import_skip,
                plan.lane,
                plan.sample,
                plan.earlier_failures,
                plan,
            )
        options = config.stash[shared_options.SHARED_OPTIONS]
        return cls(
            seed=_plain_seed(config, options),
            no_sample=shared_options.NO_SAMPLE in options.given,
            error_on_import_skip=shared_options.ERROR_ON_IMPORT_SKIP in options.unclaimed,
        )

    @functools.cached_property
    def machine(self) -> "Machine":
        """Under plain pytest it is looked at only when a mark asks."""
        if self.plan is not None:
            return self.plan.machine
        from gputest.hardware.devices import detect_devices
        from gputest.plan import Machine
        from gputest.records.model import Mode
        from gputest.toolchains import registry

        # Nothing pins the process to another GPU than CUDA's first.
        devices = detect_devices()
        mode = Mode.GPU if devices.gpus else Mode.COMPILE
        compiler = registry.DEFAULT.find_compiler()
        return Machine(mode, replace(devices, gpus=devices.gpus[:1]), (), compiler)


def wants_seeded_inputs(config: pytest.Config) -> bool:
    from gputest.config import load_config

    folder = config.invocation_params.dir
    given = (folder / file_of(arg) for arg in config.known_args_namespace.file_or_dir)
    return load_config(folder, list(filter(os.path.exists, given))).seed_inputs


def _plain_seed(config: pytest.Config, options: shared_options.SharedOptions) -> int:
    if shared_options.SEED in options.given:
        try:
            return parse_seed(options.given[shared_options.SEED])
        except UsageError:
            if shared_options.SEED in options.unclaimed:
                raise
    seed: int | None = getattr(config, "workerinput", {}).get(SEED_FOR_WORKERS)
    if seed is None:
        seed, _ = seed_from_ci(os.environ) or (random_seed(), "")
    return seed


def is_debugging(config: pytest.Config) -> bool:
    return bool(config.getoption("usepdb", False) or config.getoption("trace", False))
