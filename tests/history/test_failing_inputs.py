"""An open failure runs again on the inputs that it failed on."""

SUITE = """
import pathlib, random

def test_a():
    first = pathlib.Path("first-draw")
    drawn = str(random.random())
    if not first.exists():
        first.write_text(drawn)
    assert drawn != first.read_text()
"""


def test_another_seed_does_not_turn_it_green_and_its_line_brings_it_back(project):
    project.tests(SUITE)
    project.run("-n", "1", env={"GITHUB_RUN_NUMBER": "0"}).expect(1, failed=1)
    second = project.run("-n", "1", env={"GITHUB_RUN_NUMBER": "1"}).expect(1, failed=1)
    assert second.tests["test_a"]["input_seed"] == 0
    project.paste(second.repro_lines[0]).expect(1, failed=1)
    project.gputest("repro", "test_k.py::test_a").expect(1, failed=1)
    project.run("-n", "1", "--sample-seed", "1").expect(0, passed=1)
