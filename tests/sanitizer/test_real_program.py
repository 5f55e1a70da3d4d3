"""With NVIDIA's own program above each worker."""

import signal

import pytest

from projects import GPUTEST, wait_until

WAITS = """
@pytest.fixture
def tidy():
    yield
    open("torn-down", "w")

def test_waits(tidy):
    open("waiting", "w")
    while True: time.sleep(0.01)
"""


@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck", "initcheck"])
def test_a_sound_run_is_green_and_leaves_no_daemon(with_real_sanitizer, tool):
    with_real_sanitizer.tests("""
        import subprocess

        def test_is_followed():
            assert "libsanitizer-collection" in open("/proc/self/maps").read()
        def test_starts_processes():
            assert subprocess.run(["sh", "-c", "exit 3"]).returncode == 3
            assert subprocess.run(["sh", "-c", "kill -9 $$"]).returncode == -9
            subprocess.run(["sh", "-c", "sleep 1000 &"], start_new_session=True)
        def test_signals_its_group():
            signal.signal(signal.SIGUSR1, lambda *_: None)
            os.killpg(0, signal.SIGUSR1)
    """).run("-n", "1", "--sanitize", tool).expect(0, passed=3)


@pytest.mark.slow_tier
def test_crashes_and_hangs_are_told_as_without_it(with_real_sanitizer):
    project = with_real_sanitizer.tests("""
        import ctypes

        def test_segfault():
            print("last words", flush=True)
            ctypes.string_at(0)
        def test_exits(): os._exit(7)
        @pytest.mark.timeout(1)
        def test_hangs(): time.sleep(1000)
        def test_sound(): pass
    """)
    ran = project.run("-n", "1", "--sanitize=memcheck").expect(1, failed=3, passed=1)
    assert ran.causes == {"test_segfault": "crash", "test_exits": "crash", "test_hangs": "timeout"}
    messages = {name: test["message"] for name, test in ran.tests.items()}
    assert ran.tests["test_segfault"]["signal"] == "SIGSEGV"
    assert "in test_segfault" in messages["test_segfault"]
    assert "last words" in messages["test_segfault"]
    assert "exited with code 7" in messages["test_exits"]
    assert "in test_hangs" in messages["test_hangs"]


@pytest.mark.usefixtures("two_workers")
@pytest.mark.slow_tier
def test_stopping_at_a_failure_interrupts_the_test_under_way(with_real_sanitizer):
    fails = (
        "def test_fails():\n    while not os.path.exists('waiting'): time.sleep(0.01)\n    1 / 0"
    )
    project = with_real_sanitizer.tests(WAITS + fails)
    project.run("-x", "--sanitize=memcheck").expect(1, failed=1, not_run=1)
    assert (project.path / "torn-down").exists()


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 2), (signal.SIGKILL, -9)])
@pytest.mark.slow_tier
def test_a_signal_to_the_command_ends_everything(with_real_sanitizer, number, code):
    project = with_real_sanitizer.tests(WAITS)
    command = project.start([*GPUTEST, "run", "-n", "1", "--sanitize=memcheck"])
    wait_until((project.path / "waiting").exists)
    command.send_signal(number)
    project.wait_for(command).expect(code)
    assert (project.path / "torn-down").exists() == (number == signal.SIGINT)
    wait_until(lambda: not project.processes())


@pytest.mark.slow_tier
def test_a_sanitizer_that_dies_fails_the_test_under_way(with_real_sanitizer):
    project = with_real_sanitizer.tests(WAITS + "def test_next(): pass")
    command = project.start([*GPUTEST, "run", "-n", "1", "--sanitize=memcheck"])
    wait_until((project.path / "waiting").exists)
    [sanitizer] = project.processes(lambda each: each.name() == "compute-sanitizer")
    sanitizer.kill()
    ran = project.wait_for(command)
    ran.record = project.latest_record()
    assert ran.expect(1, failed=1, passed=1).causes == {"test_waits": "sanitizer"}
    assert "compute-sanitizer was killed by SIGKILL" in ran.output


@pytest.mark.slow_tier
def test_a_sanitizer_that_never_attaches_gives_no_green(with_real_sanitizer):
    project = with_real_sanitizer.tests("import device\ndef test_a(): device.launch()")
    assert "did not attach" in project.run("-n", "1", "--sanitize=memcheck").expect(1).output
    assert "does not attach" in project.gputest("doctor").output
