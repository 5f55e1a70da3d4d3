"""A parametrized test's cases as points on named axes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gputest.selection.samples import SampleSize


@dataclass
class Grid:
    #: Each parameter's values, in the order of collection.
    axes: dict[str, list[str]] = field(default_factory=dict)
    #: By the case's id in its brackets: the index of its value on each axis.
    cases: dict[str, list[int]] = field(default_factory=dict)
    #: What its `sample` mark says, whether or not this run sampled.
    sample: SampleSize | None = None

    @classmethod
    def of(cls, cases: Mapping[str, Mapping[str, str]], sample: SampleSize | None) -> "Grid":
        """From each case's value by parameter. One that a case lacks is an empty text."""
        numbers: dict[str, dict[str, int]] = {name: {} for each in cases.values() for name in each}
        points = {
            case: [
                seen.setdefault(values.get(name, ""), len(seen)) for name, seen in numbers.items()
            ]
            for case, values in cases.items()
        }
        return cls({name: list(seen) for name, seen in numbers.items()}, points, sample)

    def values_of(self, case: str) -> dict[str, str]:
        pairs = zip(self.axes.items(), self.cases.get(case, ()), strict=False)
        return {name: values[at] for (name, values), at in pairs if 0 <= at < len(values)}
