"""What a launch can end in, and what it can report. This file needs no NumPy."""

import linecache
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

Block = tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class Site:
    """Where an operation is in the kernel's source. A program has one object for each."""

    #: Files and lines, from the innermost call outward.
    frames: tuple[tuple[str, int], ...]

    @property
    def file(self) -> str:
        return self.frames[0][0] if self.frames else "<unknown>"

    @property
    def line(self) -> int:
        return self.frames[0][1] if self.frames else 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def with_source(self) -> str:
        shown = (
            f"  {file}:{line}\n    {linecache.getline(file, line).strip()}".rstrip()
            for file, line in self.frames
        )
        return "\n".join(shown)


class HazardKind(StrEnum):
    UNDEFINED_PADDING = "undefined_padding"
    UNINITIALIZED = "uninitialized"
    TILE_OUTSIDE = "tile_outside"
    RACE = "race"


class FoundHazard(NamedTuple):
    kind: HazardKind
    site: Site
    block: Block
    what: str


class CannotInterpret(Exception):
    """Its text is the reason. The launch may have written part of its results."""


class KernelFault(RuntimeError):
    """A `RuntimeError`, as torch raises for a fault on a GPU."""

    def __init__(self, what: str, site: Site, block: Block) -> None:
        super().__init__(f"{site}: block {block} {what}\n{site.with_source()}")
        self.site = site
        self._parts = what, site, block

    def __reduce__(self) -> tuple[type, tuple[str, Site, Block]]:
        return type(self), self._parts


class OutsideArray(KernelFault):
    pass


class DeviceAssert(KernelFault):
    pass


class Deadlock(KernelFault):
    pass
