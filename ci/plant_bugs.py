"""Plants each bug of ci/planted_bugs in a copy of the kernels, and sees whether the suite fails.

A bug counts as caught only if the test that failed passes without it.
"""

import argparse
import itertools
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gputest.hardware.devices import detect_devices
from gputest.hardware.host import available_cores

ROOT = Path(__file__).resolve().parents[1]
#: The ways in which a wrong kernel shows. A bug that only breaks the build proves nothing.
CAUGHT_BY = ("assertion", "device_fault", "sanitizer")
_COPIED = ("kernels", "suites")


@dataclass(frozen=True)
class Bug:
    family: str
    name: str
    file: str
    old: str
    new: str

    def plant(self, copy: Path) -> None:
        source = (ROOT / self.file).read_text()
        if source.count(self.old) != 1:
            raise ValueError(f"{self.file} must hold {self.old!r} exactly once")
        # The suites too: pytest puts their folder first on the path, which may hold kernels.
        for folder in _COPIED:
            shutil.copytree(ROOT / folder, copy / folder)
        (copy / self.file).write_text(source.replace(self.old, self.new))

    def remove(self, copy: Path) -> None:
        shutil.copy(ROOT / self.file, copy / self.file)
        for cache in list(copy.rglob("__pycache__")):
            shutil.rmtree(cache)


@dataclass(frozen=True)
class Verdict:
    by_fast_run: bool
    by_audit: bool
    reproduced: bool


def all_bugs() -> list[Bug]:
    files = sorted((ROOT / "ci/planted_bugs").glob("*.toml"))
    return [
        Bug(file.stem, **bug) for file in files for bug in tomllib.loads(file.read_text())["bug"]
    ]


class Ran(NamedTuple):
    is_green: bool
    #: The first line of each failure that a wrong kernel explains.
    failures: dict[str, str]
    repro_lines: list[str]


def gputest(copy: Path, command: str, *args: str) -> Ran:
    search_path = filter(
        None, [*(str(copy / folder) for folder in _COPIED), os.environ.get("PYTHONPATH")]
    )
    done = subprocess.run(
        [sys.executable, "-m", "gputest", command, "--report-json=r.json", *args],
        cwd=copy,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(search_path)},
        capture_output=True,
        text=True,
    )
    if done.returncode not in (0, 1):
        raise RuntimeError(f"gputest {shlex.join(args)} did not run:\n{done.stdout}{done.stderr}")
    tests = json.loads((copy / "r.json").read_text())["tests"]
    failures = {
        test["nodeid"]: test["message"].partition("\n")[0]
        for test in tests
        if test["cause"] in CAUGHT_BY
    }
    lines = [line for line in done.stdout.splitlines() if line.startswith("gputest repro")]
    return Ran(done.returncode == 0, failures, lines)


def try_bug(bug: Bug, options: list[str]) -> Verdict:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        bug.plant(copy)
        common = ["--bundled", bug.family, "-x", *options]
        fast = gputest(copy, "run", *common).failures
        # Failures first, with one worker, spares an audit the wait for what is already known.
        _, audit, lines = gputest(copy, "audit", *common, *(["--ff", "-n1"] if fast else []))
        line = shlex.split(lines[0])[1:] if audit else []
        again = gputest(copy, *line).failures if line else {}
        bug.remove(copy)
        is_caught = bool(line) and gputest(copy, *line).is_green
    verdict = Verdict(bool(fast), is_caught, bool(again) and again.items() <= audit.items())
    print(f"{bug.family}: {bug.name}: {verdict}", flush=True)
    if audit and not (verdict.by_audit and verdict.reproduced):
        print(f"  audit: {audit}\n  repro: {again}", flush=True)
    return verdict


def main() -> int:
    cores = available_cores()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*")
    parser.add_argument("--sample-seed", type=int, default=0, help="of the fast run")
    parser.add_argument("--jobs", type=int, default=min(4, cores), help="bugs tried at once")
    parser.add_argument("--first", type=int, metavar="N", help="only so many bugs of each family")
    parser.add_argument("--interpret", action="store_true", help="the default with no GPU")
    options = parser.parse_args()
    bugs = [
        bug
        for family, found in itertools.groupby(all_bugs(), lambda bug: bug.family)
        for bug in itertools.islice(found, options.first)
        if family in (options.families or [family])
    ]
    if not bugs:
        parser.error("no such family")
    way = "--interpret" if options.interpret or not detect_devices().gpus else "--require-gpu"
    common = [way, f"-n{max(1, cores // options.jobs)}", f"--sample-seed={options.sample_seed}"]
    with ThreadPoolExecutor(options.jobs) as pool:
        verdicts = list(pool.map(lambda bug: try_bug(bug, common), bugs))
    print(
        f"Of {len(bugs)} bugs, the audit caught {sum(each.by_audit for each in verdicts)} and one "
        f"fast run {sum(each.by_fast_run for each in verdicts)}. The printed line brought "
        f"{sum(each.reproduced for each in verdicts)} back with the same message."
    )
    return 0 if all(each.by_audit for each in verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
