"""The toolchains that gputest knows. Only this module imports their adapters."""

from gputest.toolchains.cutile.adapter import Cutile
from gputest.toolchains.protocol import Refusal, Toolchain
from gputest.toolchains.triton.adapter import Triton

#: That of the bundled suites, whose compiler the record names and `requires_compiler` means.
DEFAULT: Toolchain = Cutile()
TOOLCHAINS: tuple[Toolchain, ...] = (DEFAULT, Triton())


def for_library(library: str) -> Toolchain | None:
    return next((each for each in TOOLCHAINS if each.library == library), None)


def refusal_in(error: BaseException) -> Refusal | None:
    return next(filter(None, (each.refusal_in(error) for each in TOOLCHAINS)), None)


def is_compile_error(error: BaseException) -> bool:
    return refusal_in(error) is not None


def compile_error_names() -> set[str]:
    return {name for each in TOOLCHAINS for name in each.compile_error_names()}
