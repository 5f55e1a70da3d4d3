"""One value of a kernel, for several blocks at once."""

from collections.abc import Callable, Sequence

import numpy as np

from gputest.interpreter.formats import Data

Shape = tuple[int, ...]


class Tile:
    """The first axis of its arrays runs over the blocks, and the others are the tile's.

    Any axis may have length 1 in place of its own, where the values along it are all the same.
    """

    __slots__ = ("data", "doubt", "origin")

    def __init__(self, data: Data, doubt: Data | None = None, origin: Data | None = None) -> None:
        self.data = data
        #: For each element, 0 or the number of a source in `Hazards` that leaves it undefined.
        self.doubt = doubt
        #: For pointers: the address that each was derived from, which names its array.
        self.origin = origin

    def moved(self, move: Callable[[Data], Data]) -> "Tile":
        doubt = None if self.doubt is None else or_none(move(self.doubt))
        return Tile(move(self.data), doubt, None if self.origin is None else move(self.origin))

    def take(self, lanes: Data) -> "Tile":
        """For some of its blocks."""
        return self.moved(lambda each: each if len(each) == 1 else each[lanes])


def or_none(doubt: Data) -> Data | None:
    return doubt if doubt.any() else None


def doubt_in(*tiles: Tile | None) -> Data | None:
    found = None
    for tile in tiles:
        if tile is not None and tile.doubt is not None:
            found = tile.doubt if found is None else np.maximum(found, tile.doubt)
    return found


def in_full(data: Data, shape: Shape) -> Data:
    """With the tile's own lengths. The blocks' axis stays as it is."""
    return data if data.shape[1:] == shape else np.broadcast_to(data, (len(data), *shape))


def combined(tiles: Sequence[Tile], combine: Callable[[list[Data]], Data]) -> Tile:
    """For an operation that only moves the elements of several tiles."""
    result = Tile(combine([tile.data for tile in tiles]))
    if any(tile.doubt is not None for tile in tiles):
        sure = np.zeros((1,) * tiles[0].data.ndim, np.uint16)
        result.doubt = or_none(combine([sure if t.doubt is None else t.doubt for t in tiles]))
    if origins := [tile.origin for tile in tiles if tile.origin is not None]:
        result.origin = combine(origins)
    return result


def merged(parts: Sequence[tuple[Data, Tile]], count: int) -> Tile:
    """Joins the values of blocks that took different ways. Each part names its blocks' lanes."""
    if all(tile is parts[0][1] for _, tile in parts) and len(parts[0][1].data) == 1:
        return parts[0][1]

    def place(arrays: list[Data]) -> Data:
        shape = np.broadcast_shapes(*(each.shape[1:] for each in arrays))
        whole = np.empty((count, *shape), arrays[0].dtype)
        for (lanes, _), each in zip(parts, arrays, strict=True):
            whole[lanes] = each
        return whole

    return combined([tile for _, tile in parts], place)
