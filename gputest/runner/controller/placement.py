"""Which GPUs a worker gets, and when a GPU has room for a test."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gputest.hardware.devices import Gpu
from gputest.hardware.host import available_cores
from gputest.selection.needs import Needs


@dataclass(frozen=True)
class Demand:
    """A test's needs, in terms of this machine. Needs that it cannot tell apart are equal."""

    gpus: frozenset[int]
    count: int = 1
    #: 0 when a worker's usual share is enough.
    memory: int = 0
    exclusive: bool = False
    #: A fresh worker, which collects only these tests' files and runs no others.
    isolated: bool = False
    #: For a retry: that of the worker on which it failed.
    fixture_seed: int | None = None


@dataclass(frozen=True)
class Occupant:
    gpus: tuple[int, ...]
    memory: int = 0
    exclusive: bool = False
    fixture_seed: int = 0


class Placement:
    """A machine with no GPU counts as one with a single, endless one."""

    def __init__(
        self, gpus: Sequence[Gpu], workers: int | None, worker_memory: int, limit: int | None = None
    ) -> None:
        self._gpus = gpus
        self._share = worker_memory
        self._sized_to_memory = workers is None
        self._free = [gpu.free_memory for gpu in gpus] or [1 << 62]
        self._one_process = [gpu.one_process for gpu in gpus] or [False]
        self._isolated = [gpu.isolated for gpu in gpus] or [False]
        self._mig = [gpu.mig for gpu in gpus] or [False]
        self.anywhere = Demand(frozenset(range(len(self._free))))
        self.first_seats: list[tuple[int, ...]] = []
        wanted = workers or available_cores()
        for _ in range(min(wanted, limit or wanted)):
            if seat := self.seat_for(self.anywhere, [Occupant(gpus) for gpus in self.first_seats]):
                self.first_seats.append(seat)

    @property
    def workers(self) -> int:
        return len(self.first_seats)

    def demand_of(self, needs: Needs) -> Demand | None:
        """None when the machine cannot meet them."""
        if not self._gpus:
            return self.anywhere
        gpus = frozenset(index for index, gpu in enumerate(self._gpus) if needs.is_met_by(gpu))
        count = max(1, needs.count)
        if len(gpus) < count:
            return None
        if self.workers == 1:
            return Demand(gpus, count)
        return Demand(gpus, count, needs.memory * (needs.memory > self._share), needs.exclusive)

    def workers_held_by(self, demand: Demand) -> float:
        """An exclusive test keeps every worker that sees its GPUs waiting."""
        if not demand.exclusive:
            return 1.0
        if not all(self._isolated):
            return self.workers
        return max(1.0, self.workers * demand.count / len(self._free))

    def cache_allowance(self, gpus: tuple[int, ...]) -> int:
        neighbours = sum(gpus[0] in seat for seat in self.first_seats)
        if neighbours <= 1:
            return self._free[gpus[0]]
        return min(self._share, self._free[gpus[0]] // neighbours) // 2

    def seat_for(self, demand: Demand, others: Sequence[Occupant]) -> tuple[int, ...] | None:
        """The least crowded GPUs that have room for a new worker with this demand."""
        if any(other.fixture_seed == demand.fixture_seed for other in others):
            return None  # Both would draw the same port.

        def crowding(gpu: int) -> float:
            return (1 + sum(gpu in other.gpus for other in others)) / max(1, self._free[gpu])

        roomy = [gpu for gpu in sorted(demand.gpus) if self._has_room(gpu, demand, others)]
        chosen = sorted(roomy, key=crowding)[: demand.count]
        return tuple(sorted(chosen)) if len(chosen) == demand.count else None

    def may_run(self, gpus: tuple[int, ...], demand: Demand, others: Iterable[Occupant]) -> bool:
        """Whether a worker that is on these GPUs may take on this demand now."""
        if len(gpus) != demand.count or not demand.gpus.issuperset(gpus):
            return False
        if not (demand.memory or demand.exclusive):
            return True
        others = list(others)
        return all(self._has_room(gpu, demand, others) for gpu in gpus)

    def _sees(self, own: tuple[int, ...], gpu: int) -> bool:
        return gpu in own or not (self._isolated[own[0]] or self._mig[gpu])

    def _has_room(self, gpu: int, demand: Demand, others: Sequence[Occupant]) -> bool:
        for other in others:
            if demand.exclusive and self._sees(other.gpus, gpu):
                return False
            if other.exclusive and any(self._sees((gpu,), theirs) for theirs in other.gpus):
                return False
        neighbours = [other for other in others if gpu in other.gpus]
        if not neighbours:
            return True
        if self._one_process[gpu]:
            return False
        claims = [demand.memory, *(each.memory for each in neighbours)]
        if not self._sized_to_memory and not any(claims):
            return True
        return sum(max(claim, self._share) for claim in claims) <= self._free[gpu]
