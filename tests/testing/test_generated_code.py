"""Tile IR, machine code and FileCheck, with the real compiler and no GPU."""

import cuda.tile as ct
import pytest
import torch

from gputest.testing import captured_launches, compiled, filecheck, machine_code, tile_ir
from gputest.toolchains.cutile.compiler import Compiler


@ct.kernel
def scale(x, out: ct.IndexedWithInt64, factor, skip: ct.ScalarInt64, tile: ct.Constant[int]):
    ct.store(out, (skip,), ct.load(x, (0,), (tile,)) * factor)


@ct.kernel
def copy_pair(pair: tuple[ct.Array, ct.IndexedWithInt64]):
    ct.store(pair[1], (0,), ct.load(pair[0], (0,), (16,)))


def arguments(x=None, tile=32):
    return torch.empty(64, device="meta") if x is None else x, torch.empty(64), 2.0, 0, tile


def test_ir_follows_arguments_and_annotations():
    directives = """
        CHECK: entry @scale(
        CHECK-SAME: tile<ptr<f32>>, {{%\\w+}}: tile<i32>
        CHECK-SAME: tile<ptr<f32>>, {{%\\w+}}: tile<i64>
        CHECK-SAME: tile<f32>, {{%\\w+}}: tile<i64>)
        CHECK: mulf {{.*}} tile<32xf32>
    """
    filecheck(tile_ir(scale, arguments()), directives)


def test_ir_follows_the_layout():
    assert "strides=[?]" not in tile_ir(scale, arguments())
    assert "strides=[?]" in tile_ir(scale, arguments(torch.empty(128)[::2]))
    aligned, shifted = (tile_ir(scale, arguments(torch.empty(65)[i : i + 64])) for i in (0, 1))
    assert aligned.count("div_by<16>") > shifted.count("div_by<16>")


def test_items_of_a_tuple_have_their_own_annotations():
    ir = tile_ir(copy_pair, [(torch.empty(16), torch.empty(16))])
    filecheck(ir, "CHECK: entry {{.*}} tile<i32>, {{.*}} tile<i64>)")


def test_machine_code_is_for_the_architecture_asked_for():
    hopper, blackwell = (machine_code(scale, arguments(), arch=a) for a in ("sm_90", "blackwell"))
    assert hopper[:4] == blackwell[:4] == b"\x7fELF"
    assert b"sm_90" in hopper and b"sm_100" in blackwell


def test_refusals():
    with pytest.raises(ct.TileTypeError, match="power of"):
        tile_ir(scale, arguments(tile=3))
    with pytest.raises(TypeError, match="cannot take 4 arguments"):
        tile_ir(scale, arguments()[1:])
    with pytest.raises(TypeError, match="Cannot describe a list"):
        tile_ir(scale, arguments([]))


def test_ir_is_skipped_without_a_disassembler(monkeypatch, tmp_path):
    monkeypatch.setattr(compiled, "find_compiler", lambda: Compiler(f"{tmp_path}/tileiras", "13.1"))
    with pytest.raises(pytest.skip.Exception, match=r"needs tileirdisasm.*found 13\.1"):
        tile_ir(scale, arguments())


def test_launches_are_held_back_only_within_the_block():
    real_launch = ct.launch
    with captured_launches() as launches:
        ct.launch(None, (3,), scale, arguments())
    assert ct.launch is real_launch
    assert [(launch.grid, launch.kernel) for launch in launches] == [((3,), scale)]
    assert "entry @scale" in launches[0].tile_ir()


@pytest.mark.parametrize(
    ("text", "directives", "message"),
    [
        ("one\ntwo\n", "CHECK: two\nCHECK: one", "one"),
        ("one\ntwo\n", "CHECK-NOT: two", "two"),
        ("one\n", "CHEK: one", "No check strings"),
        ("", "CHECK-NOT: one", "is empty"),
    ],
)
def test_filecheck_fails(text, directives, message):
    with pytest.raises(AssertionError, match=message):
        filecheck(text, directives)


def test_filecheck_reads_only_its_prefix():
    filecheck("one\n", "SM90: one\nCHECK: two", prefix="SM90")
