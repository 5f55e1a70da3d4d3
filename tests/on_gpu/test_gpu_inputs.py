"""Inputs on a real GPU, whose generators and casts are its own."""

import pytest

from gputest.hardware.devices import detect_devices
from gputest.hardware.driver_survey import cuda_devices

WITHIN_BOUNDS = """
import math

import torch
from gputest import testing

DTYPES = testing.arithmetic_dtypes + [param.values[0] for param in testing.float8_dtypes]

@pytest.mark.parametrize("low, high", [(-1, 1), (0, 2), (1, math.inf)])
@pytest.mark.parametrize("dtype", DTYPES, ids=testing.dtype_id)
def test_within_bounds(dtype, low, high):
    values = testing.random_tensor(100_000, dtype, low=low, high=high).cpu().tolist()
    assert all(low <= value < high for value in values)
    assert values[0] != 0 or (high == 1 and not dtype.is_signed)
"""


def test_random_tensor_keeps_to_its_bounds(project):
    project.tests(WITHIN_BOUNDS)
    project.run().expect(0, passed=48)


@pytest.mark.parametrize("at_import", ["", "draw()"], ids=["before-cuda-starts", "after"])
def test_a_suites_own_seed_gives_each_test_the_gpus_state_that_it_left(project, at_import):
    project.tests(f"""
        import torch
        def draw(generator=None): return torch.rand(4, device="cuda", generator=generator)
        torch.manual_seed(3)
        {at_import}

        @pytest.fixture(scope="module")
        def wide(): return draw()

        def expect(*drawn):
            generator = torch.Generator("cuda").manual_seed(3)
            {at_import.replace("()", "(generator)")}
            assert all(torch.equal(each, draw(generator)) for each in drawn)

        @pytest.mark.parametrize("i", range(2))
        def test_plain(i): expect(draw())
        @pytest.mark.parametrize("i", range(2))
        def test_after_a_fixture(wide, i): expect(wide, draw())
    """)
    project.run("-n", "1").expect(0, passed=4)


def test_the_driver_and_nvml_describe_the_same_gpu(project):
    ours, theirs = cuda_devices(project.env)[0], detect_devices().gpus[0]
    assert (ours.name, ours.uuid, ours.capability) == (theirs.name, theirs.uuid, theirs.arch.number)
    assert ours.memory == pytest.approx(theirs.total_memory, rel=0.05)
