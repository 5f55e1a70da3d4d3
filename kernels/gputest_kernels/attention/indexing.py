"""Which block works on what. The kernels call these on the device, and tests on the host.

`lookahead` is how far past its own position a query may see: 0 when causal, else the number of
keys. As a plain number it lets one binary serve both kinds of attention.
"""

from typing import Any, NamedTuple


class Tiling(NamedTuple):
    """How many queries and keys one step of a kernel takes."""

    queries: int
    keys: int


# The fastest of those tried on Hopper.
FORWARD = Tiling(queries=64, keys=128)
QUERY_GRADIENT = Tiling(queries=128, keys=64)
#: `keys` must be a multiple of `queries`, or `first_query_block` starts too early.
KEY_GRADIENT = Tiling(queries=64, keys=64)
#: Rows for each block of the kernel that sums partial gradients.
ROWS = 32
#: How many heads the key gradient works on at once. The queries of more would not stay in L2.
KEY_HEADS_AT_ONCE = 16
#: With fewer blocks than this, causal or not, the last ones would leave much of a Hopper idle.
_ENOUGH_KEY_BLOCKS = {True: 512, False: 2048}

# What NVIDIA's own tuning gives its causal attention kernel on a B200, and on an RTX PRO 6000, by
# major compute capability. Neither has been measured with this kernel.
BLACKWELL_FORWARD = {10: Tiling(queries=128, keys=128), 12: Tiling(queries=64, keys=64)}


def forward_tiling(capability: tuple[int, int]) -> Tiling:
    return BLACKWELL_FORWARD.get(capability[0], FORWARD)


def lookahead_of(causal: bool, keys: int) -> int:
    return 0 if causal else keys


def count_blocks(length: int, tile: int) -> int:
    return (length + tile - 1) // tile


def grid_size(batch: int, heads: int, length: int, tile: int) -> int:
    """Grids have one axis, because the other two end at 65,535."""
    return batch * heads * count_blocks(length, tile)


def locate(block_id: int, heads: int, length: int, tile: int) -> tuple[int, int, int]:
    """The batch entry, head and run of rows that a block owns."""
    blocks = count_blocks(length, tile)
    sequence = block_id // blocks
    return sequence // heads, sequence % heads, block_id % blocks


def locate_side_by_side(
    block_id: int, batch: int, heads: int, length: int, tile: int, width: int
) -> tuple[int, int, int]:
    """The same, when `width` heads go at once: all their first blocks, then all their second.

    Under a mask, blocks differ in length. This order leaves only short ones for the tail.
    """
    blocks = count_blocks(length, tile)
    # Counted from the end, so that the heads that are left over go first.
    backwards = batch * heads * blocks - 1 - block_id
    first = backwards // (width * blocks) * width
    within, together = backwards - first * blocks, min(width, batch * heads - first)
    sequence = first + within % together
    return sequence // heads, sequence % heads, blocks - 1 - within // together


def locate_last_first(
    block_id: int, batch: int, heads: int, length: int, tile: int, width: int
) -> tuple[int, int, int]:
    """For queries, of which the late ones see the most keys."""
    entry, head, block = locate_side_by_side(block_id, batch, heads, length, tile, width)
    return entry, head, count_blocks(length, tile) - 1 - block


def needs_partials(batch: int, heads: int, key_heads: int, keys: int, causal: bool) -> bool:
    """Whether each query head has its own block for a run of keys. Else one takes their group."""
    blocks = grid_size(batch, key_heads, keys, KEY_GRADIENT.keys)
    return heads > key_heads and blocks < _ENOUGH_KEY_BLOCKS[bool(causal)]


def key_head_of(query_head: int, group: int) -> int:
    return query_head // group


def query_head_of(key_head: int, member: int, group: int) -> int:
    return key_head * group + member


def is_visible(query: Any, key: Any, keys: int, lookahead: int) -> Any:
    """Takes positions as numbers, tiles or tensors."""
    return (key < keys) & (key <= query + lookahead)


def key_blocks_seen(
    query_block: int, queries: int, keys: int, lookahead: int, tile_q: int, tile_k: int
) -> int:
    """Key blocks from this number on are wholly masked."""
    query_end = min(queries, (query_block + 1) * tile_q)
    return count_blocks(min(keys, query_end + lookahead), tile_k)


def first_query_block(key_block: int, lookahead: int, tile_q: int, tile_k: int) -> int:
    """Query blocks before this one are wholly masked. It may lie past the last."""
    return max(0, key_block * tile_k - lookahead) // tile_q


def needs_mask(
    query_block: int, key_block: int, keys: int, lookahead: int, tile_q: int, tile_k: int
) -> bool:
    """Whether the block's last key is hidden from its first query."""
    return (key_block + 1) * tile_k > min(keys, query_block * tile_q + lookahead + 1)
