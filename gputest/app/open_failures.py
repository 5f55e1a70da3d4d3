"""Which earlier failures run on top of a run's sample."""

from gputest.app.request import Request
from gputest.history.memory import Memory
from gputest.plan import Machine
from gputest.records.failures import SEED_FOR_TASKS, open_in
from gputest.records.model import Record


def failures_to_add(
    request: Request, machine: Machine, seed_source: str, memory: Memory, given: Record | None
) -> frozenset[str]:
    """`given` is the record that `--durations-from` names."""
    is_from_slurm = given is not None and given.seed_source == SEED_FOR_TASKS
    if request.sample_seed is not None and not is_from_slurm:
        return frozenset()
    own = memory.failures if request.shard is None else {}  # Shards must agree.
    return frozenset({*own, *(open_in(given) if given else ())})
