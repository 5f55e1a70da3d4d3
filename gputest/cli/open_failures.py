"""Which earlier failures run on top of a run's sample."""

from gputest.cli.options import Request
from gputest.plan import Machine
from gputest.records.history import NEXT_SEED, Memory
from gputest.records.model import Record


def failures_to_add(
    request: Request, machine: Machine, seed_source: str, memory: Memory, given: Record | None
) -> frozenset[str]:
    """`given` is the record that `--durations-from` names."""
    return frozenset(memory.failures if seed_source == NEXT_SEED else ())
