"""How the coalesced product divides a matrix among blocks, by its number of rows."""

from typing import NamedTuple


class Strip(NamedTuple):
    """One block's rows, the super-blocks that it takes at a step, and how many blocks fit an SM."""

    rows: int
    depth: int
    occupancy: int


_HOPPER_MULTIPROCESSORS = 132
#: Wide strips load best. A short matrix needs narrow, deep ones to keep enough loads in flight.
STRIPS = (Strip(8, depth=8, occupancy=4), Strip(16, 1, 8), Strip(32, 1, 8))


def rows_at_once(strip: Strip) -> int:
    return strip.rows * strip.occupancy * _HOPPER_MULTIPROCESSORS


def strip_for(n: int) -> Strip:
    """The narrowest whose blocks all run at once."""
    return next((strip for strip in STRIPS if n <= rows_at_once(strip)), STRIPS[-1])
