"""What pytest's options for its report ask for."""

import re
import sys

import pytest

from projects import Project

CONFTEST = """
def pytest_report_header(): return "built for the test"
def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"passes seen: {len(terminalreporter.stats.get('passed', []))}")
def pytest_unconfigure(config):
    if not hasattr(config, "workerinput"):
        print("all written")
"""
SUITE = """
import warnings

@pytest.fixture(scope="module")
def wide(): yield
def test_prints(wide): print("said by a pass")
def test_warns(): warnings.warn("going away", DeprecationWarning)
@pytest.mark.xfail(reason="a known bug")
def test_xfails(): assert 0
@pytest.mark.xfail(reason="perhaps fixed")
def test_xpasses(): pass
@pytest.mark.skip(reason="not today")
def test_skips(): pass
def test_fails(): assert 3 == 4
def test_has_an_error(missing): pass
"""


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("output") / "project")
    return project.write("pytest.ini", "[pytest]").write("conftest.py", CONFTEST).tests(SUITE)


@pytest.mark.parametrize("options", ["-rA --tb=line", "-rxs --tb=short"])
def test_pytests_sections_come_as_it_writes_them(suite, options):
    theirs = suite.pytest("-n", "1", *options.split()).output
    sections = theirs[re.search("=+ ERRORS", theirs).start() : theirs.rindex("\n=")]
    ours = suite.run(*options.split()).expect(1).output
    assert "short test summary info" in sections and sections in ours
    assert ours.count("built for the test") == ours.count("all written") == 1


def test_by_default_each_failure_and_warning_is_shown_once(suite):
    output = suite.run().expect(1).output
    assert output.count("E   assert 3 == 4") == output.count("DeprecationWarning: going away") == 1
    assert "warnings summary" in output and "short test summary" not in output
    assert "passes seen: 2" in output
    assert not re.search("GPU|sm_90|tileiras", output)


def test_quiet(suite):
    ran = suite.run("-q", "-k", "skips or xfails").expect(0)
    assert ran.output.splitlines()[:2] == ["passes seen: 0", "all written"]
    assert len(ran.output.splitlines()) == 3


@pytest.mark.parametrize("option", ["--setup-plan", "--setup-show"])
def test_the_plan_of_fixtures(suite, option):
    def steps(ran):
        return re.findall(r"^ +(?:SETUP|TEARDOWN|test_k).*", ran.output, re.MULTILINE)

    ours = steps(suite.run(option, "-k", "prints").expect(0))
    assert len(ours) == 3 and ours == steps(suite.pytest(option, "-k", "prints"))


def test_bare_ids_go_back_in_from_a_file(suite):
    ids = suite.command("run", "--co", "-q", "-k", "xfails or prints").expect(0).output
    assert ids == "test_k.py::test_prints\ntest_k.py::test_xfails\n"
    suite.write("ids", ids).run("@ids").expect(0, passed=1, xfailed=1)


def test_a_suite_that_skips_for_want_of_a_gpu_hears_of_it(project):
    ran = project.tests("def test_a(): pytest.skip('CUDA is not there')").run()
    assert "Nothing ran on a GPU" in ran.expect(0).output


def test_a_worker_with_the_terminal_waits_for_a_command_that_is_slow_to_print(project):
    project.write(
        "slow.py",
        """
        import time
        from gputest.cli.main import main
        from gputest.reports.screen import Screen

        line = Screen.line
        Screen.line = lambda *args, **kwargs: (time.sleep(0.05), line(*args, **kwargs))
        main()
        """,
    )
    project.write("conftest.py", "def pytest_collectstart(): print('<collecting>')")
    project.tests("def test_a(): print('<a>'); assert 0\ndef test_b(): print('<b>')")
    output = project.execute([sys.executable, "slow.py", "run", "-s"]).expect(1).output
    marks = ["seed", "\n<collecting>", "\nTests ", "\n<a>", "\nFAILED", "\n<b>"]
    places = list(map(output.index, marks))
    assert places == sorted(places), output
