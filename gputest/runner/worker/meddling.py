"""Sees whether the libraries that a test file imports change the process for other files too."""

import functools
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from operator import attrgetter
from types import FunctionType, ModuleType

from gputest.changes.facts import PUBLIC_VALUE, VOLATILE
from gputest.debug import log_swallowed, swallow
from gputest.private import torch_names

_TORCH_SWITCHES = (
    *("get_default_dtype", "get_num_threads", "is_grad_enabled"),
    "are_deterministic_algorithms_enabled",
    *(f"backends.cudnn.{name}" for name in ("enabled", "benchmark", "deterministic")),
    "backends.cuda.matmul.allow_fp16_reduced_precision_reduction",
    "backends.cuda.matmul.allow_bf16_reduced_precision_reduction",
)
_TF32 = "backends.cuda.matmul.fp32_precision", "backends.cudnn.conv.fp32_precision"
#: Where torch has the others, these may warn or raise.
_OLD_TF32 = "backends.cuda.matmul.allow_tf32", "backends.cudnn.allow_tf32"


@dataclass
class Settings:
    """What is set for the whole process."""

    variables: dict[bytes, bytes]
    others: object

    @classmethod
    def now(cls, is_own: Callable[[str], bool]) -> "Settings":
        path = (
            each for each in dict.fromkeys(map(str, sys.path)) if is_own(os.path.join(each, ""))
        )
        switches = _torch_switches() if "torch" in sys.modules else ()
        return cls(dict(os.environb), [*path, *switches])

    def added_since(self, before: "Settings") -> dict[str, str] | None:
        """New variables that are safe to store and set again. None after any other change."""
        changed = {name for name, _ in self.variables.items() ^ before.variables.items()}
        changed = {name for name in changed if not name.endswith(b"_CACHE_DIR")}
        if self.others != before.others or changed & before.variables.keys():
            return None
        added = {os.fsdecode(name): os.fsdecode(self.variables[name]) for name in changed}
        is_safe = all(map(PUBLIC_VALUE.fullmatch, added.values()))
        return added if is_safe and not any(map(VOLATILE.fullmatch, added)) else None


def _torch_switches() -> list[object]:
    found = [torch_names.default_device(), *map(_torch_switch, (*_TORCH_SWITCHES, *_TF32))]
    return found if found[-1] else [*found, *map(_torch_switch, _OLD_TF32)]


def _torch_switch(name: str) -> object:
    with swallow(Exception):  # A suite may have put anything in torch's place.
        held = attrgetter(name)(sys.modules["torch"])
        return held() if callable(held) else held
    return None


def patchers(turns: Mapping[str, int]) -> set[int]:
    """The turns whose modules have put their code into an earlier turn's, of another package."""

    @functools.cache
    def top(module: str) -> str:
        return module.partition(".")[0]

    found = set()
    last = max(turns.values(), default=0)
    for name, module in list(sys.modules.items()):
        if (turn := turns.get(name, 0)) < last and issubclass(type(module), ModuleType):
            for origin in set(_origins_in(module, name)):
                if turns.get(origin, 0) > turn and top(origin) not in (top(name), "gputest"):
                    found.add(turns[origin])
    return found


def _origins_in(module: ModuleType, name: str) -> Iterator[str]:
    """Where the values in it and in its own classes come from. It runs none of their code."""
    for value in list(object.__getattribute__(module, "__dict__").values()):
        yield (origin := _origin_of(value))
        if origin == name and issubclass(type(value), type):
            yield from map(_origin_of, list(type.__getattribute__(value, "__dict__").values()))


def _origin_of(value: object) -> str:
    if (kind := type(value)) in (staticmethod, classmethod, property, functools.partial):
        held = (getattr(value, each, None) for each in ("__func__", "fget", "func"))
        return _origin_of(next(filter(callable, held), None))
    if kind is FunctionType:  # `wraps` hides its `__module__`.
        return str(value.__globals__.get("__name__"))  # type: ignore[attr-defined]
    try:
        return str(type.__dict__["__module__"].__get__(value if issubclass(kind, type) else kind))
    except AttributeError:  # As for the types that SWIG makes.
        log_swallowed()
        return ""


def bases_in(module: ModuleType) -> Iterator[ModuleType | None]:
    """The modules of all that its own classes inherit from."""
    for value in list(vars(module).values()):
        if issubclass(type(value), type) and _origin_of(value) == module.__name__:
            yield from (sys.modules.get(_origin_of(each)) for each in value.__mro__[1:-1])
