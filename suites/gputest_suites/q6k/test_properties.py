"""What holds for every K, N and batch. Nothing here runs a kernel, so none of it needs a GPU."""

import pytest
import torch
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from gputest.testing import captured_launches, filecheck
from gputest_kernels.q6k import BatchedGemv, CoalescedGemv, PlainGemv
from gputest_suites.q6k.reference import BLOCK_BYTES, BLOCK_VALUES
from gputest_suites.q6k.variants import each_variant, shape_for

NAMES = {
    PlainGemv: "plain_q6k_gemv",
    CoalescedGemv: "coalesced_q6k_gemv",
    BatchedGemv: "batched_q6k_gemv",
}
SIZES = {
    "k": st.integers(1, 16).map(lambda blocks: blocks * BLOCK_VALUES),
    "n": st.integers(1, 32000),
    "batch": st.integers(1, 32),
}
REPEATABLE = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)


def build(variant, k, n, batch):
    # Launches are captured, so only the layout is ever read.
    weights = torch.empty(n, k // BLOCK_VALUES * BLOCK_BYTES, dtype=torch.uint8, device="cuda")
    return variant(weights, k, batch) if variant is BatchedGemv else variant(weights, k)


@each_variant
@settings(REPEATABLE, max_examples=40)
@given(**SIZES)
@example(k=4096, n=32000, batch=32)
def test_reports_its_name_and_sizes(variant, k, n, batch):
    with captured_launches():
        gemv = build(variant, k, n, batch)
        out = gemv(torch.ones(shape_for(variant, k, batch), device="cuda"))
    assert gemv.name == NAMES[variant]
    assert (gemv.k, gemv.n, gemv.superblocks_per_row) == (k, n, k // 256)
    assert gemv.batch == (batch if variant is BatchedGemv else 1)
    assert (out.shape, out.dtype) == (shape_for(variant, n, batch), torch.float32)


@each_variant
@settings(REPEATABLE, max_examples=40)
@given(k=st.integers(1, 4096).filter(lambda k: k % BLOCK_VALUES), n=SIZES["n"])
def test_refuses_any_k_that_is_no_multiple_of_256(variant, k, n):
    with pytest.raises(ValueError, match=f"K must be a multiple of 256.*got {k}$"):
        build(variant, k, n, batch=1)


@pytest.mark.use_mlir
@each_variant
@settings(REPEATABLE, max_examples=5)
@given(**SIZES)
@example(k=4096, n=32000, batch=32)
def test_ir_loads_reduces_and_stores_f32(variant, k, n, batch):
    with captured_launches() as launches:
        gemv = build(variant, k, n, batch)
        launches.clear()
        gemv(torch.ones(shape_for(variant, k, batch), dtype=torch.float16, device="cuda"))
    [launch] = launches  # Repacking is not repeated.
    product = [
        "CHECK: load_{{ptr|view}}_tko",
        "CHECK: reduce {{.*}}xf32>",
        "CHECK: store_view_tko {{.*}} : tile<{{[0-9x]+}}xf32>",
    ]
    # With f16, the coalesced kernel has a second product for infinite inputs.
    products = product * (2 if variant is CoalescedGemv else 1)
    checks = [f"CHECK: entry @{NAMES[variant]}(", *products, "CHECK-NOT: store_"]
    filecheck(launch.tile_ir(), "\n".join(checks))
