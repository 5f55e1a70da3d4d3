"""What `gputest bench` measures, records and shows."""

import json
import re

import pytest
from pytest import approx

SCALE = """
import os
import pytest
from simulated_gpu import launch, synchronize

BENCH_BACKENDS = ["mine"]

def cutile_scale(size): launch(("cutile", size), size * 100e-6, host_seconds=900e-6)
def torch_scale(size): launch(("torch", size), size * 150e-6)
def cudnn_scale(size): launch(("cudnn", size), size * 50e-6)
def mine_scale(size): launch(("mine", size), size * 300e-6)
def reference_scale(size): raise AssertionError("no backend")

@pytest.mark.parametrize("size", [1, pytest.param(20, marks=pytest.mark.slow)], ids=["S", "L"])
def bench_scale(size, backend, benchmark):
    benchmark.extra_info.update(bytes_rw=size * 10_000, flop_count=size * 1000)
    benchmark(backend, size=size)
"""
ODD_ONES = """
import os
from simulated_gpu import launch, synchronize

def test_is_no_benchmark(): assert False

def bench_waits(benchmark):
    assert benchmark(lambda: launch("waits", 1e-4) or synchronize() or "its result") == "its result"

def bench_pedantic(benchmark):
    benchmark.extra_info["flop_count"] = 50_000
    benchmark.pedantic(launch, ("pedantic", 2e-4), rounds=7, iterations=3)

def bench_fresh_arguments(benchmark):
    benchmark.pedantic(list.pop, setup=lambda: (([1],), {}), rounds=2)

def bench_wrong(benchmark):
    benchmark(launch, "wrong", 1e-4)
    assert 1 + 1 == 3

def bench_bad_amount(benchmark):
    benchmark.extra_info["bytes_rw"] = "many"
    benchmark(launch, "bad", 1e-4)

def bench_orphan(backend, benchmark): ...

def bench_crashes(benchmark): os.abort()
"""
GPU_INFO = {
    "name": "Fake 90",
    "compute_cap": "9.0",
    "driver_version": "580.1",
    "memory.total": "81920 MiB",
    "clocks.max.sm": "1980 MHz",
    "clocks.max.mem": "2619 MHz",
    "persistence_mode": "Enabled",
    "power.limit": "700.00 W",
}


def row_of(output, *first_cells):
    rows = [re.split(r" {2,}", line) for line in output.splitlines()]
    (row,) = (row for row in rows if row[: len(first_cells)] == list(first_cells))
    return row[len(first_cells) :]


def test_figures_are_of_warm_kernels_on_cold_data_without_the_launch(suite, bench):
    suite.write("bench_scale.py", SCALE)
    ran = bench("-n", "4", "--benchmark-only", "--benchmark-json=b.json").expect(0, passed=8)
    assert list(ran.record["workers"]) == ["gw0"]
    assert "xdist" not in ran.output and "Warning" not in ran.output

    microseconds = {"cutile": 100, "torch": 150, "cudnn": 50, "mine": 300}
    assert [
        (each["name"], each["case"], each["backend"], each["seconds"], each["caveats"])
        for each in ran.record["benchmarks"]
    ] == [
        ("scale", case, backend, approx(size * time * 1e-6, rel=0.01), [])
        for case, size in (("S", 1), ("L", 20))
        for backend, time in microseconds.items()
    ]
    first = ran.record["benchmarks"][0]
    assert first["spread"] == approx(1e-6, rel=0.3)
    assert first["bandwidth_GBps"] == approx(0.1, rel=0.01)
    assert first["throughput_TFps"] == approx(1e-5, rel=0.01)
    assert ran.record["gpu_rates"] == approx({"copy_GBps": 0.2, "matmul_TFps": 0.001})

    *_, ratio, share = row_of(ran.output, "scale", "S", "cutile")
    assert float(ratio.removesuffix("x")) == approx(1.5, abs=0.02) and share == "50% of copy"
    assert ran.output.count("median") == 1 and "Median" not in ran.output

    written = json.loads(suite.read("b.json"))
    assert written["machine_info"]["gpu_info"] == GPU_INFO
    assert {
        each["fullname"]: (each["stats"]["median"], each["extra_info"]["bandwidth_GBps"])
        for each in written["benchmarks"]
    } == {
        each["nodeid"]: (each["seconds"], each["bandwidth_GBps"])
        for each in ran.record["benchmarks"]
    }


def test_only_a_benchmark_that_passes_has_figures(suite, bench):
    suite.write("test_odd.py", ODD_ONES)
    ran = bench("--benchmark-json=b.json").expect(1, passed=3, failed=3, error=1)
    assert ran.causes["bench_crashes"] == "crash"
    assert "must be a number" in ran.tests["bench_bad_amount"]["message"]
    assert "Define cutile_orphan or torch_orphan" in ran.tests["bench_orphan"]["message"]

    waits, pedantic, fresh = ran.record["benchmarks"]
    assert "host's time" in waits["caveats"][0] and f"[1] {waits['caveats'][0]}" in ran.output
    assert (pedantic["seconds"], pedantic["rounds"]) == (approx(2e-4, rel=0.01), 7)
    assert row_of(ran.output, "pedantic")[-1] == "25% of matmul"
    assert fresh["rounds"] == 2
    written = json.loads(suite.read("b.json"))["benchmarks"]
    assert {each["fullname"] for each in written} == {
        each["nodeid"] for each in (waits, pedantic, fresh)
    }

    (line,) = (line for line in ran.repro_lines if "bench_wrong" in line)
    assert "assert (1 + 1) == 3" in suite.repeat(line).expect(1, failed=1).output


@pytest.mark.slow_tier
def test_plain_pytest_times_the_gpu_too(suite):
    suite.write("bench_scale.py", SCALE)
    options = ("-o", "python_functions=bench_", "-k", "S-cutile", "--benchmark-json=b.json")
    suite.pytest("bench_scale.py", *options).expect(0)
    written = json.loads(suite.read("b.json"))
    assert written["machine_info"]["gpu_info"] == GPU_INFO
    assert written["benchmarks"][0]["extra_info"]["bandwidth_GBps"] == approx(0.1, rel=0.01)


@pytest.mark.parametrize(
    ("board", "differences"),
    [
        ("90,80,80,2", {"name": "Fake 90 MIG", "memory.total": "40960 MiB"}),
        ("80,80,80", {"name": "Fake 80", "compute_cap": "8.0", "power.limit": None}),
    ],
    ids=["MIG", "unknown-power-limit"],
)
def test_a_suite_with_its_own_timer_on_other_gpus(project, on_gpus, bench, board, differences):
    on_gpus(board).write("bench_host.py", "def bench_host(benchmark): benchmark(sorted, [2, 1])")
    (project.path / "pytest.ini").unlink()  # It is still no call for the bundled suites.
    ran = bench("--benchmark-json=b.json", "--benchmark-max-time=0.001").expect(0, passed=1)
    assert "own `benchmark` fixture" in ran.record["benchmarks"][0]["caveats"][0]
    assert json.loads(project.read("b.json"))["machine_info"]["gpu_info"] == GPU_INFO | differences


def test_it_takes_the_least_busy_gpu_and_warns_of_company(suite, on_gpus, bench):
    suite.env["CUDA_VISIBLE_DEVICES"] = ""
    on_gpus("90,80,80", "90,80,40").write("gpu-processes", "0 11\n0 12\n1 4242\n").write(
        "bench_k.py",
        """
        import os
        from simulated_gpu import launch

        def bench_k(benchmark):
            assert os.environ["CUDA_VISIBLE_DEVICES"] == "1,0"
            with open("gpu-processes", "a") as processes:
                print(1, os.getpid(), file=processes)
            benchmark(launch, "k", 1e-4)
        """,
    )
    ran = bench().expect(0, passed=1)
    assert "Warning: Fake 90 is in use by another process (pid 4242)" in ran.output
    assert "4242" in str(ran.record["warnings"])
    assert ran.record["benchmarks"][0]["caveats"] == ["Another process was using the GPU."]
