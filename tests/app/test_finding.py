"""Which configuration and which tests a command finds, wherever it is typed."""

import json
from pathlib import Path

import pytest

from gputest.app.targets import config_for, find_targets
from gputest.config import Config
from projects import GPUTEST

ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


@pytest.fixture
def make(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)

    def make(name, text=""):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)

    return make


def is_bundled(*args):
    return find_targets(args, Config(Path.cwd()), False, Path("cache")).bundled


def test_files_named_by_a_configuration_above_are_run(project):
    project.write("pytest.ini", "[pytest]\npython_files = verify_*.py")
    project.tests("def test_a(): assert 0", "ops/verify_sum.py").run(cwd="ops").expect(1, failed=1)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("../tox.ini", "[pytest]"),
        ("../setup.cfg", "[tool:pytest]"),
        ("../pyproject.toml", "[tool]\npytest.ini_options.python_files = 'a.py'"),
        ("deep/test_notes.txt", ">>> 1\n2"),
    ],
)
def test_the_bundled_suites_give_way_to_what_pytest_finds(make, name, text):
    assert is_bundled()
    make(name, text)
    assert not is_bundled()


def test_the_bundled_suites_give_way_to_links_and_options(make, monkeypatch):
    make("../other/test_k.py")
    make("args.txt", "../other")
    assert is_bundled("-k", "scan", "-o", "xfail_strict=true")
    for args in ("-opython_files=a.py", "--doctest-modules", "--config-file=x.ini", "@args.txt"):
        assert not is_bundled(args), args
    monkeypatch.setenv("PYTEST_ADDOPTS", "../other")
    assert not is_bundled()
    monkeypatch.delenv("PYTEST_ADDOPTS")
    Path("link").symlink_to("../other")
    assert not is_bundled()


def test_the_configuration_is_sought_from_the_paths_and_then_from_here(make):
    make("gputest.toml", "retries = 1")
    make("../theirs/gputest.toml", "retries = 2")
    for name in ("../theirs/gpu/test_k.py", "../theirs/data/x.bin", "../bare/test_k.py"):
        make(name)
    assert config_for(["../theirs/gpu/test_k.py::test_a"]).retries == 2
    assert config_for(["--flag", "../theirs/gpu"]).root == Path("../theirs").resolve()
    assert config_for(["../bare"]).retries == config_for(["--data", "../theirs/data"]).retries == 1


def test_a_line_keeps_the_configurations_that_its_run_had(project):
    project.write("pytest.ini", "[pytest]\nfilterwarnings = error").write("sub/pytest.ini", "")
    project.write("sub/gputest.toml", "retries = 2")
    project.tests("import warnings\ndef test_a(): warnings.warn('old')", "sub/test_k.py")
    [line] = project.run().expect(1).repro_lines
    for again in (project.repeat(line), project.gputest("repro", "sub/test_k.py::test_a")):
        assert "attempts" not in again.expect(1, failed=1).tests["test_a"]
    project.run("sub").expect(0)
    assert len(list((project.path / "sub/.gputest/runs").iterdir())) == 1


@pytest.mark.parametrize("command", ["run", "report", "doctor", "cache info", "merge /dev/null"])
def test_a_deleted_folder_gets_one_message(project, command):
    shell = ["sh", "-c", 'mkdir gone && cd gone && rmdir ../gone && exec "$@"', "-"]
    project.execute([*shell, *GPUTEST, *command.split()]).refused("has been deleted")


def test_a_folder_that_is_deleted_during_the_run_gets_no_traceback(project):
    project.tests("import shutil\ndef test_a(): shutil.rmtree(os.getcwd())").write(
        "gputest.toml", ""
    )
    (project.path / "gone").mkdir()
    ran = project.run("-n", "1", str(project.path), cwd="gone")
    assert "has been deleted" in ran.expect(4).output


@pytest.mark.slow_tier
def test_an_ascii_locale_takes_any_name(project):
    project.tests("def test_größe(): assert 0\ndef test_ß(): pass", "test_maß.py")
    project.env |= ASCII
    ran = project.run("--junitxml=junit.xml").expect(1, failed=1, passed=1)
    assert ran.tests["test_größe"]["cause"] == "assertion"
    assert project.paste(ran.repro_lines[0]).expect(1).outcomes == {"test_größe": "failed"}
    project.gputest("repro", "test_maß.py::test_größe").expect(1, failed=1)
    project.gputest("report", "--html", "page.html").expect(0)
    assert len(json.loads(project.gputest("list", "--json").output)["selected"]) == 2
