"""The server that starts before the run is planned."""

import os

import pytest

from gputest.app.head_start import head_start
from gputest.app.request import Request
from gputest.app.variables import hash_seed_for
from gputest.processes import tree


@pytest.fixture
def here(project, monkeypatch):
    monkeypatch.chdir(project.write("gputest.toml", "").path)
    for name in set(os.environ) - set(project.env) | {"PYTHONHASHSEED", "GPUTEST_STATE_DIR"}:
        monkeypatch.delenv(name, raising=False)
    return project


def test_it_has_the_lanes_next_seed_and_ends_if_it_is_not_used(here):
    here.write(".gputest/history.json", '{"next_seeds": {"fast": 7, "all": 8}}')
    before = set(tree.descendants(os.getpid()))
    with head_start(Request(run_slow=True)) as server:
        assert server.environment["PYTHONHASHSEED"] == hash_seed_for(8)
    assert server.process.poll() is not None
    assert set(tree.descendants(os.getpid())) <= before


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (".gputest/history.json", "{"),
        (".gputest/history.json", '{"next_seeds": {"fast": Infinity}}'),
        ("gputest.toml", "workers = "),
    ],
)
def test_it_leaves_a_bad_file_to_the_run(here, capfd, file, text):
    here.write(file, text)
    with head_start(Request()) as server:
        assert server is None
    assert here.read(file) == text and capfd.readouterr() == ("", "")


def test_a_wrong_guess_does_not_reach_the_tests(project):
    # A shard takes no seed from its own machine's history.
    project.write(".gputest/history.json", '{"next_seeds": {"fast": 7}}')
    project.env.pop("PYTHONHASHSEED", None)
    project.tests("def test_a(): open('seen', 'w').write(os.environ['PYTHONHASHSEED'])")
    seed = project.gputest("run", "--shard=1/1", "--no-sample").expect(0, passed=1).record["seed"]
    assert seed != 7 and project.read("seen") == hash_seed_for(seed)
