"""pytest-cov under gputest, against the same under stock xdist."""

import pytest
from coverage import CoverageData

LIBRARY = """
SIZES = [2**n for n in range(3)]

def pick(n):
    if n == 0:
        return "none"
    if n == 1:
        return "one"
    for size in SIZES:
        if size == n:
            return "power"
    return "other"

def last_words():
    return "bye"
"""
SUITE = """
from lib import ops

@pytest.mark.parametrize("n", range(4))
def test_pick(n): ops.pick(n)

@pytest.mark.no_cover
def test_unmeasured(): ops.last_words()
"""


@pytest.fixture
def project(project):
    project.write("lib/__init__.py", "").write("lib/ops.py", LIBRARY)
    project.write("lib/for_conftest.py", "import os\nif os.name:\n    READY = True\n")
    project.write("lib/unused.py", "NEVER = 1\n")
    project.write("conftest.py", "import lib.for_conftest\n")
    return project.import_from(".").tests(SUITE)


def measured(project):
    """Each file's lines, arcs and contexts. The data is then gone, so none can be stale."""
    data = CoverageData(project.path / ".coverage")
    data.read()
    found = {
        file.rpartition("/")[2]: {
            "lines": sorted(data.lines(file)),
            "arcs": sorted(data.arcs(file) or ()),
            "contexts": {n: sorted(held) for n, held in data.contexts_by_lineno(file).items()},
        }
        for file in data.measured_files()
    }
    data.erase()
    assert not list(project.path.glob(".coverage.*"))
    return found


def under_xdist(project, *args):
    project.pytest("-n", "2", *args).expect(0)
    expected = measured(project)
    assert expected["ops.py"]["lines"] == [1, 3, 4, 5, 6, 7, 8, 9, 10, 11, 13]
    assert expected["for_conftest.py"]["lines"] == [1, 2, 3]
    return expected


@pytest.mark.usefixtures("two_workers")
@pytest.mark.parametrize(
    "options", [["--cov=lib"], ["--cov=lib", "--cov-branch", "--cov-context=test"]]
)
def test_forked_workers_measure_what_xdists_do(project, options):
    expected = under_xdist(project, *options)
    ran = project.run(*options).expect(0, passed=5)
    assert measured(project) == expected
    assert "lib/unused.py" in ran.output and "cold" not in ran.output


@pytest.mark.parametrize("source", ["--cov=lib", "--cov"])
@pytest.mark.slow_tier
def test_the_import_of_a_preloaded_module_is_measured(project, source):
    project.write("gputest.toml", 'preload = ["lib.ops", "lib.for_conftest"]')
    project.write(".coveragerc", "[run]\nomit = */gputest/*")  # It may be installed editable.
    expected = under_xdist(project, source, "--cov-branch")
    ran = project.run(source, "--cov-branch").expect(0)
    assert measured(project) == expected
    assert "coverage sees the import of lib" in ran.output


@pytest.mark.slow_tier
def test_preloading_what_is_not_measured_keeps_workers_warm(project):
    project.write("gputest.toml", 'preload = ["numpy"]')
    assert "cold" not in project.run("--cov").expect(0).output


@pytest.mark.slow_tier
def test_a_replacement_worker_erases_nothing(project):
    expected = under_xdist(project, "--cov=lib", "--cov-branch")
    flaky = "def test_twice(): assert os.environ['PYTEST_XDIST_WORKER'] != 'gw0'"
    project.tests(SUITE + flaky)
    project.run("-n", "1", "--retries=1", "--cov=lib", "--cov-branch").expect(0, passed=5, flaky=1)
    assert measured(project) == expected


@pytest.mark.slow_tier
@pytest.mark.parametrize("options", [[], ["--cov-context=test"]])
def test_a_crash_loses_only_its_own_test(project, options):
    expected = under_xdist(project, "--cov=lib", "--cov-branch", *options)
    crash = "def test_crash():\n    ops.last_words()\n    os.kill(os.getpid(), signal.SIGKILL)\n"
    project.tests(SUITE + crash + "def test_after(): pass")
    ran = project.run("-n", "1", "--cov=lib", "--cov-branch", *options)
    ran.expect(1, passed=6, failed=1)
    assert measured(project) == expected
    assert "lacks the last test" in ran.output and "failed workers" not in ran.output


@pytest.mark.slow_tier
def test_a_whole_run_is_held_to_the_threshold_but_compiling_is_not(project):
    project.write("pytest.ini", "[pytest]\naddopts = --cov=lib --cov-fail-under=99")
    assert "FAIL Required test coverage of 99%" in project.run().expect(1, passed=5).output
    project.gputest("list").expect(0)
    project.write(
        "conftest.py",
        """
        import pathlib, lib.ops
        if not pathlib.Path("first-pass").exists():
            pathlib.Path("first-pass").touch()
            lib.ops.last_words()
        """,
    )
    project.gputest("compile", "-n", "1").expect(0)
    assert 14 in measured(project)["ops.py"]["lines"]
