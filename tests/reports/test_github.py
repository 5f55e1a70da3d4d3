"""Annotations and the step summary, read the way that GitHub reads them."""

import re

import pytest
from markdown_it import MarkdownIt

from gputest.records.codec import encode
from gputest.records.model import Outcome, Record, Result
from gputest.reports.github import commands_paused
from gputest.reports.screen import Screen

COMMANDS = "::error::a\n \t::stop-commands::b\nx ##[error]c\rsection_start:1:d\r\x1b[0K\n"
MARKUP = "````\n</details><img src=x> [a](b) **c**\n~~~\n"
ODD_ID = "##[error]%0A,a=b::<b>`'"


@pytest.fixture
def project(project):
    """In a folder of the workspace."""
    project.env["GITHUB_ACTIONS"] = "true"
    project.env["GITHUB_WORKSPACE"] = str(project.path.parent)
    project.env["GITHUB_STEP_SUMMARY"] = str(project.path / "summary.md")
    return project


def unescaped(text, *characters):
    for character in ("\r", "\n", *characters, "%"):
        text = text.replace(f"%{ord(character):02X}", character)
    return text


def commands_in(output):
    """Each with its name, properties and data."""
    found, paused_until = [], None
    for line in re.split(r"\r\n?|\n", re.sub(r"\x1b\[[0-9;]*m", "", output)):
        if paused_until:
            paused_until = None if line == paused_until else paused_until
            continue
        if line.startswith("::stop-commands::"):
            paused_until = f"::{line.rpartition('::')[2]}::"
        elif match := re.match(r"\s*::([\w-]+) ?(.*?)::(.*)", line):
            pairs = (each.split("=", 1) for each in match[2].split(",") if each)
            properties = {name: unescaped(value, ":", ",") for name, value in pairs}
            found.append({"name": match[1], "data": unescaped(match[3]), **properties})
        assert "##[" not in line
    return found


def summary_of(project):
    """Its code blocks by language, and all the rest."""
    blocks, rest = {"sh": [], "text": []}, ""
    for token in MarkdownIt().parse(project.read("summary.md")):
        if token.type == "fence":
            blocks[token.info].append(token.content)
        else:
            rest += token.content
    return blocks, rest


def test_each_failure_is_annotated_where_it_happened(project):
    project.write("conftest.py", "import pytest\n@pytest.fixture\ndef broken(): 1 / 0")
    project.tests("x = (", "test_syntax.py").tests(
        """
        def test_passes(): pass
        def test_asserts():
            print("test_k.py:1: printed")
            assert 1 == 2
        def test_errs(broken): pass
        def test_crashes(): os.abort()
        def test_flaky():
            assert os.path.exists("tried") or not open("tried", "w")
        """,
        "sub/test_k.py",
    )
    ran = project.run("-n", "1", "--retries=1", "--continue-on-collection-errors").expect(1)
    found = commands_in(ran.output)
    assert [(each["name"], each["file"], each["line"]) for each in found] == [
        ("error", "project/test_syntax.py", "3"),
        ("error", "project/sub/test_k.py", "7"),
        ("error", "project/conftest.py", "3"),
        ("error", "project/sub/test_k.py", "9"),
        ("warning", "project/sub/test_k.py", "11"),
    ]
    assert found[1]["title"] == "FAILED sub/test_k.py::test_asserts (assertion)"
    assert [each["data"].splitlines()[-1] for each in found[1:]] == ran.repro_lines
    blocks, rest = summary_of(project)
    assert [line.strip() for line in blocks["sh"]] == ran.repro_lines
    assert "2 failed, 1 error, 1 passed, 1 flaky" in rest
    assert any("test_syntax.py cannot be collected" in each for each in blocks["text"])


@pytest.mark.parametrize("terminal", [{}, {"FORCE_COLOR": "1", "COLUMNS": "40"}])
def test_what_a_test_wrote_stays_text(project, terminal):
    wrapped = " ".join(["::notice::broken-to-fit"] * 4)
    project.tests(
        f"""
        @pytest.mark.parametrize("text", [{ODD_ID!r}])
        def test_odd(text):
            print({COMMANDS + MARKUP!r})
            pytest.fail({wrapped + COMMANDS + MARKUP!r})
        def test_skips(): pytest.skip({COMMANDS!r})
        """
    )
    ran = project.run("-n", "1", "-v", env=terminal).expect(1, failed=1, skipped=1)
    (annotation,) = commands_in(ran.output)
    assert sorted(annotation) == ["data", "file", "line", "name", "title"]
    assert "%0A,a=b::<b>" in annotation["title"] and not commands_in(annotation["data"])
    assert "section_start:1:d\\r\\x1b[0K" in ran.output
    blocks, rest = summary_of(project)
    assert MARKUP in blocks["text"][-1] and "img" not in rest and "<b>" not in rest
    if not terminal:
        assert annotation["data"].endswith(ran.repro_lines[0])
        for line in (ran.repro_lines[0], blocks["sh"][0]):
            assert len(commands_in(project.paste(line).expect(1, failed=1).output)) == 1


def test_commands_can_be_paused_around_output_that_bypasses_the_screen(monkeypatch, capsys):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    with commands_paused(Screen()):
        print(COMMANDS, end="an unfinished line")
    print("::notice::after")
    assert commands_in(capsys.readouterr().out) == [{"name": "notice", "data": "after"}]


def test_githubs_limits_are_kept(project):
    message = "\N{ROCKET}" * 3000 + "\n" + "%\n" * 3000
    tests = [Result(f"t.py::test_{n}", Outcome.FAILED, message=message) for n in range(200)]
    record = Record(seed=1, lane="fast", arch=["sm_90"], gpu=True, tests=tests, exit_code=1)
    project.write("r.json", encode(record)).write("summary.md", "x" * 500_000)
    found = commands_in(project.gputest("merge", "r.json").expect(1).output)
    assert len(found) == 10 and "191 more" in found[-1]["data"]
    for each in found[:-1]:
        assert len(each["data"].encode("utf-16-le")) <= 2 * 4096
        assert each["data"].endswith("--sample-seed 1 --failed-on-gpu")
    assert (project.path / "summary.md").stat().st_size <= 1 << 20
    blocks, rest = summary_of(project)
    assert f"no room for {200 - len(blocks['sh'])} more" in rest and blocks["sh"]


def test_a_red_step_always_says_why(project):
    project.tests("def test_leaves(): pytest.exit('no licence', 7)")
    (stopped,) = commands_in(project.run().expect(7).output)
    assert "no licence" in stopped["data"]
    (refused,) = commands_in(project.gputest("merge", "absent.json").expect(4).output)
    assert "absent.json cannot be read" in refused["data"]
    assert "absent.json cannot be read" in summary_of(project)[0]["text"][-1]


@pytest.mark.parametrize(
    "env", [{"GITHUB_ACTIONS": ""}, {"GPUTEST_GITHUB": "0"}, {"SLURM_ARRAY_TASK_ID": "1"}]
)
def test_nothing_is_added_where_it_is_not_wanted(project, env):
    project.tests("def test_fails(): print('::error::a'); assert False")
    ran = project.run("--shard=1/1", "--sample-seed=1", env=env).expect(1)
    assert not commands_in(ran.output) and not (project.path / "summary.md").exists()


def test_a_summary_that_cannot_be_written_fails_nothing(project):
    ran = project.tests("def test_passes(): pass").run(env={"GITHUB_STEP_SUMMARY": "."}).expect(0)
    assert "GITHUB_STEP_SUMMARY: cannot write" in ran.output
