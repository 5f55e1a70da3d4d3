"""GPU architectures: their names, their order, and what a test may ask of one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from gputest.errors import UsageError

_FAMILIES = {
    "Volta": range(70, 75),
    "Turing": range(75, 80),
    "Ampere": range(80, 89),
    "Ada": range(89, 90),
    "Hopper": range(90, 100),
    "Blackwell": range(100, 130),
}


@dataclass(frozen=True, order=True)
class Arch:
    number: int
    #: Where a user's word for it stands for more than one: `blackwell` or `sm_100f`.
    group: str | None = field(default=None, compare=False)

    def covers(self, other: "Arch") -> bool:
        if self.group is None:
            return other == self
        if self.group.capitalize() in _FAMILIES:
            return other.family == self.family
        return other >= self and other.capability[0] == self.capability[0]

    def __str__(self) -> str:
        return f"sm_{self.number}"

    @property
    def capability(self) -> tuple[int, int]:
        return divmod(self.number, 10)

    @property
    def family(self) -> str | None:
        return next((name for name, span in _FAMILIES.items() if self.number in span), None)

    @property
    def label(self) -> str:
        return f"{self.family} ({self})" if self.family else str(self)


HOPPER = Arch(90)
BLACKWELL = Arch(100)
#: What is compiled for when no GPU and no user says otherwise.
DEFAULT_TARGETS = (HOPPER, BLACKWELL)


def parse_arch(value: object) -> Arch:
    """From `sm_90`, `SM_90`, `sm90`, `sm_90a`, `90`, `9.0`, or a family's name for its first."""
    text = str(value).strip()
    if text.capitalize() in _FAMILIES:
        return Arch(_FAMILIES[text.capitalize()].start, group=text.lower())
    match = re.fullmatch(r"(?:sm|compute)?[_-]?(\d{1,2})\.?(\d)[af]?", text, re.IGNORECASE)
    if match is None or int(match[1]) < 5:
        families = ", ".join(name.lower() for name in _FAMILIES)
        raise UsageError(
            f"{value!r} is not an architecture. Write sm_90, 9.0, or one of: {families}."
        )
    number = int(match[1] + match[2])
    return Arch(number, group=f"sm_{number}f" if text[-1] in "fF" else None)


def archs_meant_by(asked_for: Sequence[Arch], present: Sequence[Arch]) -> list[Arch]:
    """A word such as `blackwell` becomes those of its GPUs that are present, if any is."""
    meant = (list(filter(each.covers, present)) or [each] for each in asked_for)
    return list(dict.fromkeys(arch for archs in meant for arch in archs))


@dataclass(frozen=True)
class ArchRequirement:
    lowest: Arch
    exact: bool = False
    #: Repeated here, since it does not tell two `Arch` apart.
    group: str | None = None

    @classmethod
    def parse(cls, value: object, exact: bool = False) -> "ArchRequirement":
        arch = parse_arch(value)
        # Code built for sm_90a or sm_100f does not run on what is newer.
        has_suffix = re.search(r"\d[af]$", str(value).strip().lower()) is not None
        return cls(arch, exact or has_suffix, arch.group)

    def is_met_by(self, arch: Arch) -> bool:
        return self.lowest.covers(arch) if self.exact else arch >= self.lowest

    def __str__(self) -> str:
        if not self.exact:
            return f"{self.lowest.label} or newer"
        if self.group is None:
            return f"exactly {self.lowest}"
        is_family = self.group.capitalize() in _FAMILIES
        return f"exactly {self.lowest.family}" if is_family else self.group
