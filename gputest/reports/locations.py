"""Where in a checkout a failure is, as far as its message tells."""

import re
from dataclasses import dataclass
from pathlib import Path

from gputest.debug import swallow
from gputest.records.model import Site

#: A frame as pytest shows it, and as Python does.
_FRAME = re.compile(
    r'^(?:([^\s:>][^\n:]*):(\d{1,9}):(?= |$)|[E ]+File "([^"\n]+)", line (\d{1,9}))', re.MULTILINE
)
_START_OF_OUTPUT = re.compile(r"^--- .* ---$", re.MULTILINE)


@dataclass(frozen=True)
class Location:
    #: Relative to the checkout.
    file: str
    line: int | None = None


def locate(
    message: str, own_file: str, checkout: Path, site: Site | None = None
) -> Location | None:
    """The site, else the first frame in the test's file or the checkout, else that file."""
    traceback = _START_OF_OUTPUT.split(message, maxsplit=1)[0]
    frames = [
        (each[1] or each[3], int(each[2] or each[4]) or None) for each in _FRAME.finditer(traceback)
    ]
    # An absolute path may be from another machine.
    own = [(own_file, line) for file, line in frames if f"/{file}".endswith(f"/{own_file}")]
    if site is not None:
        own.insert(0, (own_file if own_file.endswith(f"/{site.file}") else site.file, site.line))
    for file, line in [*own, *frames, (own_file, None)]:
        if relative := _in_checkout(file, checkout):
            return Location(relative, line)
    return None


def _in_checkout(file: str, checkout: Path) -> str | None:
    for folder in (Path(), checkout):
        with swallow(OSError, ValueError, RuntimeError):
            relative = (folder / file).resolve().relative_to(checkout.resolve())
            if (folder / file).is_file() and "site-packages" not in relative.parts:
                return str(relative)
    return None
