"""The host memory that a launch may touch."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gputest.interpreter.formats import Data


@dataclass(eq=False)
class Allocation:
    address: int
    size: int
    #: One byte for each of its own: 0 if nothing has written there. None if all is written.
    written: Data | None = None


class Array(NamedTuple):
    """From the first byte of its first element to just past its last."""

    allocation: Allocation
    start: int
    end: int

    def overlaps(self, other: "Array") -> bool:
        return self.start < other.end and other.start < self.end

    def cells(self, raw: np.dtype[np.generic]) -> Data:
        count = (self.end - self.start) // raw.itemsize
        memory = (ctypes.c_char * (self.end - self.start)).from_address(self.start)
        return np.frombuffer(memoryview(memory), raw, count)

    def written_cells(self, raw: np.dtype[np.generic]) -> Data | None:
        if (written := self.allocation.written) is None:
            return None
        first = self.start - self.allocation.address
        size = (self.end - self.start) // raw.itemsize * raw.itemsize
        return written[first : first + size].view(raw)


def whole(allocation: Allocation) -> Array:
    return Array(allocation, allocation.address, allocation.address + allocation.size)


def allocate(content: Data, is_written: bool = True) -> Array:
    """The caller keeps `content` alive."""
    written = None if is_written else np.zeros(content.nbytes, np.uint8)
    return whole(Allocation(content.ctypes.data, content.nbytes, written))


def array_at(address: int, arrays: Sequence[Array]) -> Array | None:
    """The widest that starts there, or else the widest that holds the address."""
    found = [each for each in arrays if each.start == address]
    found = found or [each for each in arrays if each.start < address < each.end]
    return max(found, key=lambda each: each.end - each.start, default=None)
