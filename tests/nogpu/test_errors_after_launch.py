"""An error fails a test unless it depends on values that no kernel computed.

Each test of the suite below begins with the verdict that it must get.
"""

from xml.etree import ElementTree

import pytest

from projects import Project

KERNEL = """
import cuda.tile as ct
import torch

@ct.kernel
def increment(x, out, size: ct.Constant[int]):
    ct.store(out, (0,), ct.load(x, (0,), (size,)) + 1)

def ones(): return torch.ones(16, device="cuda")

def run(size=16, out=None):
    out = torch.empty(16, device="cuda") if out is None else out
    ct.launch(torch.cuda.current_stream(), (1,), increment, (ones(), out, size))
    return out
"""
SUITE = """
import functools, unittest
import numpy as np, torch
from torch.testing import assert_close
from gputest import testing
from kernel import ones, run

def test_failed_keyword(): run().sum().item(); run(width=2)
def test_failed_misspelt_function(): torch.testing.assert_klose(run().tolist(), [])
def test_failed_misspelt_method(): run(); torch.cuda.current_stream().synchronise()
def test_failed_shape(): assert_close(run(), ones()[:4])
def test_failed_dtype(): assert_close(run(), ones().half())
def test_failed_device(): assert_close(run(), torch.ones(16))
def test_failed_host_tensor(): run(out=torch.empty(16))
def test_compiled_pinned_tensor(): run(out=torch.empty(16, pin_memory=True))
def test_failed_two_devices(): assert torch.equal(run(), torch.ones(16))
def test_failed_not_copied_to_the_host(): run().numpy()
def test_failed_not_one_number(): run().item()
def test_failed_shape_of_a_copy():
    copy = run().cpu().numpy()
    assert copy.shape == (4, 4)
def test_failed_plain_dtype():
    out = run()
    assert out.dtype == torch.int8, f"{out} sums to {out.sum().item()}"
def test_failed_equal_shape():
    for length in (16, 4):
        assert torch.equal(run(), ones()[:length])
def test_failed_allclose_dtype(): assert torch.allclose(run(), ones().double())
def test_failed_numpy_shape(): np.testing.assert_allclose(run().cpu().numpy(), np.ones(3))
def test_failed_own_shape(): testing.assert_close(run(), [2, 2])
def test_failed_output_not_given_to_the_kernel():
    with testing.guarded(16, torch.float32):
        run()
def test_failed_reference_shape(): run() @ torch.ones(3, 3, device="cuda")
def test_failed_huge_shape(): torch.empty(1 << 27, device="cuda") + run()
def test_failed_known_values(): run(); assert_close(torch.ones(2), torch.zeros(2))
def test_failed_arithmetic(): run(); assert 2 * 2 == 5
def test_failed_after_a_read():
    out = run()
    total = out.sum().item()
    rows = 3
    print(out, total)
    assert rows == len(out)
def test_failed_file(): open(f"missing-{run().sum().item()}")
def test_failed_nothing_raised():
    with pytest.raises(ValueError):
        run()
        torch.cuda.synchronize()
def test_failed_quoting_the_driver(): {}["libcuda.so.1: cannot open shared object file"]
def test_failed_cpu_path():
    try:
        torch.cuda.CUDAGraph()
    except RuntimeError:
        assert torch.ones(1) == 2
def test_failed_after_the_driver_refused():
    from cuda.tile.tune import exhaustive_search
    from kernel import increment
    with pytest.raises(ValueError):
        exhaustive_search([16], 0, lambda _: (1,), increment, lambda n: (ones(), ones(), n))
    assert len("abc") == 2

def check_with_if(out):
    if not (out == 2).all():
        raise ValueError
def check_with_a_number(out):
    error = abs(out.max().item() - 2) / 2
    assert error < 1e-3
def check_with_assert(out): assert not (out != 2).any() and out[0] == 2
CHECKS = [
    check_with_if, check_with_a_number, check_with_assert,
    lambda out: assert_close({"out": out.cpu()}, {"out": torch.full((16,), 2.0)}),
    lambda out: testing.assert_close(out, [2] * 16),
    lambda out: np.testing.assert_array_equal(out.cpu().numpy() + 1, 3),
    lambda out: unittest.TestCase().assertEqual(out.sum().item(), 32),
]
@pytest.mark.parametrize("check", CHECKS, ids=range(len(CHECKS)))
def test_compiled_past(check): check(run())
def test_refused_second_kernel():
    out = run()
    assert torch.equal(out, ones() * 2) and not torch.allclose(out, ones())
    assert out.tolist() == [2] * 16 and out.tolist()[3] > 1
    assert (out == 2).all().item()
    assert out[0].item() == pytest.approx(2)
    assert np.allclose(out.cpu().numpy(), 2)
    run(12)
def test_compiled_gradient():
    class Increment(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x + 1)
        backward = staticmethod(lambda _, gradient: run() * gradient)
    x = ones().requires_grad_()
    Increment.apply(x * 1).sum().backward()
    assert_close(x.grad, ones() * 2)
def test_compiled_copied_in_place():
    kept = ones()
    kept[:8] = run()[:8]
    assert kept.sum() == 24
@functools.cache
def cached(): return run()
@pytest.mark.parametrize("i", range(2))
def test_compiled_by_another_test(i): assert (cached() >= 0).all()
@pytest.mark.xfail(strict=True)
def test_compiled_expecting_wrong_values(): assert torch.equal(run(), ones())
@pytest.mark.xfail
def test_xfailed_whatever_the_values(): assert run().shape == (3,)

def test_stopped_number():
    total = float(run().sum())
    doubled = total * 2
    assert doubled == 64
def test_stopped_branch():
    if run().sum() == 0:
        {}["empty"]
    assert False, "went on"
def test_stopped_list():
    seen = []
    for value in run().cpu().numpy():
        seen.append(value)
    assert sum(seen) == 32
def test_stopped_mask():
    out = run()
    assert len(out[out > 0]) == 16
def test_stopped_by_way_of_a_file(tmp_path):
    torch.save(run().cpu(), tmp_path / "out.pt")
    assert torch.load(tmp_path / "out.pt").sum() == 32
def test_stopped_by_way_of_a_thread():
    from concurrent.futures import ThreadPoolExecutor
    def add_up(out): return float(out.sum())
    with ThreadPoolExecutor() as pool:
        assert pool.submit(add_up, run()).result() == 32
def test_stopped_singular(): torch.linalg.inv(run().view(4, 4))
def test_stopped_size(): run(int(run().sum().long()) + 3)
def test_stopped_expecting_a_mismatch():
    with pytest.raises(AssertionError):
        assert_close(run(), ones())
def test_stopped_expecting_a_fault():
    with pytest.raises(RuntimeError):
        run()
        torch.cuda.synchronize()
def test_stopped_polling():
    out = run()
    while out[0].item() == 0:
        pass
def test_stopped_printing(capfd):
    run()
    assert "2" in capfd.readouterr().out
def test_stopped_graph(): run(); torch.cuda.CUDAGraph()
def test_stopped_memory(): run(); assert torch.cuda.max_memory_allocated() > 0
@pytest.mark.xfail
def test_stopped_though_expected_to_fail(): assert float(run().sum()) == 1

def test_skipped_mistaking_the_refusal():
    with pytest.raises(RuntimeError):
        torch.cuda.CUDAGraph()
def test_skipped_in_part(subtests):
    with subtests.test():
        torch.cuda.CUDAGraph()
def test_stopped_in_part(subtests):
    with subtests.test():
        assert float(run().sum()) == 32
def test_skipped_huge(): assert torch.ones(1 << 27, device="cuda").sum() == 0

@pytest.fixture(scope="module")
def total(): return float(run().sum())
@pytest.fixture(scope="module")
def checked(): assert float(run().sum()) == 32
@pytest.fixture(scope="module")
def misshapen(): run().view(5, 5)
@pytest.fixture
def breaks_down():
    yield
    raise OSError("cannot clean up")
@pytest.fixture
def totals():
    found = []
    yield found
    assert found == [32]
def test_stopped_by_a_fixtures_value(total): assert total == 32
def test_failed_beside_a_fixtures_value(total): assert ones().ndim == 2
@pytest.mark.parametrize("i", range(2))
def test_stopped_in_a_fixture(checked, i): pass
def test_error_in_a_fixture(misshapen): pass
def test_error_in_teardown(breaks_down): run().tolist()
def test_compiled_with_values_in_teardown(totals): totals.append(float(run().sum()))
"""
IMPORTS = {
    "test_broken.py": "run()\nLIMIT = 1 + None",
    "test_needs_values.py": "TOTAL = float(run().sum())\nassert TOTAL == 32",
    "test_keeps_values.py": """TOTAL = float(run().sum())
def test_stopped_by_a_global(): assert TOTAL == 32
def test_failed_beside_a_global(): assert "a" == "b"
""",
}


def verdict_of(test):
    if test["cause"] == "compile_error":
        return "refused"
    is_stopped = test["outcome"] == "compiled" and "stopped at" in test["message"]
    return "stopped" if is_stopped else test["outcome"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("errors") / "project", imported=("torch",))
    for name, text in IMPORTS.items():
        project.write(name, f"from kernel import run\n{text}")
    project.write("gputest.toml", "interpret_budget = 1")  # So that every launch falls back.
    return project.write("pytest.ini", "[pytest]").write("kernel.py", KERNEL).tests(SUITE)


@pytest.fixture(scope="module", params=[[], ["--compile-only"]], ids=["no-gpu", "compile-only"])
def ran(project, request):
    options = ["--arch=sm_90", "--continue-on-collection-errors", "--junitxml=out.xml"]
    github = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(project.path / "summary.md")}
    return project.run("-n", "1", *options, *request.param, env=github).expect(1)


def test_each_test_gets_the_verdict_in_its_name(ran):
    assert len(ran.tests) > 50
    wrong = {
        name: (verdict_of(test), test["message"])
        for name, test in ran.tests.items()
        if verdict_of(test) != name.split("_")[1]
    }
    assert not wrong


def test_an_import_fails_unless_it_needs_values(ran):
    assert ran.record["skipped_files"] == {
        "test_needs_values.py": "its import stopped at test_needs_values.py:3, "
        "where it needs a kernel's results"
    }
    (problem,) = ran.record["problems"]
    assert "test_broken.py" in problem["message"]


def test_every_report_says_where_a_test_stopped(ran, project):
    line = project.read("test_k.py").splitlines().index("    assert doubled == 64") + 1
    stop = f"at test_k.py:{line}, where it needs a kernel's results"
    message = ran.tests["test_stopped_number"]["message"]
    assert message.startswith("compiled for sm_90; ") and message.endswith(f"; stopped {stop}")
    case = ElementTree.fromstring(project.read("out.xml")).find(
        ".//testcase[@name='test_stopped_number']/skipped"
    )
    assert stop in case.get("message")
    for text in (ran.output, project.read("summary.md")):
        assert "compiled tests stopped early" in text
        assert "Stopped [2] at test_k.py:" in text
    assert "A teardown stopped at test_k.py:" in ran.output
