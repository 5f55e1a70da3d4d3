"""A test that fails because a GPU was refused is skipped, even if that error never reaches it."""

import pytest

from projects import Project

pytestmark = pytest.mark.usefixtures("torch_at_hand")

HELPER = """
import sys, torch
for device in sys.stdin:
    try:
        answer = int(torch.ones(2, device=device.strip()).sum())
    except Exception:
        answer = "sorry"
    print(answer, flush=True)
"""
WITH_A_HELPER = """
import subprocess, sys, torch

@pytest.fixture(scope="module")
def ask():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "helper.py"], **pipes) as helper:
        def ask(device):
            print(device, file=helper.stdin, flush=True)
            return helper.stdout.readline().strip()
        yield ask

@pytest.fixture(scope="module")
def has_gpu(ask): return ask("cuda") == "2"

@pytest.fixture(scope="module")
def ready(ask): assert ask("cuda") == "2"

@pytest.fixture(scope="module")
def broken(has_gpu): assert 1 == 2

@pytest.mark.parametrize("i", range(2))
def test_on_the_gpu(ask, i): assert ask("cuda") == "2"
def test_wrong_on_the_host(ask): assert ask("cpu") == "3"
def test_wrong_after_a_fixture_has_looked(has_gpu): assert 1 == 2
def test_fixture_is_broken(broken): pass
@pytest.mark.parametrize("i", range(2))
def test_fixture_needs_it(ready, i): pass
def test_expects_no_gpu(ask): assert ask("cuda") == "sorry"
def test_misspelt(ask):
    ask("cuda")
    misspelt
"""
WITH_A_CHILD_THAT_DIES = """
import subprocess, sys
import cuda.tile

def output_of(code):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", f"import cuda.tile; {code}"], **pipes) as child:
        return child.stdout.read()

def test_of_no_gpu(): assert output_of("print(cuda.tile._cext.get_compute_capability())")
def test_of_a_bug(): assert output_of("print(1 / 0)")
"""
WITH_THE_TUNER = """
import cuda.tile as ct
import torch
from cuda.tile.tune import exhaustive_search

@ct.kernel
def fill(out, size: ct.Constant[int]):
    ct.store(out, (0,), ct.ones((size,), ct.float32))

def tune(sizes):
    out = torch.empty(64, device="cuda")
    stream = torch.cuda.current_stream()
    return exhaustive_search(sizes, stream, lambda _: (1,), fill, lambda n: (out, n), quiet=True)

def test_one_size_is_bad(): assert tune([3, 16]).best.config == 16
def test_every_size_is_bad(): tune([3, 5])
def test_wrong_afterwards(): assert 1 == 2
def test_asks_what_the_device_can_do():
    arguments = (torch.empty(64, device="cuda"), 16)
    assert ct._cext._export_ipc_benchmark_payload(0, (1,), fill, arguments)
"""


@pytest.fixture(scope="module")
def with_a_helper(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("refusals") / "project", imported=("torch",))
    return project.write("helper.py", HELPER).tests(WITH_A_HELPER)


@pytest.mark.parametrize("options", [[], ["--compile-only", "--arch=sm_90", "--no-compile-cache"]])
@pytest.mark.slow_tier
def test_a_helper_process_that_keeps_its_errors_to_itself(with_a_helper, options):
    ran = with_a_helper.run("-n", "1", *options).expect(1)
    assert ran.outcomes == {
        "test_on_the_gpu[0]": "skipped",
        "test_on_the_gpu[1]": "skipped",
        "test_wrong_on_the_host": "failed",
        "test_wrong_after_a_fixture_has_looked": "failed",
        "test_fixture_is_broken": "error",
        "test_fixture_needs_it[0]": "skipped",
        "test_fixture_needs_it[1]": "skipped",
        "test_expects_no_gpu": "passed",
        "test_misspelt": "failed",
    }
    reasons = {test["message"] for test in ran.tests.values() if test["outcome"] == "skipped"}
    assert reasons == {"needs a GPU (a process that it starts found none)"}


@pytest.mark.slow_tier
def test_a_child_that_dies_unheard(project):
    ran = project.tests(WITH_A_CHILD_THAT_DIES).run("--compile-only", "--arch=sm_90").expect(1)
    assert ran.outcomes == {"test_of_no_gpu": "skipped", "test_of_a_bug": "failed"}


@pytest.mark.slow_tier
def test_the_tuner_which_catches_the_drivers_errors(project):
    ran = project.tests(WITH_THE_TUNER).run("--compile-only", "--arch=sm_90").expect(1)
    assert ran.outcomes == {
        "test_one_size_is_bad": "compiled",
        "test_every_size_is_bad": "failed",
        "test_wrong_afterwards": "failed",
        "test_asks_what_the_device_can_do": "skipped",
    }
