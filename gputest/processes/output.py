"""The files that hold a process's output and stack, so that both outlive it."""

import faulthandler
import os
import re
import secrets
import shutil
import tempfile
from pathlib import Path

from gputest.debug import swallow
from gputest.processes.signals import DUMP_STACK
from gputest.quantities import GIB, format_size

#: What a record keeps of one stream of output, and of a traceback.
MAX_OUTPUT_KEPT = 16 << 10
MAX_TRACEBACK_KEPT = 32 << 10
#: A test that writes more than this is stopped, before it fills the disk.
MAX_OUTPUT = GIB

_ROOM_NEEDED = 64 << 20
_RUNNER_FRAME = re.compile(
    r'  File "(<string>|<frozen [^"]*|'
    r'[^"]*/(_pytest|pluggy|execnet|importlib|gputest/(plugin|private|runner))/[^"]*|'
    r'[^"]*/gputest/(frames|imports).py)"'
    r"|Extension modules:"
)


def anonymous_file() -> int:
    """A file with no name: on disk, or in memory when the disk is full."""
    with swallow(OSError):
        if shutil.disk_usage(tempfile.gettempdir()).free > _ROOM_NEEDED:
            with tempfile.TemporaryFile() as file:
                return os.dup(file.fileno())
    return os.memfd_create("gputest")


def write_stacks_to(file: int) -> None:
    """On a crash, and on `DUMP_STACK` even while native code holds the GIL."""
    faulthandler.enable(file)
    faulthandler.register(DUMP_STACK, file)


def clip(text: str, limit: int, log_dir: Path | None = None) -> str:
    """The start and the end of a long text. With `log_dir`, the whole of it goes to a file."""
    if len(text) <= limit:
        return text
    log = None
    if log_dir is not None:
        with swallow(OSError):
            file = _new_log(log_dir)
            file.write_text(text, encoding="utf-8", errors="replace")
            log = file
    return _with_gap(text[: limit // 2], len(text) - limit, log, text[-limit // 2 :])


def read_clipped(file: int, log_dir: Path | None = None, start: int = 0) -> str:
    def read(offset: int, size: int) -> str:
        return os.pread(file, size, offset).decode(errors="replace")

    end, half = os.fstat(file).st_size, MAX_OUTPUT_KEPT // 2
    if end - start <= MAX_OUTPUT_KEPT:
        return read(start, MAX_OUTPUT_KEPT)
    log = None
    if log_dir is not None and end < MAX_OUTPUT:
        with swallow(OSError):
            log = Path(shutil.copyfile(f"/proc/self/fd/{file}", _new_log(log_dir)))
    return _with_gap(read(start, half), end - start - 2 * half, log, read(end - half, half))


def _new_log(log_dir: Path) -> Path:
    log_dir.mkdir(parents=True, exist_ok=True)
    return log_dir / f"{secrets.token_hex(6)}.log"


def _with_gap(head: str, left_out: int, log: Path | None, tail: str) -> str:
    where = f"; all of it is in {log}" if log else ""
    return f"{head}\n[{format_size(left_out)} left out{where}]\n{tail}"


def is_runner_file(file: str) -> bool:
    return bool(_RUNNER_FRAME.match(f'  File "{file}"'))


def without_runner_frames(stack: str) -> str:
    """faulthandler's text, less pytest's frames and the threads that have no others."""
    blocks = []
    for block in stack.split("\n\n"):
        lines = [line for line in block.splitlines() if not _RUNNER_FRAME.match(line)]
        is_thread = "most recent call first" in block
        if lines and (len(lines) > 1 or not is_thread) and "_thread_receiver" not in block:
            blocks.append("\n".join(lines))
    return "\n\n".join(blocks).strip()


def section(title: str, text: str) -> str:
    return f"--- {title} ---\n{text.rstrip()}\n" if text.strip() else ""
