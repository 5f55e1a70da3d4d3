"""The bytecode's container: its header, sections, tables and integers."""

import itertools
import struct

from gputest.interpreter.findings import CannotInterpret

_MAGIC = b"\x7fTileIR\x00"
_MAJOR = 13
#: The minor versions that `op_table` describes.
NEWEST = 5
_HEADER_SIZE = 12
_END, _IS_ALIGNED = 0, 0x80


class Reader:
    def __init__(self, data: bytes, at: int = 0) -> None:
        self._data = data
        self._at = at

    @property
    def is_at_end(self) -> bool:
        return self._at >= len(self._data)

    def byte(self) -> int:
        self._at += 1
        return self._data[self._at - 1]

    def unsigned(self) -> int:
        value = shift = 0
        while (byte := self.byte()) & 0x80:
            value |= (byte & 0x7F) << shift
            shift += 7
        return value | byte << shift

    def signed(self) -> int:
        value = self.unsigned()
        return ~(value >> 1) if value & 1 else value >> 1

    def unsigneds(self) -> list[int]:
        return [self.unsigned() for _ in range(self.unsigned())]

    def take(self, size: int) -> bytes:
        self._at += size
        return self._data[self._at - size : self._at]

    def align(self, size: int) -> None:
        self._at += -self._at % size

    def integers(self, code: str, aligned: bool = False) -> tuple[int, ...]:
        """A count, and then so many of one of `struct`'s types."""
        count, size = self.unsigned(), struct.calcsize(f"<{code}")
        self.align(size if aligned else 1)
        return struct.unpack(f"<{count}{code}", self.take(count * size))

    def table(self, code: str = "I") -> list[bytes]:
        """It runs to the end of the data."""
        if self.is_at_end:
            return []
        starts = self.integers(code, aligned=True)
        content = self._data[self._at :]
        return [content[start:end] for start, end in itertools.pairwise([*starts, len(content)])]


def sections_of(bytecode: bytes) -> tuple[int, dict[int, Reader]]:
    """The minor version, and each section by its number."""
    if not bytecode.startswith(_MAGIC):
        raise CannotInterpret("it is not Tile IR bytecode")
    major, minor = bytecode[len(_MAGIC) : len(_MAGIC) + 2]
    if major != _MAJOR or minor > NEWEST:
        raise CannotInterpret(
            f"its bytecode is of version {major}.{minor}, and gputest knows up to {_MAJOR}.{NEWEST}"
        )
    reader, sections = Reader(bytecode, _HEADER_SIZE), {}
    while (tag := reader.byte()) != _END:
        size = reader.unsigned()
        reader.align(reader.unsigned() if tag & _IS_ALIGNED else 1)
        sections[tag & ~_IS_ALIGNED] = Reader(reader.take(size))
    return minor, sections
