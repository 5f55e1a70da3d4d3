"""Times gputest against stock pytest on a copy of any suite, and compares their outcomes.

python benchmarks/against_pytest.py SUITE --small tests/test_one.py -- tests
"""

import argparse
import itertools
import os
import shutil
import sys
import tempfile
from pathlib import Path

from gputest.hardware.devices import detect_devices
from timing import EVERYTHING, GPUTEST, PYTEST, Timed, last_record, timed

STATES = {
    "cold": "empty cache, no history",
    "warm": "second run",
    "moved": "moved, and a comment atop every file",
    "compiled": "only `gputest compile` has run",
}


class Comparison:
    def __init__(
        self, suite: Path, scratch: Path, workers: int, args: list[str], export: Path | None
    ) -> None:
        self._suite, self._scratch, self._workers, self._args = suite, scratch, workers, args
        self._export = export and export.absolute()
        self._theirs, self._ours = self._copy("pytest"), self._copy("gputest")
        self._stock_cold: Timed | None = None
        self._numbers = itertools.count(1)
        self.agree = True
        # Neither side should pay for the libraries' first import.
        timed([*PYTEST, "--collect-only", *args], self._copy("warm-up"), junit=False)

    def _copy(self, name: str) -> Path:
        leftovers = shutil.ignore_patterns(".*", "__pycache__")
        return shutil.copytree(self._suite, self._scratch / name / "suite", ignore=leftovers)

    def _stock(self, args: list[str], workers: int, **variables: str) -> Timed:
        spread = ["-n", str(workers), "--dist", "worksteal"] if workers else []
        return timed([*PYTEST, *spread, *args], self._theirs, True, **variables)

    def _gputest(self, args: list[str], folder: Path) -> Timed:
        return timed([*GPUTEST, "run", *EVERYTHING, *args], folder)

    def measure(self, state: str) -> None:
        if state == "moved":
            self._theirs, self._ours = map(_move_and_comment, (self._theirs, self._ours))
        folder = self._compiled_copy() if state == "compiled" else self._ours
        ours = self._gputest(self._args, folder)
        # Stock pytest has no such step, so its state is the cold one.
        stock = self._stock_cold if state == "compiled" else None
        stock = stock or self._stock(self._args, self._workers)
        self._stock_cold = self._stock_cold or stock
        self._print(STATES[state], stock, ours, folder)

    def _compiled_copy(self) -> Path:
        folder = self._copy(f"compiled-{next(self._numbers)}")
        if self._export:
            timed([*GPUTEST, "cache", "import", str(self._export)], folder, junit=False)
            return folder
        archs = [f"--arch={arch}" for arch in {gpu.arch for gpu in detect_devices().gpus}]
        command = [*GPUTEST, "compile", *EVERYTHING, *archs, *self._args]
        took = timed(command, folder, CUDA_VISIBLE_DEVICES="").seconds
        print(f"gputest compile: {took:.1f} s", flush=True)
        return folder

    def measure_small(self, file: str) -> None:
        """After a run of the whole suite, so both caches are warm. Both sides get three tries."""
        counts = (0, 4, self._workers)
        stock = min((self._stock([file], n) for n in counts), key=lambda run: run.seconds)
        ours = min((self._gputest([file], self._ours) for _ in counts), key=lambda run: run.seconds)
        self._print(f"{file} alone, warm", stock, ours, self._ours)

    def measure_stock_with(self, setting: str) -> None:
        """For a toolchain's own way to save time, which its first run may only prepare."""
        name, _, value = setting.partition("=")
        for turn in ("first", "second"):
            took = self._stock(self._args, self._workers, **{name: value}).seconds
            print(f"pytest with {setting}, warm, the {turn} time: {took:.1f} s", flush=True)

    def _print(self, state: str, stock: Timed, ours: Timed, folder: Path) -> None:
        record = last_record(folder)
        print(
            f"{state}: pytest {stock.seconds:.1f} s, gputest {ours.seconds:.1f} s, "
            f"{stock.seconds / ours.seconds:.2f}x\n"
            f"  {len(ours.outcomes):,} tests, {len(record['workers'])} workers; "
            f"kernels {record['compile']}; seconds {record['time']}"
        )
        for name in sorted({*stock.outcomes, *ours.outcomes}):
            theirs, mine = stock.outcomes.get(name), ours.outcomes.get(name)
            if theirs != mine:
                self.agree = False
                print(f"  DIFFERS {name}: pytest {_word(theirs)}, gputest {_word(mine)}")
        sys.stdout.flush()


def _word(kinds: set[str] | None) -> str:
    return "missing" if kinds is None else "+".join(sorted(kinds)) or "passed"


def _move_and_comment(folder: Path) -> Path:
    moved = folder.rename(folder.with_name("moved"))
    for file in moved.rglob("*.py"):
        file.write_bytes(b"# A new first line.\n" + file.read_bytes())
    return moved


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="the folder that pytest is run in")
    parser.add_argument("--workers", type=int, default=os.cpu_count(), help="for stock pytest")
    parser.add_argument("--states", default="warm,moved,compiled", help="those after the cold run")
    parser.add_argument("--small", metavar="FILE", help="also time this file alone")
    parser.add_argument("--stock-with", metavar="NAME=VALUE", help="also time pytest with this set")
    parser.add_argument("--export", type=Path, help="for `compiled`: another machine's cache")
    parser.add_argument("--keep", type=Path, help="work in this new folder, and leave it")
    parser.add_argument("args", nargs="*", help="for pytest, after --")
    options = parser.parse_intermixed_args()
    states = ["cold", *filter(None, options.states.split(","))]
    if unknown := set(states) - set(STATES):
        parser.error(f"no state {unknown.pop()}; choose from {', '.join(STATES)}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).absolute()
        comparison = Comparison(
            options.suite, folder, options.workers, options.args, options.export
        )
        for state in states:
            comparison.measure(state)
            if options.small and state == "cold":
                comparison.measure_small(options.small)
        if options.stock_with:
            comparison.measure_stock_with(options.stock_with)
    return 0 if comparison.agree else 1


if __name__ == "__main__":
    sys.exit(main())
