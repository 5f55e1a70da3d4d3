"""Collects a launch's hazards, and keeps the sources of its undefined values."""

import numpy as np

from gputest.interpreter.findings import Block, FoundHazard, HazardKind, Site
from gputest.interpreter.formats import Data

_SUBJECTS = {
    HazardKind.UNDEFINED_PADDING: "padding with no defined value",
    HazardKind.UNINITIALIZED: "memory that nothing has written",
}


class Hazards:
    """An undefined value is no hazard until it decides something. It is reported at its load."""

    def __init__(self, grid: Block) -> None:
        self._grid = grid
        self._sources: list[tuple[HazardKind, Site, str]] = []
        self._numbers: dict[tuple[HazardKind, Site], int] = {}
        self.found: dict[tuple[HazardKind, Site], FoundHazard] = {}

    def block_at(self, number: int) -> Block:
        rest, x = divmod(int(number), self._grid[0])
        z, y = divmod(rest, self._grid[1])
        return x, y, z

    def first_block(self, marked: Data, blocks: Data) -> Block:
        """`marked` has the blocks' axis first."""
        return self.block_at(blocks[marked.reshape(len(marked), -1).any(axis=1).argmax()])

    def report(self, kind: HazardKind, site: Site, block: Block, what: str) -> None:
        self.found.setdefault((kind, site), FoundHazard(kind, site, block, what))

    def doubt(self, marked: Data, kind: HazardKind, site: Site, subject: str = "") -> Data | None:
        """For `Tile.doubt`: the marked elements of a load are undefined."""
        if not marked.any():
            return None
        if (kind, site) not in self._numbers:
            self._sources.append((kind, site, subject or _SUBJECTS[kind]))
            self._numbers[kind, site] = len(self._sources)
        return marked * np.uint16(self._numbers[kind, site])

    def decides(self, doubt: Data | None, blocks: Data, what: str, where: Site) -> None:
        if doubt is None:
            return
        for number in np.unique(doubt[doubt != 0]):
            kind, site, subject = self._sources[number - 1]
            if (kind, site) not in self.found:
                block = self.first_block(doubt == number, blocks)
                self.report(kind, site, block, f"loads {subject}, which decides {what} at {where}")
