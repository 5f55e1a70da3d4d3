"""Times gputest itself, with no GPU and two workers, against stock xdist where that applies."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from timing import GPUTEST, PYTEST, timed

TRIES = 5
RUN = [*GPUTEST, "run", "-n", "2"]
EMPTY = "import pytest\n@pytest.mark.parametrize('i', range({}))\ndef test_empty(i): pass\n"
SMALL = """import pytest, torch
@pytest.mark.parametrize("n", range(1, 21))
def test_sum(n): torch.testing.assert_close(torch.ones(n).sum(), torch.tensor(float(n)))
"""


def suite(scratch: str, name: str, source: str, files: int = 1) -> Path:
    folder = Path(scratch, name, "suite")
    folder.mkdir(parents=True)
    for number in range(files):
        (folder / f"test_{number}.py").write_text(source)
    return folder


def medians(folder: Path, *commands: list[str]) -> list[float]:
    """The commands take turns, so that a change in the host's speed meets them all."""
    rounds = [
        [timed(each, folder, junit=False, CUDA_VISIBLE_DEVICES="").seconds for each in commands]
        for _ in range(TRIES)
    ]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def compare(name: str, folder: Path) -> float:
    stock, ours = medians(folder, [*PYTEST, "-n", "2"], RUN)
    print(f"{name}: xdist {stock:.2f} s, gputest {ours:.2f} s, {stock / ours:.2f}x", flush=True)
    return ours


def time_and_memory(folder: Path) -> tuple[float, int]:
    """The memory is the peak of the command, the server and the controller together."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(RUN, cwd=folder, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        try:
            first_three = sorted([process, *process.children(True)], key=lambda each: each.pid)[:3]
            peak = max(peak, sum(each.memory_info().rss for each in first_three))
        except psutil.Error:
            pass
        time.sleep(0.5)
    if process.returncode:
        raise SystemExit(f"gputest exited with {process.returncode}")
    return time.perf_counter() - start, peak


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        small = suite(scratch, "small", SMALL)
        print(f"gputest --help: {medians(small, [*GPUTEST, '--help'])[0]:.2f} s")
        compare("20 tests that import torch", small)
        ten_thousand = compare("10,000 empty tests", suite(scratch, "10k", EMPTY.format(1000), 10))
        seconds, memory = time_and_memory(suite(scratch, "100k", EMPTY.format(1000), 100))
        ratio = f"{seconds / ten_thousand:.1f}x the time of 10,000"
        print(f"100,000 empty tests: {seconds:.1f} s, {ratio}, {memory >> 20} MiB outside workers")


if __name__ == "__main__":
    main()
