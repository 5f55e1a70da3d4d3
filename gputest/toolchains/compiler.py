"""A toolchain's compiler, as the plan and the record know it."""

import re
from dataclasses import dataclass

from gputest.errors import UsageError

Release = tuple[int, int]


@dataclass(frozen=True)
class Compiler:
    path: str
    #: None when the program does not tell.
    version: str | None
    #: The program that prints its IR, if that is installed.
    disassembler: str | None = None

    @property
    def release(self) -> Release:
        return parse_release(self.version) if self.version else (0, 0)


def parse_release(value: object) -> Release:
    match = re.fullmatch(r"(\d+)(?:\.(\d+))?(?:\.\d+)?", str(value).strip())
    if match is None:
        raise UsageError(f'{value!r} is not a compiler version. Write one like "13.4".')
    return int(match[1]), int(match[2] or 0)
