"""The toolchains that gputest knows. Only this module imports their adapters."""

from gputest.toolchains.cutile.adapter import Cutile
from gputest.toolchains.protocol import Toolchain

#: That of the bundled suites, whose compiler the record names and `requires_compiler` means.
DEFAULT: Toolchain = Cutile()
TOOLCHAINS: tuple[Toolchain, ...] = (DEFAULT,)


def for_library(library: str) -> Toolchain | None:
    return next((each for each in TOOLCHAINS if each.library == library), None)


def is_compile_error(error: BaseException) -> bool:
    return any(each.is_compile_error(type(error)) for each in TOOLCHAINS)


def compile_error_names() -> set[str]:
    return {name for each in TOOLCHAINS for name in each.compile_error_names()}
