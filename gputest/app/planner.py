"""Combines the command line, the configuration, the machine and the history into a plan."""

import os
import time
from collections.abc import Mapping
from dataclasses import replace

from gputest.app import shards
from gputest.app.history_update import past_on
from gputest.app.machine import machine_for
from gputest.app.open_failures import failures_to_add, nearest_of
from gputest.app.request import Request
from gputest.app.targets import Targets, find_targets
from gputest.app.variables import variables_for
from gputest.cache.store import default_cache_folder
from gputest.config import Config
from gputest.errors import UsageError
from gputest.hardware.architectures import archs_meant_by
from gputest.history.memory import NEXT_SEED, History
from gputest.history.timings import TimingsFile
from gputest.plan import Machine, Plan, Timeouts
from gputest.records import provenance
from gputest.records.arguments import Hider
from gputest.records.failures import open_in
from gputest.records.model import Command, GpuEntry, Mode, Record
from gputest.records.options import Options
from gputest.records.picks import Autotune, pins_in
from gputest.records.state import StateFolder, new_run_id, starting_now
from gputest.requirements import OLDEST, is_older
from gputest.runner.server.preload import (
    first_sources,
    is_installed,
    libraries_imported_by,
)
from gputest.sanitizer import program as sanitizer
from gputest.selection.budgets import Budget
from gputest.selection.lanes import Lane, find_lane
from gputest.selection.seeds import stable_hash
from gputest.toolchains import registry

_BUNDLED_LIBRARIES = ("numpy", "torch", registry.DEFAULT.library)


def passes_of(plan: Plan) -> list[Plan]:
    if plan.machine.mode is not Mode.COMPILE:
        return [plan]
    return [
        replace(plan, machine=replace(plan.machine, archs=(arch,)), first_pass=not at)
        for at, arch in enumerate(plan.machine.archs)
    ]


def make_plan(
    command: Command, request: Request, config: Config, state: StateFolder, history: History
) -> tuple[Plan, Record, TimingsFile]:
    began = time.monotonic()
    lane = choose_lane(request, config)
    request.check_sampling()
    workers = request.workers_with(config)
    if command == Command.REPRO and request.fixture_seed is not None:
        workers = 1  # Any other would draw other values.
    targets = find_targets(request.pytest_args, config, request.bundled, state.path / "pytest")
    machine = machine_for(request, config, bundled_stand_in=targets.bundled and not request.bundled)
    if request.sanitize is not None:
        sanitizer.check_usable(machine)
    if request.strict_hazards and machine.mode is not Mode.INTERPRET:
        raise UsageError(
            "Only the interpreter finds hazards, and this run would not use it. "
            "Add --interpret, or take out --strict-hazards."
        )
    if targets.bundled:
        _check_cutile(machine, asked_for=request.bundled)
    commit = provenance.current_commit(config.root)
    seed, seed_source = choose_seed(request, lane, history, commit)
    given = shards.record_for_all(request, machine)
    memory = history.read()
    failures = failures_to_add(request, machine, seed_source, memory, given)
    nearest = nearest_of(failures, machine)
    seeds = {name: each.seed for name, each in nearest.items() if each.seed is not None}
    pins = {name: each.pins for name, each in nearest.items() if each.pins}
    start_method = request.start_method or config.start_method
    sources = first_sources(targets.search_paths)
    preload = config.preload
    if preload is None:
        known = _BUNDLED_LIBRARIES if targets.bundled else memory.libraries
        preload = libraries_imported_by(sources, known)
    own_timeout = lane.timeout if request.timeout is None else request.timeout
    run_id = new_run_id()
    timings = TimingsFile(state, on_gpu=machine.mode is Mode.GPU)
    # Even a hash of a value would let it be guessed.
    shown_args = Hider(config.public_options).hide(request.pytest_args)
    choice = (lane, request.no_sample, request.sample, targets.bundled, *shown_args)
    choice += (request.shard.count,) if request.shard else ()
    choice += (machine.mode,) if machine.interprets_only else ()
    choice = (os.path.relpath(".", config.root), *choice)
    whole, narrowed = f"{stable_hash(*choice):x}", f"{stable_hash(*choice, 'changed'):x}"
    uses_cache = config.compile_cache and not request.no_compile_cache
    plan = Plan(
        command=command,
        root=config.root,
        machine=machine,
        lane=lane,
        seed=seed,
        no_sample=request.no_sample or request.budget is not None,
        sample=request.sample,
        earlier_failures=frozenset(failures),
        input_seeds=seeds | dict(request.input_seeds),
        input_seed=request.input_seed,
        autotune=_autotune(request, config, machine),
        tracks=request.changed or request.track_changes,
        lists_kernels=command == Command.AUDIT and not targets.bundled,
        only_changed=request.changed,
        spares_files=request.changed and config.independent_files,
        open_failures=frozenset([*memory.failures, *failures] if request.changed else ()),
        isolate=request.isolate,
        pins=request.pick,
        pins_by_test={name: pins_in(each) for name, each in (pins | dict(request.picks)).items()},
        seed_inputs=config.seed_inputs,
        error_on_import_skip=request.error_on_import_skip or config.error_on_import_skip,
        user_args=targets.user_args,
        added_args=targets.added_args,
        suite_paths=targets.suite_paths,
        list_only=command == Command.LIST,
        workers=workers,
        worker_memory=config.worker_memory,
        variables=variables_for(workers, seed, config.seed_inputs),
        start_method=start_method,
        preload=preload if start_method == "fork" else (),
        timeouts=Timeouts.choose(config.timeout if own_timeout is None else own_timeout, config),
        retries=config.retries if request.retries is None else request.retries,
        log_dir=state.log_dir(run_id),
        cache_dir=default_cache_folder() if uses_cache else None,
        true_positions=command == Command.REPRO or request.sanitize is not None,
        timings=timings.timings,
        workloads=(narrowed, whole) if request.changed else (whole,),
        test_files=sum(file.name != "conftest.py" for file in sources),
        began=began,
        shard=request.shard,
        shard_durations=shards.durations_in(given, machine) if given else {},
        budget=_budget(request, machine, state, given),
        only=request.only,
        sanitize=request.sanitize,
        strict_hazards=request.strict_hazards,
        interpret_budget=config.interpret_budget,
        fixture_seed=request.fixture_seed or 0,
        public_options=config.public_options,
    )
    record = _empty_record(plan, request, targets, own_timeout)
    record.id, record.command, record.seed_source = run_id, command, seed_source
    record.commit, record.pytest_args = commit, shown_args
    record.open_failures = open_in(given) if given else {}
    return plan, record, timings


def choose_lane(request: Request, config: Config) -> Lane:
    if request.run_slow and request.lane not in (None, "all"):
        raise UsageError(f"--run-slow means --lane all. Take out that or --lane {request.lane}.")
    return find_lane(request.lane_name, config.lanes)


def choose_seed(
    request: Request, lane: Lane, history: History, commit: str | None
) -> tuple[int, str]:
    """The seed, and where it is from."""
    if given := request.given_seed:
        return given
    if request.shard is not None:
        return shards.seed_that_all_find(request, commit)
    return history.next_seed(lane.name), NEXT_SEED


def _autotune(request: Request, config: Config, machine: Machine) -> Autotune:
    if machine.mode is not Mode.GPU:
        return Autotune.SAMPLE
    return Autotune(request.autotune or config.autotune)


def _budget(
    request: Request, machine: Machine, state: StateFolder, given: Record | None
) -> Budget | None:
    if request.budget is None:
        return None
    if not request.budget:
        raise UsageError("--budget 0 leaves no time for any test. Give a time, such as 5m.")
    if request.no_sample or request.sample:
        raise UsageError("--budget replaces the sample. Take out --sample and --no-sample.")
    if machine.mode is Mode.COMPILE and len(machine.archs) > 1:
        raise UsageError("A budget is for one pass. With --compile-only, name one --arch.")
    if given is not None:
        return Budget(request.budget, shards.past_in(given, machine))
    return Budget(request.budget, {} if request.shard else past_on(machine, state))


def _check_cutile(machine: Machine, asked_for: bool) -> None:
    why = "" if asked_for else "This folder has no tests, so the bundled suites would run. "
    if missing := [name for name in _BUNDLED_LIBRARIES if not is_installed(name)]:
        raise UsageError(
            f"{why}The bundled suites need {' and '.join(missing)}. "
            "Install gputest with its `cutile` extra."
        )
    if machine.compiler is None:
        raise UsageError(why + registry.DEFAULT.no_compiler)


def _check_versions(versions: Mapping[str, str]) -> None:
    for name, oldest in OLDEST.items():
        if is_older(found := versions.get(name, "0"), oldest):
            here = f"{found} is installed" if name in versions else "it is not installed"
            raise UsageError(
                f"gputest needs {name} {oldest} or newer, and {here}. "
                f"Run `pip install '{name}>={oldest}'`."
            )


def _empty_record(plan: Plan, request: Request, targets: Targets, timeout: float | None) -> Record:
    machine, devices = plan.machine, plan.machine.devices
    _check_versions(versions := versions_of(machine))
    threads = {name: held for name, held in plan.variables.items() if name == provenance.THREADS}
    return Record(
        started=starting_now(),
        seed=plan.seed,
        lane=plan.lane.name,
        arch=list(map(str, machine.archs)),
        gpu=machine.mode is Mode.GPU,
        mode=machine.mode,
        options=Options(
            no_sample=request.no_sample,
            sample=plan.sample,
            timeout=timeout,
            arch=list(map(str, archs_meant_by(request.arch, machine.archs))),
            error_on_import_skip=request.error_on_import_skip,
            bundled=targets.bundled,
            compile_only=request.compile_only,
            interpret=request.interpret,
            strict_hazards=request.strict_hazards,
            budget=request.budget,
            sanitize=request.sanitize,
            max_age=request.max_age,
            start_method=request.start_method if plan.start_method == "fork" else "spawn",
            no_compile_cache=request.no_compile_cache,
            isolate=request.isolate,
            changed=request.changed,
            autotune=_autotune_to_repeat(plan, request),
        ),
        shard=request.shard,
        gpus=[GpuEntry(gpu.name, str(gpu.arch), gpu.total_memory) for gpu in devices.gpus],
        why_no_gpu=devices.why_none or None,
        compiler=machine.compiler.path if machine.compiler else None,
        versions=versions,
        environment=provenance.recorded_environment(os.environ) | threads,
        tests=[],
    )


def _autotune_to_repeat(plan: Plan, request: Request) -> str | None:
    is_unusual = request.autotune or plan.autotune is not Autotune.ONCE
    return str(plan.autotune) if is_unusual and plan.machine.mode is Mode.GPU else None


def versions_of(machine: Machine) -> dict[str, str]:
    more = {
        "driver": machine.devices.driver,
        "cuda": machine.devices.cuda,
        registry.DEFAULT.compiler_name: machine.compiler.version if machine.compiler else None,
    }
    return provenance.library_versions() | {name: held for name, held in more.items() if held}
