"""A worker may collect while tests run. What they do to the folder is no concern of the run."""

import pytest

#: Its death brings a second worker, which collects after the test has done its work.
SUITE = """
def test_first():
    {}
    os._exit(1)

def test_second(): pass
"""
MADE = "def test_made(): assert False"
#: The folder goes between the listing of its parent and its own. Older pytests fail on that.
REMOVES_FOLDER = """
import os

def pytest_collect_directory(path):
    if path.name == "scratch" and os.path.exists("began"):
        path.rmdir()
"""
#: As where workers race to make it anew, and the first one collects while it is gone.
MAKES_A_FILE_LATE = f"""
import os, pathlib

if os.path.exists("began"):
    pathlib.Path("test_made.py").write_text({MADE!r})
"""


def writes(file, text):
    return f"open({file!r}, 'w').write({text!r})"


@pytest.mark.parametrize(
    "deed",
    [
        writes("test_made.py", MADE),
        writes("test_made.py", "def test_half_writt"),
        "os.mkdir('out'); " + writes("out/conftest.py", "import missing_module"),
    ],
)
def test_what_a_test_makes_is_not_part_of_the_run(project, deed):
    project.tests(SUITE.format(deed))
    assert project.run().expect(1, failed=1, passed=1).record["problems"] == []


def test_a_folder_may_go_while_it_is_collected(project):
    project.write("conftest.py", REMOVES_FOLDER).tests(SUITE.format(writes("began", "")))
    (project.path / "scratch").mkdir()
    assert project.run().expect(1, failed=1, passed=1).record["problems"] == []
    assert not (project.path / "scratch").exists()


@pytest.mark.parametrize(
    ("late_part", "said"),
    [
        ("def test_late(): pass", "gw1 has test_old.py::test_late and gw0 does not"),
        ("import missing_module", "test_old.py cannot be collected"),
    ],
)
def test_a_file_that_nothing_has_touched_must_give_the_same(project, late_part, said):
    project.tests(f"if os.path.exists('began'):\n    {late_part}", "test_old.py")
    project.tests(SUITE.format(writes("began", "")))
    assert said in project.run().expect(2, failed=1, not_run=1).output


@pytest.mark.parametrize(
    ("deed", "said"),
    [
        ("os.remove('test_z.py')", "gw0 has test_z.py::test_z and gw1 does not"),
        (writes("test_z.py", "def test_z("), "test_z.py cannot be collected"),
        (
            writes("test_z.py", "def test_z(): pass\ndef test_more(): pass"),
            "gw1 has test_z.py::test_more and gw0 does not",
        ),
    ],
)
def test_a_file_with_tests_of_the_run_must_give_the_same(project, deed, said):
    project.tests("def test_z(): pass", "test_z.py").tests(SUITE.format(deed))
    assert said in project.run().expect(2, failed=1, not_run=2).output


def test_tests_that_a_conftest_makes_are_not_overlooked(project):
    project.write("conftest.py", MAKES_A_FILE_LATE).tests(SUITE.format(writes("began", "")))
    assert "gw1 has test_made.py::test_made" in project.run().expect(2).output
