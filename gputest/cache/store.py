"""The compile cache on disk: one file for each binary, named by its key and checked when read.

A hit reads one file and takes no lock. A disk that fails makes misses, never errors.
"""

import contextlib
import fcntl
import hashlib
import os
import re
import secrets
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from gputest.debug import log_swallowed, swallow
from gputest.quantities import format_size, plural

FORMAT = 1
KEY = re.compile(r"[0-9a-f]{64}")

_DIGEST_SIZE = 32
#: How the key of an entry that is no kernel ends.
_NO_KERNEL = "0" * 8
#: An entry's time of last use is renewed at most this often, so that hits do not write.
_RENEW_AFTER = 24 * 3600
_DRAFT_LIFE = 3600


def default_cache_folder() -> Path:
    if chosen := os.environ.get("GPUTEST_CACHE_DIR"):
        return Path(chosen).absolute()
    return platformdirs.user_cache_path("gputest")


def key_for(recipe: bytes, is_kernel: bool = True) -> str:
    """Tuners' picks and launchers are kept, pruned and exported as kernels are."""
    key = hashlib.sha256(recipe).hexdigest()
    return key if is_kernel else key[: -len(_NO_KERNEL)] + _NO_KERNEL


def count_kernels(keys: Iterable[str]) -> int:
    return sum(not key.endswith(_NO_KERNEL) for key in keys)


def seal(key: str, binary: bytes) -> bytes:
    return hashlib.sha256(key.encode() + binary).digest() + binary


def unseal(key: str, entry: bytes) -> bytes | None:
    """None for an entry that is damaged, or that is another key's."""
    binary = entry[_DIGEST_SIZE:]
    return binary if seal(key, binary) == entry else None


@dataclass(frozen=True)
class StoredKernel:
    path: Path
    size: int
    last_used: float


class KernelStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._kernels = folder / f"kernels-v{FORMAT}"

    def _path(self, key: str) -> Path:
        return self._kernels / key[:2] / key

    def get(self, key: str) -> bytes | None:
        try:
            with self._path(key).open("rb") as file:
                if time.time() - os.fstat(file.fileno()).st_mtime > _RENEW_AFTER:
                    with swallow(OSError):
                        os.utime(file.fileno())
                return unseal(key, file.read())
        except OSError:
            log_swallowed()
            return None

    def put(self, key: str, binary: bytes) -> None:
        """Raises OSError."""
        path = self._path(key)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f"{secrets.token_hex(8)}.draft")
        try:
            draft.write_bytes(seal(key, binary))
            draft.replace(path)
        except OSError:
            draft.unlink(missing_ok=True)
            raise

    @contextlib.contextmanager
    def building(self, key: str) -> Iterator[None]:
        """Lets one process at a time build this key. The lock dies with its holder."""
        with contextlib.ExitStack() as stack:
            with swallow(OSError):
                self._kernels.mkdir(parents=True, exist_ok=True)
                locks = stack.enter_context((self._kernels / "locks").open("ab"))
                fcntl.lockf(locks, fcntl.LOCK_EX, 1, int(key[:7], 16))  # One byte for each key.
            yield

    def entries(self) -> list[StoredKernel]:
        """The least recently used first."""
        return sorted(self._files(KEY), key=lambda entry: entry.last_used)

    def describe(self) -> str:
        entries = self.entries()
        size = format_size(sum(entry.size for entry in entries))
        kernels = count_kernels(entry.path.name for entry in entries)
        return f"{plural(kernels, 'kernel')}, {size}, in {self.folder}"

    def _files(self, name: re.Pattern[str]) -> Iterator[StoredKernel]:
        for folder, _, names in os.walk(self._kernels):
            for path in (Path(folder, each) for each in names if name.fullmatch(each)):
                with swallow(OSError):
                    status = path.stat()
                    yield StoredKernel(path, status.st_size, status.st_mtime)

    def prune(self, max_size: int, max_age: float | None = None) -> list[StoredKernel]:
        """Removes entries until the rest fit, and returns them."""
        now = time.time()
        for draft in self._files(re.compile(r"\w+\.draft")):  # A killed worker's.
            if now - draft.last_used > _DRAFT_LIFE:
                with swallow(OSError):
                    draft.path.unlink()
        entries, removed = self.entries(), []
        size = sum(entry.size for entry in entries)
        for entry in entries:
            if size > max_size or (max_age is not None and now - entry.last_used > max_age):
                with swallow(OSError):
                    entry.path.unlink()
                    size -= entry.size
                    removed.append(entry)
        return removed
