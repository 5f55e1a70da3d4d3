"""Finds NVIDIA's compute-sanitizer, chooses its options, and tries it before a run relies on it."""

import importlib.metadata
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from gputest.debug import log_swallowed, swallow
from gputest.errors import UsageError
from gputest.hardware import cuda_driver
from gputest.plan import Machine
from gputest.processes import output
from gputest.records.model import Mode
from gputest.sanitizer.log import Log, read_log

PROGRAM, _WHEEL = "compute-sanitizer", "nvidia-cuda-sanitizer-api"
# Earlier wheels lack the program's launcher.
INSTALL_HINT = f"Put the CUDA toolkit's bin folder on PATH, or `pip install '{_WHEEL}>=13.4'`."
UNUSABLE_ADVICE = (
    "Put first on PATH a compute-sanitizer of the driver's CUDA release, on a machine that lets "
    "debuggers use the GPU (gVisor and some virtual GPUs do not)."
)

_TRIAL_LIMIT = 120
_MADE_A_CONTEXT = "made a context"
_TRIAL = (
    "import runpy, sys; "
    f"print(runpy.run_path(sys.argv[1])['make_a_context']() or {_MADE_A_CONTEXT!r})"
)


@dataclass(frozen=True)
class Sanitizer:
    path: str
    #: Such as "2025.3.1"; None when the program does not tell.
    version: str | None

    def command(self, tool: str, log: int) -> list[str]:
        """What goes before the program to check. It must inherit the file `log`."""
        options = {
            "tool": tool,
            "log-file": f"/proc/self/fd/{log}",
            "target-processes": "all",
            # A worker may take any time to reach the GPU, or never need it.
            "launch-timeout": "0",
            "require-cuda-init": "no",
            # Libraries probe with calls that fail, and raise the errors that matter.
            "report-api-errors": "no",
            # The host's is taken at every launch, and is mostly the interpreter's frames.
            "show-backtrace": "device",
            # It counts for one worker, which is replaced after its first finding.
            "print-limit": "100",
        }
        if tool == "memcheck":
            options["padding"] = "512"  # Or an overrun may land in the next allocation, unseen.
        if self.version and self.version >= "2025":
            options["strip-paths"] = "no"
        return [
            self.path,
            *(word for name, held in options.items() for word in (f"--{name}", held)),
        ]


def find_sanitizer() -> Sanitizer | None:
    for folder in filter(None, _folders()):
        if path := shutil.which(PROGRAM, path=folder):
            return Sanitizer(os.path.abspath(path), _version_of(path))
    return None


def _folders() -> Iterator[str | None]:
    yield os.environ.get("PATH")
    homes = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    for home in filter(None, homes):
        yield from (f"{home}/bin", f"{home}/{PROGRAM}")
    with swallow(importlib.metadata.PackageNotFoundError):
        yield str(importlib.metadata.distribution(_WHEEL).locate_file("nvidia/cu13/bin"))


def _version_of(path: str) -> str | None:
    try:
        answer = subprocess.run([path, "--version"], capture_output=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        log_swallowed()
        return None
    match = re.search(rb"Version (\d{4}\.\d+(?:\.\d+)?)", answer.stdout)
    return match[1].decode() if match else None


def check_usable(machine: Machine) -> None:
    if machine.pretends:
        raise UsageError(
            "--sanitize checks kernels as they run on a GPU, and with --compile-only or "
            "--interpret none does. Take one out."
        )
    if machine.mode is not Mode.GPU:
        raise UsageError(
            f"--sanitize needs a GPU, but {machine.devices.why_none}. "
            "Run this on a machine that has one."
        )
    sanitizer = find_sanitizer()
    if sanitizer is None:
        raise UsageError(f"--sanitize needs {PROGRAM}, which was not found. {INSTALL_HINT}")
    if why := try_on(machine, sanitizer).failure:
        raise UsageError(f"{sanitizer.path} does not work here: {why}\n{UNUSABLE_ADVICE}")


@dataclass(frozen=True)
class SelfTest:
    failure: str | None
    attached: bool = False


def try_on(machine: Machine, sanitizer: Sanitizer) -> SelfTest:
    """Makes a CUDA context under it, on the first GPU."""
    devices = machine.devices
    pinned = devices.variables_for(devices.gpus[:1])
    try:
        log, printed = _run_trial(sanitizer, os.environ | pinned)
    except OSError as error:
        return SelfTest(f"it cannot be started ({error.strerror}).")
    except subprocess.TimeoutExpired:
        log_swallowed()
        return SelfTest(f"creating a CUDA context under it took more than {_TRIAL_LIMIT} s.")
    if log.findings:
        return SelfTest(log.findings[0].text)
    if _MADE_A_CONTEXT not in printed:
        return SelfTest(printed.strip() or "it does not run the program that it is given.")
    return SelfTest(None, attached=log.errors is not None)


def _run_trial(sanitizer: Sanitizer, environment: dict[str, str]) -> tuple[Log, str]:
    log, printed = output.anonymous_file(), output.anonymous_file()
    program = [sys.executable, "-I", "-S", "-c", _TRIAL, cuda_driver.__file__]
    try:
        with subprocess.Popen(
            [*sanitizer.command("memcheck", log), *program],
            stdin=subprocess.DEVNULL,
            stdout=printed,
            stderr=printed,
            env=environment,
            pass_fds=[log],
            start_new_session=True,
        ) as process:
            try:
                process.wait(_TRIAL_LIMIT)
            finally:
                if process.returncode is None:  # Not yet reaped, so the group is still its own.
                    os.killpg(process.pid, signal.SIGKILL)
        return read_log(log), output.read_clipped(printed)
    finally:
        os.close(log)
        os.close(printed)
