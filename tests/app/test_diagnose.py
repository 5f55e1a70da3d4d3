"""`gputest repro --diagnose`, through the real command."""

import json
import signal

import pytest

from launches import KERNEL
from projects import GPUTEST, wait_until

COUNTS_ITS_RUNS = """
def count():
    with open("runs", "a") as file:
        file.write(".")
        file.flush()
        return file.tell()
"""


def diagnose(project, nodeid, *args, code=1):
    ran = project.gputest("repro", nodeid, "--diagnose", "-n", "2", *args).expect(code)
    return ran.record["diagnosis"], ran.output


@pytest.mark.slow_tier
def test_a_polluter_among_500_tests_is_found_in_20_runs(project):
    project.write("settings.py", "tf32 = False").tests(
        """
        import settings
        @pytest.mark.parametrize("i", range(500))
        def test_other(i):
            settings.tf32 |= i == 337
        """,
        "test_a.py",
    )
    project.tests(
        f"import settings\n{COUNTS_ITS_RUNS}"
        "def test_needs_full_precision(): count(); assert not settings.tf32"
    )
    project.run("-n", "1").expect(1, passed=500, failed=1)
    diagnosis, output = diagnose(project, "test_k.py::test_needs_full_precision")
    assert diagnosis["verdict"] == "order_dependent"
    assert diagnosis["polluter"] == "test_a.py::test_other[337]"
    assert "It fails after test_a.py::test_other[337]" in output
    assert len(project.read("runs")) - 1 == diagnosis["runs"] <= 20
    assert len(list(project.path.glob(".gputest/runs/*"))) == 2


@pytest.mark.slow_tier
def test_the_order_is_the_workers_and_an_import_can_pollute(project):
    project.write("settings.py", "tf32 = False")
    project.tests("import settings\ndef test_victim(): assert not settings.tf32")
    project.tests("import settings\nsettings.tf32 = True\ndef test_late(): pass", "test_z.py")
    line = project.run("-n", "1").expect(1).repro_lines[0]
    project.repeat(line).expect(0)
    ran = project.repeat(f"{line} --diagnose").expect(1)
    assert ran.record["diagnosis"]["polluter"] == "test_z.py"


@pytest.mark.slow_tier
def test_two_tests_that_pollute_only_together_with_no_record(project):
    project.tests("""
        seen = set()
        @pytest.mark.parametrize("i", range(4))
        def test_other(i): seen.add(i)
        def test_victim(): assert not {0, 2} <= seen
    """)
    diagnosis, output = diagnose(project, "test_k.py::test_victim", "--sample-seed=1")
    assert (diagnosis["verdict"], diagnosis["polluter"]) == (
        "order_dependent",
        "test_k.py::test_other[2]",
    )
    assert "not enough alone" in output


def test_a_region_over_a_fixture_a_threshold_and_unsampled_cases(project):
    project.tests("""
        @pytest.fixture(params=[object(), object()], ids=["f16", "bf16"])
        def dtype(request): return request.node.name

        @pytest.mark.sample(n=2)
        @pytest.mark.parametrize("dim, causal", [(256, 1), (64, 0), (128, 0), (32, 1)])
        @pytest.mark.parametrize("shape", [(64, 64), (2, 3)])
        def test_a(dtype, dim, causal, shape):
            if "bf16" in dtype and dim >= 128:
                os.abort()
    """)
    diagnosis, output = diagnose(project, "test_k.py::test_a[bf16-shape0-256-1]", "--sample-seed=3")
    assert (diagnosis["verdict"], diagnosis["depends_on_seed"]) == ("deterministic", False)
    assert diagnosis["region"] == {"dtype": ["bf16"], "dim": ["256", "128"]}
    assert "fails when dtype is bf16 and dim ≥ 128 (4 of 16 cases)" in output
    assert diagnosis["smallest"] == "test_k.py::test_a[bf16-shape1-128-0]"
    assert "dim ≥ 128" in project.gputest("report").output


@pytest.mark.slow_tier
def test_failures_that_form_no_region_and_depend_on_the_seed(project):
    project.tests("""
        import sys
        @pytest.mark.parametrize("a", range(2))
        @pytest.mark.parametrize("b", range(2))
        def test_a(a, b): assert a != b or "--sample-seed=7" not in sys.argv
    """)
    diagnosis, output = diagnose(project, "test_k.py::test_a[1-1]", "--sample-seed=7")
    assert (diagnosis["region"], diagnosis["depends_on_seed"]) == (None, True)
    assert diagnosis["failing"] == ["test_k.py::test_a[0-0]", "test_k.py::test_a[1-1]"]
    assert "form no region" in output and "other cases may fail" in output


@pytest.mark.slow_tier
def test_flaky_and_not_reproduced(project):
    project.tests(f"{COUNTS_ITS_RUNS}def test_flaky(): assert count() != 6\ndef test_fine(): pass")
    diagnosis, _ = diagnose(project, "test_k.py::test_flaky", "--sample-seed=1")
    assert (diagnosis["verdict"], diagnosis["failures"]) == ("flaky", 1)
    diagnosis, _ = diagnose(project, "test_k.py::test_fine", "--sample-seed=1", code=0)
    assert (diagnosis["verdict"], diagnosis["polluter"]) == ("not_reproduced", None)


HANGS_AFTER_ITS_FIRST_RUN = f"{COUNTS_ITS_RUNS}def test_a(): assert count() > 1; time.sleep(1000)"


@pytest.mark.slow_tier
def test_it_keeps_to_its_time_limit(project):
    project.tests(HANGS_AFTER_ITS_FIRST_RUN)
    diagnosis, _ = diagnose(project, "test_k.py::test_a", "--sample-seed=1", "--budget=5s")
    assert "incomplete" in diagnosis["notes"][0] and diagnosis["tries"] == 1


@pytest.mark.slow_tier
def test_a_signal_ends_every_trial(project):
    project.tests(HANGS_AFTER_ITS_FIRST_RUN).write("runs", "")
    process = project.start(
        [*GPUTEST, "repro", "test_k.py::test_a", "--sample-seed=1", "--diagnose"]
    )
    wait_until(lambda: len(project.read("runs")) > 1)
    process.send_signal(signal.SIGTERM)
    project.wait_for(process).expect(2)
    assert project.latest_record()["diagnosis"]["notes"]


def test_wrong_usage(project):
    project.tests("def test_a(): pass")
    project.gputest("repro", "--sample-seed=1", "--diagnose").refused("node id")
    project.gputest("repro", "--sample-seed=1", "--budget=1m").refused("--run")


def test_repro_first_says_how_this_machine_differs(project):
    record = project.tests("def test_a(): assert 0").run().record
    project.write("same.json", json.dumps(record))
    assert "the same commit" in project.gputest("repro", "--run", "same.json").expect(1).output
    record |= {
        "gpu": True,
        "gpus": [{"name": "H200", "arch": "sm_90", "memory": 1}],
        "commit": "c0",
    }
    record["versions"] |= {"driver": "580.1", "pytest": "9.0.1"}
    project.write("ci.json", json.dumps(record))
    output = project.gputest("repro", "--run", "ci.json").expect(1).output.partition("FAILED")[0]
    for words in ("commit: c0 in", "GPU: H200 (sm_90) in", "driver: 580.1 in", "pytest: 9.0.1 in"):
        assert words in output
    assert "python:" not in output


@pytest.mark.slow_tier
def test_a_diagnosed_failure_stays_open_though_it_passed_alone(project):
    project.tests("seen = []\ndef test_a(): seen.append(1)\ndef test_b(): assert not seen")
    project.run("-n", "1").expect(1)
    _, output = diagnose(project, "test_k.py::test_b")
    assert "1 passed, diagnosis: order_dependent" in output.splitlines()[-1]
    assert "test_b  (failed before)" in project.gputest("list").output


@pytest.mark.slow_tier
def test_a_first_run_with_other_tests_is_no_try_alone(project):
    project.tests("""
        seen = []
        class TestBoth:
            def test_a(self): seen.append(1)
            def test_b(self): assert not seen
    """)
    diagnosis, _ = diagnose(project, "test_k.py::TestBoth", "--sample-seed=1", "-n", "1")
    assert (diagnosis["verdict"], diagnosis["failures"]) == ("order_dependent", 0)
    assert diagnosis["polluter"] == "test_k.py::TestBoth::test_a"


@pytest.mark.slow_tier
def test_a_sibling_that_fails_only_after_another_is_outside_the_region(project):
    project.tests("""
        broken = []
        @pytest.mark.parametrize("dim", [512, 256, 32, 64])
        def test_a(dim):
            broken.extend([dim] * (dim > 100))
            assert not broken
    """)
    diagnosis, _ = diagnose(project, "test_k.py::test_a[512]", "--sample-seed=1", "-n", "1")
    assert diagnosis["fails_when"] == "dim ≥ 256"


@pytest.mark.slow_tier
def test_with_no_gpu_a_case_that_compiles_is_outside_the_region(project):
    project.write("kernel.py", KERNEL).tests("""
        import cuda.tile as ct
        from kernel import Array
        @ct.kernel
        def copy(x, size: ct.Constant[int]): ct.store(x, (0,), ct.load(x, (0,), (size,)))
        @pytest.mark.parametrize("size", [4, 6])
        def test_a(size):
            ct.launch(0, (1,), copy, (Array(), size))
    """)
    diagnosis, _ = diagnose(project, "test_k.py::test_a[6]", "--sample-seed=1", "--arch=sm_90")
    assert diagnosis["region"] == {"size": ["6"]}


@pytest.mark.slow_tier
def test_trials_keep_options_that_name_files_and_share_no_temporary_folder(project):
    project.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--data')")
    project.write("data/x", "").tests("""
        def test_a(tmp_path, pytestconfig):
            with open("folders", "a") as file:
                print(tmp_path, file=file)
            assert pytestconfig.getoption("data") == "data"
    """)
    options = "--sample-seed=1", "--basetemp=base", "--data", "data"
    diagnosis, _ = diagnose(project, "test_k.py::test_a", *options, code=0)
    assert len(set(project.read("folders").split())) == diagnosis["tries"] == 8


@pytest.mark.slow_tier
def test_earlier_tests_that_are_gone_leave_it_unfinished(project):
    project.tests("seen = []\ndef test_a(): seen.append(1)\ndef test_b(): assert not seen")
    project.run("-n", "1").expect(1)
    diagnosis, _ = diagnose(project.tests("def test_b(): pass"), "test_k.py::test_b")
    assert diagnosis["verdict"] == "not_reproduced"
    assert "incomplete" in diagnosis["notes"][0] and "test_k.py::test_a" in diagnosis["notes"][0]


def test_a_diagnosis_that_ran_out_of_time_is_no_green(project):
    project.tests("def test_a(): pass")
    diagnosis, _ = diagnose(project, "test_k.py::test_a", "--sample-seed=1", "--budget=0.01")
    assert "incomplete" in diagnosis["notes"][0]


def test_parameters_are_named_by_their_values_where_ids_would_mislead(project):
    project.tests("""
        A, B = object(), object()
        @pytest.mark.parametrize("m", [1024, 64], ids=lambda m: f"M={m}")
        def test_custom(m): pass
        @pytest.mark.parametrize("kind", [0, 1], ids=["f16", "bf16"])
        def test_coded(kind): pass
        @pytest.mark.parametrize("cfg, n", [(A, 1), (A, 2), (B, 1)])
        def test_objects(cfg, n): pass
        @pytest.mark.parametrize("shape, op", [((1, 2), min)], ids=["tiny-fast"])
        def test_row(shape, op): pass
    """)
    grids = project.run().expect(0).record["grids"]
    assert [grid["axes"] for grid in grids.values()] == [
        {"m": ["1024", "64"]},
        {"kind": ["f16", "bf16"]},
        {"cfg": ["cfg0", "cfg2"], "n": ["1", "2"]},
        {"shape": ["(1, 2)"], "op": ["min"]},
    ]


@pytest.mark.slow_tier
def test_a_trial_that_skips_is_no_pass(project):
    project.tests("""
        def test_a():
            if os.path.exists("ran"):
                pytest.skip("only once")
            open("ran", "w").close()
    """)
    ran = project.gputest("repro", "test_k.py::test_a", "--sample-seed=1", "--diagnose").expect(1)
    assert "the case was skipped: only once" in ran.output
