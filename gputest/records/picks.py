"""Which configuration a tuner gave a kernel, and how a repro line names it."""

import re
from dataclasses import dataclass
from enum import StrEnum

from gputest.errors import UsageError
from gputest.selection.seeds import stable_hash

_PIN = re.compile(r"(\w+):([0-9a-f]{6})=([0-9a-f]{6})?(\+tuned)?")


class Autotune(StrEnum):
    ONCE = "once"
    SAMPLE = "sample"
    OFF = "off"


def short_digest(text: str) -> str:
    return f"{stable_hash(text) % 16**6:06x}"


@dataclass(frozen=True)
class Pin:
    """A pick to make again. It goes by digests, so the configurations may change order."""

    kernel: str
    key: str
    #: Empty if the test failed before the tuner had chosen.
    config: str
    tunes: bool

    def __str__(self) -> str:
        return f"{self.kernel}:{self.key}={self.config}{'+tuned' * self.tunes}"


def parse_pin(text: str) -> Pin:
    if not (match := _PIN.fullmatch(text)):
        raise UsageError(f"{text!r} is not a tuner's pick. Copy it from the printed repro line.")
    return Pin(match[1], match[2], match[3] or "", bool(match[4]))


def pins_in(texts: tuple[str, ...]) -> tuple[Pin, ...]:
    """Those that are well formed. They may come from anyone's record."""
    return tuple(map(parse_pin, filter(_PIN.fullmatch, texts)))


@dataclass(frozen=True)
class Pick:
    kernel: str
    #: A digest of the shapes, dtypes and the like that it is for.
    key: str
    #: As the tuner prints it. Empty while it is being tuned.
    config: str
    #: This test timed the configurations.
    tuned: bool = False

    @property
    def pin(self) -> Pin:
        return Pin(self.kernel, self.key, self.config and short_digest(self.config), self.tuned)

    def __str__(self) -> str:
        if not self.config:
            return f"{self.kernel} was being tuned"
        return f"{self.kernel} ran with {self.config}{', which this test tuned' * self.tuned}"
