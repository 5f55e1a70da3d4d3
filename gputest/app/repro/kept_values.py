"""Keeps what a repro line needs and no record may hold, where only the user can read it."""

import functools
import json
import os
import re
import secrets
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs

from gputest.debug import log_swallowed, swallow
from gputest.records.codec import decode, encode, read_json

ENTRIES_KEPT = 500
_KEY = re.compile(r"[0-9a-f]{12}")


@dataclass(frozen=True)
class Kept:
    """Of one command line."""

    folder: str
    #: Its options for pytest, word for word: as the record shows them, and as they were given.
    shown: list[str] = field(default_factory=list)
    given: list[str] = field(default_factory=list)
    #: `CUDA_VISIBLE_DEVICES`, which means something only on that host.
    gpus: str | None = None
    host: str | None = None


def kept_folder() -> Path:
    return platformdirs.user_state_path("gputest-kept")


def keep(kept: Kept, outside: Sequence[Path]) -> str:
    """Returns its key, which is random and so tells nothing of a value. Raises `OSError`."""
    folder = kept_folder()
    if not folder.is_absolute():
        raise OSError("there is no home folder")
    for shared in outside:
        if Path(os.path.realpath(folder)).is_relative_to(os.path.realpath(shared)):
            raise OSError(f"{folder} lies in {shared}, which may get uploaded")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)
    files = sorted(folder.iterdir(), key=_last_used, reverse=True)
    if same := next((file for file in files if _read(file) == kept), None):
        same.touch(mode=0o600)
        return same.name
    for file in files[ENTRIES_KEPT - 1 :]:
        file.unlink(missing_ok=True)
    handle, draft = tempfile.mkstemp(dir=folder)  # Readable by the user alone.
    with open(handle, "w", encoding="ascii") as stream:
        stream.write(json.dumps({"schema": 1, **json.loads(encode(kept))}))
    key = secrets.token_hex(6)
    os.replace(draft, folder / key)
    return key


@functools.cache
def private_key() -> bytes:
    """It salts the digests of values that may be secrets. If it cannot be kept, none matches."""
    file, key = kept_folder().with_name("gputest-key"), secrets.token_bytes(32)
    with swallow(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        with open(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as stream:
            stream.write(key)
    with swallow(OSError):
        return file.read_bytes() or key
    return key


def kept_under(key: str | None) -> Kept | None:
    """Only in the folder that it was kept for. The key may come from anywhere."""
    kept = _read(kept_folder() / key) if key else None
    return kept if kept and kept.folder == os.getcwd() else None


def _read(file: Path) -> Kept | None:
    with swallow(OSError, ValueError):
        if file.parent == kept_folder() and _KEY.fullmatch(file.name):
            return decode(Kept, read_json(file))
    return None


def _last_used(file: Path) -> float:
    try:
        return file.stat().st_mtime
    except FileNotFoundError:  # Another run has just removed it.
        log_swallowed()
        return 0.0
