"""Knows Triton's compile errors, and finds the kernel's line, which they don't give."""

import sys
from typing import Any

from gputest.toolchains import reach
from gputest.toolchains.protocol import Refusal

_REFUSAL = "_gputest_refusal"
_CLASSES = (
    *("CompilationError", "CompileTimeAssertionFailure", "UnsupportedLanguageConstruct"),
    *("OutOfResources", "PTXASError"),
)


def error_names() -> set[str]:
    return set(_CLASSES) if "triton" in sys.modules else set()


def refusal_in(error: BaseException) -> Refusal | None:
    known = vars(error).get(_REFUSAL)
    if isinstance(known, Refusal):
        return known
    kind = type(error)
    is_tritons = kind.__module__.startswith("triton.") and kind.__name__ in _CLASSES
    return _refusal(error, []) if is_tritons else None


def explain(error: Exception, kernel: Any) -> None:
    """For whatever a compile of this kernel has raised. A failed pass is a plain RuntimeError."""
    own = [
        each
        for each in reach.reachable_from(kernel)
        if hasattr(type(each), "src") and not each.__module__.startswith("triton.")
    ]
    places: list[tuple[str, int]] = []
    for each in _causes(error):
        holders = [one for one in own if getattr(one, "src", None) == getattr(each, "src", "")]
        if holders and hasattr(node := getattr(each, "node", None), "lineno"):
            places.insert(0, _line_in(holders[0], getattr(node, "lineno", 1)))
    vars(error)[_REFUSAL] = _refusal(error, places or [_line_in(kernel, 1)])


def _causes(error: BaseException) -> list[BaseException]:
    """The error in a helper is the cause of one in its caller."""
    chain = [error]
    while (cause := chain[-1].__cause__) is not None and cause not in chain:
        chain.append(cause)
    return chain


def _refusal(error: BaseException, places: list[tuple[str, int]]) -> Refusal:
    last = _causes(error)[-1]
    text = getattr(last, "error_message", None) if hasattr(last, "node") else str(last)
    reason, _, details = (text or type(last).__name__).strip().partition("\n")
    return Refusal(reason, tuple(dict.fromkeys(places)), details)


def _line_in(kernel: Any, line: int) -> tuple[str, int]:
    """Triton counts lines from the `def`."""
    starts = (at for at, text in enumerate(kernel.raw_src) if text.lstrip().startswith("def "))
    return kernel.fn.__code__.co_filename, kernel.starting_line_number + next(starts, 0) + line - 1
