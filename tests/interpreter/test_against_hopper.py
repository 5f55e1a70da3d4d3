"""What an H200 computed for the generated kernels. compare_with_gpu.py records it."""

from pathlib import Path

import cuda.tile as ct
import numpy as np
import pytest

from differential.catalogue import RECORDED_SEED, families

FAMILIES = families(RECORDED_SEED)
#: cuTile's front end takes these, and its compiler refuses them.
NOT_COMPILED = {
    *(f"ct.astype(x, ct.float16, rounding_mode=RM.{mode}) of bfloat16" for mode in ("RM", "RP")),
    *(f"{sign}_INF padding of float8_e4m3fn" for sign in ("POS", "NEG")),
}
SLOW = {"conversions", "floats", "folds"}


@pytest.fixture(scope="module")
def on_hopper():
    with np.load(Path(__file__).with_name("hopper.npz")) as file:
        parts = np.split(file["content"], np.cumsum(file["sizes"])[:-1])
        return dict(zip(file["names"].tolist(), parts, strict=True))


@pytest.mark.parametrize(
    "family",
    [pytest.param(name, marks=[pytest.mark.slow_tier] * (name in SLOW)) for name in FAMILIES],
)
def test_the_interpreter_is_within_its_bounds(on_hopper, family):
    wrong = []
    for case in FAMILIES[family]:
        if case.name in on_hopper:
            ours = case.interpreted(RECORDED_SEED)
            theirs = on_hopper[case.name].view(ours.dtype)
            wrong += filter(None, [case.disagreement(RECORDED_SEED, theirs, ours)])
        elif case.name not in NOT_COMPILED:  # Or it is new, and must be recorded.
            with pytest.raises(ct.TileError):
                case.interpreted(RECORDED_SEED)
    assert not wrong
