"""Finds `tileiras` where cuTile would, without the cost of importing cuTile."""

import glob
import importlib.metadata
import os
import re
import shutil
import subprocess
from pathlib import Path

from gputest.debug import log_swallowed
from gputest.hardware.architectures import Arch
from gputest.toolchains.compiler import Compiler, why_trial_fails

INSTALL_HINT = (
    "Install gputest with its `cutile` extra, or put the tileiras of CUDA 13.3 or newer on PATH "
    "(older ones cannot build for Hopper); then check it with `gputest doctor`."
)
NO_COMPILER = f"The cuTile compiler, tileiras, was not found. {INSTALL_HINT}"

_WHEELS = ("nvidia-cuda-tileiras", "nvidia-cuda-nvcc", "nvidia-nvvm")


def find_compiler() -> Compiler | None:
    toolkits = sorted(
        glob.glob("/usr/local/cuda-[0-9]*"),
        key=lambda path: [int(number) for number in re.findall(r"\d+", path)],
        reverse=True,
    )
    homes = filter(None, [os.environ.get("CUDA_HOME"), "/usr/local/cuda", *toolkits])
    folders = [_folder_of_wheels(), os.environ.get("PATH"), *(f"{home}/bin" for home in homes)]
    for folder in filter(None, folders):
        if path := shutil.which("tileiras", path=folder):
            disassembler = shutil.which("tileirdisasm", path=os.path.dirname(path))
            return Compiler(path, _version_of(path), disassembler)
    return None


def why_it_cannot_compile(arch: Arch) -> str | None:
    return why_trial_fails("gputest.toolchains.cutile.trial", arch, {"CUDA_TILE_CACHE_DIR": "off"})


def _folder_of_wheels() -> str | None:
    try:
        wheels = [importlib.metadata.distribution(name) for name in _WHEELS]
    except importlib.metadata.PackageNotFoundError:
        log_swallowed()
        return None
    if len({tuple(wheel.version.split(".")[:2]) for wheel in wheels}) > 1:
        return None
    return str(Path(str(wheels[0].locate_file("nvidia")), "cu13", "bin"))


def _version_of(path: str) -> str | None:
    try:
        answer = subprocess.run([path, "--version"], capture_output=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        log_swallowed()
        return None
    match = re.search(rb"\bV(\d+\.\d+(?:\.\d+)?)|release (\d+\.\d+)$", answer.stdout, re.MULTILINE)
    return (match[1] or match[2]).decode() if match else None
