"""Times `--changed` and `watch` after edits to a suite's kernels, against warm stock pytest.

python benchmarks/changed.py SUITE --in 'src/**/*.py' -- tests
"""

import argparse
import ast
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from timing import (
    EVERYTHING,
    GPUTEST,
    PYTEST,
    caches_for,
    last_record,
    read_until,
    timed,
    wait_until_idle,
)

#: A file, a kernel in it, and the file's new text.
Edit = tuple[Path, str, str]
_CHANGED = [*GPUTEST, "run", "--changed", *EVERYTHING]


class Trial:
    def __init__(self, folder: Path, args: list[str]) -> None:
        self._folder, self._args = folder, args

    def run(self, what: str, *command: str) -> float:
        took = timed([*command, *self._args], self._folder)
        print(f"{what}: {took.seconds:.1f} s, {len(took.outcomes)} cases", flush=True)
        return took.seconds

    def kernel_edits(self, pattern: str) -> Iterator[Edit]:
        """A new statement in each kernel that the last audit launched."""
        launched = last_record(self._folder)["kernels"]
        for file in sorted(self._folder.glob(pattern)):
            tree = ast.parse(file.read_bytes())
            for node in [each for each in ast.walk(tree) if isinstance(each, ast.FunctionDef)]:
                if launched.get(f"{file.relative_to(self._folder)}:{node.lineno}: {node.name}"):
                    at = len(node.body) - 1 or 1
                    node.body.insert(at, ast.parse("edited = 1").body[0])
                    yield file, node.name, ast.unparse(tree)
                    del node.body[at]

    def cost_of_tracking(self) -> float:
        """Of a run that knows nothing yet, as a share of a plain one."""
        plain = self.run("gputest, warm", *GPUTEST, "run", *EVERYTHING)
        shutil.rmtree(self._folder / ".gputest/dependencies")
        return self.run("a first --changed, warm", *_CHANGED) / plain - 1

    def after_the_median(self, edits: list[Edit]) -> tuple[float, list[str]]:
        return sorted(map(self._after, edits))[len(edits) // 2]

    def _after(self, edit: Edit) -> tuple[float, list[str]]:
        """The seconds and the cases of `--changed`. It leaves all as it was."""
        (file, kernel, text), state = edit, self._folder / ".gputest"
        original = file.read_bytes()
        with tempfile.TemporaryDirectory() as kept:
            shutil.copytree(state, kept, dirs_exist_ok=True)
            file.write_text(text, encoding="utf-8")
            seconds = self.run(f"--changed after an edit to {kernel}", *_CHANGED)
            nodeids = [each["nodeid"] for each in last_record(self._folder)["tests"]]
            file.write_bytes(original)
            shutil.copytree(kept, state, dirs_exist_ok=True)
        return seconds, nodeids

    def compare_watch(self, edits: list[Edit], peer: float) -> None:
        originals = {file: file.read_bytes() for file, _, _ in edits}
        median = statistics.median(self._watched(edits))
        print(f"After the median edit, watch is {peer / median:.1f}x as fast.")
        for file, original in originals.items():
            file.write_bytes(original)

    def _watched(self, edits: list[Edit]) -> Iterator[float]:
        """From saving each edit to the end of its round."""
        with subprocess.Popen(
            [*GPUTEST, "watch", *EVERYTHING, *self._args],
            cwd=self._folder,
            env=os.environ | caches_for(self._folder),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as watch:
            assert watch.stdout
            read_until(watch.stdout, "Watching.")
            for file, kernel, text in edits:
                wait_until_idle(psutil.Process(watch.pid))
                began = time.perf_counter()
                file.write_text(text, encoding="utf-8")
                read_until(watch.stdout, "Watching.")
                seconds = time.perf_counter() - began
                cases = len(last_record(self._folder)["tests"])
                print(
                    f"watch after an edit to {kernel}: {seconds:.1f} s, {cases} cases", flush=True
                )
                yield seconds
            watch.terminate()
            watch.communicate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="the folder that pytest is run in")
    parser.add_argument("--in", dest="pattern", required=True, help="the files with the kernels")
    parser.add_argument("--edits", type=int, default=5)
    parser.add_argument("--pairs", type=int, default=3, help="of runs with and without tracking")
    parser.add_argument(
        "--then", action="append", default=[], metavar="TOML", help="time the edits again with this"
    )
    parser.add_argument("--keep", type=Path, help="work in this folder, and leave it")
    parser.add_argument("args", nargs="*", help="for pytest, after --")
    options = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).absolute() / "suite"
        shutil.copytree(options.suite, folder, ignore=shutil.ignore_patterns(".*", "__pycache__"))
        trial = Trial(folder, options.args)
        trial.run("an audit", *GPUTEST, "audit", "--no-sample")
        edits = random.Random(0).sample(list(trial.kernel_edits(options.pattern)), options.edits)
        cost = statistics.median(trial.cost_of_tracking() for _ in range(options.pairs))
        print(f"In the median pair, a first --changed takes {cost:.1%} longer.")
        changed, nodeids = trial.after_the_median(edits)
        stock = [*PYTEST, f"-n{os.cpu_count()}", "--dist=worksteal"]
        trial.run("pytest, cold", *stock)
        warm = trial.run("pytest, warm", *stock)
        print(f"After the median edit, --changed is {warm / changed:.1f}x as fast.")
        collecting = timed([*PYTEST, "--collect-only", *options.args], folder).seconds
        print(f"pytest, only collecting: {collecting:.1f} s")
        Trial(folder, nodeids).run("pytest, warm, given only that edit's cases", *PYTEST)
        for file in folder.rglob("*.py"):
            file.write_bytes(b"# A new first line.\n" + file.read_bytes())
        trial.run("--changed after a comment atop every file", *_CHANGED)
        trial.compare_watch(edits, warm)
        for setting in options.then:
            (folder / "gputest.toml").write_text(setting, encoding="utf-8")
            trial.run(f"--changed after setting {setting}", *_CHANGED)
            changed, _ = trial.after_the_median(edits)
            print(f"With that, --changed is {warm / changed:.1f}x as fast.")
            trial.compare_watch(edits, warm)


if __name__ == "__main__":
    main()
