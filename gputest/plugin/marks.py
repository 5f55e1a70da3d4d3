"""Reads and checks gputest's markers."""

import contextlib
import inspect
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

import pytest

from gputest.errors import UsageError
from gputest.hardware.architectures import ArchRequirement
from gputest.quantities import parse_size
from gputest.records.picks import Autotune
from gputest.selection.needs import Needs
from gputest.selection.samples import SampleSize

if TYPE_CHECKING:
    from gputest.toolchains.compiler import Compiler

T = TypeVar("T")

DECLARATIONS = (
    "slow: belongs to gputest's slow lane.",
    "sample(n=6 | fraction=0.25): gputest runs only that many of this test's cases in one run.",
    "requires_arch(arch, exact=False): needs that GPU architecture or newer (gputest).",
    "requires_compiler(version): needs that tileiras or newer (gputest).",
    "use_mlir: reads IR text, so gputest skips it when there is no disassembler.",
    "gpu(count=1, memory=None, exclusive=False): what the test needs from gputest's scheduler.",
    "autotune(mode): once, sample or off, in place of gputest's --autotune.",
    "isolated: gputest runs each case in a fresh process.",
)
_USAGE = {
    "sample": "sample(n=6) or sample(fraction=0.25), on the whole test",
    "requires_arch": 'requires_arch("hopper") or requires_arch("sm_90", exact=True)',
    "requires_compiler": 'requires_compiler("13.4")',
    "gpu": 'gpu or gpu(count=2, memory="8GiB", exclusive=True)',
    "autotune": 'autotune("off"), autotune("sample") or autotune("once")',
}


def _name_in(declaration: str) -> str:
    return re.split(r"[:(]", declaration)[0].strip()


_NAMES = frozenset(map(_name_in, DECLARATIONS)) - {"slow"}


def names_that_are_ours(config: pytest.Config) -> frozenset[str]:
    """A suite that declares one of these markers has its own meaning for it."""
    theirs = (line for line in config.getini("markers") if line not in DECLARATIONS)
    return _NAMES - set(map(_name_in, theirs))


def sample_size(item: pytest.Item, marks: list[pytest.Mark]) -> SampleSize:
    """From the nearest mark, though all are checked."""
    callspec = getattr(item, "callspec", None)
    with _naming(item, "sample"):
        if callspec and any(mark.name == "sample" for mark in callspec.marks):
            raise UsageError("it is on a single param.")
    nearest, *_ = (_read(item, mark, _sample) for mark in marks)
    return nearest


def needs_of(item: pytest.Item, marks: list[pytest.Mark]) -> Needs:
    needs = Needs()
    for mark in marks:
        needs |= _read(item, mark, _gpu if mark.name == "gpu" else _requires_arch)
    return needs


def autotune_mode(item: pytest.Item, mark: pytest.Mark) -> Autotune:
    def parse(mode: object) -> Autotune:
        if mode not in list(Autotune):
            raise UsageError(f"{mode!r} is no mode.")
        return Autotune(str(mode))

    return _read(item, mark, parse)


def why_compiler_falls_short(
    item: pytest.Item, mark: pytest.Mark, compiler: "Compiler | None"
) -> str | None:
    from gputest.toolchains import registry
    from gputest.toolchains.compiler import parse_release

    if mark.name == "use_mlir":
        if compiler and compiler.disassembler:
            return None
        found = f"none beside {compiler.path}" if compiler else "no compiler"
        return f"needs the disassembler tileirdisasm (compiler 13.4 or newer); found {found}"
    release = _read(item, mark, lambda version: parse_release(version))
    needed = "needs tileiras {}.{} or newer".format(*release)
    if compiler is None:
        return f"{needed}; found none"
    if compiler.release < release:
        return f"{needed}; found {compiler.version or 'one that tells no version'}"
    if not registry.DEFAULT.can_target(release):
        return f"{needed}, and cuTile's dev features for it; found a cuTile without them"
    return None


def _read(item: pytest.Item, mark: pytest.Mark, parse: Callable[..., T]) -> T:
    with _naming(item, mark.name):
        try:
            return parse(*mark.args, **mark.kwargs)
        except TypeError:
            try:
                inspect.signature(parse).bind(*mark.args, **mark.kwargs)
            except TypeError as error:
                raise UsageError(f"{error}.") from None
            raise


@contextlib.contextmanager
def _naming(item: pytest.Item, mark: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        advice = f"Write {_USAGE[mark]}."
        raise UsageError(f"{item.nodeid} has a bad {mark} mark: {error} {advice}") from None


def _sample(*, n: object = None, fraction: object = None) -> SampleSize:
    if (n is None) == (fraction is None):
        raise UsageError("it needs either n or fraction.")
    if n is not None:
        return SampleSize(n=_count("n", n))
    if isinstance(fraction, bool) or not isinstance(fraction, int | float) or not 0 < fraction <= 1:
        raise UsageError(f"fraction must be above 0 and at most 1, not {fraction!r}.")
    return SampleSize(fraction=float(fraction))


def _requires_arch(arch: object, *, exact: object = False) -> Needs:
    return Needs(archs=(ArchRequirement.parse(arch, _flag("exact", exact)),))


def _gpu(*, count: object = 1, memory: object = None, exclusive: object = False) -> Needs:
    size = 0 if memory is None else parse_size(memory)
    return Needs(count=_count("count", count), memory=size, exclusive=_flag("exclusive", exclusive))


def _count(name: str, value: object) -> int:
    if type(value) is not int or value < 1:
        raise UsageError(f"{name} must be a whole number of at least 1, not {value!r}.")
    return value


def _flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise UsageError(f"{name} must be True or False, not {value!r}.")
    return value
