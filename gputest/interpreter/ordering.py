"""Which accesses happen before which, through releases and acquires."""

from typing import NamedTuple

import numpy as np

from gputest.interpreter.budget import Budget
from gputest.interpreter.formats import Data

_STEPS_PER_ELEMENT = 200


class _Event(NamedTuple):
    #: For each element: its address, the block that touches it, and that block's epoch.
    addresses: Data
    blocks: Data
    epochs: Data
    acquires: bool
    #: False, or for each element whether it is a release.
    releases: Data | bool


class Ordering:
    """A block's epoch counts its releases. A clock is a set of releases, as an integer's bits.

    Most kernels with atomics never have a conflict, so events are only logged until one asks.
    """

    def __init__(self, blocks: int, budget: Budget) -> None:
        self.epochs = np.zeros(blocks, np.int32)
        self._budget = budget
        self._log: list[_Event] = []
        self._bits: dict[tuple[int, int], int] = {}
        self._of_block: dict[int, int] = {}
        self._of_address: dict[int, int] = {}

    def synchronise(
        self, addresses: Data, blocks: Data, acquires: bool, releases: Data | bool
    ) -> None:
        self._budget.hold(24 * len(addresses) + 500)
        self._log.append(_Event(addresses, blocks, self.epochs[blocks], acquires, releases))
        if releases is not False:
            self.epochs[blocks[np.broadcast_to(releases, blocks.shape)]] += 1

    def is_before(self, block: int, epoch: int, later_block: int) -> bool:
        """Whether what a block did in that epoch comes before what the later block does now."""
        for event in self._log:
            self._apply(event)
        self._log.clear()
        bit = self._bits.get((block, epoch))
        return bit is not None and bool(self._of_block.get(later_block, 0) >> bit & 1)

    def _apply(self, event: _Event) -> None:
        count, clock_bytes = len(event.blocks), len(self._bits) // 8
        self._budget.spend(count * (_STEPS_PER_ELEMENT + clock_bytes // 8))
        releases = np.broadcast_to(event.releases, count)
        starts = np.flatnonzero(np.diff(event.blocks, prepend=-1)).tolist()
        for start, end in zip(starts, [*starts[1:], count], strict=True):
            block, addresses = int(event.blocks[start]), event.addresses[start:end]
            if block not in self._of_block:
                self._budget.hold(len(self._bits) // 8)
            clock = self._of_block.get(block, 0)
            if event.acquires:
                for other in {self._of_address.get(each, 0) for each in addresses.tolist()}:
                    clock |= other
            if released := addresses[releases[start:end]].tolist():
                key = block, int(event.epochs[start])
                clock |= 1 << self._bits.setdefault(key, len(self._bits))
                self._release(released, clock)
            self._of_block[block] = clock

    def _release(self, addresses: list[int], clock: int) -> None:
        joined: dict[int, int] = {}  # The addresses of one tile mostly share a clock.
        known = len(self._of_address)
        for address in addresses:
            before = self._of_address.get(address, 0)
            if before not in joined:
                joined[before] = before | clock
            self._of_address[address] = joined[before]
        self._budget.hold(100 * (len(self._of_address) - known))
