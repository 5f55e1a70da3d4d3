from gputest import debug


def test_every_process_writes_to_one_log_that_the_suite_does_not_see(project):
    project.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--password')")
    project.write(".gputest/timings-no-gpu.json", "{")
    project.tests("""
        def test_a(caplog, tmp_path):
            os.chdir(tmp_path)
            assert not caplog.get_records("setup")
        def test_b(): os.abort()
    """)
    args = ("--start-method=spawn", "--password=hunter2", "--log-level=DEBUG")
    project.run(*args, env={debug.VARIABLE: "1"}).expect(1, passed=1, failed=1)
    log = project.read(debug.DEFAULT_FILE)
    for process in ("command", "server", "controller", "gw0"):
        assert f" {process}[" in log
    assert "swallowed ValueError('it is not whole JSON" in log
    assert "was killed by SIGABRT" in log
    assert "hunter2" not in log


def test_a_log_that_cannot_be_written_is_refused(project):
    project.gputest("report", env={debug.VARIABLE: "missing/log"}).refused("Name another file")
