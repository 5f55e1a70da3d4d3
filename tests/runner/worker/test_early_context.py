"""A worker's CUDA context is made while pytest starts, where that is safe."""

import pytest

from projects import GPUTEST, wait_until

TORCH_ON_THE_FAKE_DRIVER = """
import device

class cuda:
    default_generators = [None]
    reserved = 0

    def allocate():
        device.launch()
        cuda.reserved = 1

    def is_initialized(): return bool(cuda.reserved)
    def memory_stats_as_nested_dict(_): return {"reserved_bytes": {"all": {"current": 1}}}
"""


def test_a_context_is_made_early_only_for_tests_that_made_one_before(on_gpus):
    project = on_gpus().tests("""
        import device
        if os.environ.get("LATE"):
            os.environ["CUDA_LAUNCH_BLOCKING"] = "1"

        def test_a():
            print(device.driver.fake_has_context(), file=open("early", "w"), end="")
            device.launch()
    """)
    seen = []
    for args, env in (([], {}), ([], {}), (["--changed"], {}), ([], {"LATE": "1"})):
        project.run(*args, env=env).expect(0, passed=1)
        seen.append(project.read("early"))
    assert seen == ["0", "1", "1", "0"]


@pytest.mark.slow_tier
@pytest.mark.parametrize(
    "conftest",
    [
        "os.environ['CUDA_VISIBLE_DEVICES'] = '0'",
        "os.wait() if os.fork() else os._exit(0)",
    ],
)
def test_workers_that_set_the_drivers_variables_or_fork_start_cuda_themselves(on_gpus, conftest):
    project = on_gpus().tests("import device\ndef test_a(): device.launch()")
    project.run().expect(0, passed=1)
    project.tests("""
        import device
        def test_a():
            assert not device.driver.fake_has_context()
            device.launch()
    """)
    project.write("conftest.py", f"import os\nif 'PYTEST_XDIST_WORKER' in os.environ: {conftest}")
    assert "Workers started cold" in project.run().expect(0, passed=1).output
    assert not project.run().expect(0, passed=1).record["notes"]


@pytest.mark.slow_tier
def test_workers_take_turns_for_contexts_and_wait_before_the_file_that_needs_one(on_gpus):
    project = on_gpus().write("gputest.toml", "preload = []\nseed_inputs = false")
    project.write("torch.py", TORCH_ON_THE_FAKE_DRIVER)
    project.tests("import torch\nopen(f'came-{os.getpid()}', 'w')", "test_a.py")
    project.tests(
        """
        open(f"imported-{os.getpid()}", "w")
        import torch
        torch.cuda.allocate()
        def test_b(): pass
        """,
        "test_b.py",
    )
    project.run("-n", "6").expect(0, passed=1)

    def count(mark):
        return len(list(project.path.glob(f"{mark}-*")))

    before = count("came"), count("imported")
    held_up = {"FAKE_GPU_CONTEXT_WAITS_FOR": "go"}
    running = project.start([*GPUTEST, "run", "-n", "6"], env=held_up)
    wait_until(lambda: count("came") == before[0] + 6 and count("making") >= 4)
    assert (count("making"), count("imported")) == (4, before[1])
    project.write("go", "")
    project.wait_for(running).expect(0)
    assert count("imported") == before[1] + 6


def test_collection_does_not_wait_for_the_early_context(on_gpus):
    project = on_gpus().tests("import device\ndef test_a(): device.launch()", "test_a.py")
    project.tests("open('collected', 'w')", "test_b.py").run("-n1").expect(0, passed=1)
    (project.path / "collected").unlink()
    project.run("-n1", env={"FAKE_GPU_WAITS_FOR": "collected"}).expect(0, passed=1)


@pytest.mark.slow_tier
def test_a_test_that_forks_finds_no_context_that_it_did_not_make(on_gpus):
    project = on_gpus().tests("import device\ndef test_a(): device.launch()")
    project.run().expect(0, passed=1)
    project.tests("""
        import device
        def test_a():
            if not os.fork():
                os._exit(device.driver.fake_has_context())
            assert os.wait()[1] == 0
            device.launch()
    """)
    assert "Workers started cold" in project.run().expect(0, passed=1).output
    for _ in range(2):
        assert not project.run().expect(0, passed=1).record["notes"]
