"""Says where the marked elements of a tensor lie, since the pattern usually names the bug."""

import torch

from gputest.testing.ids import Shape, extents

_COMMON_TILE_SIZES = [1 << power for power in range(4, 15)]


def position(flat_index: int, shape: Shape) -> list[int]:
    coordinates = []
    for extent in reversed(extents(shape)):
        flat_index, coordinate = divmod(flat_index, extent)
        coordinates.append(coordinate)
    return coordinates[::-1]


def count_marked(marked: torch.Tensor) -> int:
    # In pieces, because on a GPU torch counts in a copy that is eight times the size.
    return sum(int(piece.count_nonzero()) for piece in marked.flatten().split(2**26))


def first_marked(marked: torch.Tensor) -> int:
    return int(marked.flatten().view(torch.uint8).argmax())


def describe_region(marked: torch.Tensor, tile: Shape | None = None) -> str:
    """One line about a boolean tensor with at least one true element."""
    if bool(marked.all()):
        return "everywhere"
    spans = [_span(marked, axis) for axis in range(marked.ndim)]
    box = ", ".join(str(low) if low == high else f"{low}:{high + 1}" for low, high in spans)
    tile_sizes = _per_axis(tile, marked.ndim)
    notes = []
    for axis, ((low, high), extent) in enumerate(zip(spans, marked.shape, strict=True)):
        if extent == 1:
            continue
        name = {1: "column", 2: "row"}.get(marked.ndim - axis) if marked.ndim > 1 else None
        if low == high and name:
            notes.append(f"all in {name} {low}")
        if size := _last_tile_size(low, high, extent, tile_sizes[axis]):
            guess = "" if tile_sizes[axis] else f", if tiles are {size} long"
            notes.append(f"all in the last tile of axis {axis}{guess}")
    return "; ".join([f"within [{box}]", *notes])


def _per_axis(tile: Shape | None, ndim: int) -> list[int | None]:
    sizes = () if tile is None else extents(tile)
    return [*[None] * ndim, *sizes][-ndim:]


def _span(marked: torch.Tensor, axis: int) -> tuple[int, int]:
    others = tuple(other for other in range(marked.ndim) if other != axis)
    line = marked.any(dim=others) if others else marked
    return first_marked(line), len(line) - 1 - first_marked(line.flip(0))


def _last_tile_size(low: int, high: int, extent: int, size: int | None) -> int | None:
    """The size of the tiles, if `low` to `high` lies in the last of several."""
    if size is not None:
        return size if 0 < (extent - 1) // size * size <= low else None
    # With no size given, only a ragged end that is wrong from a tile's edge on is evidence.
    for guess in reversed(_COMMON_TILE_SIZES):
        if 0 < low == extent // guess * guess and high == extent - 1:
            return guess
    return None
