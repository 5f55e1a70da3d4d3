"""Joins the records of shards, and of several architectures, into one with one verdict."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, replace
from datetime import datetime

from gputest.debug import swallow
from gputest.nodeids import file_of, split_id
from gputest.quantities import plural
from gputest.records import failures
from gputest.records.model import (
    Command,
    Problem,
    ProblemKind,
    Record,
    Result,
    TimeSpent,
)
from gputest.records.state import new_run_id
from gputest.records.verdict import decide
from gputest.records.wholeness import Source, whole_runs
from gputest.selection.cases import OF_ITS_OWN_SHARE


def merge(sources: Sequence[Source]) -> Record:
    """Raises `UsageError` if they do not belong together, or if one is missing."""
    runs = whole_runs([each for source in sources for each in _unmerged(source)])
    parts = [source for run in runs for source in run]
    first = parts[0].record
    merged = Record(
        id=new_run_id(),
        command=Command.MERGE,
        started=min(each.record.started for each in parts),
        seed=first.seed,
        seed_source=first.seed_source,
        lane=first.lane,
        arch=list(dict.fromkeys(arch for each in parts for arch in each.record.arch)),
        gpu=any(each.record.gpu for each in parts),
        mode=first.mode,
        about_gpus=any(each.record.about_gpus for each in parts),
        complete=all(each.record.complete for each in parts),
        whole_lane=all(each.record.whole_lane for each in parts),
        options=first.options,
        pytest_args=first.pytest_args,
        repro_args=first.repro_args,
        commit=first.commit,
        compiler=first.compiler,
        toolchains=first.toolchains,
        versions=first.versions,
        environment=first.environment,
        tests=[],
    )
    merged.why_no_gpu = None if merged.gpu else first.why_no_gpu
    for run in runs:
        start = len(merged.tests)
        for source in run:
            _add(merged, source, several_machines=len(runs) > 1)
        merged.tests[start:] = sorted(merged.tests[start:], key=_order_of_collection(merged))
        _leave_out(merged, [source.record for source in run])
    merged.notes += _unequal_scopes(runs) if len(runs) > 1 else ()
    merged.slow = list(dict.fromkeys(merged.slow))
    merged.deselected = {why: len(nodeids) for why, nodeids in merged.left_out.items()}
    merged.duration = max(seconds_between(merged, each) + each.duration for each in merged.parts)
    failures.update(merged.open_failures, merged)
    decide(merged)
    return merged


def seconds_between(merged: Record, part: Record) -> float:
    """From the start of the first part to that of this one."""
    with swallow(ValueError, TypeError):
        times = [datetime.fromisoformat(each.started) for each in (merged, part)]
        return (times[1] - times[0]).total_seconds()
    return 0.0


def _unmerged(source: Source) -> Iterator[Source]:
    """A merged record can be merged again, as when each architecture ran on Slurm."""
    whole = source.record
    if not whole.parts:
        yield source
    for index, part in enumerate(whole.parts):
        workers = {
            name.rpartition("/")[2]: each
            for name, each in whole.workers.items()
            if each.part == index
        }
        tests = [
            replace(each, worker=each.worker and each.worker.rpartition("/")[2])
            for each in whole.tests
            if _part_of(each, whole) == index
        ]
        elsewhere = {why: ids for why, ids in whole.left_out.items() if why not in OF_ITS_OWN_SHARE}
        record = replace(
            part,
            tests=tests,
            workers=workers,
            left_out=elsewhere | part.left_out,
            grids=whole.grids,
            slow=whole.slow,
            sources=whole.sources,
            open_failures=whole.open_failures,
        )
        yield Source(source.name, record)


def _part_of(result: Result, whole: Record) -> int:
    """A lost Slurm task's tests are of no part. They go with the first, and so are not dropped."""
    part = result.part or 0
    return part if 0 <= part < len(whole.parts) else 0


def _add(merged: Record, source: Source, several_machines: bool) -> None:
    record, index = source.record, len(merged.parts)
    machine = "+".join(record.arch) if record.gpu else "no-gpu"
    place = "/".join([*[machine] * several_machines, str(source.shard.index)])
    where = f"Shard {source.shard}" if record.shard else "The run"
    where += f" on {source.machine}" * several_machines
    for result in record.tests:
        arch = record.arch_of(result) if several_machines else None
        worker = result.worker and f"{place}/{result.worker}"
        merged.tests.append(replace(result, part=index, arch=arch, worker=worker))
    for name, entry in record.workers.items():
        merged.workers[f"{place}/{name}"] = replace(entry, part=index)
    merged.problems += [each for each in record.problems if each not in merged.problems]
    if record.exit_code is None:
        killed = f"{where} was killed before it ended, or is still going."
        merged.problems.append(Problem(ProblemKind.WORKER, killed))
    elif record.stop_reason and not merged.stop_reason:
        merged.stop_reason = f"{where}: {record.stop_reason}"
    merged.gpus += record.gpus
    merged.compile.add(record.compile)
    startup = max(merged.time.startup, record.time.startup)
    shares = zip(astuple(merged.time)[1:], astuple(record.time)[1:], strict=True)
    merged.time = TimeSpent(startup, *(round(sum(each), 3) for each in shares))
    merged.skipped_files |= record.skipped_files
    merged.notes += [note for note in record.notes if note not in merged.notes]
    merged.warnings = dict(Counter(merged.warnings) + Counter(record.warnings))
    merged.benchmarks += record.benchmarks
    merged.gpu_rates = merged.gpu_rates or record.gpu_rates
    merged.grids = record.grids | merged.grids
    merged.sources |= record.sources
    for kernel, was_launched in record.kernels.items():
        merged.kernels[kernel] = was_launched or merged.kernels.get(kernel, False)
    merged.slow += record.slow
    failures.add_all(merged.open_failures, record.open_failures)
    own = {why: nodeids for why, nodeids in record.left_out.items() if why in OF_ITS_OWN_SHARE}
    merged.parts.append(as_part(record, own))


def as_part(record: Record, left_out: dict[str, list[str]]) -> Record:
    """Without what the merged record holds."""
    return replace(
        record,
        tests=[],
        workers={},
        left_out=left_out,
        grids={},
        slow=[],
        sources={},
        open_failures={},
        debt=None,
    )


def _order_of_collection(merged: Record) -> Callable[[Result], tuple[int, str, int]]:
    """As near to it as the records tell."""
    files = {file: at for at, file in enumerate(merged.sources)}
    cases = {
        test + case: at for test, grid in merged.grids.items() for at, case in enumerate(grid.cases)
    }
    return lambda result: (
        files.get(file_of(result.nodeid), 0),
        split_id(result.nodeid)[0],
        cases.get(result.nodeid, 0),
    )


def _leave_out(merged: Record, shards: Sequence[Record]) -> None:
    """What this run left out. The tests of a shard that never selected stay so."""
    reasons = {
        nodeid: why
        for shard in shards
        for why, nodeids in shard.left_out.items()
        for nodeid in nodeids
    }
    for shard in shards:
        for own in OF_ITS_OWN_SHARE:
            reasons |= dict.fromkeys(shard.left_out.get(own, ()), str(own))
    ran = {result.nodeid for shard in shards for result in shard.tests}
    for nodeid, why in reasons.items():
        if nodeid not in ran:
            merged.left_out.setdefault(why, []).append(nodeid)


def _unequal_scopes(runs: Sequence[Sequence[Source]]) -> Iterator[str]:
    """Architectures may differ in their cases, but a stray -k or path must not go unseen."""
    scopes = {
        run[0].machine: {name for each in run for name in each.record.cases_in_scope()}
        for run in runs
    }
    everywhere = set().union(*scopes.values())
    for machine, scope in scopes.items():
        if absent := everywhere - scope:
            yield (
                f"The run on {machine} did not select {plural(len(absent), 'case')} that another "
                f"did, such as {min(absent)}. Compare their paths and filters."
            )
