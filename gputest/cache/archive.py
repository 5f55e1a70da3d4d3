"""The compile cache as one file, to carry from a machine that compiles to one that runs."""

import gzip
import io
import json
import os
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from gputest.cache.store import KEY, KernelStore, count_kernels, seal, unseal
from gputest.debug import swallow
from gputest.errors import UsageError
from gputest.quantities import format_size

SCHEMA = 1
MAX_ENTRY_SIZE = 256 << 20

_MANIFEST = "gputest-cache.json"
_FOLDER = "kernels/"


def export_cache(store: KernelStore, file: Path) -> int:
    """Returns how many kernels it wrote. Damaged entries are left out."""
    keys = [entry.path.name for entry in store.entries()]
    in_place = file.exists() and not file.is_file()  # A pipe or a device.
    file = file if in_place else file.resolve()  # A link, such as /dev/stdout, stays one.
    draft = file if in_place else file.with_name(f".{file.name}.{os.getpid()}.tmp")
    count = 0
    try:
        draft.parent.mkdir(parents=True, exist_ok=True)
        with gzip.open(draft, "wb", 3) as stream, tarfile.open(fileobj=stream, mode="w|") as tar:
            _add(tar, _MANIFEST, json.dumps({"schema": SCHEMA}).encode())
            for key in keys:
                if (binary := store.get(key)) is not None:
                    _add(tar, _FOLDER + key, seal(key, binary))
                    count += count_kernels([key])
        if not in_place:
            draft.replace(file)
    except OSError as error:
        if not in_place:
            with swallow(OSError):
                draft.unlink()
        raise UsageError(f"Cannot write {file}: {error.strerror}. Choose another place.") from None
    return count


def _add(tar: tarfile.TarFile, name: str, content: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(content)
    tar.addfile(member, io.BytesIO(content))


def import_cache(store: KernelStore, file: Path, max_size: int) -> tuple[int, int]:
    """Returns how many kernels were new, and how many it held. A bad archive adds nothing."""
    count = count_kernels(key for key, _ in _kernels_in(file, max_size))
    new = 0
    for key, binary in _kernels_in(file, max_size):
        if store.get(key) is None:
            try:
                store.put(key, binary)
            except OSError as error:
                raise UsageError(
                    f"Cannot write to {store.folder}: {error.strerror}. Set GPUTEST_CACHE_DIR."
                ) from None
            new += count_kernels([key])
    return new, count


def _kernels_in(file: Path, max_size: int) -> Iterator[tuple[str, bytes]]:
    """Nothing is ever extracted: a member's name only says which key it claims to be."""
    if not file.is_file():
        raise UsageError(f"There is no file {file}. Make one with `gputest cache export`.")
    try:
        with gzip.open(file) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
            members = _contents(tar, max_size)
            _check_manifest(*next(members, ("", b"")))
            for name, content in members:
                key = name.removeprefix(_FOLDER)
                if not (name.startswith(_FOLDER) and KEY.fullmatch(key)):
                    raise ValueError(f"it holds {name!r:.80}, which is no kernel")
                if (binary := unseal(key, content)) is None:
                    raise ValueError(f"{name} is damaged")
                yield key, binary
            stream.read(tarfile.RECORDSIZE * 2)  # gzip checks its sum at the very end.
    except (OSError, EOFError, ValueError, RecursionError, tarfile.TarError, zlib.error) as error:
        raise UsageError(
            f"{file} cannot be imported: {error}. Make it again with `gputest cache export`."
        ) from None


def _contents(tar: tarfile.TarFile, max_size: int) -> Iterator[tuple[str, bytes]]:
    total = 0
    for member in tar:
        total += member.size
        if total > max_size:
            raise UsageError(
                f"The archive holds more than the cache's {format_size(max_size)}. "
                "Raise cache_size in the configuration, or prune before exporting."
            )
        stream = tar.extractfile(member) if member.isreg() else None
        if stream is None or member.size > MAX_ENTRY_SIZE:
            raise ValueError(f"it holds {member.name!r:.80}, which is no kernel")
        yield member.name, stream.read()


def _check_manifest(name: str, content: bytes) -> None:
    manifest = json.loads(content) if name == _MANIFEST else None
    if not isinstance(manifest, dict) or type(manifest.get("schema")) is not int:
        raise ValueError("it is no export of gputest's cache")
    if manifest["schema"] > SCHEMA:
        raise UsageError("The archive is from a newer gputest. Upgrade to import it.")
