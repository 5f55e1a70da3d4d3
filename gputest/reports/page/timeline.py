"""Each worker's tests as bars on a lane."""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gputest.records.merger import seconds_between
from gputest.records.model import Cause, Record
from gputest.reports.page.cases import microseconds
from gputest.reports.page.sheets import SheetCase

#: With more workers than this, as after many crashes, those that never overlap share a lane.
_MOST_LANES = 48
#: An earlier test of the process may be to blame for these.
_DEATHS = (Cause.CRASH, Cause.DEVICE_FAULT, Cause.TIMEOUT, Cause.OUT_OF_MEMORY)
_MOST_BEFORE = 50


@dataclass(slots=True)
class _Bar:
    case: int
    start: int
    length: int
    was_retried: bool = False
    cause: Cause | None = None


def timeline_data(record: Record, cases: Sequence[SheetCase]) -> dict[str, object] | None:
    workers = _bars_by_worker(record, cases)
    if not workers:
        return None
    is_estimated = not any(result.started for result in record.tests)
    for name, bars in workers.items():
        _put_in_order(record, name, bars, cases)
        if is_estimated:
            _lay_end_to_end(bars)
    lanes = _shared(workers) if len(workers) > _MOST_LANES else workers
    return {
        "isEstimated": is_estimated,
        "lanes": [_lane_data(name, lanes[name]) for name in sorted(lanes, key=_naturally)],
        "deaths": [death for name, bars in workers.items() for death in _deaths(name, bars)],
    }


def _deaths(worker: str, bars: list[_Bar]) -> Iterator[dict[str, object]]:
    for at, bar in enumerate(bars):
        if bar.cause in _DEATHS:
            latest = [each.case for each in reversed(bars[max(0, at - _MOST_BEFORE) : at])]
            yield {"at": bar.case, "worker": worker, "count": at, "latest": latest}


def _bars_by_worker(record: Record, cases: Sequence[SheetCase]) -> dict[str, list[_Bar]]:
    delays = {at: seconds_between(record, part) for at, part in enumerate(record.parts)}
    workers = defaultdict(list)
    for number, case in enumerate(cases):
        if not (result := case.result) or not result.worker:
            continue
        delay = 0.0 if result.part is None else delays.get(result.part, 0.0)
        start, length = microseconds(delay + result.started), microseconds(result.duration)
        workers[result.worker].append(_Bar(number, start, length, cause=result.cause))
        # A merge puts the shard before a result's worker, but not before an attempt's.
        shard = result.worker[: result.worker.rfind("/") + 1]
        for each in result.attempts:
            worker = shard + each.worker.rpartition("/")[2] if each.worker else result.worker
            start, length = microseconds(delay + each.started), microseconds(each.duration)
            workers[worker].append(_Bar(number, start, length, was_retried=True, cause=each.cause))
    return workers


def _put_in_order(
    record: Record, worker: str, bars: list[_Bar], cases: Sequence[SheetCase]
) -> None:
    """Starts are rounded, so quick tests may share one. The worker's list settles that."""
    entry = record.workers.get(worker)
    order = {nodeid: at for at, nodeid in enumerate(entry.tests if entry else ())}
    bars.sort(
        key=lambda bar: (bar.start, order.get(cases[bar.case].title + cases[bar.case].name, 0))
    )


def _lay_end_to_end(bars: list[_Bar]) -> None:
    """An old record has the order of each worker's tests, but not when they started."""
    end = 0
    for bar in bars:
        bar.start, end = end, end + bar.length


def _shared(workers: dict[str, list[_Bar]]) -> dict[str, list[_Bar]]:
    crews: list[list[str]] = []
    free_from: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for name, bars in sorted(workers.items(), key=lambda each: each[1][0].start):
        of_shard = free_from[name.rpartition("/")[0]]
        if of_shard and of_shard[0][0] <= bars[0].start:
            lane = heapq.heappop(of_shard)[1]
        else:
            lane = len(crews)
            crews.append([])
        crews[lane].append(name)
        heapq.heappush(of_shard, (bars[-1].start + bars[-1].length, lane))
    return {
        crew[0] + f" +{len(crew) - 1}" * (len(crew) > 1): [
            bar for name in crew for bar in workers[name]
        ]
        for crew in crews
    }


def _naturally(name: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(12), name)


def _lane_data(name: str, bars: list[_Bar]) -> dict[str, object]:
    return {
        "name": name,
        "cases": [bar.case for bar in bars],
        "starts": [bar.start for bar in bars],
        "lengths": [bar.length for bar in bars],
        "retried": [at for at, bar in enumerate(bars) if bar.was_retried],
    }
