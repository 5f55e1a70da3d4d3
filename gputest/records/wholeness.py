"""Checks that records belong together, and that none is missing."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gputest.errors import UsageError
from gputest.quantities import plural
from gputest.records.model import Record
from gputest.selection.cases import OF_ITS_OWN_SHARE
from gputest.selection.shards import Shard, digest_of

_WHOLE = Shard(1, 1)


@dataclass(frozen=True)
class Source:
    #: Its file, as the user gave it.
    name: str
    record: Record

    @property
    def shard(self) -> Shard:
        return self.record.shard or _WHOLE

    @property
    def machine(self) -> str:
        archs = " and ".join(self.record.arch)
        return archs if self.record.gpu else f"no GPU (for {archs})"


def whole_runs(sources: Sequence[Source]) -> list[list[Source]]:
    """The shards in order, for each kind of machine. Raises `UsageError` if they are not whole."""
    _agree(sources, "commit", lambda each: each.commit or "unknown", "Merge runs of one commit.")
    _agree(sources, "lane", lambda each: each.lane, "Merge runs of one selection.")
    _check_files(sources)
    by_machine = defaultdict(list)
    for source in sorted(sources, key=lambda each: (each.machine, each.shard.index)):
        by_machine[source.machine].append(source)
    runs = list(by_machine.values())
    for shards in runs:
        _check_run(shards, [each for each in sources if each.machine != shards[0].machine])
    return runs


def _agree(
    sources: Sequence[Source], what: str, of: Callable[[Record], object], advice: str
) -> None:
    for other in sources:
        first, second = of(sources[0].record), of(other.record)
        if first != second:
            raise UsageError(
                f"These records differ in their {what}: {sources[0].name} has {first}, "
                f"and {other.name} has {second}. {advice}"
            )


def _check_files(sources: Sequence[Source]) -> None:
    """Equal commits say nothing of edits that were not committed."""
    first_seen: dict[str, Source] = {}
    for source in sources:
        for file, digest in source.record.sources.items():
            other = first_seen.setdefault(file, source)
            if other.record.sources[file] != digest:
                raise UsageError(
                    f"{other.name} and {source.name} ran different versions of {file}. "
                    "Merge runs of one unchanged checkout."
                )


def _check_run(shards: list[Source], others: Sequence[Source]) -> None:
    machine, count = shards[0].machine, shards[0].shard.count
    _agree(shards, "seed", lambda each: each.seed, "Give every shard the same --sample-seed.")
    advice = "Give every shard the same options."
    _agree(shards, "number of shards", lambda each: (each.shard or _WHOLE).count, advice)
    _agree(shards, "sanitizer", lambda each: each.options.sanitize or "none", advice)
    _agree(shards, "mode", lambda each: each.mode + " only" * each.options.interpret, advice)
    _agree(shards, "budget", lambda each: each.options.budget or "none", advice)
    for first, second in itertools.pairwise(shards):
        if first.shard == second.shard:
            what = f"shard {first.shard}" if first.record.shard else "the whole run"
            raise UsageError(
                f"{first.name} and {second.name} are both {what} on {machine}, "
                "so it would count twice. Leave one out."
            )
    held = {each.shard.index for each in shards}
    if len(held) < count:
        absent = (index for index in range(1, count + 1) if index not in held)
        _refuse_missing(Shard(next(absent), count), count - len(held), shards[0], others)
    if not held <= set(range(1, count + 1)):
        raise UsageError(f"{shards[-1].name} is shard {shards[-1].shard}, which cannot be.")
    _check_tests(shards)


def _refuse_missing(shard: Shard, missing: int, sibling: Source, others: Sequence[Source]) -> None:
    for other in others:
        theirs = [each for each in others if each.machine == other.machine]
        if other.shard == shard and len(theirs) < shard.count:
            raise UsageError(
                f"These shards ran on mixed architectures: {sibling.name} on {sibling.machine}, "
                f"and {other.name} on {other.machine}. Each architecture draws its own sample. "
                "Run all shards of a run on one kind of GPU; --arch makes sure of it."
            )
    more = f", and {missing - 1:,} more" if missing > 1 else ""
    raise UsageError(
        f"Shard {shard} of the run on {sibling.machine} is missing{more}. "
        "Run it with --report-json, and give that record too."
    )


def _check_tests(shards: list[Source]) -> None:
    """A shard that never got to select says why itself, and fails the merged run."""
    selected = [each for each in shards if each.record.selection is not None]
    _agree(
        selected,
        "selection of tests",
        lambda each: each.selection,
        "Give every shard the same paths and options, and the same libraries.",
    )
    if not selected:
        return
    records = (each.record for each in selected)
    shares = Counter(
        nodeid
        for each in records
        for nodeid in (
            *(test.nodeid for test in each.tests),
            *(one for why in OF_ITS_OWN_SHARE for one in each.left_out.get(why, ())),
        )
    )
    advice = "Give every shard the same --durations-from record, or none."
    if doubled := [nodeid for nodeid, times in shares.items() if times > 1]:
        raise UsageError(
            f"The shards split the selection differently, with {plural(len(doubled), 'test')} "
            f"in more than one, such as {doubled[0]}. {advice}"
        )
    if len(selected) == len(shards) and digest_of(shares) != selected[0].record.selection:
        raise UsageError(f"Some tests of the selection are in none of the shards. {advice}")
