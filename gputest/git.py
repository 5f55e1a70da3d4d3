"""Asks git about a checkout."""

import os
import subprocess
from pathlib import Path

from gputest.debug import swallow


def git_says(folder: Path, *args: str, patience: float = 5) -> str:
    """Empty if it has no answer within that many seconds."""
    with swallow(OSError, subprocess.SubprocessError):
        said = subprocess.check_output(
            ["git", *args],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=patience,
        )
        return os.fsdecode(said).removesuffix("\n")
    return ""
