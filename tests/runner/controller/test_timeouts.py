import pytest

from gputest.config import Config
from gputest.plan import Timeouts

HANG = "import time; time.sleep(1000)"


@pytest.mark.usefixtures("two_workers")
def test_native_hangs_fail_with_their_stack(project):
    project.tests("""
        import ctypes

        def deadlock(library):
            lock = ctypes.create_string_buffer(64)
            for _ in range(2):
                library.pthread_mutex_lock(lock)

        @pytest.mark.parametrize("load", [ctypes.PyDLL, ctypes.CDLL])
        def test_hangs(load):
            print("so far")
            deadlock(load(None))

        @pytest.mark.parametrize("i", range(6))
        def test_healthy(i): pass
    """)
    ran = project.run("--timeout", "2").expect(1, failed=2, passed=6)
    for name, cause in ran.causes.items():
        assert cause == "timeout"
        assert "in deadlock" in ran.tests[name]["message"]
        assert "so far" in ran.tests[name]["message"]
    assert "is still running after 1 s" in ran.output


@pytest.mark.slow_tier
def test_a_mark_outranks_the_lane(project):
    project.write("gputest.toml", "[lanes.fast]\ntimeout = '1s'")
    project.tests("""
        def test_by_lane(): time.sleep(1000)
        @pytest.mark.timeout(100)
        def test_allowed(): time.sleep(1.5)
        @pytest.mark.timeout(0.5, method="thread")
        def test_by_mark(): time.sleep(1000)
        @pytest.fixture
        def slow_start(): time.sleep(1.5)
        @pytest.mark.timeout(1, func_only=True)
        def test_function_only(slow_start): pass
    """)
    ran = project.run("-n", "4").expect(1, failed=2, passed=2)
    assert "after 1 s" in ran.tests["test_by_lane"]["message"]
    assert "after 0.5 s" in ran.tests["test_by_mark"]["message"]


@pytest.mark.slow_tier
def test_pytest_timeouts_setting_applies_and_zero_turns_it_off(project):
    project.write("pytest.ini", "[pytest]\ntimeout = 0.3").tests("def test_a(): time.sleep(1.5)")
    assert project.run().causes == {"test_a": "timeout"}
    project.run("--timeout", "0").expect(0, passed=1)


@pytest.mark.slow_tier
def test_a_stopped_worker_is_a_timeout(project):
    project.tests("def test_a(): os.kill(os.getpid(), signal.SIGSTOP)")
    assert project.run("--timeout=0.5").causes == {"test_a": "timeout"}


@pytest.mark.slow_tier
@pytest.mark.usefixtures("two_workers")
@pytest.mark.parametrize("file", ["test_hangs.py", "conftest.py"])
def test_a_hang_on_import_is_a_collection_error(project, file):
    project.tests("def test_a(): pass").write(file, HANG).write(
        "gputest.toml", "collect_timeout = 4"
    )
    output = project.run().expect(2).output
    assert "timed out after 4 s" in output
    assert f'{file}", line 1' in output


@pytest.mark.slow_tier
def test_a_thread_that_holds_a_worker_at_exit_is_no_green(project):
    project.write("gputest.toml", "shutdown_timeout = 2")
    project.tests("""
        import threading
        def serve(): time.sleep(1000)
        def test_a(): threading.Thread(target=serve).start()
    """)
    output = project.run("-n", "1").expect(1, passed=1).output
    assert "timed out after 2 s while shutting down" in output
    assert "in serve" in output


def test_endless_output_is_stopped(project):
    project.tests("""
        def test_a():
            os.ftruncate(1, 2 << 30)
            time.sleep(1000)
    """)
    assert "more than 1 GiB" in project.run().expect(1, failed=1).tests["test_a"]["message"]


def test_a_plugins_default_of_no_limit_leaves_ours_in_force(project):
    project.write(
        "conftest.py",
        """
        def pytest_addoption(parser): parser.addini("timeout", "", type="float", default=0.0)
        """,
    )
    project.tests("""
        def test_a(request):
            limits = request.config.pluginmanager.get_plugin("gputest-time-limits")
            assert limits.of("", request.node).limit == 600
    """)
    project.run("-p", "no:timeout").expect(0, passed=1)


CLEANS_UP = """
import subprocess

@pytest.fixture(scope="session")
def wide():
    yield
    open("wide", "w")

@pytest.fixture
def lock(wide):
    os.mkdir("lock")
    yield
    os.rmdir("lock")
    {teardown}

@pytest.fixture
def hangs():
    yield
    {hang_in_teardown}

@pytest.mark.timeout(1)
def test_hangs(lock, hangs):
    print("so far")
    child = subprocess.Popen(["sleep", "1000"], start_new_session=True)
    print(child.pid, file=open("child", "w"), flush=True)
    try:
        {hang_in_call}
    except Exception:
        pass
    finally:
        open("finally", "w")

def test_next():
    import psutil
    assert not os.path.exists("lock") and os.path.exists("finally") and os.path.exists("wide")
    child = int(open("child").read())
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == "zombie"
"""


@pytest.mark.parametrize("phase", ["call", "teardown"])
def test_a_test_that_times_out_cleans_up_first(project, phase):
    parts = {"hang_in_call": "pass", "hang_in_teardown": "pass", f"hang_in_{phase}": HANG}
    project.tests(CLEANS_UP.format(teardown="raise OSError('cannot unmount')", **parts))
    ran = project.run("-n", "1")
    assert (ran.code, ran.outcomes["test_next"]) == (1, "passed"), ran.output
    test = ran.tests["test_hangs"]
    assert (test["cause"], test["phase"]) == ("timeout", phase)
    assert "so far" in test["message"]
    assert "cannot unmount" in test["message"]


def test_catching_the_interruption_does_not_make_a_pass(project):
    project.tests("""
        @pytest.mark.xfail
        def test_a():
            try:
                time.sleep(1000)
            except BaseException:
                pass
    """)
    assert project.run("--timeout", "0.5").expect(1, failed=1).causes == {"test_a": "timeout"}


@pytest.mark.parametrize(("test", "collect"), [(None, 600), (5, 600), (3600, 3600), (0, 0)])
def test_a_tests_limit_does_not_shorten_collections(tmp_path, test, collect):
    assert Timeouts.choose(test, Config(tmp_path)).collect == collect
