import pytest

SOUND = """
import device

@pytest.mark.parametrize("i", range(10))
def test_sound(i):
    device.launch()
    device.synchronize()
"""
SHORT_OF_MEMORY = "raise RuntimeError('CUDA out of memory. Tried to allocate 48 GiB')"


def test_a_fault_fails_the_test_that_set_it_off_however_it_hides(on_gpus):
    project = on_gpus().tests(
        """
import contextlib, threading, device

def test_returns_at_once(): device.launch(device.FAULTY)
def test_sees_it():
    device.launch(device.FAULTY)
    device.synchronize()
def test_catches_it():
    device.launch(device.FAULTY)
    with pytest.raises(RuntimeError):
        device.synchronize()
@pytest.mark.xfail
def test_expects_to_fail():
    device.launch(device.FAULTY)
    assert False
def test_skips():
    device.launch(device.FAULTY)
    pytest.skip()
def test_in_a_thread():
    thread = threading.Thread(target=device.launch, args=[device.FAULTY])
    thread.start()
    thread.join()
@pytest.fixture
def bad_start():
    device.launch(device.FAULTY)
    pytest.skip()
def test_in_setup(bad_start): pass
@pytest.fixture
def bad_end():
    yield
    device.launch(device.FAULTY)
def test_in_teardown(bad_end): pass
@pytest.fixture
def aborts():
    yield
    os.abort()
def test_then_aborts(aborts): device.launch(device.FAULTY)
"""
        + SOUND
    )
    ran = project.run("-n", "1").expect(1, failed=9, passed=10)
    assert set(ran.causes.values()) == {"device_fault"}
    assert not ran.record["problems"]
    assert "CUDA_ERROR_ILLEGAL_ADDRESS" in ran.tests["test_returns_at_once"]["message"]


@pytest.mark.usefixtures("two_workers")
def test_a_sticky_error_is_known_by_its_words_alone(project):
    project.tests("""
        poisoned = []

        @pytest.mark.parametrize("i", range(40))
        def test_kernel(i):
            if i == 2 or poisoned:
                poisoned.append(i)
                raise RuntimeError("CUDA error: an illegal memory access was encountered")
    """)
    assert project.run().expect(1, failed=1, passed=39).causes == {"test_kernel[2]": "device_fault"}


@pytest.mark.slow_tier
def test_a_kernel_that_never_ends_times_out_its_own_test(on_gpus):
    project = on_gpus().tests("def test_spins(): device.launch(device.ENDLESS)" + SOUND)
    assert project.run("-n", "1", "--timeout=2").causes == {"test_spins": "timeout"}


@pytest.mark.slow_tier
@pytest.mark.usefixtures("two_workers")
def test_a_fault_on_import_is_a_collection_error(on_gpus):
    project = on_gpus().tests(SOUND).write("test_bad.py", "import device\ndevice.launch(1)")
    ran = project.run("--continue-on-collection-errors").expect(1, passed=10)
    assert "test_bad.py cannot be collected" in ran.output
    assert "illegal memory access" in ran.output


def test_checking_creates_no_context(on_gpus):
    on_gpus().tests("""
        import device

        @pytest.mark.parametrize("i", range(2))
        def test_a(i):
            assert not device.driver.fake_has_context()
            device.driver.cuInit(0)
    """).run("-n", "1").expect(0, passed=2)


def test_a_gpu_that_a_fault_took_down_stops_the_run(on_gpus):
    fatal = "def test_fatal():\n    device.launch(device.FAULTY)\n    open('gpu-lost', 'w')"
    ran = on_gpus().tests(fatal + SOUND).run("-n", "1").expect(1, failed=1, not_run=10)
    assert "Workers cannot get a working GPU" in ran.output


@pytest.mark.usefixtures("two_workers")
def test_a_gpu_that_never_worked_blames_no_test(on_gpus):
    ran = on_gpus().tests(SOUND).write("gpu-lost", "").run().expect(1, not_run=10)
    assert ran.output.count("Workers cannot get a working GPU") == 1


@pytest.mark.usefixtures("two_workers")
def test_out_of_memory_is_tried_again_alone(on_gpus):
    project = on_gpus().tests(f"""
        import fcntl

        @pytest.mark.parametrize("i", range(2))
        def test_large(i):
            with open("memory", "w") as memory:
                try:
                    fcntl.flock(memory, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except OSError:
                    open("collided", "w")
                    {SHORT_OF_MEMORY}
                while not os.path.exists("collided"):
                    time.sleep(0.01)
    """)
    ran = project.run().expect(0, passed=2)
    [attempt] = [each for test in ran.tests.values() for each in test.get("attempts", [])]
    assert attempt["cause"] == "out_of_memory"


@pytest.mark.usefixtures("two_workers")
@pytest.mark.parametrize("handler", ["raise", "pytest.skip()", "raise unittest.SkipTest"])
def test_out_of_memory_alone_fails_and_is_never_a_skip(on_gpus, handler):
    project = on_gpus().tests(f"""
        import unittest
        def test_huge():
            try:
                {SHORT_OF_MEMORY}
            except RuntimeError:
                {handler}
    """)
    ran = project.run().expect(1, failed=1)
    assert ran.causes == {"test_huge": "out_of_memory"}
    assert len(ran.tests["test_huge"]["attempts"]) == 1


@pytest.mark.slow_tier
def test_jax_preallocates_only_if_the_user_says_so(project):
    name = "XLA_PYTHON_CLIENT_PREALLOCATE"
    project.tests(f"def test_a(): assert os.environ[{name!r}] == 'false'")
    project.run().expect(0, passed=1)
    project.run(env={name: "true"}).expect(1, failed=1)


@pytest.mark.slow_tier
@pytest.mark.usefixtures("two_workers")
@pytest.mark.parametrize(
    ("hook", "code", "counts"),
    [("collection_modifyitems", 4, {}), ("sessionfinish", 1, {"passed": 10})],
)
def test_a_fault_in_a_hook_blames_no_test_and_is_no_green(on_gpus, hook, code, counts):
    project = on_gpus().tests(SOUND)
    ran = project.write(
        "conftest.py", f"import device\ndef pytest_{hook}(): device.launch(1)"
    ).run()
    assert (ran.code, ran.counts) == (code, counts)
    assert ran.output.count("Device fault") == 1


def test_a_cuda_error_that_leaves_the_context_sound_is_no_fault(project):
    project.tests("""
        @pytest.mark.xfail
        def test_a():
            advice = "Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions."
            raise RuntimeError(f"CUDA error: invalid configuration argument. {advice}")
    """)
    project.run().expect(0, xfailed=1)
