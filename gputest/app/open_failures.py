"""Which earlier failures run on top of a run's sample, and on which inputs."""

from gputest.app.request import Request
from gputest.history.memory import Memory
from gputest.plan import Machine
from gputest.records.failures import SEED_FOR_TASKS, open_in
from gputest.records.findings import OpenFailure, OpenFailures, Way
from gputest.records.model import Mode, Record


def failures_to_add(
    request: Request, machine: Machine, seed_source: str, memory: Memory, given: Record | None
) -> OpenFailures:
    """`given` is the record that `--durations-from` names."""
    is_from_slurm = given is not None and given.seed_source == SEED_FOR_TASKS
    if request.sample_seed is not None and not is_from_slurm:
        return {}
    own = memory.failures if request.shard is None else {}  # Shards must agree.
    return {**own, **(open_in(given) if given else {})}


def nearest_of(failures: OpenFailures, machine: Machine) -> dict[str, OpenFailure]:
    """Each case's latest on a machine like this one, or else its latest."""
    archs, on_gpu = {None, *map(str, machine.archs)}, machine.mode is Mode.GPU

    def nearness(failure: OpenFailure) -> tuple[bool, bool, float]:
        return (failure.way is Way.ON_GPU) == on_gpu, failure.arch in archs, failure.since

    return {name: max(ways, key=nearness) for name, ways in failures.items() if ways}
