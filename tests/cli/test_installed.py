import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from projects import Project

ROOT = Path(__file__).parents[2]
ONE_TEST = ["--sample-seed=1", "--sample=1", "-n", "1", "scan/test_device_wide.py"]


@pytest.mark.slow_tier
def test_an_installed_copy_is_whole_and_runs_the_bundled_suites_in_an_empty_folder(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in ("gputest", "kernels", "suites"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns(".*", "__py*"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    offline = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *offline, "-t", site, source], check=True
    )

    empty = Project(tmp_path / "empty")
    ran = empty.gputest("run", *ONE_TEST, env={"PYTHONPATH": str(site)}).expect(0)
    assert "bundled suites" in ran.output
    assert "Nothing ran on a GPU (targets: sm_90, sm_100)" in ran.output
    assert ran.counts["interpreted"]
    assert ran.record["tests"][0]["nodeid"].startswith("scan/test_device_wide.py::")
    assert list(site.glob("gputest_suites/pytest.ini"))
    assets = "gputest/reports/page/assets"
    assert sorted(os.listdir(site / assets)) == sorted(os.listdir(ROOT / assets))
    assert not list(site.rglob(".pytest_cache"))
