"""Popular plugins, in the releases that ci/python-sets pins."""

import json

import pytest

FIRST_TIME = """
def first_time(name):
    return not os.path.exists(name) and not os.mkdir(name)
"""


def test_forked(python_sets):
    project = python_sets("plugins", "for-forked").tests("""
        seen = []

        @pytest.mark.forked
        @pytest.mark.parametrize("n", range(12))
        def test_good(n):
            seen.append(n)
            assert seen == [n]

        @pytest.mark.forked
        def test_wrong(): 1 / 0
        @pytest.mark.forked
        def test_dies(): os.kill(os.getpid(), signal.SIGKILL)
        def test_after_them(): assert not seen
    """)
    ran = project.run().expect(1, passed=13, failed=2)
    assert ran.causes == {"test_wrong": "exception", "test_dies": "crash"}


def test_reruns(python_sets):
    suite = """
pytestmark = pytest.mark.flaky(reruns=2)

def test_fails_once(): assert not first_time("a")
def test_crashes_once():
    if first_time("b"):
        os.kill(os.getpid(), signal.SIGSEGV)
def test_a_subtest_fails_once(subtests):
    with subtests.test():
        assert not first_time("c")
def test_always_fails(): assert False
def test_always_crashes(): os.kill(os.getpid(), signal.SIGSEGV)
def test_good(): pass
"""
    ran = (
        python_sets("plugins")
        .tests(FIRST_TIME + suite)
        .run()
        .expect(1, flaky=3, failed=2, passed=1)
    )
    tries = {name: len(test.get("attempts", ())) for name, test in ran.tests.items()}
    assert list(tries.values()) == [1, 1, 1, 2, 2, 0]
    assert ran.tests["test_always_crashes"]["phase"] == "call"


def test_no_rerun_excuses_a_device_fault(python_sets, on_gpus):
    python_sets("plugins")
    suite = """
import device

@pytest.mark.flaky(reruns=1)
def test_a(): device.launch(device.FAULTY if first_time("a") else device.SOUND)
"""
    ran = on_gpus().tests(FIRST_TIME + suite).run().expect(1, failed=1)
    assert ran.causes == {"test_a": "device_fault"}


def test_nor_an_overrun_that_the_interpreter_found(python_sets, torch_at_hand):
    suite = """
import cuda.tile as ct, torch

@ct.kernel
def write(x, at):
    ct.scatter(x, at, 1.0, check_bounds=False)

@pytest.mark.flaky(reruns=1)
def test_a():
    x = torch.zeros(4, device="cuda")
    ct.launch(torch.cuda.current_stream(), (1,), write, (x, 4 if first_time("a") else 0))
"""
    ran = python_sets("plugins").tests(FIRST_TIME + suite).run("--interpret")
    assert ran.expect(1, failed=1).causes == {"test_a": "sanitizer"}


@pytest.mark.parametrize("workers", ["auto", "2"])
def test_order(python_sets, workers):
    project = python_sets("plugins").tests("""
        @pytest.mark.order(3)
        def test_reads(): assert open("made").read() == "whole"
        @pytest.mark.order(2)
        def test_writes(): open("made", "a").write("le")
        @pytest.mark.order(1)
        def test_begins(): time.sleep(0.3), open("made", "w").write("who")
    """)
    project.tests("def test_other(): pass", "test_other.py")
    ran = project.run("-n", workers).expect(0, passed=4)
    assert ("one by one" in ran.output) == (workers == "auto")


def test_html_and_allure_have_every_test_also_one_that_crashed(python_sets):
    project = python_sets("plugins").tests("""
        def test_good(): pass
        def test_dies(): os.kill(os.getpid(), signal.SIGSEGV)
        def test_wrong(): assert False
    """)
    options = "--html=report.html", "--alluredir=allure", "--clean-alluredir"
    project.run(*options).expect(1, passed=1, failed=2)
    page = project.read("report.html")
    assert "2 Failed" in page and "1 Passed" in page and "SIGSEGV" in page
    results = [json.loads(each.read_text()) for each in project.path.glob("allure/*-result.json")]
    assert sorted((each["fullName"], each["status"]) for each in results) == [
        ("test_k#test_dies", "broken"),
        ("test_k#test_good", "passed"),
        ("test_k#test_wrong", "failed"),
    ]


@pytest.mark.parametrize("how", ["--interpret", "--compile-only"])
def test_pytorchs_generated_cases_are_sampled_and_have_their_cuda_class(python_sets, how):
    project = python_sets("plugins").tests("""
        import cuda.tile, torch
        from torch.testing._internal import common_device_type as devices, common_utils as common

        class TestAdd(common.TestCase):
            @devices.dtypes(torch.float16, torch.float32, torch.bfloat16)
            @common.parametrize("n", [1, 64, 255, 1024])
            def test_add(self, device, dtype, n):
                x = torch.ones(n, device=device, dtype=dtype)
                self.assertEqual(x + x, 2 * x)

        class TestPlain(common.TestCase):
            @common.parametrize("n", range(5))
            def test_plain(self, n): pass

        devices.instantiate_device_type_tests(TestAdd, globals())
        common.instantiate_parametrized_tests(TestPlain)
    """)
    ran = project.run(how, "--arch=sm_90", "--sample=2").expect(0)
    classes = sorted(name.partition("::")[0] for name in ran.tests)
    assert classes == sorted(2 * ["TestAddCPU", "TestAddCUDA", "TestPlain"])
    assert ran.counts["interpreted"] == 2 * (how == "--interpret")


def test_under_a_pytest_that_is_too_old(python_sets):
    project = python_sets("too-old").tests("def test_a(): pass")
    project.env["PYTEST_ADDOPTS"] += " -p no:benchmark"
    project.run().refused("needs pytest 8.2 or newer, and 7.4.4 is installed")
    assert "1 passed" in project.pytest().expect(0).output
