"""Each hazard is reported at its line, and its near misses are not."""

import textwrap

import pytest
import torch

from direct_launch import interpret, kernel_from, unwritten

HERE = "  # here"
LANES = "ct.arange(16, dtype=ct.int32)"
RELAXED = "memory_order=ct.MemoryOrder.RELAXED"


def check(kind, body, blocks, **arrays):
    """The line that is marked has the only hazard. With no mark there is none."""
    lines = textwrap.dedent(body).strip().splitlines()
    effects = interpret(kernel_from(arrays, lines), (blocks,), *arrays.values())
    assert effects.fault is None
    marked = [(kind, number) for number, line in enumerate(lines, 3) if line.endswith(HERE)]
    assert [(each.kind, each.site.line) for each in effects.hazards] == marked


def zeros(count):
    return torch.zeros(count, dtype=torch.int32)


PADDING = {
    "summed": "ct.store(out, (0,), ct.sum(t))",
    "stored": "ct.store(out, (0,), t)",
    "a branch": "if ct.max(t) > 0:\n    ct.store(out, (0,), 1.0)",
    "an address": "ct.scatter(out, t.astype(ct.int32), 1.0)",
    "times zero, which a NaN survives": f"ct.store(out, (0,), t * ({LANES} < 10))",
    "scanned backward": "ct.store(x, (0,), ct.cumsum(t, 0, reverse=True))",
    "in a product": "m = t.reshape((4, 4))\nct.store(x, (0,), (m @ m).reshape((16,)))",
}
HARMLESS_PADDING = {
    "cut off by the store": "ct.store(x, (0,), ct.exp(t) + 1)",
    "masked before the sum": f"ct.store(out, (0,), ct.sum(ct.where({LANES} < 10, t, 0)))",
    "masked in the scatter": f"ct.scatter(out, {LANES}, t, mask={LANES} < 10)",
    "scanned forward": "ct.store(x, (0,), ct.cumsum(t, 0))",
    "left behind": "ct.store(out, (0,), ct.extract(t, (0,), (8,)))",
    "under an integer mask": f"ct.store(out, (0,), (t.astype(ct.int32) & -({LANES} < 10)"
    ".astype(ct.int32)).astype(ct.float32))",
}


@pytest.mark.parametrize("name", [*PADDING, *HARMLESS_PADDING])
def test_undefined_padding(name):
    body = f"t = ct.load(x, (0,), (16,)){HERE * (name in PADDING)}\n"
    body += (PADDING | HARMLESS_PADDING)[name]
    check("undefined_padding", body, 1, x=torch.ones(10), out=torch.zeros(16))


def test_padding_with_a_value_is_no_hazard():
    body = "ct.store(out, (0,), ct.sum(ct.load(x, (0,), (16,), padding_mode=PM.ZERO)))"
    check("undefined_padding", body, 1, x=torch.ones(10), out=torch.zeros(1))


@pytest.mark.parametrize("dtype", [torch.int16, torch.float32, torch.bool])
@pytest.mark.parametrize(
    "body",
    [
        f"ct.store(out, (0,), ct.load(scratch, (0,), (16,))){HERE}",
        f"""
        ct.store(scratch, (0,), ct.zeros((8,), scratch.dtype))
        ct.store(out, (0,), ct.load(scratch, (0,), (16,))){HERE}
        """,
        """
        ct.store(scratch, (0,), ct.zeros((16,), scratch.dtype))
        ct.store(out, (0,), ct.load(scratch, (0,), (16,)))
        """,
        f"""
        ct.store(scratch, (0,), ct.zeros((8,), scratch.dtype))
        ct.scatter(out, {LANES}, ct.load(scratch, (0,), (16,)), mask={LANES} < 8)
        """,
    ],
    ids=["never written", "half written", "written with zeros", "the other half unused"],
)
def test_uninitialized(body, dtype):
    arrays = {"scratch": unwritten(16, dtype=dtype), "out": torch.zeros(16, dtype=dtype)}
    check("uninitialized", body, 1, **arrays)


@pytest.mark.parametrize(
    "line", [f"ct.atomic_add(out, 0, 1.0){HERE}", "ct.atomic_xchg(out, 0, 1.0)"]
)
def test_an_atomic_on_unwritten_memory(line):
    check("uninitialized", line, 2, out=unwritten(1))


@pytest.mark.parametrize("blocks", [3, 4])
@pytest.mark.parametrize(
    "line",
    [
        "ct.store(x, (ct.bid(0),), ct.zeros((16,), x.dtype))",
        "ct.store(out, (ct.bid(0),), ct.load(x, (ct.bid(0),), (16,), padding_mode=PM.ZERO))",
    ],
)
def test_tile_outside(line, blocks):
    check("tile_outside", line + HERE * (blocks == 4), blocks, x=zeros(33), out=zeros(64))


RACES = {
    "two writers": f"ct.store(x, (0,), ct.bid(0) + 1){HERE}",
    "a sum without atomics": f"ct.store(x, (0,), ct.load(x, (0,), ()) + 1){HERE}",
    "a neighbour's result": f"""
        ct.store(x, (ct.bid(0),), ct.bid(0) + 1)
        theirs = ct.load(x, ((ct.bid(0) + 1) % 4,), ()){HERE}
        ct.store(out, (ct.bid(0),), theirs)
    """,
    "a shift in place": f"""
        theirs = ct.load(x, (ct.bid(0) + 1,), ()){HERE}
        ct.store(x, (ct.bid(0),), theirs + 1)
    """,
    "a plain read of a counter": f"""
        ct.atomic_add(x, 0, 1, {RELAXED})
        seen = ct.load(x, (0,), ()){HERE}
        ct.store(out, (ct.bid(0),), seen)
    """,
}
NO_RACES = {
    "the same value": "ct.store(x, (0,), 7)",
    "the same value, read back": """
        ct.store(x, (0,), 7)
        ct.store(out, (ct.bid(0),), ct.load(x, (0,), ()))
    """,
    "atomics": "ct.store(out, (ct.bid(0),), ct.atomic_add(x, 0, 1))",
    "in place": "ct.store(x, (ct.bid(0),), ct.load(x, (ct.bid(0),), (2,)) + 1)",
    "interleaved": "ct.scatter(x, ct.arange(2, dtype=ct.int32) * 4 + ct.bid(0), ct.bid(0))",
    "a neighbour's element that is read and not used": """
        pair = ct.gather(x, ct.arange(2, dtype=ct.int32) + ct.bid(0))
        ct.store(x, (ct.bid(0),), ct.extract(pair, (0,), (1,)) + 1)
    """,
}


@pytest.mark.parametrize("name", [*RACES, *NO_RACES])
def test_race(name):
    check("race", (RACES | NO_RACES)[name], 4, x=zeros(8), out=zeros(4))


def ordering(is_sound):
    return ("memory_order=ct.MemoryOrder.ACQ_REL", "") if is_sound else (RELAXED, HERE)


@pytest.mark.parametrize("is_sound", [True, False], ids=["sound", "relaxed"])
class TestBlocksThatWaitForEachOther:
    def test_a_lock(self, is_sound):
        (order, mark), total = ordering(is_sound), zeros(1)
        body = f"""
            while ct.atomic_cas(lock, 0, 0, 1, {order}) == 1:
                pass
            ct.store(total, (0,), ct.load(total, (0,), ()) + ct.bid(0)){mark}
            ct.atomic_xchg(lock, 0, 0, {order})
        """
        check("race", body, 20, lock=zeros(1), total=total)
        assert total.item() == sum(range(20))

    @pytest.mark.parametrize("position", ["ct.bid(0)", "11 - ct.bid(0)"])
    def test_a_look_back_scan(self, is_sound, position):
        (order, mark), x, out = ordering(is_sound), torch.arange(96, dtype=torch.int32), zeros(96)
        body = f"""
            block = {position}
            tile = ct.load(x, (block,), (8,))
            ct.store(sums, (block,), ct.sum(tile))
            ct.atomic_xchg(flags, block, 1, {order})
            before, other = 0, block - 1
            while other >= 0:
                state = ct.atomic_add(flags, other, 0, {order})
                if state == 2:
                    before += ct.load(prefixes, (other,), ()){mark}
                    break
                if state == 1:
                    before += ct.load(sums, (other,), ())
                    other -= 1
            ct.store(prefixes, (block,), before + ct.sum(tile))
            ct.atomic_xchg(flags, block, 2, {order})
            ct.store(out, (block,), ct.cumsum(tile) + before)
        """
        scratch = {name: unwritten(12, dtype=torch.int32) for name in ("sums", "prefixes")}
        check("race", body, 12, x=x, flags=zeros(12), out=out, **scratch)
        assert out.tolist() == x.cumsum(0).tolist()

    def test_a_grid_barrier(self, is_sound):
        (order, mark), out = ordering(is_sound), zeros(16)
        body = f"""
            ct.store(parts, (ct.bid(0),), ct.bid(0) + 1)
            ct.atomic_add(arrived, 0, 1, {order})
            while ct.atomic_add(arrived, 0, 0, {order}) < ct.num_blocks(0):
                pass
            every = ct.load(parts, (0,), (16,)){mark}
            ct.store(out, (ct.bid(0),), ct.sum(every))
        """
        check("race", body, 16, parts=unwritten(16, dtype=torch.int32), arrived=zeros(1), out=out)
        assert out.tolist() == [136] * 16

    def test_the_last_block_sums_up(self, is_sound):
        (order, mark), out = ordering(is_sound), zeros(1)
        body = f"""
            ct.store(parts, (ct.bid(0),), ct.bid(0) + 1)
            if ct.atomic_add(arrived, 0, 1, {order}) == ct.num_blocks(0) - 1:
                every = ct.load(parts, (0,), (16,)){mark}
                ct.store(out, (0,), ct.sum(every))
        """
        check("race", body, 16, parts=unwritten(16, dtype=torch.int32), arrived=zeros(1), out=out)
        assert out.item() == 136
