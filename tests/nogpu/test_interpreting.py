"""Tests that are written for a GPU, with their kernels in the interpreter."""

from xml.etree import ElementTree

import pytest

from projects import Project

KERNELS = """
import cuda.tile as ct
import torch

@ct.kernel
def scale(x, out, factor, tile: ct.Constant[int]):
    ct.store(out, (ct.bid(0),), ct.load(x, (ct.bid(0),), (tile,)) * factor)

@ct.kernel
def total(x, out):
    tile = ct.load(x, (0,), (16,))
    ct.store(out, (0,), ct.sum(tile))

@ct.kernel
def stray(x):
    ct.scatter(x, 16 + ct.bid(0), 1.0, check_bounds=False)

@ct.kernel
def positive(x):
    ct.assert_(ct.load(x, (0,), (16,)) > 0, "not positive")

@ct.kernel
def wait(x):
    while ct.atomic_add(x, 0, 0.0) == 0:
        pass

@ct.kernel
def endless(x):
    for _ in range(10**9):
        ct.atomic_add(x, 0, 1.0)

@ct.kernel
def fp4(x, out):
    ct.store(out, (0,), ct.load(x, (0,), (16,)).astype(ct.float4_e2m1fn).astype(ct.float32))

def launch(kernel, *args, grid=1):
    ct.launch(torch.cuda.current_stream(), (grid,), kernel, args)

def ones(count=16):
    return torch.ones(count, device="cuda")

def scaled(x, factor):
    out = torch.empty_like(x)
    launch(scale, x.contiguous(), out, factor, 16, grid=ct.cdiv(len(x), 16))
    return out
"""
SUITE = """
import subprocess, sys, multiprocessing
from kernels import *

def test_right(): assert scaled(ones(40), 2.0).tolist() == [2.0] * 40
def test_wrong(): torch.testing.assert_close(scaled(ones(), 2.0), ones() * 3)
def test_torch_rounds_as_on_a_gpu():
    x = torch.full((64,), 0.5, dtype=torch.float64, device="cuda", requires_grad=True)
    (root := x.sqrt()).sum().backward()
    assert root[0].item() == 0.5**0.5
def test_host(): assert 1 + 1 == 2

def test_streams_and_events():
    stream, start, end = torch.cuda.Stream(), *(torch.cuda.Event(True) for _ in range(2))
    with torch.cuda.stream(stream):
        start.record()
        out = scaled(ones(), 2.0)
        end.record()
    end.synchronize()
    assert start.elapsed_time(end) > 0 and out.sum().item() == 32

class Doubling(torch.autograd.Function):
    forward = staticmethod(lambda context, x: scaled(x, 2.0))
    backward = staticmethod(lambda context, gradient: scaled(gradient, 2.0))

def test_autograd():
    x = ones().requires_grad_()
    (Doubling.apply(x) * 3).sum().backward()
    assert x.grad.tolist() == [6.0] * 16

def test_tuner():
    x, out, stream = ones(64), torch.empty(64, device="cuda"), torch.cuda.current_stream()
    found = ct.tune.exhaustive_search(
        [24, 16, 64], stream, lambda n: (ct.cdiv(64, n),), scale, lambda n: (x, out, 2.0, n)
    )
    assert (len(found.successes), len(found.failures)) == (2, 1) and out.sum() == 128
    scratch = torch.empty_like(x)
    ct.tune.exhaustive_search([64], stream, lambda n: (1,), scale, lambda n: (scratch, x, 2.0, n))

def in_a_child(expected):
    script = f"from kernels import *; assert scaled(ones(), 2.0).sum() == {expected}"
    subprocess.run([sys.executable, "-c", script], check=True)

def test_child(): in_a_child(32)
def test_wrong_in_a_child(): in_a_child(33)

def test_outside(): launch(stray, ones())
def test_assert(): launch(positive, -ones())
def test_deadlock(): launch(wait, ones() * 0)

def test_a_fault_that_is_caught():
    with pytest.raises(RuntimeError):
        launch(stray, ones())

def test_padding():
    launch(total, ones(10), out := ones(1))
    assert out.item() == 10

def test_unwritten():
    x = torch.empty(16, device="cuda")
    x[:15] = 0
    scaled(x, 2.0)

def test_written_by_torch():
    x, y = torch.empty(16, device="cuda"), torch.empty(16, device="cuda")
    x[:8], x[8:] = 0, 0
    torch.mul(x, 0, out=y)
    scaled(x, 2.0), scaled(y, 2.0)

def test_beyond_the_budget():
    launch(endless, x := ones())
    torch.testing.assert_close(scaled(x, 2.0)[0].item(), 2e9)

def test_gradients_of_a_huge_tensor():
    scaled(ones(), 2.0)
    x = torch.randn(2**26 + 16, device="cuda").clone().requires_grad_()
    y = torch.randn(len(x), device="cuda", requires_grad=True)
    (x * y).abs().sum().backward()
    assert x.grad.shape == y.grad.shape == x.shape
    torch.testing.assert_close(x.grad, y * (x * y).sign())

@pytest.mark.requires_arch("blackwell")
def test_blackwell():
    launch(fp4, ones() * 5.5, out := ones())
    assert out.tolist() == [6.0] * 16

@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_asks_first(): assert scaled(ones(), 2.0).sum() == 32
"""


def with_suite(project):
    project.imported = ("torch",)
    project.write("gputest.toml", "interpret_budget = 5_000_000").write("pytest.ini", "[pytest]")
    return project.write("kernels.py", KERNELS).tests(SUITE)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    project = with_suite(Project(tmp_path_factory.mktemp("interpreting") / "project"))
    yield project
    project.close()


@pytest.fixture(scope="module")
def ran(shared):
    return shared.run("--interpret", "--junitxml=junit.xml")


@pytest.mark.parametrize(
    "name",
    [
        *("right", "streams_and_events", "autograd", "tuner", "child", "blackwell"),
        *("asks_first", "padding", "unwritten", "written_by_torch", "torch_rounds_as_on_a_gpu"),
    ],
)
def test_a_good_test_is_interpreted(ran, name):
    assert ran.outcomes[f"test_{name}"] == "interpreted", ran.tests[f"test_{name}"]["message"]


def test_the_others(ran):
    assert (ran.code, ran.record["mode"], ran.outcomes["test_host"]) == (1, "interpret", "passed")
    assert ran.causes == {
        "test_wrong": "assertion",
        "test_wrong_in_a_child": "exception",
        "test_outside": "sanitizer",
        "test_a_fault_that_is_caught": "sanitizer",
        "test_assert": "device_fault",
        "test_deadlock": "timeout",
    }
    message = ran.tests["test_outside"]["message"]
    assert "kernels.py:15: block (0, 0, 0)" in message and "ct.scatter(x, 16" in message


def test_what_is_beyond_the_budget_is_compiled_and_says_why(ran):
    result = ran.tests["test_beyond_the_budget"]
    assert result["outcome"] == "compiled" and "interpret_budget" in result["message"]
    assert "Because it takes more than 5,000,000 steps" in ran.output


def test_a_tensor_too_large_for_the_host_keeps_its_place_in_autograd(ran):
    result = ran.tests["test_gradients_of_a_huge_tensor"]
    assert result["outcome"] == "compiled" and "stopped" not in result["message"]


def test_hazards_reach_the_record_and_the_summary(ran):
    found = {
        name: [(each["kind"], each["file"], each["line"]) for each in test["hazards"]]
        for name, test in ran.tests.items()
        if test.get("hazards")
    }
    assert found == {
        "test_padding": [("undefined_padding", "kernels.py", 10)],
        "test_unwritten": [("uninitialized", "kernels.py", 6)],
    }
    assert "HAZARD undefined_padding at kernels.py:10\n  tile = ct.load(" in ran.output


def test_junit_has_it_as_a_pass_with_a_property(shared, ran):
    case = ElementTree.parse(shared.path / "junit.xml").find(".//testcase[@name='test_right']")
    assert [child.tag for child in case] == ["properties"]
    assert case.find(".//property[@name='gputest_outcome']").get("value") == "interpreted"


def test_the_printed_line_brings_a_failure_back(shared, ran):
    [line] = [each for each in ran.repro_lines if "::test_wrong'" in each]
    assert shared.repeat(line).expect(1).causes == {"test_wrong": "assertion"}


@pytest.mark.slow_tier
def test_a_plain_run_compiles_too_and_points_to_the_option(project):
    ran = with_suite(project).run("-k", "right or asks_first or (wrong and not child)")
    ran.expect(1, interpreted=1, skipped=1, failed=1)
    assert ran.record["compile"]["compiled"] and "--interpret" in ran.output
    [line] = ran.repro_lines
    assert "Add --interpret" in project.repeat(f"{line} --compile-only").expect(4).output


@pytest.mark.slow_tier
def test_a_hazard_that_failed_stays_open_until_it_is_gone(project):
    strict = with_suite(project).run("--interpret", "--strict-hazards", "-k", "padding or right")
    assert strict.expect(1, failed=1, interpreted=1).causes == {"test_padding": "sanitizer"}
    assert project.run("--interpret", "-k", "padding").expect(0).record["open_failures"]
    project.write("kernels.py", KERNELS.replace("(16,))\n", "(16,), padding_mode=ZERO)\n", 1))
    project.write("kernels.py", project.read("kernels.py") + "ZERO = ct.PaddingMode.ZERO\n")
    assert not project.run("--interpret", "-k", "padding").expect(0).record["open_failures"]


@pytest.mark.slow_tier
def test_diagnose_finds_the_sizes_that_fail(project):
    with_suite(project).tests("""
        from kernels import *

        @pytest.mark.parametrize("count", [4, 8, 16, 32, 64])
        def test_total(count):
            launch(total, ones(count), out := ones(1))
            assert out.item() == count
    """)
    args = "test_k.py::test_total[32]", "--interpret", "--sample-seed=1", "--diagnose"
    diagnosis = project.gputest("repro", *args).expect(1).record["diagnosis"]
    assert diagnosis["verdict"] == "deterministic" and diagnosis["region"] == {
        "count": ["32", "64"]
    }


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--interpret", "--compile-only"], "Take out one"),
        (["--interpret", "--require-gpu"], "Take out --require-gpu"),
        (["--compile-only", "--strict-hazards"], "Only the interpreter"),
    ],
)
def test_options_that_contradict_each_other(project, args, words):
    project.tests("def test_a(): pass").run(*args).refused(words)
