"""Free text given to a suite's or a plugin's option stays on the user's machine."""

import json
import os
import stat
from pathlib import Path

import pytest

from gputest.app.repro import kept_values
from gputest.app.repro.environment import with_hidden_values
from gputest.app.repro.kept_values import Kept, keep, kept_under
from gputest.errors import UsageError
from gputest.records.arguments import USUAL, Hider, Shape

CONFTEST = """
def pytest_addoption(parser):
    for name in ("--order-by", "--login", "--label"):
        parser.addoption(name)
    parser.addoption("-H", nargs="+")
    parser.addoption("--mode", choices=["slow", "quick"])
    parser.addoption("--depth", type=int)
    parser.addini("database", "")
"""
TEST = """
def test_a(pytestconfig):
    option = pytestconfig.option
    given = [option.order_by, option.login, *(option.H or ()), pytestconfig.getini("database")]
    is_as_given = [len(each or "") for each in given] == [4, 8, 10, 8, 8]
    assert not is_as_given
"""
ARGS = [
    *("--order-by=size", "@more.txt", "-o", "database=s3cret-d", "-o", "xfail_strict=true"),
    *("-H", "s3cret b c", "s3cret-c", "--mode", "quick", "--depth", "3", "--label", "shown"),
]
KNOWN = {**USUAL, "--flag": Shape(0), "--two": Shape(2), "--maybe": Shape(None, at_most_one=True)}


@pytest.fixture
def suite(project):
    project.write("conftest.py", CONFTEST).write("more.txt", "--login\ns3cret-a\n")
    return project.write("gputest.toml", "public_options = ['--label']").tests(TEST)


def written_by(project):
    files = [file for file in project.path.rglob("*") if file.is_file()]
    return b"".join(file.read_bytes() for file in files if file.name != "more.txt")


def test_values_are_written_nowhere_and_the_line_works_only_here(suite):
    summary = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(suite.path / "summary.md")}
    ran = suite.run("--junitxml=junit.xml", *ARGS, env=summary).expect(1, failed=1)
    assert "s3cret" not in ran.output + json.dumps(ran.record)
    assert b"s3cret" not in written_by(suite)
    [line] = ran.repro_lines
    assert line.endswith(
        " -- '--order-by=<hidden>' --login '<hidden>' -o 'database=<hidden>' -o xfail_strict=true"
        " -H '<hidden>' '<hidden>' --mode quick --depth 3 --label shown"
    )
    kept = Path(suite.env["XDG_STATE_HOME"], "gputest-kept")
    assert [stat.S_IMODE(each.stat().st_mode) for each in (kept, *kept.iterdir())] == [0o700, 0o600]

    (suite.path / "more.txt").unlink()
    again = suite.repeat(line).expect(1, failed=1)
    assert again.repro_lines == [line]
    by_record = suite.gputest("repro", "test_k.py::test_a").expect(1, failed=1)
    assert "s3cret" not in again.output + by_record.output + json.dumps(by_record.record)

    elsewhere = {"XDG_STATE_HOME": str(suite.path.parent / "another-home")}
    suite.repeat(line, env=elsewhere).refused("--order-by and --login and -o database and -H")
    without = suite.gputest("repro", "test_k.py::test_a", env=elsewhere).expect(4, passed=1)
    assert "This run lacks options" in without.output


@pytest.mark.parametrize("args", ["--nonsense=s3cret", "--depth s3cret", "--mode=s3cret -Zs3cret"])
def test_pytests_refusal_shows_no_value(suite, args):
    ran = suite.run(*args.split()).expect(4)
    assert "s3cret" not in ran.output + json.dumps(ran.record)
    assert "<hidden>" in ran.output


def test_a_run_that_dies_before_pytest_has_parsed_shows_no_value(suite):
    suite.write("conftest.py", "import os\nos._exit(1)")
    assert "s3cret" not in json.dumps(suite.run(*ARGS).expect(2).record)
    assert b"s3cret" not in written_by(suite)


@pytest.mark.slow_tier
def test_the_timings_cannot_confirm_a_guess(suite):
    for value in ("one", "two"):
        suite.run("--login", value).expect(0)
    assert len(json.loads(suite.read(".gputest/timings-no-gpu.json"))["runs"]) == 1


@pytest.mark.parametrize(
    ("grammar", "args", "shown"),
    [
        (USUAL, "t.py --a=x u.py --b x y -k z v.py", "t.py --a=? u.py --b ? ? -k z v.py"),
        (USUAL, "-vvDx -D=x -D x -xk z", "-vvD? -D=? -D ? -xk z"),
        (USUAL, "--a 12 --b=-1e-3 --c -7 --d=", "--a 12 --b=-1e-3 --c -7 --d="),
        (USUAL, f"--a={'7' * 32}", "--a=?"),
        (USUAL, "-o a=x -oa=x --override-ini=a=x -o x", "-o a=? -oa=? --override-ini=a=? -o ?"),
        (USUAL, "--listed=x --listed db://u:p@w@host/d", "--listed=x --listed db://?@host/d"),
        (KNOWN, "--flag t.py --two x y u.py", "--flag t.py --two ? ? u.py"),
        (KNOWN, "--maybe x t.py --maybe --flag", "--maybe ? t.py --maybe --flag"),
    ],
)
def test_every_form_of_a_value_is_hidden(grammar, args, shown):
    hidden = Hider(["--listed"], grammar).hide(args.split())
    assert hidden == shown.replace("?", "<hidden>").split()


def test_a_value_goes_only_to_its_own_option():
    kept = Kept("", ["--login=<hidden>"], ["--login=x"])
    assert with_hidden_values(["--login=<hidden>"], kept) == ("--login=x",)
    with pytest.raises(UsageError, match="lacks the value of --upload-to"):
        with_hidden_values(["--upload-to=<hidden>"], kept)


def test_what_is_kept_is_bounded_and_tied_to_its_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setattr(kept_values, "ENTRIES_KEPT", 3)
    for number in range(5):
        key = keep(kept := Kept(os.getcwd(), ["a"], [str(number)]), [])
    assert len(list(kept_values.kept_folder().iterdir())) == 3
    assert (keep(kept, []), kept_under(key)) == (key, kept)
    assert kept_under(keep(Kept("/another/folder"), [])) is None
    with pytest.raises(OSError, match="may get uploaded"):
        keep(kept, [tmp_path])
