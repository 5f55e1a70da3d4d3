"""Runs stock pytest or gputest on a suite, and gives its wall time and its outcomes."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

import psutil

PYTEST = [sys.executable, "-m", "pytest", "-q"]
GPUTEST = [sys.executable, "-m", "gputest"]
EVERYTHING = ["--lane", "all", "--no-sample"]
_CACHES = {
    "CUDA_TILE_CACHE_DIR": "cutile-cache",
    "GPUTEST_CACHE_DIR": "gputest-cache",
    "CUDA_CACHE_PATH": "driver-cache",
    "CUPY_CACHE_DIR": "cupy-cache",
    "TRITON_CACHE_DIR": "triton-cache",
}


@dataclass(frozen=True)
class Timed:
    seconds: float
    output: str
    #: By test: which of failure, error and skipped JUnit gives it.
    outcomes: dict[str, set[str]]


def caches_for(folder: Path) -> dict[str, str]:
    """They are in its parent, so that a sibling folder shares them."""
    return {variable: str(folder.parent / name) for variable, name in _CACHES.items()}


def last_record(folder: Path) -> Any:
    return json.loads(max((folder / ".gputest/runs").glob("*.json")).read_text())


def read_until(output: IO[str], *words: str) -> None:
    for line in output:
        if any(word in line for word in words):
            return
    sys.exit("gputest watch has ended.")


def wait_until_idle(command: psutil.Process) -> None:
    calm = 0
    while calm < 10:
        time.sleep(0.02)
        try:
            states = {each.status() for each in [command, *command.children(recursive=True)]}
        except psutil.NoSuchProcess:
            states = set()
        calm = calm + 1 if states - {psutil.STATUS_ZOMBIE} == {psutil.STATUS_SLEEPING} else 0


def timed(command: list[str], folder: Path, junit: bool = True, **variables: str) -> Timed:
    report = folder.parent / "junit.xml"
    report.unlink(missing_ok=True)
    start = time.perf_counter()
    done = subprocess.run(
        [*command, *([f"--junitxml={report}"] if junit else [])],
        cwd=folder,
        env=os.environ | caches_for(folder) | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    seconds = time.perf_counter() - start
    if done.returncode not in (0, 1) or (junit and not report.exists()):
        sys.exit(f"{' '.join(command)} exited with {done.returncode}:\n{done.stdout[-4000:]}")
    outcomes: dict[str, set[str]] = {}
    for case in ElementTree.parse(report).iter("testcase") if junit else ():
        if case.get("classname"):  # Without one it is a whole file that was skipped.
            name = f"{case.get('classname')}::{case.get('name')}"
            kinds = {child.tag for child in case} & {"failure", "error", "skipped"}
            outcomes.setdefault(name, set()).update(kinds)
    return Timed(seconds, done.stdout, outcomes)
