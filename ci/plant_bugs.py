"""Plants each bug of ci/planted_bugs in a copy of the kernels, and sees whether the suite fails.

It needs a GPU. It begins with an audit of the kernels as they are, which must pass.
"""

import argparse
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

ROOT = Path(__file__).resolve().parents[1]
#: The ways in which a wrong kernel shows. A bug that only breaks the build proves nothing.
CAUGHT_BY = ("assertion", "device_fault")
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


def gputest(copy: Path, *args: str) -> tuple[dict[str, str], list[str]]:
    """The first line of each failure that a wrong kernel explains, and the printed repro lines."""
    search_path = filter(
        None, [*(str(copy / folder) for folder in _COPIED), os.environ.get("PYTHONPATH")]
    )
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "gputest",
            args[0],
            "--require-gpu",
            "--report-json=r.json",
            *args[1:],
        ],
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
    return failures, [line for line in done.stdout.splitlines() if line.startswith("gputest repro")]


def try_bug(bug: Bug, seed: int, workers: int) -> Verdict:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        bug.plant(copy)
        common = ["--bundled", bug.family, "-x", f"-n{workers}", f"--sample-seed={seed}"]
        fast, _ = gputest(copy, "run", *common)
        # Failures first, with one worker, spares an audit the wait for what is already known.
        audit, lines = gputest(copy, "audit", *common, *(["--ff", "-n1"] if fast else []))
        again = gputest(copy, *shlex.split(lines[0])[1:])[0] if lines else {}
    verdict = Verdict(bool(fast), bool(audit), bool(again) and again.items() <= audit.items())
    print(f"{bug.family}: {bug.name}: {verdict}", flush=True)
    if verdict.by_audit and not verdict.reproduced:
        print(f"  audit: {audit}\n  repro: {again}", flush=True)
    return verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*")
    parser.add_argument("--sample-seed", type=int, default=0, help="of the fast run")
    parser.add_argument("--jobs", type=int, default=4, help="bugs that are tried at once")
    options = parser.parse_args()
    bugs = [bug for bug in all_bugs() if bug.family in (options.families or [bug.family])]
    if not bugs:
        parser.error("no such family")
    control = [sys.executable, "-m", "gputest", "audit", "--bundled", "--require-gpu"]
    if subprocess.run([*control, *options.families]).returncode:
        sys.exit("The audit fails with no bug planted, so a failure would prove nothing.")
    workers = max(1, (os.cpu_count() or 1) // options.jobs)
    with ThreadPoolExecutor(options.jobs) as pool:
        verdicts = list(pool.map(lambda bug: try_bug(bug, options.sample_seed, workers), bugs))
    print(
        f"Of {len(bugs)} bugs, the audit caught {sum(each.by_audit for each in verdicts)} and one "
        f"fast run {sum(each.by_fast_run for each in verdicts)}. The printed line brought "
        f"{sum(each.reproduced for each in verdicts)} back with the same message."
    )
    return 0 if all(each.by_audit for each in verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
