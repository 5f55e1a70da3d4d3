"""Standard output, for text that a test may have filled with anything."""

import io
import os
import re
import sys
from typing import Any, TextIO

from rich.console import Console
from rich.text import Text

from gputest.debug import log_swallowed, swallow
from gputest.records.model import Outcome

STYLES = {
    Outcome.FAILED: "bold red",
    Outcome.ERROR: "bold red",
    Outcome.PASSED: "green",
    Outcome.FLAKY: "yellow",
    Outcome.INTERPRETED: "cyan",
    Outcome.COMPILED: "cyan",
    Outcome.SKIPPED: "yellow",
    Outcome.XFAILED: "yellow",
    Outcome.XPASSED: "yellow",
    Outcome.NOT_RUN: "magenta",
}

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
#: GitHub's runner obeys `::name` at the start of a line, and `##[name]` anywhere in one.
_INSIDE_A_COMMAND = re.compile(r"^[^\S\n]*:(?=:)|##(?=\[)", re.MULTILINE)


def harmless(text: str) -> str:
    """With nothing left in it that a terminal would act on."""
    text = _COLOUR.sub("", text).replace("\r\n", "\n")
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def without_commands(text: str) -> str:
    """Breaks each with a pair of quotes, which a shell drops from a pasted repro line."""
    return _INSIDE_A_COMMAND.sub(r"\g<0>''", text)


def styled(*parts: str | tuple[str, str]) -> Text:
    text = Text()
    for part in parts:
        words, style = (part, "") if isinstance(part, str) else part
        text.append(harmless(words), style)
    return text


class _Forgiving:
    """A closed pipe or a full disk must not end a run that can still write its record."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> None:
        """Only here is it known where lines start: a terminal's are broken to fit."""
        self.write_unchanged(without_commands(text))

    def write_unchanged(self, text: str) -> None:
        encoding = self._stream.encoding or "utf-8"
        try:
            self._stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
            self._stream.flush()
        except OSError:
            log_swallowed()
            with swallow(OSError, ValueError), open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())

    def flush(self) -> None:
        pass


class Screen:
    def __init__(self, stream: TextIO | None = None) -> None:
        file: Any = _Forgiving(stream or sys.stdout or io.StringIO())
        self._stream = file
        self._ends_in_a_gap = False
        self.console = Console(file=file, highlight=False)
        if self.console.no_color:
            self.console = Console(file=file, color_system=None)

    def line(self, *parts: str | tuple[str, str], whole: bool = False) -> None:
        """A terminal breaks it between words, unless it must stay `whole`. A log never does."""
        text = styled(*parts)
        self._ends_in_a_gap = text.plain[-1:] in ("", "\n")
        if self.console.is_terminal:
            self.console.print(text, soft_wrap=whole)
        else:
            self._stream.write(text.plain + "\n")

    def gap(self) -> None:
        if not self._ends_in_a_gap:
            self.line()

    def field(self, name: str, value: str, style: str = "") -> None:
        self.line((f"{name:<9}", "bold"), " ", (value, style), whole=" " not in value)

    def raw(self, text: str) -> None:
        self._ends_in_a_gap = False
        self._stream.write_unchanged(text)
