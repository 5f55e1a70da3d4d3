"""Times `gputest watch` from saving a kernel of docs/example to the first verdict.

Further arguments go to gputest, such as `--interpret`. It fails if memory or open files grow.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from timing import GPUTEST, read_until, wait_until_idle

EXAMPLE = Path(__file__).parents[1] / "docs/example"
_VERDICTS = ("PASSED", "FAILED", "INTERPRETED")
#: The command, the server's reaper, and the server.
_LASTING = 3
_WARM_UP = 5
_MOST_GROWTH = 1.02


def footprint(command: psutil.Process) -> tuple[int, int]:
    everyone = sorted([command, *command.children(recursive=True)], key=psutil.Process.create_time)
    lasting = [each for each in everyone if each.status() != psutil.STATUS_ZOMBIE][:_LASTING]
    return sum(each.memory_info().rss for each in lasting), sum(each.num_fds() for each in lasting)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    options, args = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as parent:
        folder = Path(shutil.copytree(EXAMPLE, Path(parent, "example")))
        kernel = folder / "row_sum.py"
        source, seconds, footprints = kernel.read_text(), [], []
        pipe = subprocess.PIPE
        command = [*GPUTEST, "watch", "-v", *args]
        with subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, text=True) as watch:
            assert watch.stdout and watch.stdin
            for number in range(_WARM_UP + options.rounds):
                read_until(watch.stdout, "(seed ")
                wait_until_idle(process := psutil.Process(watch.pid))
                footprints.append(footprint(process))
                edited = source.replace("ct.bid(0)", f"ct.bid(0) + 0 * {number}")
                assert edited != source
                began = time.perf_counter()
                kernel.write_text(edited)
                read_until(watch.stdout, *_VERDICTS)
                seconds.append(time.perf_counter() - began)
            watch.terminate()
            watch.communicate()
    (memory, files), (memory_after, files_after) = footprints[_WARM_UP], footprints[-1]
    median = statistics.median(seconds[_WARM_UP:])
    print(f"From saving to the first verdict: {median:.2f} s, the median of {options.rounds}.")
    print(f"Memory: {memory >> 20} MiB, then {memory_after >> 20}.")
    print(f"Open files: {files}, then {files_after}.")
    return int(files_after > files or memory_after > memory * _MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
