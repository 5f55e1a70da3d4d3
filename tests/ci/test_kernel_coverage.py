"""The lines of kernels under --cov, through to diff-cover."""

import json

import pytest

from .services import git

pytestmark = pytest.mark.usefixtures("torch_at_hand")

KERNELS = """
import cuda.tile as ct
import torch

def doubled(tile):
    return tile * 2

def never_called(tile):
    return tile * 3

@ct.kernel(occupancy=1)
def double(x, out, negate: ct.Constant[bool]):
    size = 16
    tile = ct.load(
        x, (ct.bid(0),), (size,)
    )
    if negate:
        tile = -tile
    if ct.bid(0) == 5:
        tile = never_called(tile)
    if ct.bid(0) == 1:
        return
    ct.store(out, (ct.bid(0),), doubled(tile))

@ct.kernel
def never_launched(x):
    ct.store(x, (0,), ct.zeros((16,), x.dtype))

def launch(x):
    if x.numel() != 32:
        raise ValueError("thirty-two, please")
    ct.launch(torch.cuda.current_stream(), (2,), double, (x, torch.empty_like(x), False))
"""
SUITE = """
import torch, kernels
def test_launch(): kernels.launch(torch.ones(32, device="cuda"))
"""
MISSED = [8, 17, 19, 26, 30]


@pytest.fixture
def changed(project):
    project.tests(SUITE)
    for args in (["init"], ["add", "."], ["commit", "-m", "Begin"]):
        git(project.path, *args)
    project.write("kernels.py", KERNELS)
    for args in (["add", "."], ["commit", "-m", "Add kernels"]):
        git(project.path, *args)
    return project


def test_diff_cover_judges_the_lines_within_a_kernel(changed):
    changed.run("--cov=.", "--cov-report=xml").expect(0, interpreted=1)
    options = "--compare-branch=HEAD^", "--format=json:changed.json"
    changed.execute(["diff-cover", "coverage.xml", *options]).expect(0)
    found = json.loads(changed.read("changed.json"))["src_stats"]["kernels.py"]
    assert found["violation_lines"] == MISSED


@pytest.mark.slow_tier
def test_a_branch_counts_only_if_some_block_took_it(changed):
    changed.run("--interpret", "--cov=.", "--cov-branch", "--cov-report=json").expect(0)
    found = json.loads(changed.read("coverage.json"))["files"]["kernels.py"]
    assert found["missing_lines"] == MISSED
    assert found["missing_branches"] == [[16, 17], [18, 19], [29, 30]]


@pytest.mark.slow_tier
def test_a_merge_adds_an_interpreted_run_to_one_that_executed_no_kernel_line(changed):
    for name, how in (("a.json", "--compile-only"), ("b.json", "--interpret")):
        changed.command("run", how, "--arch=sm_90", "--cov=.", "--report-json", name).expect(0)

    def missed(*more):
        changed.command("merge", "a.json", "--cov-report=json", *more).expect(0)
        return json.loads(changed.read("coverage.json"))["files"]["kernels.py"]["missing_lines"]

    assert 22 in missed() and missed("--cov-add", "b.json") == MISSED
    assert "--cov-add" in changed.command("merge", "a.json", "--cov-add=c.json").expect(4).output
