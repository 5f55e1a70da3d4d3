"""Private names of cuTile, besides those in `jit_hooks`. Nothing here imports it until called."""

import dataclasses
import functools
import io
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from gputest.imports import when_imported
from gputest.toolchains.protocol import AroundLaunch, Refusal

#: What to import so that a first launch imports nothing more.
MODULES = ("cuda.tile", "cuda.tile._compile")


def is_compile_error(error_type: type) -> bool:
    errors = sys.modules.get("cuda.tile._exception")
    return errors is not None and issubclass(error_type, errors.TileError)


def refusal_in(error: BaseException) -> Refusal | None:
    if not is_compile_error(type(error)):
        return None
    lines = str(getattr(error, "message", error)).strip().splitlines()
    # A failure of the compiler begins with its exit code, which says little.
    reason = next((line for line in lines if not line.startswith("Return code ")), "")
    library = os.path.dirname(sys.modules["cuda.tile._exception"].__file__ or "") + os.sep
    place, places = getattr(error, "loc", None), []
    while place is not None:
        if not (place.filename or library).startswith(library):
            places.append((place.filename, place.line))
        place = place.call_site
    return Refusal(reason, tuple(places), "\n".join(line for line in lines if line != reason))


def watch_launches(around: AroundLaunch) -> None:
    def patch(cutile: Any) -> None:
        real_launch = cutile.launch

        @functools.wraps(real_launch)
        def launch(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if len(args) != 4 or not isinstance(args[2], cutile.kernel):
                return real_launch(*args, **kwargs)
            with around(function_of(args[2]), args[3]):
                return real_launch(*args, **kwargs)

        cutile.launch = launch

    def patch_export(compilation: Any) -> None:
        real_export = compilation.export_kernel

        @functools.wraps(real_export)
        def export_kernel(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            # Another kind of file might run the suite's own code.
            is_plain = len(args) == 3 and type(args[2]) in (io.BytesIO, str)
            if not (is_plain and isinstance(args[0], sys.modules["cuda.tile"].kernel)):
                return real_export(*args, **kwargs)
            with around(function_of(args[0]), None):
                return real_export(*args, **kwargs)

        compilation.export_kernel = export_kernel

    when_imported("cuda.tile", patch)
    when_imported("cuda.tile.compilation", patch_export)


def error_names() -> set[str]:
    """The classes' own names, which differ from those that they are exported under."""
    errors = vars(sys.modules.get("cuda.tile._exception") or object).values()
    return {each.__name__ for each in errors if isinstance(each, type) and is_compile_error(each)}


def is_missing_compiler(error: BaseException) -> bool:
    return isinstance(error, FileNotFoundError) and "'tileiras' compiler not found" in str(error)


def function_of(kernel: Any) -> Any:
    return kernel._pyfunc


def can_target_release(release: tuple[int, int]) -> bool:
    """Whether cuTile writes bytecode for this release: a public one, or any with dev features."""
    from cuda.tile import _cext, _compile

    newest = max((version.major(), version.minor()) for version in _compile._SUPPORTED_VERSIONS)
    return release <= newest or bool(_cext.dev_features_enabled())


def environment_refresher() -> Callable[[], None]:
    """A function that makes cuTile read its settings from the environment again.

    Each call also gives the process a temporary folder of its own, removed when it exits.
    Settings that the environment did not change keep what a program assigned to them.
    """
    from cuda.tile import _cext, _context

    config = _cext.default_tile_context.config
    last_read = dataclasses.asdict(config)

    def refresh() -> None:
        for name, value in dataclasses.asdict(_context.init_context_config_from_env()).items():
            if value != last_read[name]:
                setattr(config, name, value)
                last_read[name] = value

    return refresh


def use_driver(get_proc_address: int, refusal: str) -> None:
    """Makes cuTile load its driver through the `cuGetProcAddress` pointer at this address."""

    def refuse(name: str) -> None:
        raise (AttributeError if name.startswith("__") else ImportError)(f"{name}: {refusal}")

    loader: Any = ModuleType("cuda.tile._load_libcuda")
    loader.__getattr__ = refuse
    loader.cuGetProcAddress_v2_ptrptr = get_proc_address
    sys.modules[loader.__name__] = loader


def answer_capability(capability: Callable[[], tuple[int, int]]) -> None:
    """Redirects cuTile's queries, which would remember their first answer."""

    def get_compute_capability(device_id: int = 0) -> tuple[int, int]:
        return capability()

    def patch_compiler(module: Any) -> None:
        module.get_compute_capability = get_compute_capability
        module.get_sm_arch = functools.lru_cache(maxsize=0)(module.get_sm_arch.__wrapped__)

    def patch_extension(module: Any) -> None:
        module.get_compute_capability = get_compute_capability

    when_imported("cuda.tile._cext", patch_extension)
    when_imported("cuda.tile._compile", patch_compiler)
