"""Gives Python's frames one large block of memory.

CPython keeps them in blocks of 16 KiB, and up to 3.12 maps and unmaps one for every call that
crosses a block's end. A loop at just that depth runs far slower, the more so in a sandbox.
"""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

#: Its block is rounded up to 1 MiB, and the frames below it get the other half.
_SLOTS = 1 << 16


def in_one_block(function: Callable[P, T]) -> Callable[P, T]:
    def with_a_large_frame(*args: P.args, **kwargs: P.kwargs) -> T:
        return function(*args, **kwargs)

    with_a_large_frame.__code__ = with_a_large_frame.__code__.replace(co_stacksize=_SLOTS)
    return functools.wraps(function)(with_a_large_frame)
