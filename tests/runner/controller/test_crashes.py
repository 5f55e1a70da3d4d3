import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

pytestmark = pytest.mark.usefixtures("two_workers")

HEALTHY = """
@pytest.mark.parametrize("i", range(6))
def test_healthy(i): pass
"""
SEGFAULT = "import ctypes; ctypes.string_at(0)"


def in_workers(statement, which="gw"):
    return f"import os, time\nif os.environ.get('PYTEST_XDIST_WORKER', '').startswith({which!r}):\n    {statement}"  # noqa: E501


@pytest.mark.slow_tier
def test_more_crashes_than_xdist_allows_lose_no_test(project):
    project.tests(f"""
        @pytest.mark.parametrize("i", range(12))
        def test_tile(i):
            if i < 9:
                {SEGFAULT}
    """)
    ran = project.run("--junitxml=out.xml").expect(1, failed=9, passed=3)
    assert ran.causes == {f"test_tile[{i}]": "crash" for i in range(9)}
    suite = ElementTree.fromstring(project.read("out.xml")).find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("12", "9")


def test_each_crash_names_its_signal_and_phase(project):
    project.tests(
        HEALTHY
        + f"""
@pytest.fixture
def loud(): print("allocating")
def test_segfault(loud):
    print("launching", 64 * 64)
    {SEGFAULT}
def test_killed(): os.kill(os.getpid(), signal.SIGKILL)
def test_exits(): os._exit(0)
@pytest.fixture
def bad_start(): os.abort()
def test_setup(bad_start): pass
@pytest.fixture(scope="class")
def bad_end():
    yield
    os.abort()
class TestWide:
    def test_teardown(self, bad_end): assert 1 == 2
"""
    )
    ran = project.run().expect(1, failed=5, passed=6)
    assert {
        name: (ran.tests[name].get("signal"), ran.tests[name]["phase"]) for name in ran.causes
    } == {
        "test_segfault": ("SIGSEGV", "call"),
        "test_killed": ("SIGKILL", "call"),
        "test_exits": (None, "call"),
        "test_setup": ("SIGABRT", "setup"),
        "TestWide::test_teardown": ("SIGABRT", "teardown"),
    }
    for text in ("SIGSEGV", "in test_segfault", "allocating", "launching 4096"):
        assert text in ran.tests["test_segfault"]["message"]
    assert "assert 1 == 2" in ran.tests["TestWide::test_teardown"]["message"]


def test_a_crash_on_import_is_a_collection_error(project):
    project.tests(HEALTHY).write("test_bad.py", SEGFAULT)
    assert project.run().expect(2).output.count("test_bad.py cannot be collected") == 1
    project.run("--continue-on-collection-errors").expect(1, passed=6)


def test_an_error_on_import_stops_the_run_as_under_pytest(project):
    project.tests(HEALTHY).write("test_bad.py", "1 / 0")
    ran = project.run("--junitxml=out.xml").expect(2, not_run=6)
    assert ran.output.count("test_bad.py cannot be collected") == 1
    assert "ZeroDivisionError" in project.read("out.xml")


def test_a_worker_that_cannot_start_shows_its_error_once(project):
    project.tests(HEALTHY).write("conftest.py", in_workers("raise RuntimeError('no device')"))
    project.run().refused("no device")


@pytest.mark.slow_tier
def test_one_worker_that_cannot_start_loses_no_test_and_is_no_green(project):
    project.tests(HEALTHY).write(
        "conftest.py", in_workers("raise RuntimeError('no device')", "gw0")
    )
    assert "no device" in project.run().expect(1, passed=6).output


@pytest.mark.slow_tier
def test_replacements_that_cannot_start_leave_the_rest_not_run(project):
    project.write("conftest.py", "import os\nassert not os.path.exists('broken')")
    project.tests("def test_breaks():\n    open('broken', 'w')\n    os.abort()\n" + HEALTHY)
    ran = project.run("-n", "1").expect(1, failed=1, not_run=6)
    assert not ran.record["complete"]


def test_a_conftest_that_crashes_the_controller_is_named(project):
    ran = project.tests(HEALTHY).write("conftest.py", SEGFAULT).run().expect(2)
    assert re.search(r"SIGSEGV.*conftest.py", ran.output, re.DOTALL)


@pytest.mark.parametrize(
    "conftest",
    [
        in_workers("import atexit; atexit.register(os.abort)"),
        in_workers("def pytest_sessionfinish(): os._exit(3)"),
        in_workers("def pytest_unconfigure(): raise ValueError"),
    ],
    ids=["at-exit", "session-finish", "unconfigure"],
)
def test_a_worker_that_ends_badly_is_no_green(project, conftest):
    ran = project.tests(HEALTHY).write("conftest.py", conftest).run().expect(1, passed=6)
    assert "while shutting down" in ran.output


@pytest.mark.slow_tier
def test_a_hook_that_raises_during_a_test_fails_that_test(project):
    hook = "def pytest_runtest_makereport(item):\n    assert '[2]' not in item.name"
    ran = project.tests(HEALTHY).write("conftest.py", hook).run().expect(1, failed=1, passed=5)
    assert list(ran.causes) == ["test_healthy[2]"]


@pytest.mark.slow_tier
def test_a_test_that_a_plugin_swallows_is_no_green(project):
    hook = "def pytest_runtest_protocol(item):\n    return '[2]' in item.name or None"
    project.tests(HEALTHY).write("conftest.py", hook).run().expect(1, not_run=1, passed=5)


def test_children_of_a_test_neither_report_nor_hold_the_run(project):
    project.tests(
        HEALTHY
        + """
import subprocess
def test_child_comes_back():
    if pid := os.fork():
        os.waitpid(pid, 0)
def test_crash_with_a_child():
    if not os.fork():
        os.setsid()
        time.sleep(1000)
    os.abort()
def test_leaves_a_daemon():
    subprocess.Popen(["sleep", "1000"], start_new_session=True)
def test_kills_its_group():
    os.killpg(0, signal.SIGKILL)
"""
    )
    project.run().expect(1, failed=2, passed=8)


def test_pytest_exit_keeps_its_code_and_reason(project):
    ran = project.tests("def test_a(): pytest.exit('no weights', 7)\n" + HEALTHY).run("-n", "1")
    assert "no weights" in ran.expect(7, not_run=7).record["stop_reason"]


@pytest.mark.slow_tier
def test_odd_reports_lose_nothing_and_floods_go_to_a_file(project):
    project.tests(
        HEALTHY
        + r"""
import pathlib
def test_property(record_property):
    record_property("dump", pathlib.Path("k.ptx"))
    record_property("kernel", lambda: 0)
def test_flood():
    os.write(1, (b"y" * 99 + b"\n") * 500_000)
    raise RuntimeError("odd \x00\x1b[2J [/bold] </script> \udc80")
"""
    )
    ran = project.run("--junitxml=out.xml").expect(1, failed=1, passed=7)
    message = ran.tests["test_flood"]["message"]
    assert len(message) < 20_000
    assert len(ran.output) < 30_000
    assert Path(re.search(r"all of it is in (\S+)]", message)[1]).stat().st_size == 50_000_000
    assert "[/bold] </script>" in ran.output
    assert not {"\x00", "\x1b"} & set(ran.output)
    properties = ElementTree.fromstring(project.read("out.xml")).iter("property")
    assert next(properties).get("value") == "k.ptx"


@pytest.mark.slow_tier
def test_an_exit_on_import_is_a_collection_error(project):
    project.tests(HEALTHY).write("test_bad.py", "raise SystemExit(0)")
    assert "test_bad.py cannot be collected" in project.run().expect(2).output


@pytest.mark.slow_tier
def test_a_tests_mocks_do_not_reach_its_worker(project):
    project.tests("""
        @pytest.mark.parametrize("name", ["os.getpid", "pickle.dumps", "pickle.loads"])
        def test_a(monkeypatch, name): monkeypatch.setattr(name, lambda *args: 1)
    """)
    project.run().expect(0, passed=3)


@pytest.mark.slow_tier
def test_junit_is_not_green_when_a_crash_on_import_was_passed_over(project):
    project.tests(HEALTHY).write("test_bad.py", SEGFAULT).write("test_wrong.py", "1 / 0")
    project.run("--continue-on-collection-errors", "--junitxml=out.xml").expect(1, passed=6)
    errors = [error.text for error in ElementTree.fromstring(project.read("out.xml")).iter("error")]
    assert sorted("SIGSEGV" in text for text in errors) == [False, True]
    assert sum("ZeroDivisionError" in text for text in errors) == 1
