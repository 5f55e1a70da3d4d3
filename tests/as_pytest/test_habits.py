"""What someone who is used to pytest will type."""

import pytest


@pytest.mark.parametrize("args", ["test_k.py -x", "-k add", "test_k.py::test_a"])
def test_a_line_with_no_command(project, args):
    project.command(*args.split()).refused(f"gputest run {args}")


def test_a_filter_for_tests_of_another_lane(project):
    project.tests("@pytest.mark.slow\ndef test_a(): pass\ndef test_b(): pass")
    assert "--lane slow" in project.run("-m", "slow").expect(5).output


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("gputest run --lane s", ["plain,slow", "plain,smoke"]),
        ("gputest run --interp", ["plain,--interpret"]),
        ("gputest run -x tests/", ["file,tests/"]),
    ],
)
def test_completion(project, line, offers):
    project.write("gputest.toml", "[lanes.smoke]\nsample = 1")
    env = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    ran = project.command(env=env | {"_GPUTEST_COMPLETE": "bash_complete"})
    assert ran.output.split() == offers
