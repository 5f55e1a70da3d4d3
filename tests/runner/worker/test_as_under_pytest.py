"""A suite has the rights and hears the things that it does under pytest."""

import signal

import pytest

from projects import GPUTEST, wait_until

INNOCENTS = (
    '@pytest.mark.parametrize("i", range(3))\ndef test_after(i): print(os.getcwd(), open(__file__))'
)


@pytest.mark.parametrize(
    ("harm", "is_bad"),
    [
        ("sys.stdout.close()", True),
        ("sys.stderr.close()", True),
        ("os.chdir(tmp_path); os.rmdir(tmp_path)", False),
        ("resource.setrlimit(resource.RLIMIT_NOFILE, (4, 4))", False),
    ],
)
def test_a_worker_that_a_test_has_broken_is_replaced(project, harm, is_bad):
    project.tests(f"import resource, sys\ndef test_breaks(tmp_path): {harm}\n{INNOCENTS}")
    ran = project.run("-n", "1").expect(int(is_bad))
    assert (ran.outcomes.pop("test_breaks") != "passed") == is_bad
    assert [each["outcome"] for each in ran.record["tests"][1:]] == ["passed"] * 3
    assert not ran.record["problems"]


@pytest.mark.usefixtures("two_workers")
@pytest.mark.parametrize("lead", ["os.setpgrp()", "os.setsid()", "pass"])
def test_a_test_may_lead_and_signal_its_own_process_group(project, lead):
    project.tests(f"""
        import subprocess

        def test_signals():
            {lead}
            child = subprocess.Popen(["sleep", "1000"])
            signal.signal(signal.SIGTERM, lambda *_: None)
            os.killpg(0, signal.SIGTERM)
            assert child.wait() == -signal.SIGTERM
            open("signalled", "w")

        def test_elsewhere():
            while not os.path.exists("signalled"):
                time.sleep(0.01)
    """)
    project.run().expect(0, passed=2)


def test_a_forked_child_that_fails_and_comes_back_into_pytest_exits_badly(project):
    project.tests("""
        def test_a():
            if not os.fork():
                assert False
            assert os.wait()[1] == 0
    """)
    project.run().expect(1, failed=1)


@pytest.mark.usefixtures("two_workers")
def test_a_hook_gets_real_warning_classes_and_its_exit_status_stands(project):
    project.write("library.py", "class Gone(DeprecationWarning):\n  def __init__(self, a, b): pass")
    project.write(
        "conftest.py",
        """
        seen = []
        def pytest_warning_recorded(warning_message, when):
            import library
            category = warning_message.category
            if issubclass(category, DeprecationWarning):
                seen.append((category.__name__, category is library.Gone, when))
        def pytest_sessionfinish(session):
            if not hasattr(session.config, "workerinput"):
                print("saw", sorted(seen))
                session.exitstatus = int(bool(seen))
        """,
    )
    project.tests("""
        import library, warnings
        warnings.warn("at import", DeprecationWarning)
        def test_a():
            class Local(DeprecationWarning): pass
            warnings.warn("old", Local)
            warnings.warn(library.Gone(1, 2))
    """)
    expected = [("DeprecationWarning", False, "collect"), ("Gone", True, "runtest")]
    expected.append(("Local", False, "runtest"))
    assert f"saw {expected}" in project.run().expect(1, passed=1).output


@pytest.mark.parametrize("by_name", [False, True], ids=["the-two", "all-that-name-gputest"])
def test_killing_the_command_and_its_server_together_leaves_no_child(project, by_name):
    project.tests("""
        import subprocess
        def test_a():
            subprocess.Popen(["sleep", "1000"], start_new_session=True)
            subprocess.Popen(["sleep", "1000"])
            with open("draft", "w") as file:
                print(os.getppid(), file=file)
            os.rename("draft", "server")
            time.sleep(1000)
    """)
    command = project.start([*GPUTEST, "run", "-n", "1"])
    wait_until((project.path / "server").exists)
    pids = {command.pid, int(project.read("server"))}
    if by_name:
        pids = {each.pid for each in project.processes() if "gputest" in " ".join(each.cmdline())}
    for number in (signal.SIGSTOP, signal.SIGKILL):
        project.signal(number, lambda process: process.pid in pids)
    project.wait_for(command)
    wait_until(lambda: not project.processes())


@pytest.mark.parametrize(
    ("limit", "workers"), [("-Sn 64", 6), ("-n 64", 2), ("-n 20", 0)], ids=["soft", "hard", "tiny"]
)
def test_a_low_limit_on_open_files_gives_the_right_result_or_a_clear_error(project, limit, workers):
    project.tests("""
        import resource
        def test_a(): assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] == 64
    """)
    ran = project.execute(["sh", "-c", f"ulimit {limit}; gputest run -n 6"])
    if workers:
        ran.expect(0)
        assert len(project.latest_record()["workers"]) == workers
    else:
        ran.refused("ulimit -n")


def test_a_test_may_patch_what_gputest_looks_for_the_driver_with(project):
    project.tests("""
        def test_a(monkeypatch):
            monkeypatch.setattr("ctypes.CDLL", lambda name: 1 / 0)
            time.sleep(0.05)
    """)
    project.run().expect(0, passed=1)
