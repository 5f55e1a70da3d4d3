import json
import subprocess

import pytest
import yaml

from gputest.app.init import installing
from gputest.app.init.origin import origin_in
from gputest.app.init.pipelines import pipeline_for
from gputest.errors import UsageError

from .services import git
from .test_pipelines import linters  # noqa: F401

URL = "git+https://example.invalid/gputest@abc"
WIDE = "@pytest.mark.parametrize('n', range(70))\ndef test_wide(n): pass"
PROJECT = "[project]\nname = 'a'\n[project.optional-dependencies]\ntest = ['triton']\n"


def test_a_fresh_project_runs_with_no_edit_and_nothing_is_overwritten(project):
    project.tests(WIDE).write("kernel.py", "import triton").write(".gitlab-ci.yml", "mine: 1")
    said = project.command("init", "--ci", "github", "--source", URL).expect(0).output
    assert "70 cases, on triton" in said and "test_k.py::test_wide has 70 cases" in said
    assert f"'gputest-runner[triton] @ {URL}'" in project.read(".github/workflows/gputest.yml")
    project.run().expect(0, passed=6)

    project.write("gputest.toml", "retries = 1").write(".github/workflows/gputest.yml", "mine")
    assert "Wrote" not in project.command("init", "--ci=github", "--source", URL).expect(0).output
    assert "include: .gitlab/gputest.yml" in project.command("init", "--source", URL).output
    kept = "gputest.toml", ".github/workflows/gputest.yml", ".gitlab-ci.yml"
    assert list(map(project.read, kept)) == ["retries = 1", "mine", "mine: 1"]


@pytest.mark.slow_tier
def test_no_tests_a_broken_suite_and_settings_in_pyproject(project):
    (project.path / "pytest.ini").unlink()
    assert "0 cases" in project.command("init").expect(0).output
    (project.path / "gputest.toml").unlink()
    project.write("pyproject.toml", "[tool.gputest]\nretries = 1").tests("import missing")
    assert "Not all tests could be collected" in project.command("init").expect(0).output
    assert not (project.path / "gputest.toml").exists()


@pytest.mark.slow_tier
@pytest.mark.parametrize("service", ["github", "gitlab"])
def test_the_pipelines_commands_run_what_changed_since_the_night(on_gpus, service):
    project = on_gpus().tests("def test_a(): pass")
    project.command("init", "--ci", service, "--source", URL).expect(0)
    if service == "github":
        job = yaml.safe_load(project.read(".github/workflows/gputest.yml"))["jobs"]["gputest"]
        script, variables = job["steps"][-2]["run"], job["env"]
    else:
        job = yaml.safe_load(project.read(".gitlab-ci.yml"))["gputest"]
        script, variables = job["script"][0], job["variables"]
    for event, expected in [("schedule", "1 passed"), ("push", "All is unchanged")]:
        env = variables | dict.fromkeys(["GITHUB_EVENT_NAME", "CI_PIPELINE_SOURCE"], event)
        env["CI_PROJECT_DIR"] = str(project.path)
        assert expected in project.execute(["bash", "-ec", script], env=env).expect(0).output


@pytest.mark.parametrize("folder", [".", "it's a: folder"])
def test_the_pipelines_pass_their_linters(linters, tmp_path, folder):  # noqa: F811
    install = installing.installation_for(tmp_path, ["cuda.tile"], URL).commands
    workflow = pipeline_for("github", install, folder, "main")
    subprocess.run(["actionlint", "-"], input=workflow, text=True, check=True)
    job = yaml.safe_load(pipeline_for("gitlab", install, folder, "main"))["gputest"]
    script = "\n".join(["set -e", *job["before_script"], *job["script"]])
    command = ["shellcheck", "--shell=sh", "--exclude=SC1090,SC1091", "-"]
    subprocess.run(command, input=script, text=True, check=True)


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        ({}, [f"pip install 'gputest-runner[triton] @ {URL}'"]),
        (
            {"requirements.txt": "\ufeffGPUtest_runner @ ./wheel\r\n"},
            ["pip install --requirement requirements.txt"],
        ),
        (
            {"pyproject.toml": PROJECT},
            ["pip install --editable '.[test]'", f"pip install 'gputest-runner @ {URL}'"],
        ),
        (
            {"pyproject.toml": PROJECT, "uv.lock": ""},
            [
                "pip install uv",
                "uv sync --active --locked --inexact --all-groups --extra test",
                f"uv pip install 'gputest-runner @ {URL}'",
            ],
        ),
        (
            {"poetry.lock": "[[package]]\nname = 'gputest-runner'"},
            ["pip install pipx", "pipx run poetry install --all-groups"],
        ),
    ],
)
def test_installers(tmp_path, monkeypatch, files, commands):
    monkeypatch.setattr(installing, "origin_of_this_copy", lambda: URL)
    for name, text in files.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    assert installing.installation_for(tmp_path, ["triton"], None).commands == commands


@pytest.mark.parametrize("source", [None, "gputest", "gputest-runner"])
def test_gputest_is_never_installed_by_a_bare_name(tmp_path, monkeypatch, source):
    monkeypatch.setattr(installing, "origin_of_this_copy", lambda: None)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match="--source"):
        installing.installation_for(tmp_path, [], source)


def test_an_origin_has_no_secret_and_a_clone_stands_for_its_remote(tmp_path):
    vcs = {"url": "https://me:secret@example.invalid/gputest", "vcs_info": {"vcs": "git"}}
    vcs["vcs_info"]["commit_id"] = "abc"
    assert origin_in(json.dumps(vcs)) == URL
    local = json.dumps({"url": tmp_path.as_uri(), "dir_info": {}})
    git(tmp_path, "init")
    git(tmp_path, "commit", "--allow-empty", "-m", "Begin")
    git(tmp_path, "remote", "add", "origin", "https://secret@example.invalid/gputest")
    assert origin_in(local) == str(tmp_path)
    git(tmp_path, "update-ref", "refs/remotes/origin/main", "HEAD")
    assert origin_in(local) == URL.replace("abc", git(tmp_path, "rev-parse", "HEAD"))
