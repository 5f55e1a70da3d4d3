"""A user's project in a temporary folder, and the real commands run in it."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
import textwrap
import time
import uuid
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import psutil

from gputest.selection.seeds import CI_RUN_NUMBERS
from warm_start import TAG, Launchers

GPUTEST = [sys.executable, "-m", "gputest"]
#: Only there to end a test that would otherwise hang.
PATIENCE = 240
LAUNCHERS = Launchers()

_NOT_INHERITED = (
    *("PYTEST_", "GPUTEST_", "PYTHONHASHSEED", "FORCE_COLOR", "COV_", "COVERAGE_", "GITHUB_"),
    *("SLURM_ARRAY_", *CI_RUN_NUMBERS),
)


@dataclass
class Ran:
    code: int
    output: str
    record: dict | None = None

    @property
    def tests(self):
        """By what follows the file in the node id."""
        return {test["nodeid"].partition("::")[2]: test for test in self.record["tests"]}

    @property
    def outcomes(self):
        return {name: test["outcome"] for name, test in self.tests.items()}

    @property
    def counts(self):
        return Counter(test["outcome"] for test in self.record["tests"])

    @property
    def causes(self):
        return {name: test["cause"] for name, test in self.tests.items() if test["cause"]}

    @property
    def repro_lines(self):
        return [line for line in self.output.splitlines() if line.startswith("gputest repro ")]

    def expect(self, code, **counts):
        assert self.code == code, self.output
        assert "Traceback (most recent call last)" not in self.output
        if counts:
            assert self.counts == counts, self.output
        return self

    def refused(self, *words):
        self.expect(4)
        for word in words:
            assert self.output.count(word) == 1, self.output


class Project:
    """`gputest` and `run` start warm, as warm_start.py describes. The others start a program."""

    def __init__(self, path, imported=()):
        self.starts_warm = not os.environ.get("GPUTEST_TEST_COLD")
        #: Libraries that a warm start has at hand, so that the fork server need not import them.
        self.imported = imported
        #: For `run`, unless it is given -n.
        self.workers = 1
        self.path = Path(path)
        self.path.mkdir(exist_ok=True)
        self._tag = uuid.uuid4().hex
        self.env = {
            **{
                name: held
                for name, held in os.environ.items()
                if name != "CI" and not name.startswith(_NOT_INHERITED)
            },
            "CUDA_VISIBLE_DEVICES": "",
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "GPUTEST_CACHE_DIR": str(self.path.parent / "cache"),
            "CUDA_TILE_CACHE_DIR": str(self.path.parent / "cutile-cache"),
            "TRITON_CACHE_DIR": str(self.path.parent / "triton-cache"),
            "XDG_STATE_HOME": str(self.path.parent / "state-home"),
            TAG: self._tag,
            # These plugins are imported by every process, and slow each start.
            "PYTEST_ADDOPTS": "-p no:hypothesispytest -p no:anyio",
        }
        self._records = self.path.parent / f"records-{self._tag}"

    def write(self, name, text):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return self

    def tests(self, text, name="test_k.py"):
        return self.write(name, "import os, signal, time\nimport pytest\n" + textwrap.dedent(text))

    def import_from(self, folder):
        paths = [str(self.path / folder), self.env.get("PYTHONPATH")]
        self.env["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        return self

    def read(self, name):
        return (self.path / name).read_text()

    def start(self, command, cwd=".", env=None, **options):
        streams = {
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
            "stdin": subprocess.DEVNULL,
        }
        return subprocess.Popen(
            command, cwd=self.path / cwd, env=self.env | (env or {}), text=True, **streams | options
        )

    def wait_for(self, process, input=None):
        try:
            output, _ = process.communicate(input, timeout=PATIENCE)
        finally:
            process.kill()
        return Ran(process.returncode, output)

    def execute(self, command, input=None, **options):
        stdin = subprocess.DEVNULL if input is None else subprocess.PIPE
        return self.wait_for(self.start(command, stdin=stdin, **options), input)

    def command(self, *args, cwd=".", env=None, **options):
        """gputest with just these arguments."""
        whole = self.env | (env or {})
        if options or not (self.starts_warm and LAUNCHERS.can_run(whole)):
            return self.execute([*GPUTEST, *args], cwd=cwd, env=env, **options)
        return Ran(*LAUNCHERS.run(args, self.path / cwd, whole, self.imported, PATIENCE))

    def gputest(self, command, *args, **options):
        """With the record, for a command that leaves one."""
        if command not in ("run", "repro", "audit", "compile"):
            return self.command(command, *args, **options)
        file = self._records / f"{uuid.uuid4().hex}.json"
        ran = self.command(command, "--report-json", file, *args, **options)
        ran.record = json.loads(file.read_text()) if file.exists() else None
        return ran

    def run(self, *args, **options):
        workers = [] if "-n" in args else ["-n", str(self.workers)]
        return self.gputest("run", *workers, *args, **options)

    def listed(self, *args, **options):
        ran = self.gputest("list", "--json", *args, **options).expect(0)
        return [test["nodeid"].partition("::")[2] for test in json.loads(ran.output)["selected"]]

    def pytest(self, *args, **options):
        return self.execute([sys.executable, "-m", "pytest", *args], **options)

    def paste(self, line, **options):
        ran = self.execute(["sh", "-c", line], **options)
        ran.record = self.latest_record()
        return ran

    def repeat(self, line, **options):
        """Like `paste`, for a line whose quoting is not in question."""
        program, *args = shlex.split(line)
        assert program == "gputest"
        ran = self.command(*args, **options)
        ran.record = self.latest_record()
        return ran

    def latest_record(self):
        return json.loads(max((self.path / ".gputest/runs").glob("*.json")).read_text())

    def processes(self, chosen=lambda _: True):
        """Those that this project's commands started, and that still run."""
        alive = []
        for process in psutil.process_iter():
            try:
                if process.environ().get(TAG) == self._tag and chosen(process):
                    alive += [process] * (process.status() != psutil.STATUS_ZOMBIE)
            except psutil.Error:
                continue
        return alive

    def signal(self, number, chosen=lambda _: True):
        """Returns how many were chosen. One may take the others with it."""
        processes = self.processes(chosen)
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        return len(processes)

    def close(self):
        self.signal(signal.SIGKILL)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
