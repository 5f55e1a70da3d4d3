"""Runs the example of docs/how-to/writing-tests.md as a reader with no GPU would."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from gputest import testing

PAGE = (Path(__file__).parents[2] / "docs/how-to/writing-tests.md").read_text(encoding="utf-8")


def write_example(folder):
    """Each block names its file in its first line."""
    for block in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        with (folder / re.match(r"# (\w+\.py)", block)[1]).open("a") as file:
            file.write(block)


@pytest.mark.slow_tier
def test_the_example_runs(tmp_path):
    write_example(tmp_path)
    folders = {"GPUTEST_STATE_DIR": tmp_path / ".state", "GPUTEST_CACHE_DIR": tmp_path / ".cache"}
    run = subprocess.run(
        [sys.executable, "-m", "gputest", "run", "-n", "1", "--report-json", "record.json"],
        cwd=tmp_path,
        env={**os.environ, **folders, "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    tests = json.loads((tmp_path / "record.json").read_text())["tests"]
    assert sorted((re.search(r"::(\w+)", t["nodeid"])[1], t["outcome"]) for t in tests) == [
        ("test_each_element_has_one_thread", "passed"),
        ("test_f16_is_summed_in_f32", "passed"),
        ("test_float8", "interpreted"),
        *[("test_row_sum", "interpreted")] * 4,
        ("test_scale_factors", "interpreted"),
    ]


def test_the_failure_shown_is_a_real_one():
    actual = torch.ones(3, 257)
    actual[:, -1] = 0
    with pytest.raises(AssertionError) as caught:
        testing.assert_close(actual, torch.ones(3, 257), tile=256)
    assert f"```text\n{caught.value}\n```" in PAGE


def test_every_public_name_is_on_the_page():
    missing = {name for name in testing.__all__ if f"`{name}" not in PAGE}
    assert not missing
