import json
import signal

import pytest

from projects import GPUTEST, wait_until

STUCK = """
import ctypes, subprocess

@pytest.fixture
def tidy():
    yield
    open("tidied", "w")

def test_done(): pass

def test_with_a_child(tidy):
    subprocess.Popen(["sleep", "1000"], start_new_session=True)
    open("first", "w")
    time.sleep(1000)

def test_native():
    open("second", "w")
    lock = ctypes.create_string_buffer(64)
    for _ in range(2):
        ctypes.PyDLL(None).pthread_mutex_lock(lock)
"""


def test_a_pass_in_a_fresh_process_is_flaky(project):
    project.tests("""
        def tries(name):
            with open(name, "a+") as file:
                file.write(f"{os.getpid()}\\n")
                file.seek(0)
                return len(file.readlines())

        def test_once(): assert tries("once") > 1
        def test_crashes_once():
            if tries("crash") == 1:
                os.abort()
        def test_always(): assert not tries("always")
        def test_then_skips():
            assert tries("skip") > 1
            pytest.skip()
    """)
    ran = project.run("--retries", "2", "--junitxml=out.xml").expect(1, flaky=2, failed=2)
    assert len(set(project.read("always").split())) == 3
    assert "FLAKY test_k.py::test_once" in ran.output
    assert 'failures="2"' in project.read("out.xml")
    (project.path / "once").unlink()
    project.run("--retries=1", "-k", "test_once").expect(0, flaky=1)


def test_maxfail_counts_crashes(project):
    project.tests("""
        @pytest.mark.parametrize("i", range(9))
        def test_a(i):
            if i == 1:
                os.abort()
            assert i != 3
    """)
    project.run("-n", "1", "-x").expect(1, passed=1, failed=1, not_run=7)
    ran = project.run("-n", "1", "--maxfail=2", "--junitxml=out.xml")
    assert not ran.expect(1, passed=2, failed=2, not_run=5).record["complete"]
    assert project.read("out.xml").count('message="Not run') == 5


@pytest.mark.slow_tier
def test_a_stop_does_not_wait_for_long_tests(project):
    waits = """
def test_fails():
    while not (os.path.exists("first") and os.path.exists("second")):
        time.sleep(0.01)
    assert False
"""
    project.tests(STUCK + waits).run("-n", "3", "-x").expect(1, passed=1, failed=1, not_run=2)
    assert (project.path / "tidied").exists()


def started_and_stuck(project):
    command = [*GPUTEST, "run", "-n", "2", "--report-json", "out.json", "--junitxml=out.xml"]
    process = project.tests(STUCK).start(command)
    wait_until(lambda: all((project.path / name).exists() for name in ("first", "second")))
    return process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_an_incomplete_record_and_no_process(project, number):
    process = started_and_stuck(project)
    process.send_signal(number)
    ran = project.wait_for(process)
    assert not project.processes()
    ran.record = json.loads(project.read("out.json"))
    assert not ran.expect(2, passed=1, not_run=2).record["complete"]
    assert number.name in ran.output
    assert number.name in project.read("out.xml")
    assert (project.path / "tidied").exists()


def test_a_killed_run_leaves_its_results_and_no_process(project):
    process = started_and_stuck(project)
    wait_until(lambda: "1 passed" in project.gputest("report").output)
    process.kill()
    project.wait_for(process)
    wait_until(lambda: not project.processes())
    assert "1 passed, 2 not run" in project.gputest("report").expect(0).output
    assert not json.loads(project.read("out.json"))["complete"]


def test_a_killed_server_is_no_green_and_leaves_no_process(project):
    project.tests("""
        import subprocess
        def test_a():
            subprocess.Popen(["sleep", "1000"], start_new_session=True)
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(1000)
    """)
    assert "fork server was killed" in project.run().expect(1).output


@pytest.mark.usefixtures("two_workers")
def test_without_capture_one_worker_prints_to_the_terminal(project):
    ran = project.tests("def test_a(): print('got', input())").run("-s", input="it\n")
    assert "got it" in ran.expect(0, passed=1).output
    assert len(ran.record["workers"]) == 1


def test_pdb_stops_at_a_failure_with_no_time_limit(project):
    project.tests("def test_a():\n    tile = 6 * 7\n    assert not tile")
    typed = "import time; time.sleep(1)\np f'tile is {tile}'\nc\n"
    args = ["test_k.py::test_a", "--sample-seed=1", "--pdb", "--timeout=0.3"]
    ran = project.gputest("repro", *args, input=typed).expect(1, failed=1)
    assert "tile is 42" in ran.output
    assert ran.causes == {"test_a": "assertion"}


def test_a_failure_stands_when_the_run_stops_in_its_teardown(project):
    project.tests("""
        @pytest.fixture
        def leaves():
            yield
            pytest.exit("gone", returncode=0)
        def test_a(leaves): assert False
    """)
    project.run().expect(1, failed=1)


@pytest.mark.usefixtures("two_workers")
def test_our_own_interruption_is_not_a_tests_failure(project):
    project.tests("""
        def test_translates():
            try:
                open("begun", "w")
                time.sleep(1000)
            except KeyboardInterrupt:
                raise RuntimeError
        def test_fails():
            while not os.path.exists("begun"):
                time.sleep(0.01)
            assert False
    """)
    project.run("-x").expect(1, failed=1, not_run=1)


def test_a_retry_does_not_excuse_the_teardown_of_an_earlier_tests_fixture(project):
    project.tests("""
        @pytest.fixture(scope="module")
        def pool():
            yield
            os.abort()
        def test_1(pool): pass
        def test_2(): pass
    """)
    ran = project.run("-n", "1", "--retries=1").expect(1, passed=1, failed=1)
    assert "included pool" in ran.tests["test_2"]["message"]
