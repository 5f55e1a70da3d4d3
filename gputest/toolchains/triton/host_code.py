"""What each process would pay for anew: Triton's C launchers, and its hash of its own files."""

import functools
import os
import platform
import sys
import sysconfig
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from gputest.cache.compile_cache import CompileCache
from gputest.toolchains.tampering import expecting
from gputest.toolchains.triton.internals import build_of_triton, module, package_folder

_LAUNCHERS = ("__triton_launcher", "cuda_utils")


def use_cache(cache: CompileCache, lock: AbstractContextManager[Any]) -> None:
    builder, hashing = module("runtime.build"), module("runtime.cache")
    build, triton_key = expecting(builder._build, "name", "src", "srcdir"), hashing.triton_key

    def fetch(recipe: object, make: Callable[[], bytes]) -> bytes:
        with lock:
            return cache.fetch(ascii(recipe).encode(), make, is_kernel=False)

    @functools.wraps(build)
    def build_once(name: str, source: str, folder: str, *args: Any, **kwargs: Any) -> Any:
        if name not in _LAUNCHERS or module("knobs").build.impl:
            return build(name, source, folder, *args, **kwargs)

        def make() -> bytes:
            start = time.perf_counter()
            library = Path(build(name, source, folder, *args, **kwargs)).read_bytes()
            cache.count_seconds(time.perf_counter() - start)
            return library

        suffix = sysconfig.get_config_var("EXT_SUFFIX")
        host = suffix, sys.version_info[:3], platform.libc_ver(), os.environ.get("CC")
        library = Path(folder, name + suffix)
        library.write_bytes(fetch((name, Path(source).read_bytes(), host, build_of_triton()), make))
        return str(library)

    @functools.cache
    @functools.wraps(triton_key)
    def remembered_key() -> str:
        return fetch(("triton_key", _files_of_triton()), lambda: triton_key().encode()).decode()

    builder._build = build_once
    hashing.triton_key = module("runtime.autotuner").triton_key = remembered_key


def _files_of_triton() -> list[tuple[str, int, int, int]]:
    paths = (
        os.path.join(folder, name)
        for folder, _, names in os.walk(package_folder())
        for name in names
        if name.endswith((".py", ".so"))
    )
    found = ((path, os.stat(path)) for path in paths)
    return sorted((path, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for path, each in found)
