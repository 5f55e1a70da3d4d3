"""A toolchain's compiler, as the plan and the record know it."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass

from gputest.debug import log_swallowed
from gputest.errors import UsageError
from gputest.hardware.architectures import Arch

Release = tuple[int, int]


@dataclass(frozen=True)
class Compiler:
    path: str
    #: None when the program does not tell.
    version: str | None
    #: The program that prints its IR, if that is installed.
    disassembler: str | None = None

    @property
    def release(self) -> Release:
        return parse_release(self.version) if self.version else (0, 0)


def parse_release(value: object) -> Release:
    match = re.fullmatch(r"(\d+)(?:\.(\d+))?(?:\.\d+)?", str(value).strip())
    if match is None:
        raise UsageError(f'{value!r} is not a compiler version. Write one like "13.4".')
    return int(match[1]), int(match[2] or 0)


def why_trial_fails(module: str, arch: Arch, settings: dict[str, str]) -> str | None:
    """Runs a module that compiles a real kernel. Versions alone do not show a broken toolkit."""
    command = [sys.executable, "-m", module, str(arch)]
    try:
        answer = subprocess.run(
            command, env=os.environ | settings, capture_output=True, text=True, timeout=120
        )
    except subprocess.TimeoutExpired:
        log_swallowed()
        return "it took more than two minutes"
    last_line = answer.stderr.strip().rpartition("\n")[2]
    return (last_line or "it crashed") if answer.returncode else None
