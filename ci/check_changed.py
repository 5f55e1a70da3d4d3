"""Makes seeded edits to a copy of a project, and checks that `--changed` misses no failure.

    python ci/check_changed.py --edits 20 --in 'kernels/*/reduce/*.py' . -- suites/*/reduce

After each edit, `--changed` must fail exactly the cases that a whole run fails. Few kernels read
anything but their own code, so an edit outside the code first gives a function that launches one a
use for that file, variable, child, header, package or option.
"""

import argparse
import ast
import json
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_BAD = ("failed", "error")
_RAISE = ast.parse("raise RuntimeError('edited')").body[0]
#: By kind of edit: a statement that holds until `set_outside` is given a 1.
_USES = {
    "a file": "assert open('edited.txt').read() == '0'",
    "a folder": "assert not __import__('os').listdir('edited')",
    "a variable": "assert __import__('os').environ['EDITED'] == '0'",
    "a child's script": "__import__('subprocess').check_call(['sh', 'edited.sh'])",
    "a header": "assert not __import__('ctypes').CDLL('./edited.so').edited()",
    "a package": "assert not __import__('edited_package').EDITED",
    "an option": "__import__('warnings').warn('edited')",
}
_NOT_COPIED = shutil.ignore_patterns(".*", "__pycache__", "docs", "build")


@dataclass(frozen=True)
class Edit:
    kind: str
    file: Path
    line: int
    text: str


def edits_of(file: Path) -> Iterator[Edit]:
    """Every small change to it, each alone."""
    tree = ast.parse(file.read_bytes())

    def with_change(kind: str, node: Any, field: str, value: object) -> Edit:
        before = getattr(node, field)
        setattr(node, field, value)
        text = ast.unparse(tree)
        setattr(node, field, before)
        return Edit(kind, file, getattr(node, "lineno", 1), text)

    def within(node: ast.AST, place: str) -> Iterator[Edit]:
        if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
            other = not node.value if isinstance(node.value, bool) else node.value * 2 + 1
            yield with_change(f"a number in {place}", node, "value", other)
        elif isinstance(node, ast.BinOp):
            operator = ast.Sub() if isinstance(node.op, ast.Add) else ast.Add()
            yield with_change(f"an operator in {place}", node, "op", operator)
        elif isinstance(node, ast.alias):
            yield with_change("an import", node, "asname", "renamed")
        elif isinstance(node, ast.FunctionDef):
            is_kernel = any("kernel" in ast.unparse(each) for each in node.decorator_list)
            body = "a kernel" if is_kernel else "a function"
            yield with_change(f"an error in {body}", node, "body", _led_by(_RAISE, node))
            launches = any("launch(" in ast.unparse(each) for each in node.body)
            for kind, use in _USES.items() if launches else ():
                yield with_change(kind, node, "body", _led_by(ast.parse(use).body[0], node))
            yield with_change("a function's name", node, "name", f"{node.name}_renamed")
            for statement in node.body:
                yield from within(statement, body)
            for part in [node.args, *node.decorator_list]:
                yield from within(part, "a default or decorator")
            return
        for child in ast.iter_child_nodes(node):
            yield from within(child, place)

    yield from within(tree, "module-level code")


def _led_by(statement: ast.stmt, function: ast.FunctionDef) -> list[ast.stmt]:
    at = ast.get_docstring(function) is not None
    return [*function.body[:at], statement, *function.body[at:]]


class Copy:
    def __init__(self, folder: Path, args: list[str], import_from: list[str]) -> None:
        self._folder, self._args = folder, args
        own = (str(folder / each) for each in [*import_from, "../site"])
        paths = [*own, os.environ.get("PYTHONPATH")]
        self._variables = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
        self._variables["PYTHONDONTWRITEBYTECODE"] = "1"  # Edits follow within a second.
        for kind in _USES:
            self.set_outside(kind, 0)

    def set_outside(self, kind: str, value: int) -> None:
        files = {
            "a file": {"edited.txt": f"{value}"},
            "a folder": {"edited/new": ""},
            "a child's script": {"edited.sh": f"exit {value}"},
            "a header": {
                "edited.h": f"#define EDITED {value}",
                "edited.c": '#include "edited.h"\nint edited() { return EDITED; }',
            },
            "a package": {
                "../site/edited_package.py": f"EDITED = {value}",
                "../site/edited-1.dist-info/RECORD": f"edited_package.py,sha256={value},10",
                "../site/edited-1.dist-info/METADATA": "Name: edited\nVersion: 1",
            },
        }
        for name, text in files.get(kind, {}).items():
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self._folder / name).write_text(text)
        if kind == "a folder" and not value:
            (self._folder / "edited/new").unlink()
        elif kind == "a variable":
            self._variables["EDITED"] = str(value)
        elif kind == "an option":
            self._variables["PYTEST_ADDOPTS"] = "-Werror:edited" * value
        elif kind == "a header":
            subprocess.check_call(["cc", "-shared", "-oedited.so", "edited.c"], cwd=self._folder)

    def _gputest(self, state: str, *words: str) -> "subprocess.CompletedProcess[bytes]":
        command = [sys.executable, "-Pm", "gputest", *words, "--sample-seed=1", *self._args]
        own = {"GPUTEST_STATE_DIR": str(self._folder.parent / state)}
        return subprocess.run(
            command, cwd=self._folder, env=self._variables | own, capture_output=True
        )

    def outcomes(self, state: str, *options: str, start_from: str = "") -> dict[str, str]:
        record = self._folder.parent / "record.json"
        record.unlink(missing_ok=True)
        shutil.rmtree(self._folder.parent / state, ignore_errors=True)
        if start_from:
            shutil.copytree(self._folder.parent / start_from, self._folder.parent / state)
        done = self._gputest(state, "run", f"--report-json={record}", *options)
        if done.returncode not in (0, 1, 2) or not record.exists():
            sys.exit(f"gputest did not run:\n{os.fsdecode(done.stdout + done.stderr)}")
        return {each["nodeid"]: each["outcome"] for each in json.loads(record.read_text())["tests"]}

    def selected(self, state: str = "learnt") -> set[str] | None:
        """None if the suite no longer loads, which is red with `--changed` too."""
        done = self._gputest(state, "list", "--changed", "--json")
        if done.returncode:
            return None
        return {each["nodeid"] for each in json.loads(done.stdout)["selected"]}


def draw(files: list[Path], count: int, seed: int, kinds: str) -> list[Edit]:
    """Each kind in turn, so that the rare ones are tried too."""
    by_kind: dict[str, list[Edit]] = {}
    edits = [edit for file in files for edit in edits_of(file) if re.search(kinds, edit.kind)]
    random.Random(seed).shuffle(edits)
    for edit in edits:
        by_kind.setdefault(edit.kind, []).append(edit)
    turns = ((turn, edit) for each in by_kind.values() for turn, edit in enumerate(each))
    return [edit for _, edit in sorted(turns, key=lambda each: each[0])][:count]


def check(copy: Copy, edits: list[Edit], only_selects: bool) -> int:
    before = copy.outcomes("learnt", "--changed")
    always = copy.selected() or set()
    print(f"{len(before)} cases, of which {len(always)} run with no edit.", flush=True)
    shares, breaking, missed = [], 0, 0
    for edit in edits:
        original = edit.file.read_bytes()
        edit.file.write_text(edit.text, encoding="utf-8")
        if is_outside := edit.kind in _USES:
            copy.outcomes("in use", "--changed", start_from="learnt")
            copy.set_outside(edit.kind, 1)
        selected = copy.selected(known := "in use" if is_outside else "learnt")
        ran, narrowed = {}, {}
        if selected is not None and not only_selects:
            ran = copy.outcomes("whole")
            narrowed = copy.outcomes("narrowed", "--changed", start_from=known)
        copy.set_outside(edit.kind, 0)
        edit.file.write_bytes(original)
        failed = {name for name, outcome in ran.items() if outcome in _BAD}
        lost = failed ^ {name for name, outcome in narrowed.items() if outcome in _BAD}
        breaking += selected is None or any(before.get(name) not in _BAD for name in failed)
        missed += bool(lost)
        shares += [] if selected is None else [len(selected) / len(before)]
        found = "it no longer loads" if selected is None else f"{len(selected)} selected"
        found += f", {len(failed)} failed" * bool(ran) + f", DIFFERS in {sorted(lost)}" * bool(lost)
        print(f"{edit.file.name}:{edit.line}: {edit.kind}: {found}", flush=True)
    if shares:
        print(f"The median selection was {statistics.median(shares):.1%} of the cases.")
    if only_selects:
        return 0
    print(
        f"Of {len(edits)} edits, {breaking} broke something, and --changed differed after {missed}."
    )
    return 1 if missed or not breaking else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("args", nargs="*", help="for gputest, after --")
    parser.add_argument("--in", dest="globs", action="append", required=True, help="files to edit")
    parser.add_argument("--import-from", action="append", default=[], help="a folder for the path")
    parser.add_argument("--edits", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kinds", default="", help="only edits whose kind matches this")
    parser.add_argument("--only-select", action="store_true", help="make no whole runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as parent:
        folder = Path(shutil.copytree(options.project, Path(parent, "copy"), ignore=_NOT_COPIED))
        files = sorted({file for each in options.globs for file in folder.glob(each)})
        edits = draw(files, options.edits, options.seed, options.kinds)
        return check(Copy(folder, options.args, options.import_from), edits, options.only_select)


if __name__ == "__main__":
    sys.exit(main())
