"""A Slurm array as it goes: a live view on a terminal, and plain lines anywhere else."""

import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from rich.console import Group
from rich.live import Live

from gputest.quantities import plural
from gputest.records import tasks as news
from gputest.records.model import Outcome, Record, Result
from gputest.reports import header, summary
from gputest.reports.screen import Screen, styled

_REDRAW_EVERY = 0.25
_PLAIN_LINE_EVERY = 15.0
#: With nothing new, as in a long queue, there is only a sign of life.
_SAME_LINE_EVERY = 300.0


@dataclass
class _Row:
    state: str = "pending"
    node: str = ""
    has_ended: bool = False
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    total: int | None = None


class ArrayProgress:
    def __init__(self, screen: Screen, outline: Record, count: int, verbose: bool) -> None:
        self._screen = screen
        self._outline = outline
        self._verbose = verbose
        self._rows = {index: _Row() for index in range(1, count + 1)}
        self._live: Live | None = None
        self._was_submitted = False
        #: Of all shards together, once a task has told.
        self._total: int | None = None
        self._failures: set[str] = set()
        self._shown_at, self._shown = time.monotonic(), ""

    def handle(self, event: news.News) -> None:
        match event:
            case news.Submitted(job, indices):
                self._submitted(job, indices)
            case news.Queued(index, state, reason, node):
                why = f" ({reason})" if state == "PENDING" and reason not in ("", "None") else ""
                self._rows[index].state, self._rows[index].node = state.lower() + why, node
            case news.Selected(index, record):
                self._selected(index, record)
            case news.Results(index, results):
                self._add(index, results)
            case news.TaskFinished(index, record):
                self._add(index, record.tests)
                self._rows[index].state, self._rows[index].has_ended = "done", True
            case news.LossOfTask(index, why, again):
                self._rows[index].state, self._rows[index].has_ended = "failed", True
                if why is not None:
                    plan = "Submitting it again." if again else "Giving up on it."
                    task = f" Task {index}/{len(self._rows)}"
                    self._screen.line(("LOST", "yellow"), f"{task} {why}. {plan}")
            case news.SlurmTrouble(message):
                self._screen.line(("Warning:", "yellow"), f" {message}")

    def _submitted(self, job: str, indices: list[int]) -> None:
        self._rows |= {index: _Row() for index in indices}
        seed = "" if self._was_submitted else f", {header.sampling_of(self._outline)}"
        self._screen.field("Slurm", f"job {job}, {plural(len(indices), 'task')}{seed}")
        if self._screen.console.is_interactive and not self._was_submitted:
            self._live = Live(console=self._screen.console, auto_refresh=False, transient=True)
            self._live.start()
        self._was_submitted = True

    def _selected(self, index: int, record: Record) -> None:
        self._rows[index].total = len(record.tests)
        if self._total is None:  # Only a task can tell what the nodes have.
            self._total = len(record.tests) + record.deselected.get("shard", 0)
            whole = replace(record, shard=None, seed_source=self._outline.seed_source)
            header.show_header(self._screen, whole)
            self._screen.line()

    def _add(self, index: int, results: Iterable[Result]) -> None:
        outcomes = self._rows[index].outcomes
        for result in results:
            if outcomes.get(result.nodeid) is result.outcome or result.outcome is Outcome.NOT_RUN:
                continue
            outcomes[result.nodeid] = result.outcome
            if result.outcome.is_bad and result.nodeid not in self._failures:
                self._failures.add(result.nodeid)
                in_full = len(self._failures) <= summary.FAILURES_IN_FULL
                summary.show_result(self._screen, result, in_full)
            elif self._verbose:
                summary.show_result(self._screen, result)

    def tick(self) -> None:
        waited = time.monotonic() - self._shown_at
        if self._live is not None and waited >= _REDRAW_EVERY:
            self._live.update(self._view(), refresh=True)
        elif waited < _PLAIN_LINE_EVERY:
            return
        else:
            status = self._status()
            if styled(*status).plain == self._shown and waited < _SAME_LINE_EVERY:
                return
            self._shown = styled(*status).plain
            self._screen.line(*status)
        self._shown_at = time.monotonic()

    def close(self) -> None:
        if self._live is not None:
            self._live.stop()
            self._live = None

    def _status(self) -> list[str | tuple[str, str]]:
        rows = self._rows.values()
        states = Counter(row.state for row in rows)
        tasks = "tasks: " + ", ".join(f"{count:,} {state}" for state, count in states.items())
        counts = Counter(outcome for row in rows for outcome in row.outcomes.values())
        if not counts:
            return [tasks]
        return [f"[{counts.total():,}/{self._total:,}] ", *summary.counts_of(counts), f"; {tasks}"]

    def _view(self) -> Group:
        size = self._screen.console.size
        lines = [styled(*self._status())]
        going = [(index, row) for index, row in self._rows.items() if not row.has_ended]
        going.sort(key=lambda each: not each[1].node)
        for index, row in going[: max(1, size.height // 2)]:
            where = f" on {row.node}" if row.node else ""
            done = "" if row.total is None else f"  {len(row.outcomes):,}/{row.total:,}"
            lines.append(styled((f"task {index:<5}", "dim"), row.state, where, done))
        for line in lines:
            line.truncate(size.width - 1)
        return Group(*lines)
