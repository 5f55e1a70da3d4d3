import shutil
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "docs/triton-example"
INTERPRET = {"TRITON_INTERPRET": "1"}


def test_what_a_gpu_would_refuse_fails_and_the_rest_is_compiled(triton_project):
    ran = triton_project.tests("""
        import torch, triton, triton.language as tl, kernel

        @triton.jit
        def helper(x):
            return tl.lod(x)

        @triton.jit
        def typo(x):
            tl.store(x, helper(x))

        @triton.jit
        def only_on_hopper(x):
            tl.static_assert(not tl.target_info.cuda_capability_geq(10))

        def ones(): return torch.ones(32, device="cuda")

        def test_good():
            compiled, y = kernel.launch()
            assert compiled.metadata.target.arch == 90 and 0 < compiled.n_regs < 64
            torch.testing.assert_close(y, torch.full_like(y, 4))

        def test_binary():
            binary = kernel.scale.warmup(ones(), ones(), 32, grid=(1,))
            binary[(1, 1, 1)](ones(), ones(), 32)

        def test_typo(): typo[(1,)](ones())
        def test_blackwell(): only_on_hopper[(1,)](ones())
        def test_host_tensor(): kernel.scale[(1,)](ones(), torch.ones(32), 32)
        def test_float_grid(): kernel.scale[(1.0,)](ones(), ones(), 32)
        def test_tall_grid(): kernel.scale[(1, 65536)](ones(), ones(), 32)
        def test_slip_after_a_launch(): kernel.launch()[1].no_such_name
    """).run("--arch=sm_90,sm_100")
    ran.expect(1, compiled=2, failed=6)
    assert ran.causes == {
        **dict.fromkeys(["test_typo", "test_blackwell"], "compile_error"),
        **dict.fromkeys(["test_host_tensor", "test_float_grid", "test_tall_grid"], "exception"),
        "test_slip_after_a_launch": "exception",
    }
    typo = ran.tests["test_typo"]
    assert typo["site"] == {"file": "test_k.py", "line": 8, "source": "return tl.lod(x)"}
    assert "test_k.py:12: in the kernel" in typo["message"] and "'lod'" in typo["message"]
    assert "It compiles for sm_90, not for sm_100." in ran.tests["test_blackwell"]["message"]
    assert "TRITON_INTERPRET=1" in ran.tests["test_good"]["message"]
    assert "\nCompiler  triton 3." in ran.output and "tileiras" not in ran.output
    assert ran.record["compile"]["seconds"] > 0


@pytest.mark.slow_tier
@pytest.mark.parametrize("how", [[], ["--interpret"]])
def test_the_example_is_interpreted_but_for_bf16_and_a_wrong_kernel_fails(project, how):
    project.imported = ("torch",)
    shutil.copytree(EXAMPLE, project.path, dirs_exist_ok=True)
    ran = project.run("--arch=sm_90", *how, env=INTERPRET).expect(0, interpreted=2, compiled=2)
    assert "gets bf16 wrong" in ran.tests["test_softmax[bf16-32]"]["message"]
    project.write("softmax.py", project.read("softmax.py").replace('-float("inf")', "0.0"))
    ran = project.run("--arch=sm_90", "-k", "f32", *how, env=INTERPRET)
    assert ran.expect(1, interpreted=1, failed=1).causes == {"test_softmax[f32-100]": "assertion"}
    [line] = ran.repro_lines
    assert project.repeat(line).expect(1).counts == {"failed": 1}


@pytest.mark.slow_tier
@pytest.mark.parametrize("how", [[], ["--interpret"]])
def test_what_tritons_interpreter_cannot_do_is_compiled(triton_project, how):
    triton_project.write("conftest.py", "import os\nos.environ['TRITON_INTERPRET'] = '1'")
    ran = triton_project.tests("""
        import torch, triton, triton.language as tl, kernel
        from triton.language.extra import libdevice

        @triton.jit
        def by_libdevice(x): tl.store(x, libdevice.erfinv(tl.load(x)))

        @triton.jit
        def inner_bf16(x): tl.store(x, tl.load(x).to(tl.bfloat16) * 3)

        @triton.jit
        def typo(x): tl.lod(x)

        @triton.jit
        def asserting(x): assert tl.load(x) < 0

        def ones(): return torch.ones(32, device="cuda")

        def test_good(): assert kernel.launch()[1].tolist() == [4] * 32
        def test_libdevice(): by_libdevice[(1,)](ones())
        def test_inner_bf16(): inner_bf16[(1,)](ones())
        def test_fp8(): kernel.scale[(1,)](ones(), ones().to(torch.float8_e5m2), 32)
        def test_after_one_that_was_only_compiled():
            inner_bf16[(1,)](x := ones())
            kernel.scale[(1,)](x, y := ones(), 32)
            torch.testing.assert_close(y, 8 * ones())
        def test_typo(): typo[(1,)](ones())
        def test_assert(): asserting[(1,)](ones())
    """).run(*how)
    ran.expect(1, interpreted=1, compiled=4, failed=2)
    assert ran.causes == {"test_typo": "compile_error", "test_assert": "exception"}


@pytest.mark.slow_tier
def test_an_interpreted_test_has_not_passed_on_the_gpu_beside_it(triton_project, on_gpus):
    on_gpus().tests("""
        import torch, kernel
        def test_a(): kernel.scale[(1,)](torch.ones(32), torch.ones(32), 32)
        def test_b(): pass
    """)
    ran = triton_project.run(env=INTERPRET).expect(0)
    assert ran.outcomes == {"test_a": "interpreted", "test_b": "passed"}
    audit = triton_project.gputest("audit", "-n", "1", env=INTERPRET)
    assert audit.record["debt"]["archs"][0]["never_run"] == ["test_k.py::test_a"]


@pytest.mark.slow_tier
def test_that_torch_imports_triton_is_no_use_of_it(project):
    project.tests("""
        import sys, torch
        from torch.utils._triton import has_triton_package
        has_triton_package()

        def test_a():
            assert "triton" in sys.modules and not torch._C._is_torch_function_mode_enabled()
    """)
    for _ in range(2):
        assert project.run().expect(0, passed=1).record["toolchains"] == []
    project.tests("""
        from torch.utils._triton import has_triton_package
        has_triton_package()
        import torch, triton

        @triton.jit
        def nothing(x): pass

        def test_a(): nothing[(1,)](torch.ones(1, device="cuda"))
    """).write("gputest.toml", "preload = []")
    assert project.run().expect(0, compiled=1).record["toolchains"] == ["triton"]
