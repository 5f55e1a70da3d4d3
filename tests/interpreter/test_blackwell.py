"""What Hopper lacks, against the formats' definitions. No GPU has confirmed these."""

import pytest
import torch

from direct_launch import interpret, kernel_from

FP4 = [0, 0.5, 1, 1.5, 2, 3, 4, 6]


def converted(expression, values, arch="sm_100"):
    x, out = torch.tensor(values), torch.zeros(len(values))
    lines = [f"t = ct.load(x, (0,), ({len(x)},))", f"ct.store(out, (0,), {expression})"]
    interpret(kernel_from(["x", "out"], lines), (1,), x, out, arch=arch)
    return out.tolist()


def test_fp4_rounds_ties_to_even_and_saturates():
    values = [0.25, 0.75, 1.25, 1.75, 2.5, -3.5, 5.0, 100.0]
    there_and_back = "t.astype(ct.float4_e2m1fn).astype(ct.float32)"
    assert converted(there_and_back, values) == [0, 1, 1, 2, 2, -4, 4, 6]


@pytest.mark.parametrize(("mode", "powers"), [("RZ", [0, 1, -2, 127]), ("RP", [0, 2, -1, 127])])
def test_e8m0_holds_powers_of_two(mode, powers):
    there = f"ct.astype(t, ct.float8_e8m0fnu, rounding_mode=RM.{mode})"
    results = converted(f"{there}.astype(ct.float32)", [1.0, 3.0, 0.3, 3e38])
    assert results == [2.0**each for each in powers]


def test_e5m3_has_three_bits_and_no_sign():
    there_and_back = "t.astype(ct.float8_e5m3fnu).astype(ct.float32)"
    values = [1.0625, 1.1875, 2.0**-17, 1e9]
    assert converted(there_and_back, values, "sm_107") == [1, 1.25, 2.0**-17, 114688]


@pytest.mark.parametrize("span", [16, 32])
def test_a_scaled_product_of_packed_fp4(span):
    generator = torch.Generator().manual_seed(0)
    x, y = (torch.randint(256, (512,), generator=generator).byte() for _ in range(2))
    of_x, of_y = torch.randint(124, 130, (2, 1024 // span), generator=generator).byte()
    out = torch.ones(16, 16)

    def unpacked(name, count, dtype, shape):
        loaded = f"ct.load({name}, (0,), ({count},))"
        return f"ct.unpack_from_bytes({loaded}, ct.{dtype}).reshape({shape})"

    lines = [
        f"p = {unpacked('x', 512, 'float4_e2m1fn', (16, 64))}",
        f"q = {unpacked('y', 512, 'float4_e2m1fn', (64, 16))}",
        f"s = {unpacked('of_x', len(of_x), 'float8_e8m0fnu', (16, 64 // span))}",
        f"t = {unpacked('of_y', len(of_y), 'float8_e8m0fnu', (64 // span, 16))}",
        "ct.store(out, (0, 0), ct.mma_scaled(p, s, q, t, ct.load(out, (0, 0), (16, 16))))",
    ]
    kernel = kernel_from(["x", "y", "of_x", "of_y", "out"], lines)
    interpret(kernel, (1,), x, y, of_x, of_y, out, arch="sm_100")

    def values(pairs):
        codes = torch.stack([pairs & 15, pairs >> 4], 1).long()
        return torch.tensor(FP4 + [-each for each in FP4]).double()[codes]

    left = values(x).view(16, 64) * 2 ** (of_x.view(16, -1).repeat_interleave(span, 1) - 127.0)
    right = values(y).view(64, 16) * 2 ** (of_y.view(-1, 16).repeat_interleave(span, 0) - 127.0)
    assert torch.equal(out, (left @ right + 1).float())
