"""Gives back the GPU memory that libraries keep cached, before it starves a neighbour."""

import gc
import sys
from collections.abc import Callable, Iterator
from types import ModuleType

from gputest.debug import swallow


def release_cached_memory(allowance: int) -> None:
    # A test may have replaced or broken these libraries; that is no reason to lose its result.
    with swallow(Exception):
        for held, release in _caches():
            if held() > allowance:
                release()
                if held() > allowance:
                    gc.collect()  # Tracebacks keep tensors alive in cycles.
                    release()


def torch_holds_some() -> bool:
    with swallow(Exception):
        return _reserved_by(sys.modules["torch"]) > 0
    return False


def _reserved_by(torch: ModuleType) -> int:
    """On the fullest device. `memory_reserved` would first flatten a hundred other figures."""
    devices = range(len(torch.cuda.default_generators) if torch.cuda.is_initialized() else 0)
    figures = map(torch.cuda.memory_stats_as_nested_dict, devices)
    return max((each["reserved_bytes"]["all"]["current"] for each in figures), default=0)


def _caches() -> Iterator[tuple[Callable[[], int], Callable[[], None]]]:
    if torch := sys.modules.get("torch"):
        yield lambda: _reserved_by(torch), torch.cuda.empty_cache
    if cupy := sys.modules.get("cupy"):
        pool = cupy.get_default_memory_pool()
        yield pool.total_bytes, pool.free_all_blocks
