"""Groups the cases that fail with one error, and says which they are."""

import functools
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from gputest.nodeids import split_id
from gputest.quantities import plural
from gputest.records.model import Outcome, Record, Result
from gputest.selection import regions

_PASSES = (Outcome.PASSED, Outcome.XPASSED, Outcome.INTERPRETED, Outcome.COMPILED)
_TESTS_SHOWN = 5
_CASES_SHOWN = 4
#: Of `gputest.testing.assert_close`. They tell of the case, and not of the error.
_FIGURES = re.compile(r"\d+ of \d+ values of (.*) are wrong .*")


def error_of(result: Result) -> Hashable:
    """Without a line to go by, only cases of one test share an error."""
    where = result.site or split_id(result.nodeid)[0]
    headline = _FIGURES.sub(r"\1", result.headline)
    return result.outcome, result.cause, headline, where, result.arch, *result.subtests


@dataclass(frozen=True)
class SharedError:
    #: In the record's order. The first stands for all.
    cases: list[Result]
    #: For each test, which of its cases. Empty if there is one case.
    whose: list[str]

    @property
    def lines(self) -> list[str]:
        if not self.whose:
            return []
        opening = f"{plural(len(self.cases), 'case')} share this error:"
        if len(self.whose) == 1:
            return [f"{opening} {self.whose[0]}"]
        rest = len(self.whose) - _TESTS_SHOWN
        more = [f"... and {plural(rest, 'more test')} in the record"] * (rest > 0)
        return [opening, *(f"  {line}" for line in [*self.whose[:_TESTS_SHOWN], *more])]


def shared_errors(record: Record, results: Iterable[Result]) -> list[SharedError]:
    groups: dict[Hashable, list[Result]] = defaultdict(list)
    for at, result in enumerate(results):
        groups[at if record.options.each_failure else error_of(result)].append(result)

    @functools.cache
    def by_test() -> dict[tuple[str, str | None], list[Result]]:
        found = defaultdict(list)
        for result in record.tests:
            found[split_id(result.nodeid)[0], result.arch].append(result)
        return found

    def whose(cases: list[Result]) -> list[str]:
        failing: dict[str, list[str]] = defaultdict(list)
        for test, case in (split_id(each.nodeid) for each in cases):
            failing[test].append(case)
        return [
            _in_words(record, test, own, by_test()[test, cases[0].arch])
            for test, own in failing.items()
        ]

    return [SharedError(each, whose(each) if len(each) > 1 else []) for each in groups.values()]


def _in_words(record: Record, test: str, failing: list[str], results: list[Result]) -> str:
    if len(failing) == 1:
        return test + failing[0]
    checked = (each for each in results if each.outcome in _PASSES or each.outcome.went_wrong)
    ran = [split_id(each.nodeid)[1] for each in checked]
    share = f"{test}, {len(failing):,} of the {len(ran):,} that ran"
    if not (others := set(ran).difference(failing)):
        return share
    grid = record.grids.get(test)
    if grid and (region := regions.region_of(grid, failing, others)):
        return f"{share}, when {regions.in_words(region, grid, ran)}"
    return f"{share}: {' '.join(failing[:_CASES_SHOWN])}{' ...' * (len(failing) > _CASES_SHOWN)}"
