import importlib.util
import json
import re

import pytest

SOUND = """
import torch

@pytest.mark.parametrize("i", range(20))
def test_sound(i):
    assert (torch.ones(8, device="cuda") + 1).sum().item() == 16
"""
CUTILE = """
import cuda.tile as ct

@ct.kernel
def spin(lock):
    while ct.atomic_cas(lock, 0, 1, 2) != 1:
        pass

@ct.kernel
def check(x):
    ct.assert_(ct.load(x, (0,), (16,)) > 0, "must be positive")

def launch(kernel):
    zeros = torch.zeros(16, dtype=torch.int32, device="cuda")
    ct.launch(torch.cuda.current_stream(), (1,), kernel, (zeros,))
"""

# Each defines `total(n)`, a sum on the GPU, and `fault()`, which returns without waiting.
LIBRARIES = {
    "triton": """
import torch, triton, triton.language as tl

@triton.jit
def fill(out, stride, SIZE: tl.constexpr):
    at = tl.arange(0, SIZE)
    tl.store(out + at.to(tl.int64) * stride, at)

def total(n):
    out = torch.zeros(64, dtype=torch.int32, device="cuda")
    fill[(1,)](out, 1, 64)
    return out[:n].sum().item()

def fault():
    fill[(1,)](torch.zeros(64, dtype=torch.int32, device="cuda"), 1 << 40, 64)
""",
    "cupy": """
import cupy

def total(n):
    return int(cupy.arange(n).sum())

def fault():
    source = 'extern "C" __global__ void wild() { *(volatile int *)8 = 1; }'
    cupy.RawKernel(source, "wild")((1,), (1,), ())
""",
    "jax": """
import jax, jax.numpy as jnp

def total(n):
    assert jax.default_backend() == "gpu"
    return int(jnp.arange(n).sum())

def fault():
    indices = jnp.arange(1 << 20, dtype=jnp.int32) * 2000
    from jax.experimental import pallas
    from jax.experimental.pallas import triton

    def wild(where, source, out):
        out[...] = source[where[...]]

    call = pallas.pallas_call(
        wild, jax.ShapeDtypeStruct((128,), jnp.float32), compiler_params=triton.CompilerParams()
    )
    call(indices[-128:], jnp.ones(128))
""",
}
OVER_A_LIBRARY = """
@pytest.mark.parametrize("n", range(1, 9))
def test_total(n):
    if n == 3 and os.environ.get("FAULT"):
        total(n)
        fault()
    else:
        assert total(n) == n * (n - 1) // 2

def test_wrong(): assert total(4) == 0
@pytest.mark.xfail
def test_known(): assert total(4) == 0
def test_skips(): pytest.skip()
"""


def test_a_tests_peak_of_gpu_memory_is_its_own(project):
    ran = project.tests("""
        import torch
        def test_large(): torch.empty(64 << 20, dtype=torch.uint8, device="cuda")
        def test_small(): torch.empty(1 << 20, dtype=torch.uint8, device="cuda")
    """).run()
    assert [each["gpu_memory"] >> 20 for each in ran.expect(0).record["tests"]] == [64, 1]


def test_a_late_fault_fails_its_own_test(project):
    project.tests("""
        import torch

        @pytest.mark.parametrize("i", range(200))
        def test_add(i):
            x = torch.ones(8, device="cuda")
            if i == 5:
                x[torch.tensor([99], device="cuda")]
            else:
                assert (x + 1).sum().item() == 16
    """)
    ran = project.run("-n", "4").expect(1, failed=1, passed=199)
    assert ran.causes == {"test_add[5]": "device_fault"}
    assert not ran.record["problems"]


def test_an_endless_cutile_kernel_and_a_device_assert(project):
    tests = """
@pytest.mark.timeout(10)
def test_spins(): launch(spin)
def test_asserts(): launch(check)
"""
    ran = project.tests(CUTILE + tests + SOUND).run().expect(1, failed=2, passed=20)
    assert ran.causes == {"test_spins": "timeout", "test_asserts": "device_fault"}
    assert "must be positive" in ran.tests["test_asserts"]["message"]


@pytest.mark.xdist_group("memory")
def test_two_tests_that_each_need_most_of_the_memory_pass(project):
    project.tests("""
        import torch

        @pytest.mark.parametrize("i", range(2))
        def test_large(i):
            size = torch.cuda.mem_get_info()[1] * 6 // 10
            try:
                held = torch.empty(size, dtype=torch.uint8, device="cuda")
            except torch.OutOfMemoryError:
                open("collided", "w")
                raise
            while not os.path.exists("collided"):
                time.sleep(0.01)
            assert held[-8:].fill_(1).sum() == 8
    """)
    ran = project.run("--timeout=60").expect(0, passed=2)
    causes = [each["cause"] for test in ran.tests.values() for each in test.get("attempts", [])]
    assert set(causes) == {"out_of_memory"}


@pytest.mark.xdist_group("memory")
def test_cached_blocks_are_released_between_tests(project):
    project.tests("""
        import torch

        @pytest.mark.xdist_group("one worker")
        @pytest.mark.parametrize("i", range(2))
        def test_large(i):
            assert torch.cuda.memory_reserved() < 1 << 30
            torch.empty(4 << 30, dtype=torch.uint8, device="cuda")
    """)
    project.run().expect(0, passed=2)


def test_inputs_on_the_gpu_are_the_same_alone(project):
    project.tests("""
        import torch

        @pytest.mark.parametrize("i", range(2))
        def test_a(i):
            with open(f"{i}.json", "w") as file:
                print(torch.rand(3, device="cuda").tolist(), file=file)
    """)
    project.run("-n", "1", "--sample-seed=1").expect(0)
    first, second = (json.loads(project.read(f"{i}.json")) for i in range(2))
    project.gputest("repro", "test_k.py::test_a[1]", "--sample-seed=1").expect(0)
    assert json.loads(project.read("1.json")) == second != first


@pytest.mark.parametrize("library", LIBRARIES)
def test_another_librarys_suite(project, library):
    if importlib.util.find_spec(library) is None:
        pytest.skip(f"needs {library}")
    project.tests(LIBRARIES[library] + OVER_A_LIBRARY)
    plain = project.pytest("-v", env={"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}).output
    theirs = dict(re.findall(r"^test_k.py::(\S+) ([A-Z]+)", plain, re.MULTILINE))
    ours = project.run().expect(1, passed=8, failed=1, xfailed=1, skipped=1).outcomes
    assert {
        name: outcome.upper().replace("XFAILED", "XFAIL") for name, outcome in ours.items()
    } == theirs
    faulted = project.run(env={"FAULT": "1"}).expect(1, passed=7, failed=2, xfailed=1, skipped=1)
    assert faulted.causes == {"test_total[3]": "device_fault", "test_wrong": "assertion"}
