"""Works out what has not been run lately, and what would make the fast lane cheaper."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

from gputest.history.ledger import Entry
from gputest.nodeids import file_of, split_id
from gputest.records.findings import ArchDebt, Debt, Saving
from gputest.records.model import Outcome, Record
from gputest.selection.lanes import Lane
from gputest.selection.samples import SampleSize

DEFAULT_MAX_AGE = 7 * 86400.0
SUGGESTED_SAMPLE = 6
_SKIPPED = Outcome.SKIPPED.value
_WIDE = 16
_WORTH_SAVING = 0.1
#: Seconds that make a case slow: the first always, the second if they are that share of the lane.
_SLOW, _SLOW_IN_A_SMALL_LANE, _LARGE_SHARE = 10.0, 1.0, 0.05

Entries = Mapping[str, Entry]


def debt_of(
    record: Record, history: Mapping[str, Entries], lanes: Mapping[str, Lane], now: float
) -> Debt:
    """For the cases within the record's paths, lane and filters. `history` is by architecture."""
    cases = record.cases_in_scope()
    max_age = DEFAULT_MAX_AGE if record.options.max_age is None else record.options.max_age
    debt = Debt(
        max_age, [_owed(arch, cases, each, now - max_age) for arch, each in history.items()]
    )
    debt.as_of = now
    skipped = set(cases).intersection(*map(_skipped_in, history.values()))
    debt.always_skipped = [nodeid for nodeid in cases if nodeid in skipped]
    debt.always_skipped += _skipped_files(record, history, now - max_age)
    slow, is_ours = set(record.slow), not any(each.own_sampler for each in record.runs)
    for lane in ("fast", "slow"):
        tests = defaultdict(list)
        for nodeid in cases:
            if (nodeid in slow) == (lane == "slow") and nodeid not in skipped:
                tests[split_id(nodeid)[0]].append(nodeid)
        shares = {test: _share(record, lanes[lane], test, len(ids)) for test, ids in tests.items()}
        if tests and is_ours:
            debt.rotation[lane] = max(math.ceil(total / n) for n, total in shares.values())
        if lane == "fast":
            latest = _latest(list(history.values()))
            debt.should_be_slow = _largest_first(_too_slow(tests, shares, latest))
            if is_ours:
                debt.should_be_sampled = _largest_first(_too_wide(tests, shares, latest))
    return debt


def _skipped_in(entries: Entries) -> list[str]:
    return [nodeid for nodeid, entry in entries.items() if entry.outcome == _SKIPPED]


def _skipped_files(record: Record, history: Mapping[str, Entries], fresh_from: float) -> list[str]:
    """Those that skip themselves on import, unless a case of theirs has run lately somewhere."""
    if not record.skipped_files:
        return []
    entries = (each for by_case in history.values() for each in by_case.items())
    ran = {file_of(nodeid) for nodeid, entry in entries if entry.ran and entry.ran >= fresh_from}
    return [file for file in record.skipped_files if file not in ran and file not in record.sources]


def _owed(arch: str, cases: Sequence[str], entries: Entries, fresh_from: float) -> ArchDebt:
    owed = ArchDebt(arch, len(cases))
    for nodeid in cases:
        entry = entries.get(nodeid)
        # A skip is no debt while it is recent, since no run here could pay it.
        settled = entry and (entry.visited if entry.outcome == _SKIPPED else entry.ran)
        if not settled:
            owed.never_run.append(nodeid)
        elif settled < fresh_from:
            owed.stale[nodeid] = f"{datetime.fromtimestamp(max(0.0, settled), UTC):%Y-%m-%d}"
        if entry and entry.failed:
            owed.failing[nodeid] = entry.passed_commit
    return owed


def _share(record: Record, lane: Lane, test: str, total: int) -> tuple[int, int]:
    """How many of the test's cases one run takes, and of how many."""
    grid = record.grids.get(test)
    size = SampleSize(lane.sample) if lane.sample else grid and grid.sample
    return (size or SampleSize()).of(total), total


def _latest(history: Sequence[Entries]) -> Entries:
    latest: dict[str, Entry] = {}
    for entries in history:
        latest |= {
            nodeid: entry
            for nodeid, entry in entries.items()
            if nodeid not in latest or entry.ran > latest[nodeid].ran
        }
    return latest


def _times_of(nodeids: Sequence[str], latest: Entries) -> list[float]:
    """Without compiling, which a warm cache saves anyway."""
    entries = filter(None, map(latest.get, nodeids))
    return [each.seconds for each in entries if each.seconds is not None and not each.failed]


def _too_slow(
    tests: Mapping[str, list[str]], shares: Mapping[str, tuple[int, int]], latest: Entries
) -> Iterator[Saving]:
    seconds = {test: _times_of(ids, latest) for test, ids in tests.items()}
    chance = {test: n / total for test, (n, total) in shares.items()}
    lane = sum(statistics.fmean(each) * shares[test][0] for test, each in seconds.items() if each)
    limit = min(_SLOW, max(_SLOW_IN_A_SMALL_LANE, _LARGE_SHARE * lane))
    for test, times in seconds.items():
        if long := [each for each in times if each >= limit]:
            yield Saving(test, len(long), round(sum(long) * chance[test], 3))


def _too_wide(
    tests: Mapping[str, list[str]], shares: Mapping[str, tuple[int, int]], latest: Entries
) -> Iterator[Saving]:
    for test, (n, total) in shares.items():
        if n == total >= _WIDE and (times := _times_of(tests[test], latest)):
            saved = statistics.fmean(times) * (total - SUGGESTED_SAMPLE)
            if saved >= _WORTH_SAVING:
                yield Saving(test, total, round(saved, 3))


def _largest_first(savings: Iterator[Saving]) -> list[Saving]:
    return sorted(savings, key=lambda each: -each.seconds)
