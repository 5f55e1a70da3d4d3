"""Times what the history adds to a run of 100,000 cases, with 1,000 runs behind it."""

import os
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from gputest.app.history_update import learn_from, past_on
from gputest.config import Config
from gputest.hardware.devices import Devices
from gputest.history.memory import History
from gputest.plan import Machine
from gputest.records.model import Mode, Outcome, Record, Result
from gputest.records.state import StateFolder

CASES, RUNS, RUNS_PER_ROUND = 100_000, 1_000, 10
NODEIDS = [f"tests/test_{at // 1000}.py::test_kernel_{at // 50}[bf16-{at}]" for at in range(CASES)]


def record_of(nodeids: list[str], number: int, command: str = "run") -> Record:
    return Record(
        command=command,
        started=datetime.now(UTC).isoformat(),
        seed=number,
        lane="fast",
        arch=[],
        gpu=False,
        commit=f"{number:040x}",
        tests=[Result(nodeid, Outcome.PASSED, duration=0.01) for nodeid in nodeids],
    )


def show_time(name: str, work: Callable[[], object]) -> None:
    start = time.perf_counter()
    work()
    print(f"{name}: {time.perf_counter() - start:.2f} s", flush=True)


def main(folder: Path) -> None:
    os.environ["GPUTEST_STATE_DIR"] = str(folder)
    config, state = Config(folder), StateFolder(folder)
    history = History(state, print)

    def learn(record: Record) -> None:
        learn_from(record, config, history)

    for number in range(RUNS):
        learn(record_of(NODEIDS[number % RUNS_PER_ROUND :: RUNS_PER_ROUND], number))
        if number + 1 in (RUNS_PER_ROUND, RUNS):
            size = sum(file.stat().st_size for file in folder.iterdir())
            print(f"after {number + 1:,} runs: {size / 2**20:.1f} MiB", flush=True)
    run, audit = record_of(NODEIDS, RUNS), record_of(NODEIDS, RUNS, "audit")
    show_time("learning from a run of every case", lambda: learn(run))
    show_time("the same for an audit, with its debt", lambda: learn(audit))
    show_time(
        "reading it for a budget",
        lambda: past_on(Machine(Mode.COMPILE, Devices(), (), None), state),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
