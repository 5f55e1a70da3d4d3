import importlib.util

import pytest

from gputest.sanitizer.program import find_sanitizer

pytestmark = pytest.mark.skipif(find_sanitizer() is None, reason="needs compute-sanitizer")

KERNELS = """\
import cuda.tile as ct

@ct.kernel
def copy(source, out, shift):
    at = ct.arange(128, dtype=ct.int32)
    values = ct.gather(source, at)
    ct.scatter(out, at + shift, values, check_bounds=False)
"""
READ_LINE, WRITE_LINE = 6, 7

# With 128 floats, the element past the end could be the first of the next allocation.
# Neighbours that are quick and many would be blamed for a finding that came late.
SUITE = """
import cuda.tile as ct, torch, kernels

def copy(make_source, shift=0):
    source, out = make_source(128, device="cuda"), torch.zeros(128, device="cuda")
    ct.launch(torch.cuda.current_stream(), (1,), kernels.copy, (source, out, shift))
    return out

@pytest.mark.parametrize("i", range(12))
def test_copy(i):
    if i in (3, 8):
        {bug}
    else:
        assert copy(torch.ones).sum().item() == 128
"""
GUILTY = {"test_copy[3]": "sanitizer", "test_copy[8]": "sanitizer"}

RACE = '''
import cupy

total = cupy.RawKernel(r"""
extern "C" __global__ void total(int *out, int in_step) {
  __shared__ volatile int cells[128];
  cells[threadIdx.x] = threadIdx.x;
  if (in_step) __syncthreads();
  out[threadIdx.x] = cells[127 - threadIdx.x];
}""", "total")

@pytest.mark.parametrize("i", range(12))
def test_copy(i):
    total((1,), (128,), (cupy.zeros(128, cupy.int32), cupy.int32(i not in (3, 8))))
'''


def check_headlines(ran, *words):
    assert ran.causes == GUILTY, ran.output
    assert not ran.record["problems"], ran.output
    for name in GUILTY:
        headline = ran.tests[name]["message"].partition("\n")[0]
        assert all(word in headline for word in words), ran.output


@pytest.mark.parametrize(
    ("tool", "bug", "words"),
    [
        ("memcheck", "copy(torch.ones, shift=1)", ["__global__ write", f"kernels.py:{WRITE_LINE}"]),
        ("initcheck", "copy(torch.empty)", ["Uninitialized", f"kernels.py:{READ_LINE}"]),
    ],
    ids=["memcheck", "initcheck"],
)
def test_a_cutile_bug_passes_plainly_and_fails_with_its_line(project, tool, bug, words):
    project.write("kernels.py", KERNELS).tests(SUITE.format(bug=bug))
    project.run("-n", "1").expect(0, passed=12)
    check_headlines(
        project.run("-n", "1", "--sanitize", tool).expect(1, failed=2, passed=10), *words
    )


@pytest.mark.skipif(importlib.util.find_spec("cupy") is None, reason="needs cupy")
def test_a_race_fails_each_test_that_has_it(project):
    ran = project.tests(RACE).run("-n", "1", "--sanitize=racecheck")
    check_headlines(ran.expect(1, failed=2, passed=10), "Race reported")


@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck", "initcheck"])
def test_sound_kernels_are_green(project, tool):
    project.write("kernels.py", KERNELS).tests(SUITE.format(bug="pass"))
    project.run("--sanitize", tool).expect(0, passed=12)


def test_doctor_sees_it_attach(project):
    ran = project.gputest("doctor")
    assert "attaches to a CUDA context" in ran.output, ran.output


@pytest.mark.skipif(importlib.util.find_spec("cupy") is None, reason="needs cupy")
def test_cupys_pool_hides_no_overrun(project):
    project.tests("""
        import cupy
        source = 'extern "C" __global__ void fill(int *out) { out[threadIdx.x] = 1; }'
        @pytest.mark.parametrize("threads", [8, 9])
        def test_fill(threads):
            cupy.RawKernel(source, "fill")((1,), (threads,), (cupy.zeros(8, cupy.int32),))
    """)
    ran = project.run("-n", "1", "--sanitize=memcheck")
    assert (ran.code, ran.outcomes["test_fill[8]"]) == (1, "passed"), ran.output
    assert ran.causes == {"test_fill[9]": "sanitizer"}


@pytest.mark.skipif(importlib.util.find_spec("jax") is None, reason="needs jax")
def test_jax_has_no_pool(project):
    project.tests("""
        import jax
        def test_a():
            assert jax.numpy.ones(8).sum() == 8
            assert not (jax.devices("gpu")[0].memory_stats() or {}).get("pool_bytes")
    """)
    project.run("-n", "1", "--sanitize=memcheck").expect(0, passed=1)
