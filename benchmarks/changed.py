"""Times `--changed` after edits to a suite's kernels, against warm stock pytest on all of it.

python benchmarks/changed.py SUITE --in 'src/**/*.py' -- tests
"""

import argparse
import ast
import json
import os
import random
import shutil
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from timing import EVERYTHING, GPUTEST, PYTEST, timed


def kernel_edits(folder: Path, pattern: str) -> Iterator[tuple[Path, str, str]]:
    """A file, a kernel that some case launched, and the text with a new statement in its body."""
    record = json.loads(max((folder / ".gputest/runs").glob("*.json")).read_text())
    for file in sorted(folder.glob(pattern)):
        tree = ast.parse(file.read_bytes())
        for node in [each for each in ast.walk(tree) if isinstance(each, ast.FunctionDef)]:
            if record["kernels"].get(f"{file.relative_to(folder)}:{node.lineno}: {node.name}"):
                node.body.insert(at := len(node.body) - 1 or 1, ast.parse("edited = 1").body[0])
                yield file, node.name, ast.unparse(tree)
                del node.body[at]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="the folder that pytest is run in")
    parser.add_argument("--in", dest="pattern", required=True, help="the files with the kernels")
    parser.add_argument("--edits", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="work in this new folder, and leave it")
    parser.add_argument("args", nargs="*", help="for pytest, after --")
    options = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).absolute() / "suite"
        shutil.copytree(options.suite, folder, ignore=shutil.ignore_patterns(".*", "__pycache__"))

        def run(what: str, *command: str) -> float:
            took = timed([*command, *options.args], folder)
            print(f"{what}: {took.seconds:.1f} s, {len(took.outcomes)} cases", flush=True)
            return took.seconds

        changed = [*GPUTEST, "run", "--changed", *EVERYTHING]
        stock = [*PYTEST, f"-n{os.cpu_count()}", "--dist=worksteal"]
        run("an audit, cold", *GPUTEST, "audit", "--no-sample")
        edits = list(kernel_edits(folder, options.pattern))
        run("gputest, warm", *GPUTEST, "run", *EVERYTHING)
        shutil.rmtree(folder / ".gputest/dependencies")
        run("the first --changed, warm", *changed)
        seconds = []
        for file, kernel, text in random.Random(0).sample(edits, options.edits):
            original = file.read_bytes()
            shutil.copytree(folder / ".gputest", kept := Path(scratch, "state"), dirs_exist_ok=True)
            file.write_text(text, encoding="utf-8")
            seconds.append(run(f"--changed after an edit to {kernel}", *changed))
            file.write_bytes(original)
            shutil.copytree(kept, folder / ".gputest", dirs_exist_ok=True)
        for file in folder.rglob("*.py"):
            file.write_bytes(b"# A new first line.\n" + file.read_bytes())
        run("--changed after a comment atop every file", *changed)
        run("pytest, only collecting", *PYTEST, "--collect-only")
        run("pytest, cold", *stock)
        ratio = run("pytest, warm", *stock) / statistics.median(seconds)
        print(f"After the median edit, --changed is {ratio:.1f}x as fast.")


if __name__ == "__main__":
    main()
