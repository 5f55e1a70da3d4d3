"""What the history takes from a finished run, and what it gives to a record or a budget."""

import contextlib
import gc
import time
from collections.abc import Iterator
from dataclasses import replace

from gputest.config import Config
from gputest.errors import ExitCode
from gputest.history.debt import debt_of
from gputest.history.ledger import Ledger, ended_at
from gputest.history.memory import NEXT_SEED, History
from gputest.plan import Machine
from gputest.records import failures
from gputest.records.findings import NO_GPU, Debt
from gputest.records.model import Command, Mode, Objection, Outcome, Record
from gputest.records.state import StateFolder
from gputest.records.verdict import decide
from gputest.reports.warning import warn
from gputest.selection.budgets import Past, with_failures


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Rows are no garbage, and searching a large run's for some takes a third of the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_without_garbage_collection()
def learn_from(
    record: Record,
    config: Config,
    history: History,
    libraries: tuple[str, ...] | None = None,
) -> None:
    runs = record.runs
    if runs[0].command == Command.BENCH:
        return
    telling = _without_misleading_pass(record)
    still_open = history.learn(telling, _spends_its_seed(record, runs[0].command), libraries)
    if record.shard is None:
        record.open_failures = still_open
    else:  # This machine's history is no part of the run.
        failures.update(record.open_failures, record)
    ledger = Ledger(StateFolder(config.root), warn)
    ended = min(map(ended_at, runs))  # First, since the clock caps it, and the ledger's dates too.
    ledger.learn(telling)
    _keep_dependencies(record, config)
    # A shard has seen only its part, so the debt waits for the merge.
    if record.shard is None and all(run.command == Command.AUDIT for run in runs):
        add_debt(record, config, ledger, now=ended)


def _keep_dependencies(record: Record, config: Config) -> None:
    for run in (each for each in record.runs if each.dependencies is not None):
        from gputest.changes.store import DependencyStore

        ran = (each for each in record.tests if each.outcome is not Outcome.NOT_RUN)
        forgotten = {each.nodeid for each in ran if record.run_of(each) is run}
        DependencyStore(StateFolder(config.root), run, warn).learn(run.dependencies, forgotten)


def _without_misleading_pass(record: Record) -> Record:
    """A case is not fixed because it passed once, when its diagnosis could not clear it."""
    if record.diagnosis is None or record.exit_code == ExitCode.OK:
        return record
    case = record.diagnosis.nodeid
    tests = [each for each in record.tests if each.nodeid != case or each.outcome.is_bad]
    return replace(record, tests=tests)


def _spends_its_seed(record: Record, command: str) -> bool:
    is_sampled = not record.options.no_sample and record.options.budget is None
    is_whole = command == Command.RUN and record.whole_lane and record.complete
    return is_whole and is_sampled and record.seed_source == NEXT_SEED


def add_debt(
    record: Record, config: Config, ledger: Ledger | None = None, now: float | None = None
) -> None:
    record.debt = debt_for(record, config, ledger, now)
    if record.debt and record.debt.is_owed and record.options.max_age is not None:
        decide(record, Objection.DEBT)


@_without_garbage_collection()
def debt_for(
    record: Record, config: Config, ledger: Ledger | None = None, now: float | None = None
) -> Debt | None:
    """On the architectures asked for, else on each kind of GPU that has been seen."""
    if not (record.tests or record.left_out):
        return None
    ledger, runs = ledger or Ledger(StateFolder(config.root), warn), record.runs
    if all(run.options.arch for run in runs):
        archs = [arch for run in runs for arch in run.options.arch]
    else:
        seen = [arch for arch in ledger.archs() if arch != NO_GPU]
        archs = [*(arch for run in runs if run.gpu for arch in run.arch), *seen] or [NO_GPU]
    history = {arch: ledger.entries(arch) for arch in dict.fromkeys(archs)}
    return debt_of(record, history, config.lanes, time.time() if now is None else now)


@_without_garbage_collection()
def past_on(machine: Machine, state: StateFolder) -> dict[str, Past]:
    ledger = Ledger(state, warn)
    archs = map(str, machine.archs) if machine.mode is Mode.GPU else [NO_GPU]
    past: dict[str, Past] = {}
    for arch in archs:
        for nodeid, each in ledger.entries(arch).items():
            other = past.get(nodeid)
            if other is None or (each.failed, each.visited) > (other.failed, other.when):
                past[nodeid] = Past(each.visited, each.failed, *each[-3:])
    return with_failures(past, History(state, warn).read().failures)
