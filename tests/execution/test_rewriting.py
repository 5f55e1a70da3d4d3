"""Workers share the rewriting of asserts, and a suite cannot tell."""

import pytest

#: The second worker waits until the first has collected.
ONE_AFTER_ANOTHER = """
import os, time
from _pytest.assertion import rewrite

usual, worker = rewrite.rewrite_asserts, os.environ.get("PYTEST_XDIST_WORKER")

def noting(tree, source, path, config):
    # pytest rewrites plugins too, unless an earlier run has left their bytecode.
    if os.path.dirname(path) == os.path.dirname(__file__):
        with open("rewritten", "a") as file:
            print(os.path.basename(path), file=file)
    return usual(tree, source, path, config)

rewrite.rewrite_asserts = noting

def pytest_collectstart():
    while worker == "gw1" and not os.path.exists("gw0"):
        time.sleep(0.01)

def pytest_collection_finish():
    open(worker, "w")
"""

#: The first worker in test_a.py's rewriting stays there until another has done test_b.py's.
HELD_UP = """
import os, time
from _pytest.assertion import rewrite

usual = rewrite.rewrite_asserts

def waiting(tree, source, path, config):
    if path.endswith("test_b.py"):
        open("helped", "w").close()
    while path.endswith("test_a.py") and not os.path.exists("helped"):
        time.sleep(0.01)
    return usual(tree, source, path, config)

rewrite.rewrite_asserts = waiting
"""


@pytest.fixture(autouse=True)
def without_bytecode_cache(project):
    project.write("gputest.toml", "collect_timeout = 60")
    project.write("pytest.ini", "[pytest]\naddopts = -p nothing_cached\npythonpath = .")
    project.write("nothing_cached.py", "import sys\nsys.dont_write_bytecode = True")


def test_each_file_is_rewritten_once_and_asserts_still_explain_themselves(project):
    project.write("conftest.py", ONE_AFTER_ANOTHER)
    for name in ("test_a.py", "test_b.py"):
        project.tests("def test_it(): assert len('abc') == 4", name)
    ran = project.run().expect(1, failed=2)
    assert project.read("rewritten").split() == ["test_a.py", "test_b.py"]
    for result in ran.record["tests"]:
        assert "where 3 = len('abc')" in result["message"]
        assert f"{result['nodeid'].partition('::')[0]}:3" in result["message"]


def test_a_worker_that_finds_a_file_claimed_rewrites_a_later_one(project):
    project.write("conftest.py", HELD_UP)
    project.tests("def test_a(): pass", "test_a.py").tests("def test_b(): pass", "test_b.py")
    project.run().expect(0, passed=2)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def test_b(): assert (1, 'why')", "assertion is always true"),
        ("def test_b(): print(1 is 1)", "SyntaxWarning"),
        ("def test_b(: pass", "SyntaxError"),
    ],
)
def test_a_files_warnings_and_errors_are_still_shown(project, source, words):
    project.tests("def test_a(): pass", "test_a.py").tests(source, "test_b.py")
    ran = project.run("--continue-on-collection-errors")
    assert ran.outcomes["test_a"] == "passed"
    assert words in ran.output and "test_b.py" in ran.output
