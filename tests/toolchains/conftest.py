import pytest

KERNEL = """
import torch, triton, triton.language as tl
import constants

@triton.jit
def shifted(x):
    return x + 1

@triton.jit
def scale(x, y, SIZE: tl.constexpr):
    places = tl.arange(0, SIZE)
    tl.store(y + places, shifted(tl.load(x + places)) * constants.FACTOR)

def launch(dtype=torch.float32, **options):
    x = torch.ones(32, dtype=dtype, device="cuda")
    y = torch.empty_like(x)
    return scale[(1,)](x, y, 32, **options), y
"""
CONSTANTS = "import triton.language as tl\nFACTOR = tl.constexpr(2)"


@pytest.fixture
def triton_project(project, torch_at_hand):
    project.write("gputest.toml", "arch = 'sm_90'\npreload = ['torch', 'triton']")
    return project.write("kernel.py", KERNEL).write("constants.py", CONSTANTS)
