"""Tells when a test has patched a toolchain, and so is testing it."""

import inspect
from collections.abc import Callable
from typing import Any


def contents_of(owner: object) -> dict[str, Any]:
    """Without what Python adds by itself, as when a warning is raised or an object is copied."""
    contents = dict(vars(owner))
    for name in ("__warningregistry__", "__slotnames__", "__annotations__"):
        contents.pop(name, None)
    return contents


def expecting(function: Callable[..., Any], *names: str) -> Callable[..., Any]:
    """Raises TypeError for a release in which its first parameters are others."""
    if tuple(inspect.signature(function).parameters)[: len(names)] != names:
        raise TypeError(f"{function.__name__} takes other arguments")
    return function
