"""Loads, stores and atomics on host memory, with the checks that a GPU leaves out."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gputest.interpreter.arrays import Array, array_at
from gputest.interpreter.budget import Budget
from gputest.interpreter.findings import CannotInterpret, HazardKind, OutsideArray, Site
from gputest.interpreter.formats import Data, Format
from gputest.interpreter.hazards import Hazards
from gputest.interpreter.races import Races, Suspects, Touch
from gputest.interpreter.tiles import Shape, Tile, doubt_in

_STEPS_PER_LOAD, _STEPS_PER_STORE, _STEPS_PER_ROUND = 4, 10, 10_000
_STEPS_PER_WATCHED = 30


class Order(NamedTuple):
    """How an access stands toward other blocks."""

    is_atomic: bool = False
    acquires: bool = False
    releases: bool = False


class Access(NamedTuple):
    site: Site
    #: The number of each block along the first axis.
    blocks: Data
    shape: Shape
    form: Format
    #: Each element's address, counted in elements, is the sum of these. The first is the smallest.
    terms: Sequence[Data]
    #: See `Tile.origin`.
    origin: Data
    #: None if every element takes part.
    mask: Data | None
    order: Order

    @property
    def whole_shape(self) -> Shape:
        return len(self.blocks), *self.shape


class _Part(NamedTuple):
    """That of an access which falls in one array."""

    array: Array
    elements: Data
    mask: Data | None


class _Cells:
    """An array's elements as bits. Those of 4 bits lie two to a byte, the first in the low half."""

    def __init__(self, memory: Data, form: Format) -> None:
        self._memory = memory
        self._is_packed = form.bits == 4

    def read(self, elements: Data) -> Data:
        if not self._is_packed:
            return self._memory.take(elements, mode="clip")
        pairs = self._memory.take(elements >> 1, mode="clip")
        return np.where(elements & 1, pairs >> 4, pairs & 15)

    def write(self, elements: Data, bits: Data) -> None:
        if not self._is_packed:
            self._memory[elements] = bits
            return
        for half in (0, 1):
            chosen = elements & 1 == half
            pairs = elements[chosen] >> 1
            others = self._memory[pairs] & (0xF0 >> 4 * half)
            self._memory[pairs] = others | bits[chosen] << 4 * half


class Memory:
    """One launch's view. Values come and go as unsigned integers of their size."""

    def __init__(
        self,
        arrays: Sequence[Array],
        hazards: Hazards,
        budget: Budget,
        races: Races | None,
        suspects: Suspects | None,
    ) -> None:
        self._array_at = functools.cache(lambda address: array_at(address, arrays))
        self._hazards = hazards
        self._budget = budget
        self._races = races
        #: From an earlier try of the same launch.
        self._suspects = suspects
        #: Grows whenever an element changes, which may end another block's wait.
        self.version = 0

    def load(self, access: Access) -> Tile:
        """Elements outside the mask are arbitrary."""
        result = Tile(np.zeros((1,) * len(access.whole_shape), access.form.raw))
        for number, part in enumerate(self._parts(access, "reads")):
            self._budget.spend(_STEPS_PER_LOAD * part.elements.size)
            bits = _Cells(part.array.cells(access.form.raw), access.form).read(part.elements)
            loaded = Tile(bits, self._unwritten(access, part, bits))
            if self._races and part.array in self._races.watched:
                touch, chosen = self._touch(access, part)
                stamps = self._races.stamps_for(touch)
                self._synchronise(touch, access.order, False)
                self._races.read(touch, stamps)
                loaded.doubt = doubt_in(loaded, self._racing(access, touch, chosen))
            if number and part.mask is not None:
                loaded = Tile(np.where(part.mask, bits, result.data), doubt_in(result, loaded))
            result = loaded
        return result

    def store(self, access: Access, bits: Data) -> None:
        for part in self._parts(access, "writes"):
            touch, chosen = self._touch(access, part)
            values, elements = _flat(bits, access.whole_shape, chosen), touch.elements
            self._budget.spend(_STEPS_PER_STORE * len(elements))
            cells = _Cells(part.array.cells(access.form.raw), access.form)
            changed = cells.read(elements) != values
            cells.write(elements, values)
            self._note_written(access, part.array, elements, changed)
            if self._races and part.array in self._races.watched:
                stamps = self._races.stamps_for(touch)
                if touch.is_atomic:
                    self._races.updated(touch, stamps, changed)
                else:
                    self._races.stored(touch, stamps, changed, cells.read(elements) != values)
                self._synchronise(touch, access.order, True)

    def update(
        self,
        access: Access,
        step: Callable[..., Data],
        operands: Sequence[Data],
        ignores_old: bool = False,
        succeeds: Callable[..., Data] | None = None,
    ) -> Tile:
        """Replaces each element with `step(old, *operands)`, block after block. Returns the old."""
        shape = access.whole_shape
        result = Tile(np.zeros(shape, access.form.raw))
        for part in self._parts(access, "updates"):
            touch, chosen = self._touch(access, part)
            values = [_flat(each, shape, chosen) for each in operands]
            cells, elements = part.array.cells(access.form.raw), touch.elements
            first = _Cells(cells, access.form).read(part.elements)
            unwritten = Tile(first, self._unwritten(access, part, first))
            if not ignores_old:
                self._hazards.decides(unwritten.doubt, access.blocks, "what is stored", access.site)
            old, changed = np.empty(len(elements), cells.dtype), np.empty(len(elements), bool)
            for turn in self._turns(elements):
                old[turn] = cells[elements[turn]]
                new = cells[elements[turn]] = step(old[turn], *(each[turn] for each in values))
                changed[turn] = new != old[turn]
            self._note_written(access, part.array, elements, changed)
            result.data.reshape(-1)[slice(None) if chosen is None else chosen] = old
            result.doubt = doubt_in(result, unwritten)
            if self._races and part.array in self._races.watched:
                stamps = self._races.stamps_for(touch)
                self._synchronise(touch, access.order, succeeds(old, *values) if succeeds else True)
                if touch.is_atomic:
                    self._races.updated(touch, stamps, changed)
                else:  # It is atomic only within its block.
                    self._races.read(touch, stamps)
                    self._races.stored(touch, stamps, changed, np.zeros_like(changed))
                result.doubt = doubt_in(result, self._racing(access, touch, chosen))
        return result

    def _turns(self, elements: Data) -> Iterator[Data]:
        """Sets of positions, each with no element twice. An element's turns come in order."""
        self._budget.spend(100 * len(elements))
        order = np.argsort(elements, kind="stable")
        starts = np.flatnonzero(np.diff(elements[order], prepend=-1))
        ends = np.append(starts[1:], len(elements))
        while len(starts):
            self._budget.spend(_STEPS_PER_ROUND)
            yield order[starts]
            starts = starts + 1
            starts, ends = starts[starts < ends], ends[starts < ends]

    def _parts(self, access: Access, verb: str) -> Iterator[_Part]:
        origin, mask = access.origin, access.mask
        if mask is not None and not mask.any():
            return
        if origin.size == 1:
            yield self._part(access, verb, int(origin.flat[0]), mask)
            return
        shape = np.broadcast_shapes(origin.shape, () if mask is None else mask.shape)
        origins = np.unique(_flat(origin, shape, _positions(mask, shape)))
        for address in origins.tolist():
            own = origin == address
            yield self._part(access, verb, address, own if mask is None else own & mask)

    def _part(self, access: Access, verb: str, origin: int, mask: Data | None) -> _Part:
        bits, (first, *others) = access.form.bits, access.terms
        if (array := self._array_at(origin)) is None:
            raise CannotInterpret(f"{access.site} {verb} memory that is not a torch tensor's")
        if array.start * 8 % bits:
            raise CannotInterpret(f"{access.site} {verb} an array that is not aligned")
        terms = [first - array.start * 8 // bits, *others]
        elements, count = functools.reduce(np.add, terms), (array.end - array.start) * 8 // bits
        if sum(each.min() for each in terms) < 0 or sum(each.max() for each in terms) >= count:
            outside = elements.view(np.uint64) >= count
            if (outside := outside if mask is None else outside & mask).any():
                element = np.broadcast_to(elements, outside.shape)[outside][0]
                what = f"{verb} element {element:,} of an array that spans {count:,}"
                block = self._hazards.first_block(outside, access.blocks)
                raise OutsideArray(what, access.site, block)
        return _Part(array, elements, mask)

    def _touch(self, access: Access, part: _Part) -> tuple[Touch, Data | None]:
        """Also the positions of the elements that take part, if not all do."""
        shape, blocks = access.whole_shape, access.blocks
        chosen = _positions(part.mask, shape)
        elements = _flat(part.elements, shape, chosen)
        if self._races and part.array in self._races.watched:
            self._budget.spend(_STEPS_PER_WATCHED * len(elements))
            blocks = _flat(blocks.reshape(-1, *[1] * len(access.shape)), shape, chosen)
        facts = access.site, part.array, access.form.bits
        return Touch(*facts, elements, blocks, access.order.is_atomic), chosen

    def _synchronise(self, touch: Touch, order: Order, wrote: Data | bool) -> None:
        if self._races and (order.acquires or order.releases):
            addresses = touch.array.start + touch.elements * touch.bits // 8
            releases = order.releases and wrote
            self._races.ordering.synchronise(addresses, touch.blocks, order.acquires, releases)

    def _racing(self, access: Access, touch: Touch, chosen: Data | None) -> Tile | None:
        if not (self._races and self._suspects and access.site in self._suspects.by_site):
            return None
        marked = np.zeros(access.whole_shape, bool)
        racing = self._suspects.among(access.site, self._races.keys_for(touch))
        marked.reshape(-1)[slice(None) if chosen is None else chosen] = racing
        subject = self._suspects.by_site[access.site][0]
        return Tile(marked, self._hazards.doubt(marked, HazardKind.RACE, access.site, subject))

    def _unwritten(self, access: Access, part: _Part, bits: Data) -> Data | None:
        if (written := part.array.written_cells(access.form.raw)) is None:
            return None
        # New memory is zero. Anything else was written, though perhaps where we could not see.
        marked = (_Cells(written, access.form).read(part.elements) | bits) == 0
        marked = marked if part.mask is None else marked & part.mask
        return self._hazards.doubt(marked, HazardKind.UNINITIALIZED, access.site)

    def _note_written(self, access: Access, array: Array, elements: Data, changed: Data) -> None:
        self.version += bool(changed.any())
        if (written := array.written_cells(access.form.raw)) is not None:
            ones = (1 << access.form.bits) - 1
            _Cells(written, access.form).write(
                elements, np.broadcast_to(access.form.raw.type(ones), elements.shape)
            )


def _positions(mask: Data | None, shape: Shape) -> Data | None:
    return None if mask is None else np.flatnonzero(np.broadcast_to(mask, shape))


def _flat(data: Data, shape: Shape, chosen: Data | None) -> Data:
    flat = (data if data.shape == shape else np.broadcast_to(data, shape)).reshape(-1)
    return flat if chosen is None else flat[chosen]
