"""Both toolchains' tuners, through the real command."""

import pytest

CUTILE = """
import cuda.tile as ct, torch
from cuda.tile.tune import exhaustive_search

@ct.kernel
def copy(x, y, SIZE: ct.Constant[int]):
    ct.store(y, (ct.bid(0),), ct.load(x, (ct.bid(0),), (SIZE,)) + (SIZE == 16))

best = []

def run(x, y):
    stream = torch.cuda.current_stream()
    if not best:
        found = exhaustive_search(
            [4, 8, 16, 32], stream, lambda n: (32 // n,), copy, lambda n: (x, y, n), quiet=True
        )
        best.append(found.best.config)
    ct.launch(stream, (32 // best[0],), copy, (x, y, best[0]))
"""
TRITON = """
import torch, triton, triton.language as tl

@triton.autotune([triton.Config({"SIZE": n}) for n in (4, 8, 16, 32)], key=[])
@triton.jit
def copy(x, y, SIZE: tl.constexpr):
    places = tl.program_id(0) * SIZE + tl.arange(0, SIZE)
    tl.store(y + places, tl.load(x + places) + (SIZE == 16))

def run(x, y):
    copy[lambda config: (32 // config["SIZE"],)](x, y)
"""
COPIES = """
import torch, tuned

def test_first():
    tuned.run(torch.ones(32, device="cuda"), torch.empty(32, device="cuda"))

def test_copy():
    tuned.run(x := torch.ones(32, device="cuda"), y := torch.empty(32, device="cuda"))
    torch.testing.assert_close(y, x)
"""
# Triton's side of the GPU that we lack. A launch adds its number of warps to a tensor.
FAKE_TRITON_DRIVER = """
import os, types, triton
from triton.backends.compiler import GPUTarget

def launcher(source, metadata):
    def launch(*given):
        given[9].add_(metadata.num_warps)
        if os.path.exists("crash"):
            os.abort()
    return launch

def do_bench(call, warmup=25, rep=100, quantiles=None):
    with open("milliseconds", "a") as asked:
        print(rep, file=asked)
    with open("timed", "a+") as timed:
        timed.write("x")
    call()
    return [int(os.environ.get("SLOWER", 1)) * os.path.getsize("timed")] * 3

triton.runtime.driver.set_active(types.SimpleNamespace(
    get_current_device=lambda: 0,
    get_current_stream=lambda device: 0,
    get_current_target=lambda: GPUTarget("cuda", 90, 32),
    get_benchmarker=lambda: do_bench,
    launcher_cls=launcher,
    utils=types.SimpleNamespace(
        get_device_properties=lambda device: {"max_shared_mem": 1 << 16},
        load_binary=lambda *_: (1, 1, 32, 0, 128),
        unload_module=lambda module: None,
    ),
))
"""
ADDS = """
import torch, triton

# Eight warps are more threads than the fake takes.
@triton.autotune([triton.Config({}, num_warps=n) for n in (1, 2, 8)], key=[], reset_to_zero=RESET)
@triton.jit
def add(total): pass

def added():
    add[(1,)](total := torch.zeros(1))
    return total.item()
"""


@pytest.fixture
def on_a_gpu(triton_project, on_gpus):
    on_gpus().write("conftest.py", FAKE_TRITON_DRIVER)
    return triton_project.write("adds.py", ADDS.replace("RESET", '["total"]'))


def timed(project):
    file = project.path / "timed"
    count = file.stat().st_size if file.exists() else 0
    file.unlink(missing_ok=True)
    return count


@pytest.mark.parametrize("source", [CUTILE, TRITON], ids=["cutile", "triton"])
def test_one_wrong_configuration_of_four_fails_within_a_round(project, torch_at_hand, source):
    project.write("tuned.py", source).tests(COPIES).env["TRITON_INTERPRET"] = "1"
    options = "--autotune", "sample", "--interpret", "--arch=sm_90"
    runs = [project.run(*options, "--sample-seed", seed) for seed in "4567"]
    [failed] = [each for each in runs if each.code]
    [pick] = failed.expect(1, interpreted=1, failed=1).tests["test_copy"]["picks"]
    assert "16" in pick["config"] and f"  copy ran with {pick['config']}." in failed.output
    [line] = failed.repro_lines
    # The line names the configuration, and needs no seed to find it.
    project.repeat(f"{line} --sample-seed {failed.record['seed'] + 1}").expect(1, failed=1)
    assert project.run(
        "--interpret", env={"GITHUB_RUN_NUMBER": str(failed.record["seed"] + 1)}
    ).code


@pytest.mark.slow_tier
def test_a_test_goes_on_past_the_tuner_to_a_kernel_that_never_compiles(project, torch_at_hand):
    ran = (
        project.write("tuned.py", CUTILE)
        .tests("""
        import cuda.tile as ct, torch, tuned

        @ct.kernel
        def backward(x):
            ct.store(x, (0,), ct.load(x, (0,), (63,)))

        def test_op():
            tuned.run(x := torch.ones(32, device="cuda"), torch.empty(32, device="cuda"))
            ct.launch(torch.cuda.current_stream(), (1,), backward, (x,))
    """)
        .gputest("compile", "--arch=sm_90", "-n", "1")
    )
    assert ran.expect(1).causes == {"test_op": "compile_error"}
    assert ran.tests["test_op"]["site"]["line"] == 8
    assert ran.record["compile"]["compiled"] == 4  # All that a GPU would time.


def test_once_for_all_workers_and_runs_until_the_kernel_changes(on_a_gpu):
    on_a_gpu.tests("""
        from adds import added

        @pytest.mark.parametrize("i", range(2))
        def test_a(i):
            open(f"ready/{i}", "w")
            while len(os.listdir("ready")) < 3:
                time.sleep(0.001)
            assert added() == 1
    """).write("ready/start", "")
    on_a_gpu.env["TRITON_CACHE_AUTOTUNING"] = "1"
    on_a_gpu.run("-n", "2").expect(0, passed=2)
    assert timed(on_a_gpu) == 3
    on_a_gpu.write("adds.py", "# A comment.\n" + on_a_gpu.read("adds.py")).run().expect(0)
    assert timed(on_a_gpu) == 0
    assert not list(on_a_gpu.path.parent.rglob("*.autotune.json"))
    on_a_gpu.write("adds.py", on_a_gpu.read("adds.py").replace("pass", "total += 1")).run()
    assert timed(on_a_gpu) == 3


@pytest.mark.slow_tier
def test_our_search_is_brief_and_a_timer_of_the_kernels_own_is_left_as_it_is(on_a_gpu):
    own = '["total"], do_bench=lambda call, quantiles: conftest.do_bench(call, rep=7)'
    another = ADDS.replace("RESET", own).replace("pass", "total += 1")
    on_a_gpu.write("own.py", "import conftest\n" + another)
    on_a_gpu.tests("""
        import adds, own

        def test_ours(): adds.added()
        def test_own(): own.added()

        @pytest.mark.autotune("off")
        def test_tritons(): adds.added()
    """)
    on_a_gpu.run("-n", "1").expect(0, passed=3)
    assert on_a_gpu.read("milliseconds").split() == ["10"] * 3 + ["7"] * 3 + ["100"] * 3


@pytest.mark.slow_tier
def test_a_fault_that_shows_only_while_tuning_stays_red(on_a_gpu):
    on_a_gpu.write("adds.py", ADDS.replace("RESET", "None"))
    on_a_gpu.tests("from adds import added\ndef test_a(): assert added() <= 2")
    for options in (["--retries=1"], []):
        ran = on_a_gpu.run(*options).expect(1, failed=1)
        assert timed(on_a_gpu) == 3 * (1 + len(options))
    [line] = ran.repro_lines
    again = on_a_gpu.repeat(line, env={"SLOWER": "-1"}).expect(1, failed=1)
    assert again.tests["test_a"]["picks"] == ran.tests["test_a"]["picks"]
    assert "which this test tuned" in again.output and timed(on_a_gpu) == 3


@pytest.mark.slow_tier
def test_a_crash_names_its_configuration_and_no_pick_comes_from_a_cpu(on_a_gpu):
    on_a_gpu.tests("from adds import added\ndef test_a(): added()")
    on_a_gpu.run("--compile-only").expect(0)
    on_a_gpu.run("--autotune=sample").expect(0, passed=1)
    assert timed(on_a_gpu) == 0
    on_a_gpu.run().expect(0, passed=1)
    assert timed(on_a_gpu) == 3
    ran = on_a_gpu.write("crash", "").run().expect(1)
    assert ran.causes == {"test_a": "crash"} and "add ran with num_warps: 1" in ran.output


@pytest.mark.slow_tier
def test_a_test_of_a_tuner_gets_a_real_search(on_a_gpu):
    on_a_gpu.tests("""
        from adds import add, added

        def test_sampled():
            added()
            assert not os.path.exists("timed")

        def test_reads_timings():
            added()
            assert len(add.configs_timings) == 3

        @pytest.mark.autotune("off")
        def test_marked():
            add.cache.clear()
            added()
    """)
    on_a_gpu.run("--autotune=sample").expect(0, passed=3)
    assert timed(on_a_gpu) == 6
    on_a_gpu.tests("@pytest.mark.autotune('on')\ndef test_a(): pass").run().refused("'on' is no")
