"""Finds two blocks that touch one element with nothing to order them."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from gputest.interpreter.arrays import Allocation, Array
from gputest.interpreter.budget import Budget
from gputest.interpreter.findings import CannotInterpret, HazardKind, Site
from gputest.interpreter.formats import Data
from gputest.interpreter.hazards import Hazards
from gputest.interpreter.ordering import Ordering

#: A stamp is the number of a site, an epoch and a block, in one integer. 0 is no access.
_FIELD = 24
_LOW = (1 << _FIELD) - 1
MOST_BLOCKS = 1 << _FIELD


class Role(Enum):
    READ = auto()
    #: A store of the value that is already there. Its order matters only against a later change.
    KEEP = auto()
    CHANGE = auto()


class Touch(NamedTuple):
    """One access, element by element."""

    site: Site
    array: Array
    bits: int
    #: Counted from the array's start.
    elements: Data
    blocks: Data
    is_atomic: bool


class Suspects:
    """Reads that another block's write races with. One matters only if its value is used.

    That shows when the launch runs again, with those values undefined.
    """

    def __init__(self) -> None:
        #: By the reading site: what it races with, and each element and block as one key.
        self.by_site: dict[Site, tuple[str, list[Data]]] = {}

    def add(self, site: Site, keys: Data, subject: str) -> None:
        self.by_site.setdefault(site, (subject, []))[1].append(keys)

    def among(self, site: Site, keys: Data) -> Data:
        found = self.by_site[site][1]
        if len(found) > 1:
            found[:] = [np.concatenate(found)]
        return np.isin(keys, found[0])


class _Shadow:
    """For each element and kind of access: the latest stamp, and one of another block."""

    def __init__(self, number: int, start: int, count: int, budget: Budget) -> None:
        self.number = number
        self.start = start
        self._count = count
        self._budget = budget
        self.slots: dict[tuple[Role, bool, int], Data] = {}

    def slot(self, role: Role, is_atomic: bool, which: int = 0) -> Data:
        if (role, is_atomic, which) not in self.slots:
            self._budget.hold(8 * self._count)
            self.slots[role, is_atomic, which] = np.zeros(self._count, np.int64)
        return self.slots[role, is_atomic, which]

    def note(self, role: Role, is_atomic: bool, cells: Data, stamps: Data) -> None:
        latest = self.slot(role, is_atomic)
        before = latest[cells]
        latest[cells] = stamps
        after = latest[cells]
        for displaced in (before, stamps):
            if (others := (displaced != 0) & ((displaced ^ after) & _LOW != 0)).any():
                self.slot(role, is_atomic, 1)[cells[others]] = displaced[others]


class Races:
    def __init__(
        self, blocks: int, watched: Sequence[Array], hazards: Hazards, budget: Budget
    ) -> None:
        self.watched = set(watched)
        self.ordering = Ordering(blocks, budget)
        self.suspects = Suspects()
        self._hazards = hazards
        self._budget = budget
        self._sites: dict[Site, int] = {}
        self._shadows: dict[tuple[Allocation, int], _Shadow] = {}

    def _shadow_for(self, touch: Touch) -> tuple[_Shadow, Data]:
        allocation, bits = touch.array.allocation, touch.bits
        if (allocation, bits) not in self._shadows:
            arrays = [each for each in self.watched if each.allocation is allocation]
            start, end = min(each.start for each in arrays), max(each.end for each in arrays)
            count = (end - start) * 8 // bits + 1
            shadow = _Shadow(len(self._shadows), start, count, self._budget)
            self._shadows[allocation, bits] = shadow
        shadow = self._shadows[allocation, bits]
        offset = (touch.array.start - shadow.start) * 8 // bits
        return shadow, touch.elements + offset if offset else touch.elements

    def stamps_for(self, touch: Touch) -> Data:
        """Before the touch's own release, which they must come before."""
        site = self._sites.setdefault(touch.site, len(self._sites) + 1)
        if site >> 15:
            raise CannotInterpret("it has too many loads and stores to look for races")
        epochs = self.ordering.epochs[touch.blocks].astype(np.int64)
        stamps: Data = site << 2 * _FIELD | epochs << _FIELD | touch.blocks
        return stamps

    def keys_for(self, touch: Touch) -> Data:
        shadow, cells = self._shadow_for(touch)
        return _keys(shadow, cells, touch.blocks)

    def read(self, touch: Touch, stamps: Data) -> None:
        shadow, cells = self._shadow_for(touch)
        self._look_back(shadow, cells, stamps, Role.READ, touch.is_atomic)
        shadow.note(Role.READ, touch.is_atomic, cells, stamps)

    def updated(self, touch: Touch, stamps: Data, changed: Data) -> None:
        """By atomics. One that changes nothing is as good as a read."""
        shadow, cells = self._shadow_for(touch)
        for role, chosen in ((Role.CHANGE, changed), (Role.READ, ~changed)):
            if chosen.any():
                self._look_back(shadow, cells[chosen], stamps[chosen], role, True)
                shadow.note(role, True, cells[chosen], stamps[chosen])

    def stored(self, touch: Touch, stamps: Data, changed: Data, lost: Data) -> None:
        """By a plain store. `lost` are the values that another of the same store has replaced."""
        shadow, cells = self._shadow_for(touch)
        every = changed.all()
        changing = (cells, stamps) if every else (cells[changed], stamps[changed])
        self._look_back(shadow, *changing, Role.CHANGE, False)
        writers = shadow.slot(Role.CHANGE, False)
        writers[changing[0]] = changing[1]
        latest = writers[cells]
        if every and (latest == stamps).all():
            return
        shared = (latest != 0) & ((latest ^ stamps) & _LOW != 0)
        if lost.any():
            self._report_overwritten(cells, stamps, lost)
        # Where several blocks store the same value, each may read it back.
        writers[cells[shared]] = 0
        keeping = ~changed | (writers[cells] == 0)
        if keeping.any():
            shadow.note(Role.KEEP, False, cells[keeping], stamps[keeping])

    def _report_overwritten(self, cells: Data, stamps: Data, lost: Data) -> None:
        unique, where = np.unique(cells, return_inverse=True)
        winners = np.zeros(len(unique), np.int64)
        winners[where[~lost]] = stamps[~lost]
        if (beaten := np.flatnonzero(lost & (winners[where] != stamps))).size:
            self._report(int(stamps[beaten[0]]), int(winners[where[beaten[0]]]))

    def _look_back(
        self, shadow: _Shadow, cells: Data, stamps: Data, role: Role, is_atomic: bool
    ) -> None:
        for (earlier_role, was_atomic, _), slot in shadow.slots.items():
            if (is_atomic and was_atomic) or Role.CHANGE not in (role, earlier_role):
                continue
            earlier = slot[cells]
            if not (racing := self._unordered(earlier, stamps)).size:
                continue
            if role is Role.READ:
                self._suspect(shadow, cells[racing], stamps[racing], earlier[racing])
            elif earlier_role is Role.READ:
                self._suspect(shadow, cells[racing], earlier[racing], stamps[racing])
            else:
                self._report(int(stamps[racing[0]]), int(earlier[racing[0]]))

    def _unordered(self, earlier: Data, stamps: Data) -> Data:
        """The positions at which the earlier access is another block's, and need not be earlier."""
        found = np.flatnonzero((earlier != 0) & ((earlier ^ stamps) & _LOW != 0))
        if not found.size:
            return found
        # Each pair of an earlier epoch and a later block is asked about once.
        epochs, which = np.unique(earlier[found] & (1 << 2 * _FIELD) - 1, return_inverse=True)
        pairs, where = np.unique(which << _FIELD | stamps[found] & _LOW, return_inverse=True)
        self._budget.spend(100 * found.size + 1000 * pairs.size)
        befores = zip(epochs[pairs >> _FIELD].tolist(), (pairs & _LOW).tolist(), strict=True)
        is_ordered = [
            self.ordering.is_before(stamp & _LOW, stamp >> _FIELD, block)
            for stamp, block in befores
        ]
        unordered: Data = found[~np.array(is_ordered)[where]]
        return unordered

    def _site_of(self, stamp: int) -> Site:
        return list(self._sites)[(stamp >> 2 * _FIELD) - 1]

    def _suspect(self, shadow: _Shadow, cells: Data, reads: Data, writes: Data) -> None:
        self._budget.hold(8 * len(cells))
        sites = reads >> 2 * _FIELD
        for site in np.unique(sites):
            chosen = sites == site
            read, write = int(reads[chosen][0]), int(writes[chosen][0])
            subject = (
                f"an element that another block writes at {self._site_of(write)} "
                "with nothing to order them"
            )
            keys = _keys(shadow, cells[chosen], reads[chosen] & _LOW)
            self.suspects.add(self._site_of(read), keys, subject)

    def _report(self, stamp: int, other: int) -> None:
        hazards = self._hazards
        what = (
            f"and block {hazards.block_at(other & _LOW)}, at {self._site_of(other)}, "
            "write different values to one element with nothing to order them"
        )
        hazards.report(HazardKind.RACE, self._site_of(stamp), hazards.block_at(stamp & _LOW), what)


def _keys(shadow: _Shadow, cells: Data, blocks: Data) -> Data:
    keys: Data = (shadow.number << 30 | cells) << _FIELD | blocks
    return keys
