"""Checks the bundled kernels against their speed targets, and `--compare` against the truth.

It needs a GPU. One run of all the benchmarks gives the ratios, and is the baseline. Then a kernel
that was made a tenth slower must be caught, and five runs of the headline cases must not be.
PYTEST_ADDOPTS can pass options on, such as --benchmark-max-time.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
#: The least speed of each headline case on Hopper, as a multiple of a peer's or of the copy rate.
TARGETS = [
    ("sum", "copy", 1.0),
    ("prefix_sum", "cub", 1.0),
    ("prefix_sum", "copy", 0.8),
    ("q6k", "copy", 0.8),
    ("attention_forward", "cudnn", 1.0),
    ("attention_backward", "cudnn", 0.95),
    ("cholesky", "torch", 2.5),
]
UNCHANGED_RUNS = 5

# A twelfth more to read, and its launches. The main pass comes to it last, when it has left the L2.
_SLOWDOWN = """
_sound_reduce = device_reduce


def device_reduce(x):
    block = device_block(x.dtype)
    _sound_reduce(x[-(len(x) // 12 // block * block) :])
    return _sound_reduce(x)
"""
_ABOUT_A_TENTH = (0.07, 0.13)

Check = tuple[bool, str]


def bench(record: Path, *args: str, sources: tuple[Path, ...] = ()) -> Any:
    search_path = filter(None, [*map(str, sources), os.environ.get("PYTHONPATH")])
    record.unlink(missing_ok=True)
    done = subprocess.run(
        [sys.executable, "-m", "gputest", "bench", "--bundled", f"--report-json={record}", *args],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(search_path)},
    )
    if done.returncode not in (0, 1):
        sys.exit(f"gputest bench exited with {done.returncode}.")
    return json.loads(record.read_text())


def check_targets(record: Any) -> Iterator[Check]:
    others = [test["nodeid"] for test in record["tests"] if test["outcome"] != "passed"]
    yield not others, f"every benchmark passes its check {', '.join(others)}"
    doubted = [each["nodeid"] for each in record["benchmarks"] if each["caveats"]]
    yield not doubted, f"no figure has a caveat {', '.join(doubted)}"
    rates = {
        (each["name"], each["backend"]): each["throughput_TFps"] or each["bandwidth_GBps"]
        for each in record["benchmarks"]
        if each["case"] == "headline"
    }
    for name, peer, target in TARGETS:
        ours = rates.get((name, "cutile"))
        theirs = record["gpu_rates"]["copy_GBps"] if peer == "copy" else rates.get((name, peer))
        if ours and theirs:
            yield ours / theirs >= target, f"{name}: {ours / theirs:.3f}x {peer}; target {target}x"
        else:
            yield False, f"{name}: not timed beside {peer}"


def copy_with_a_slower_sum(scratch: Path) -> tuple[Path, ...]:
    # The suites too: pytest puts their folder first on the path, which may hold kernels.
    copies = tuple(shutil.copytree(ROOT / name, scratch / name) for name in ("kernels", "suites"))
    with (scratch / "kernels/gputest_kernels/reduce/__init__.py").open("a") as source:
        source.write(_SLOWDOWN)
    return copies


def check_slowdown(baseline: Path) -> Iterator[Check]:
    with tempfile.TemporaryDirectory() as scratch:
        record = bench(
            baseline.with_name("slowed.json"),
            f"--compare={baseline}",
            "reduce/bench_sum.py::bench_sum[headline-cutile]",
            sources=copy_with_a_slower_sum(Path(scratch)),
        )
    change = max(_changes(record).values(), default=0.0)
    low, high = _ABOUT_A_TENTH
    yield low <= change <= high, f"the slowed sum is about a tenth slower: {change:+.1%}"
    verdicts = [each["change"] for each in record["benchmarks"]]
    yield verdicts == ["slower"] and record["exit_code"] == 1, "--compare catches it"


def check_unchanged(baseline: Path) -> Iterator[Check]:
    for run in range(1, UNCHANGED_RUNS + 1):
        file = baseline.with_name(f"unchanged-{run}.json")
        record = bench(file, f"--compare={baseline}", "-k", "headline")
        changes = _changes(record)
        worst = max(changes, key=changes.__getitem__, default="nothing")
        text = f"unchanged run {run} raises no alarm; worst: {worst} {changes.get(worst, 0):+.1%}"
        yield record["exit_code"] == 0, text


def _changes(record: Any) -> dict[str, float]:
    return {
        f"{each['name']} {each['backend']}": each["seconds"] / each["seconds_before"] - 1
        for each in record["benchmarks"]
        if each["seconds_before"]
    }


def all_checks(folder: Path) -> Iterator[Check]:
    baseline = folder / "baseline.json"
    yield from check_targets(bench(baseline))
    yield from check_slowdown(baseline)
    yield from check_unchanged(baseline)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the records go")
    folder = parser.parse_args().folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    lines, all_hold = [], True
    for holds, text in all_checks(folder):
        all_hold &= holds
        lines.append(f"{'ok    ' if holds else 'FAILED'} {text}".rstrip())
        print(lines[-1], flush=True)  # At once too, in case the run is cut short.
    print("", *lines, sep="\n")
    return 0 if all_hold else 1


if __name__ == "__main__":
    sys.exit(main())
