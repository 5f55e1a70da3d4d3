"""A user's own cuTile tests, as they are written for a GPU, through the real compiler."""

import json
from xml.etree import ElementTree

import pytest

from projects import Project

KERNELS = """
import cuda.tile as ct
import torch

@ct.kernel
def double(x, out, size: ct.Constant[int]):
    ct.store(out, (ct.bid(0),), ct.load(x, (ct.bid(0),), (size,)) * 2)

def run(size=16, dtype=torch.float32):
    x = torch.ones(64, device="cuda").to(dtype)
    out = torch.empty_like(x)
    ct.launch(torch.cuda.current_stream(), (4,), double, (x, out, size))
    torch.cuda.synchronize()
    return x, out
"""
SUITE = """
import cuda.tile as ct
import torch
from kernel import double, run

@pytest.fixture(scope="module")
def doubled(): return run()

@pytest.fixture(scope="session", autouse=True)
def warm_up(): run()

def test_wrong_on_the_host(): torch.ones(2) & torch.ones(2)
def test_no_such_fixture(doubled, missing): pass
def test_usual_calls():
    torch.cuda.reset_peak_memory_stats()
    x = torch.ones(4, device="cuda")
    assert x.__cuda_array_interface__["shape"] == (4,)
    with torch.cuda.nvtx.range("launch"), torch.cuda.device_of(x):
        torch.accelerator.synchronize()
    run()
def test_host_only(): assert torch.ones(2).sum() == 2
def test_launches():
    x, out = run()
    assert x.is_cuda and (out.cpu() == 2).all()
def test_launches_twice():
    x, out = run()
    torch.testing.assert_close(out, x * 2)
    run(size=3)
def test_checks_nothing(): run()
@pytest.mark.parametrize("i", range(2))
def test_result_of_a_fixture(doubled, i): assert doubled[1][0].item() == 2
@pytest.mark.xfail(strict=True)
def test_expects_wrong_values(): assert run()[1][0] == 3
@pytest.mark.requires_arch("blackwell")
def test_blackwell():
    assert torch.cuda.get_device_capability() == (10, 0)
    run(size=32)
def test_bad_kernel(): run(size=3)
def test_expects_a_bad_kernel():
    with pytest.raises(ct.TileError):
        run(size=3)
def test_expects_an_error_in_vain():
    with pytest.raises(ct.TileTypeError):
        run()
def test_wrong_before_the_launch():
    assert 1 == 2
    run()
def test_misspelt_after_the_launch():
    run()
    misspelt
def test_needs_a_graph(): torch.cuda.CUDAGraph()
def test_huge():
    import resource
    torch.use_deterministic_algorithms(True)  # It fills empty tensors.
    x = torch.full((1 << 30,), 2, device="cuda").float()[16:] + 1
    torch.empty_like(x), torch.empty(1 << 30, device="cuda")
    torch.use_deterministic_algorithms(False)
    assert x.is_cuda and x.shape == ((1 << 30) - 16,) and x.dtype == torch.float32
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 2 << 20
    ct.launch(torch.cuda.current_stream(), (4,), double, (x, torch.empty_like(x), 16))
    assert (x == 3).all()
def test_iterates_over_a_long_tensor(): iter(torch.empty(1 << 19, device="cuda"))
def test_trains():
    layer = torch.nn.Linear(4, 4).cuda()
    optimizer = torch.optim.Adam(layer.parameters())
    with torch.cuda.device(0):
        layer(torch.ones(4, device="cuda")).sum().backward()
    optimizer.step()
    run()
def test_starts_a_process():
    import subprocess, sys
    code = "import ctypes; ctypes.CDLL('/nowhere/libcuda.so.1')"
    child = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert child.returncode == 0
@pytest.mark.gpu
def test_marked(): pass
def test_queries():
    assert not torch.cuda.is_available()
    assert torch.cuda.get_device_capability() == (9, 0)
"""


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("launches") / "project")
    project.starts_warm = False
    only_torch = "def test_only_torch(): assert torch.ones(2, device='cuda').sum().item() == 2"
    project.tests(f"import cuda.tile, torch\n{only_torch}", "test_other.py")
    return project.write("kernel.py", KERNELS).tests(SUITE)


def test_verdicts(suite):
    ran = suite.run("-n", "1", "--junitxml=out.xml").expect(1)
    assert {name: test["cause"] or test["outcome"] for name, test in ran.tests.items()} == {
        "test_wrong_on_the_host": "exception",
        "test_no_such_fixture": "exception",
        "test_usual_calls": "interpreted",
        "test_host_only": "passed",
        "test_launches": "interpreted",
        "test_launches_twice": "compile_error",
        "test_checks_nothing": "interpreted",
        "test_result_of_a_fixture[0]": "interpreted",
        "test_result_of_a_fixture[1]": "interpreted",
        "test_expects_wrong_values": "xfailed",
        "test_blackwell": "interpreted",
        "test_bad_kernel": "compile_error",
        "test_expects_a_bad_kernel": "passed",
        "test_expects_an_error_in_vain": "assertion",
        "test_wrong_before_the_launch": "assertion",
        "test_misspelt_after_the_launch": "exception",
        "test_needs_a_graph": "skipped",
        "test_only_torch": "interpreted",
        "test_trains": "interpreted",
        "test_huge": "compiled",
        "test_iterates_over_a_long_tensor": "skipped",
        "test_starts_a_process": "skipped",
        "test_marked": "skipped",
        "test_queries": "passed",
    }
    assert "compiled for sm_90 and sm_100;" in ran.tests["test_huge"]["message"]
    assert ran.record["compile"]["compiled"] == 3
    junit = ElementTree.fromstring(suite.read("out.xml"))
    assert junit.find(".//testcase[@name='test_huge']/skipped") is not None


@pytest.mark.slow_tier
def test_arch_chooses_the_targets_in_cold_workers_too(suite):
    args = ["--arch", "9.0", "--start-method=spawn", "-k", "checks_nothing or blackwell", "-n", "1"]
    github = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(suite.path / "summary.md")}
    ran = suite.run(*args, env=github).expect(0, interpreted=1, skipped=1)
    assert "### gputest found no failures: 1 interpreted" in suite.read("summary.md")
    assert ran.record["arch"] == ["sm_90"]


@pytest.mark.slow_tier
def test_a_missing_compiler_is_one_message(project):
    # The compiler's wheels count only when their versions agree.
    project.write("site/nvidia_nvvm-1.0.dist-info/METADATA", "Name: nvidia-nvvm\nVersion: 1.0")
    project.import_from("site").env["PATH"] = "/usr/bin:/bin"
    project.env.pop("CUDA_HOME", None)
    if json.loads(project.gputest("doctor", "--json").output)["compiler"]:
        pytest.skip("a CUDA toolkit on this machine has tileiras")
    project.write("kernel.py", KERNELS).tests("import kernel\ndef test_a(): kernel.run()")
    project.run().refused("tileiras, was not found")
    project.run("--bundled").refused("tileiras, was not found")
