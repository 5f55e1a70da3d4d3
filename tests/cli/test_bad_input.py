import json

import pytest

from gputest.config import load_config
from gputest.errors import UsageError
from gputest.hardware.architectures import HOPPER, parse_arch
from gputest.quantities import GIB, parse_duration, parse_size
from gputest.records import codec
from gputest.records.state import load_record

RECORD = {"schema": 1, "seed": 7, "lane": "fast", "arch": ["sm_90"], "gpu": True, "tests": []}


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("run --lane fsat", "Did you mean 'fast'?"),
        ("run --sample-seed -1", "is not a seed"),
        ("run --sample 2 --no-sample", "contradict"),
        ("run --timeout soon", "is not a duration"),
        ("run -n many", "is not a number of workers"),
        ("run --arch pascal", "is not an architecture"),
        ("run --require-gpu", "A GPU is required"),
        ("run --nonsense", "unrecognized arguments: --nonsense"),
        ("run gone.py", "gone.py"),
        ("run -k (", "Wrong expression"),
        ("run --dist each", "runs each test once"),
        ("run --report-json test_k.py/out.json", "Choose a file"),
        ("run --junitxml test_k.py/out.xml", "File exists"),
        ("run --log-file test_k.py/out.log", "File exists"),
        ("audit --sample 1", "never samples"),
        ("report", "There is no record"),
        ("report test_k.py", "is not a gputest record"),
        ("frobnicate", "No such command"),
    ],
)
def test_a_wrong_command_line_gets_one_message(project, args, words):
    project.tests("def test_a(): pass").gputest(*args.split()).refused(words)


def test_a_broken_configuration_gets_one_message(project):
    project.tests("def test_a(): pass").write("gputest.toml", "[lanes.x]\nmarks = 'not and'")
    project.run("--lane", "x").refused("no marker expression")
    project.write("gputest.toml", "timout = 3").run().refused("Did you mean 'timeout'?")


def test_a_broken_conftest_shows_its_error(project):
    project.write("conftest.py", "import no_such_module").tests("def test_a(): pass")
    project.run().refused("No module named 'no_such_module'")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"timeout = ", "not valid TOML"),
        (b"retries = -1", "retries: expected a whole number"),
        (b"seed_inputs = 'no'", "true or false"),
        (b"[lanes.smoke]\nmark = 'x'", "Did you mean 'marks'?"),
        ("timeout = 1".encode("utf-16"), "not UTF-8"),
        (b"suites = " + b"[" * 5000, "nested too deeply"),
        (b"#" * (5 << 20), "larger than 4 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_configuration_error_names_its_cause(tmp_path, content, words):
    (tmp_path / "gputest.toml").write_bytes(content)
    with pytest.raises(UsageError, match=words):
        load_config(tmp_path)


def test_files_as_people_save_them(tmp_path):
    text = '\ufeff[tool.gputest]\r\narch = [9.0, "SM_100"]\r\ntimeout = "1m"\r\n'
    (tmp_path / "pyproject.toml").write_bytes(text.encode())
    config = load_config(tmp_path)
    assert (list(map(str, config.arch)), config.timeout) == (["sm_90", "sm_100"], 60)
    for encoding in ("utf-8-sig", "utf-16"):
        saved = json.dumps(RECORD | {"schema": 1.0, "seed": 7.0}, indent=1).replace("\n", "\r\n")
        (tmp_path / "r.json").write_bytes(saved.encode(encoding))
        assert load_record(tmp_path / "r.json").seed == 7


def test_values_as_people_write_them():
    assert {parse_duration(each) for each in (60, 60.0, "60", "60s", "1m", "1 min")} == {60}
    assert {parse_arch(each) for each in ("SM_90", "sm90", 9.0, "9.0", 90, "Hopper")} == {HOPPER}
    assert {parse_size(each) for each in ("8GiB", "8 G", "8192MiB", 8 * GIB)} == {8 * GIB}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (json.dumps(RECORD)[:-9], "not whole JSON"),
        (json.dumps(RECORD | {"schema": 2}), "newer gputest"),
        (json.dumps(RECORD | {"tests": [{"nodeid": "a", "outcome": "?"}]}), r"tests\[0\].outcome"),
        (json.dumps(RECORD | {"duration": float("inf")}), "impossible number inf"),
        ("[" * 100_000, "nested more than"),
        ("[" * 40 + "]" * 40, "nested more than"),
    ],
    ids=lambda value: value[:20],
)
def test_a_record_error_names_its_cause(tmp_path, text, words):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(UsageError, match=words):
        load_record(tmp_path / "r.json")


def test_a_huge_record_is_refused_unread(tmp_path):
    with (tmp_path / "r.json").open("wb") as file:
        file.truncate(codec.MAX_SIZE + 1)
    with pytest.raises(UsageError, match="larger than 1 GiB"):
        load_record(tmp_path / "r.json")
