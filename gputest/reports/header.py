"""What a run is about to do, and on what."""

from collections import Counter

from gputest.errors import UsageError
from gputest.hardware.architectures import parse_arch
from gputest.quantities import format_duration, format_size, plural
from gputest.records.model import Mode, Record
from gputest.reports.screen import Screen

WHY_LEFT_OUT = {
    "sample": "not in the sample",
    "lane": "in another lane",
    "filter": "filtered out",
    "shard": "in other shards",
    "budget": "over the budget",
    "unchanged": "unchanged",
}


def arch_label(name: str) -> str:
    try:
        return parse_arch(name).label
    except UsageError:
        return name


def sampling_of(record: Record) -> str:
    seeds = " and ".join(map(str, dict.fromkeys(each.seed for each in record.runs)))
    if record.options.stress:
        return f"{plural(record.options.stress, 'round')} from seed {record.seed}"
    if record.options.budget is not None:
        return f"budget {format_duration(record.options.budget)}; inputs from seed {seeds}"
    return f"not sampled; inputs from seed {seeds}" if record.options.no_sample else f"seed {seeds}"


def treatment_of(record: Record) -> str:
    """What becomes of kernels in a run with no GPU."""
    if record.mode is not Mode.INTERPRET:
        return "only compiled"
    return "interpreted on the CPU" if record.options.interpret else "compiled, and interpreted"


def show_header(screen: Screen, record: Record) -> None:
    show_title(screen, record)
    show_machine(screen, record)


def show_machine(screen: Screen, record: Record) -> None:
    if not record.about_gpus:
        return
    for (name, arch, memory), count in Counter(
        (gpu.name, gpu.arch, gpu.memory) for gpu in record.gpus
    ).items():
        several = f"{count} x " if count > 1 else ""
        screen.field("GPU", f"{several}{name}, {arch_label(arch)}, {format_size(memory)}")
    if not record.gpu:
        screen.field("GPU", f"none: {record.why_no_gpu or 'none was found'}", "yellow")
        screen.field("", f"Nothing runs on a GPU. Kernels are {treatment_of(record)}.", "yellow")
        screen.field("Targets", ", ".join(map(arch_label, record.arch)))
    has_triton = "triton" in record.toolchains
    if has_triton:
        screen.field("Compiler", f"triton {record.versions.get('triton', 'of unknown version')}")
    if not has_triton or "cuda.tile" in record.toolchains:
        version = record.versions.get("tileiras", "of unknown version")
        screen.field("Compiler", f"tileiras {version}" if record.compiler else "no tileiras")
        if record.compiler:
            screen.field("", record.compiler)


def show_title(screen: Screen, record: Record) -> None:
    screen.line((f"gputest {record.versions.get('gputest', '')} {record.command}", "bold"))
    if record.options.bundled:
        screen.field("Suite", "gputest's bundled suites")
    source = f" ({record.seed_source})" if record.seed_source else ""
    screen.field("Lane", f"{record.lane}, {sampling_of(record)}{source}")
    if record.parts and not record.options.stress:
        screen.field("Merged", _parts_of(record))
    if record.shard:
        screen.field("Shard", f"{record.shard.index} of {record.shard.count}")
    if record.options.sanitize:
        screen.field("Sanitizer", record.options.sanitize)


def _parts_of(record: Record) -> str:
    runs = Counter(
        (" and ".join(each.arch) if each.gpu else "no GPU", each.seed) for each in record.parts
    )
    return "; ".join(
        f"{plural(count, 'record')} from {where}, seed {seed}"
        for (where, seed), count in runs.items()
    )


def show_selection(screen: Screen, record: Record, workers: int) -> None:
    total = len(record.tests) + sum(record.deselected.values())
    crew = f", on {plural(workers, 'worker')}" if workers else ""
    as_time_allows = "up to " * bool(workers and record.options.budget)
    screen.field("Tests", f"{as_time_allows}{len(record.tests):,} of {total:,}{crew}")
    if record.deselected:
        reasons = (f"{n:,} {WHY_LEFT_OUT.get(why, why)}" for why, n in record.deselected.items())
        screen.field("Left out", ", ".join(reasons))
