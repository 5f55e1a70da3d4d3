"""A suite can make a run red, but it cannot make one green."""

import pytest

LEAVES = "pytest.exit('enough', returncode=0)"
IN_WORKER = "'PYTEST_XDIST_WORKER' in os.environ"


def with_conftest(project, text, test="def test_a(): assert 0"):
    return project.write("conftest.py", f"import os, pytest\n{text}").tests(test)


def test_a_test_that_exits_with_0_leaves_the_run_interrupted(project):
    project.tests(f"def test_leaves(): {LEAVES}\ndef test_b(): assert 0")
    assert "enough" in project.run("-n", "1").expect(2, not_run=2).output


@pytest.mark.parametrize(
    ("conftest", "code"),
    [
        (f"def pytest_configure(): {LEAVES}", 2),
        (f"def pytest_sessionstart(): {IN_WORKER} and {LEAVES}", 2),
        (f"def pytest_collection_modifyitems(): {LEAVES}", 2),
        ("def pytest_cmdline_main(): return 0", 2),
        (f"def pytest_sessionfinish(): {LEAVES}", 1),
        ("def pytest_sessionfinish(session): session.exitstatus = 0", 1),
        (f"def pytest_sessionfinish(session):\n if not {IN_WORKER}: session.exitstatus = 7", 7),
    ],
)
def test_a_conftest_cannot_hide_a_failure(project, conftest, code):
    assert with_conftest(project, conftest).run("-n", "1").expect(code).record["exit_code"] == code


@pytest.mark.parametrize("file", ["conftest.py", "test_leaves.py"])
def test_an_exit_on_import_is_not_green(project, file):
    assert project.tests("def test_a(): pass").tests(LEAVES, file).run("-n", "1").code in (2, 4)


def test_setting_up_is_not_passing(project):
    project.tests("def test_a(): assert 0").run("--setup-only").expect(0, skipped=1)
    project.gputest("repro", "test_k.py::test_a", "--setup-only").expect(4, skipped=1)


def test_only_collecting_is_green_only_where_it_was_typed(project):
    project.tests("def test_a(): assert 0")
    project.run(env={"PYTEST_ADDOPTS": "--co"}).refused("No test ran")
    project.gputest("repro", "test_k.py::test_a", "--sample-seed=1", "--co").refused("No test ran")
