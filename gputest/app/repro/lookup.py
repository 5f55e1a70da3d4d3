"""Completes a `repro` command line from a record, taking only what cannot do harm."""

import heapq
import os
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gputest.app import targets
from gputest.app.repro.environment import options_not_given, set_variables, with_hidden_values
from gputest.app.repro.expectations import Expected
from gputest.app.repro.kept_values import kept_under
from gputest.app.request import ISOLATIONS, SANITIZER_TOOLS, Request
from gputest.config import START_METHODS, Config
from gputest.errors import UsageError
from gputest.hardware.architectures import parse_arch
from gputest.hardware.devices import detect_devices
from gputest.nodeids import file_of
from gputest.quantities import plural
from gputest.records.model import Command, Outcome, Record, Result
from gputest.records.picks import Autotune
from gputest.records.state import StateFolder, load_record, spare
from gputest.reports.repro import archs_for
from gputest.selection.seeds import parse_seed


@dataclass(frozen=True)
class Carried:
    """What a printed line has beside the options of a run."""

    variables: Mapping[str, str]
    kept: str | None
    failed_on_gpu: bool
    failed_in_interpreter: bool


@dataclass(frozen=True)
class Recalled:
    request: Request
    record: Record | None
    #: The part of it that the request comes from, if the user named the record.
    named_run: Record | None
    notes: list[str]
    expected: Expected


def recall(
    request: Request, record_file: Path | None, carried: Carried, for_diagnosis: bool = False
) -> Recalled:
    typed_request, kept = request, kept_under(carried.kept)
    request = replace(request, pytest_args=with_hidden_values(request.pytest_args, kept))
    config = targets.config_for(request.pytest_args, request.root)
    # A run of the whole suite goes by the working directory, and so leaves its record there.
    of_folder = targets.config_for((), request.root)
    states = [StateFolder(root) for root in dict.fromkeys([config.root, of_folder.root])]
    paths = targets.suite_paths_in(request.pytest_args)
    nodeids = [path for path in paths if "::" in path]
    if record_file is not None:
        record: Record | None = load_record(record_file)
    else:
        record = _find_record(states, nodeids, request.sample_seed)
    run = record and _run_to_repeat(record, nodeids, request)
    kept = kept or kept_under(run.options.kept if run else None)
    notes = set_variables(carried.variables, run, kept)
    if carried.kept and kept is None:
        notes.append("What that run kept, such as its choice of GPUs, is not on this machine.")
    failures, lacking = dict[str, int](), list[str]()
    if record is not None and run is not None:
        if run.options.root == os.path.relpath(of_folder.root):
            config = of_folder
        lacking, given = options_not_given(run, request.pytest_args)
        if lacking and given is not None:
            notes.append(f"Given to pytest as in that run: {shlex.join(lacking)}")
            request, lacking = replace(request, pytest_args=(*request.pytest_args, *given)), []
        elif lacking:
            notes.append(
                f"That run also gave pytest this, which is not applied: {shlex.join(lacking)}"
            )
        if not (nodeids or run.whole_lane or set(run.pytest_args) <= set(request.pytest_args)):
            notes.append(
                f"That run's paths and filters are not applied: {shlex.join(run.pytest_args)}"
            )
        failures = {
            each.nodeid: each.fixture_seed
            for each in _results_like(run, record)
            if each.outcome.went_wrong and (not nodeids or _is_named(each, nodeids))
        }
        if request.sample_seed in (None, run.seed):
            drawn = ((each.nodeid, each.input_seed) for each in _results_like(run, record))
            own_seeds = tuple((nodeid, seed) for nodeid, seed in drawn if seed is not None)
            picked = (each for each in _results_like(run, record) if each.picks)
            picks = tuple(
                (each.nodeid, tuple(str(one.pin) for one in each.picks)) for each in picked
            )
            request = replace(request, input_seeds=own_seeds, picks=picks)
        replays = record_file is not None and not (nodeids or _chooses_anew(request, run))
        archs = _archs_of(record, run, set(failures) if nodeids else set())
        request = _with_options_of(run, request, config, archs, whole_sample=not nodeids)
        if not nodeids:
            notes += _failures_elsewhere(record, run)
        if not nodeids and _chooses_anew(typed_request, run):
            failures = {}
        if replays and (only := tuple(each.nodeid for each in _results_like(run, record))):
            # No seed tells of a shard, a budget, or the failures that ran on top of the sample.
            request = replace(request, only=only, no_sample=True, sample=None)
        typed = {each.nodeid: each.target for each in record.tests if each.target}
        args = [
            _where_it_is(case, typed) if arg in nodeids else arg
            for arg in request.pytest_args
            for case in (_failed_cases_of(arg, record) if arg in nodeids else [arg])
        ]
        request = replace(request, pytest_args=tuple(args))
        paths = targets.suite_paths_in(args)
        nodeids = [path for path in paths if "::" in path]
    if nodeids and nodeids == paths:
        lane = request.lane or (None if request.run_slow else "all")
        # A suite's own sampler would draw anew from the few cases that are named.
        whole = request.sample is None and all(nodeid.endswith("]") for nodeid in nodeids)
        unfiltered = ("-m", "", "-k", "", *request.pytest_args)  # Overrides addopts.
        request = replace(
            request, lane=lane, no_sample=request.no_sample or whole, pytest_args=unfiltered
        )
    seeds = set(failures.values())
    is_one_draw = len(nodeids) == 1 or (nodeids and len(seeds) == 1 and any(seeds))
    if request.fixture_seed is None and is_one_draw:
        request = replace(request, fixture_seed=max(seeds, default=0))
    if for_diagnosis and record_file is None:
        record = _run_with_others(states, nodeids, request.sample_seed)
    named = replace(run, sources=record.sources) if record_file and record and run else None
    on_gpu = carried.failed_on_gpu or bool(failures and run and run.gpu)

    def earlier_runs() -> Iterator[Record]:
        return _runs_that_failed(states, nodeids, request.sample_seed) if not run else iter(())

    interpreted = carried.failed_in_interpreter or any(
        each.interpreted and each.nodeid in failures for each in (record.tests if record else ())
    )
    if request.strict_hazards and not request.interpret and interpreted and detect_devices().gpus:
        request = replace(request, interpret=True)  # Only the interpreter finds hazards.
    expected = Expected(nodeids, failures, on_gpu, interpreted, lacking, earlier_runs)
    return Recalled(replace(request, root=config.root), record, named, notes, expected)


def _chooses_anew(request: Request, run: Record) -> bool:
    choices = request.lane, request.run_slow, request.sample, request.no_sample
    return any(choices) or request.sample_seed not in (None, run.seed)


def _results_like(run: Record, record: Record) -> list[Result]:
    """Those from the same kind of GPU."""
    return [each for each in record.tests if record.run_of(each).arch == run.arch]


def _failures_elsewhere(record: Record, run: Record) -> list[str]:
    failures = (each for each in record.tests if each.outcome.is_bad)
    counts = Counter(" and ".join(record.run_of(each).arch) for each in failures)
    return [
        f"This repeats the run on {' and '.join(run.arch)}. The one on {arch} had "
        f"{plural(count, 'failure')}; give --arch to repeat that."
        for arch, count in counts.items()
        if arch != " and ".join(run.arch)
    ]


def _is_named(result: Result, nodeids: Sequence[str]) -> bool:
    names = (result.nodeid, result.target or result.nodeid)
    asked = [nodeid.removeprefix("./") for nodeid in nodeids]
    return any(name == each or name.startswith(f"{each}[") for name in names for each in asked)


def _run_to_repeat(record: Record, nodeids: Sequence[str], request: Request) -> Record:
    """Of a merged record's parts: one where the case failed, on this kind of GPU if it can be."""
    if not record.parts:
        return record
    archs = {str(arch) for arch in request.arch or [gpu.arch for gpu in detect_devices().gpus]}
    results = [each for each in record.tests if not nodeids or _is_named(each, nodeids)]
    best = max(
        results,
        key=lambda each: (bool(nodeids) and each.outcome.went_wrong, each.arch in archs),
        default=None,
    )
    return record.run_of(best) if best else record.parts[0]


def _run_with_others(
    states: Sequence[StateFolder], nodeids: Sequence[str], seed: int | None
) -> Record | None:
    """The latest in which the case went wrong with this seed, and did not run alone."""
    for _, record in _newest_first(states):
        for result in record.tests if len(record.tests) > 1 else ():
            if (
                result.outcome.went_wrong
                and _is_named(result, nodeids)
                and record.run_of(result).seed == seed
            ):
                return record
    return None


def _runs_that_failed(
    states: Sequence[StateFolder], nodeids: Sequence[str], seed: int | None
) -> Iterator[Record]:
    for _, record in _newest_first(states):
        failures = (each for each in record.tests if each.outcome.went_wrong)
        runs = (record.run_of(each) for each in failures if _is_named(each, nodeids))
        yield from (run for run in runs if run.seed == seed)


def _failed_cases_of(test: str, record: Record) -> list[str]:
    """A failure may have run on top of the sample that the test's name alone would draw."""
    names = (each.target or each.nodeid for each in record.tests if each.outcome.is_bad)
    return [name for name in names if name.startswith(f"{test}[")] or [test]


def _where_it_is(nodeid: str, typed: dict[str, str]) -> str:
    """Its path from the run's folder, if that is a file whose id it can be."""
    file, target = file_of(nodeid), typed.get(nodeid, nodeid)
    is_same = target.endswith(os.sep + nodeid) or nodeid.endswith(os.sep + target)
    inside = not os.path.isabs(target) and os.pardir not in file_of(target).split(os.sep)
    usable = is_same and inside and not target.startswith(("-", "@"))
    return target if usable and not os.path.exists(file) else nodeid


def _newest_first(states: Sequence[StateFolder]) -> Iterator[tuple[Path, Record]]:
    streams = (state.records() for state in states)
    return heapq.merge(*streams, key=lambda each: each[0].name, reverse=True)


def _find_record(
    states: Sequence[StateFolder], nodeids: list[str], seed: int | None
) -> Record | None:
    if seed is not None and nodeids:
        return None  # The printed line carries all that matters.
    if seed is None and not nodeids:
        raise UsageError("Say what to run again: a node id, --sample-seed S, or --run RECORD.")
    found = None
    for file, record in _newest_first(states):
        named = [each.outcome for each in record.tests if _is_named(each, nodeids)]
        has_seed = record.seed == seed and record.command != Command.REPRO
        if has_seed or any(outcome.went_wrong for outcome in named):
            found = file, record
            break
        if any(outcome is not Outcome.NOT_RUN for outcome in named):
            found = found or (file, record)
    if found is not None:
        spare(found[0])
    elif nodeids:
        raise UsageError(
            f"No record in {states[0].path} has {nodeids[0]}. Give --sample-seed S or --run "
            "RECORD, or check the id with `gputest list --lane all`."
        )
    return found[1] if found else None


def _archs_of(record: Record, run: Record, failures: set[str]) -> list[str]:
    failed = [each for each in _results_like(run, record) if each.nodeid in failures]
    if failed and run.gpu:
        return list(dict.fromkeys(arch for each in failed for arch in archs_for(record, each)))
    return run.arch if run.gpu and run.options.arch else run.options.arch


def _with_options_of(
    record: Record, request: Request, config: Config, names: Sequence[str], whole_sample: bool
) -> Request:
    options = record.options
    archs = tuple(map(parse_arch, names))
    if (
        archs
        and not (options.compile_only or options.interpret)
        and (gpus := detect_devices().gpus)
    ):
        archs = tuple(arch for arch in archs if any(gpu.arch == arch for gpu in gpus))
    timeout = options.timeout if (options.timeout or 0) >= 0 else None
    request = replace(
        request,
        sample_seed=parse_seed(record.seed) if request.sample_seed is None else request.sample_seed,
        arch=request.arch or archs,
        timeout=timeout if request.timeout is None else request.timeout,
        error_on_import_skip=request.error_on_import_skip or options.error_on_import_skip,
        bundled=request.bundled or options.bundled,
        compile_only=request.compile_only or (options.compile_only and not request.interpret),
        interpret=request.interpret or (options.interpret and not request.compile_only),
        strict_hazards=request.strict_hazards or options.strict_hazards,
        start_method=request.start_method
        or (options.start_method if options.start_method in START_METHODS else None),
        no_compile_cache=request.no_compile_cache or options.no_compile_cache,
        autotune=request.autotune
        or (options.autotune if options.autotune in list(Autotune) else None),
        sanitize=request.sanitize
        or (options.sanitize if options.sanitize in SANITIZER_TOOLS else None),
    )
    if whole_sample and options.isolate in ISOLATIONS:
        request = replace(request, isolate=request.isolate or options.isolate)
    if whole_sample and not (request.lane or request.run_slow) and record.lane in config.lanes:
        request = replace(request, lane=record.lane)
    if whole_sample and not (request.sample or request.no_sample):
        sample = options.sample if (options.sample or 0) > 0 and not options.no_sample else None
        request = replace(request, sample=sample, no_sample=options.no_sample)
    return request
