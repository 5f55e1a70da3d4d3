"""The manual's recipe for kernel bodies, through to diff-cover."""

import json
import re

import pytest

from .services import CI, git

pytestmark = pytest.mark.usefixtures("torch_at_hand")

KERNELS = """
import cuda.tile as ct
import torch
import triton

@ct.function
def doubled(tile):
    return tile * 2

@ct.kernel(occupancy=1)
def double(x, out):
    tile = ct.load(x, (0,), (16,))
    ct.store(out, (0,), doubled(tile))

@triton.autotune(configs=[])
@triton.jit
def other(x):
    return x

def launch(x):
    if x.numel() != 16:
        raise ValueError("sixteen, please")
    ct.launch(torch.cuda.current_stream(), (1,), double, (x, torch.empty_like(x)))
"""
# Like Triton's, these keep the function for its source and never call it.
TRITON = "def jit(function): return [function]\ndef autotune(configs): return jit"
SUITE = """
import torch, kernels
def test_launch(): kernels.launch(torch.ones(16, device="cuda"))
"""


def missing_changed_lines(project):
    options = "--compare-branch=HEAD^", "--format=json:changed.json"
    project.execute(["diff-cover", "coverage.xml", *options]).expect(0)
    return json.loads(project.read("changed.json"))["src_stats"]["kernels.py"]["violation_lines"]


def test_the_recipe_leaves_only_the_untested_host_code(project):
    project.tests(SUITE).write("triton.py", TRITON)
    for args in (["init"], ["add", "."], ["commit", "-m", "Begin"]):
        git(project.path, *args)
    project.write("kernels.py", KERNELS)
    for args in (["add", "."], ["commit", "-m", "Add kernels"]):
        git(project.path, *args)

    project.run("-n", "1", "--cov=.", "--cov-report=xml").expect(0, compiled=1)
    assert missing_changed_lines(project) == [7, 11, 12, 17, 21]

    (recipe,) = re.findall(
        r"```toml\n(.*?)```", (CI.parent / "docs/how-to/ci.md").read_text(), re.DOTALL
    )
    project.write("pyproject.toml", recipe.replace('"mypackage"', '"."'))
    project.execute(["coverage", "xml"]).expect(0)
    assert missing_changed_lines(project) == [21]
