"""The record that `gputest bench --compare` holds a run against."""

from collections.abc import Sequence
from pathlib import Path

from gputest.errors import UsageError
from gputest.hardware.devices import Gpu
from gputest.nodeids import file_of
from gputest.records import slowdowns
from gputest.records.benchmarks import Benchmark, Change
from gputest.records.model import Objection, Record
from gputest.records.state import load_record
from gputest.records.verdict import decide

DEFAULT_THRESHOLD = 0.05
_MAKE_ONE = "Make one on this GPU with `gputest bench --report-json FILE`."


class Baseline:
    def __init__(self, file: Path, threshold: float | None) -> None:
        self._file = file
        self._threshold = DEFAULT_THRESHOLD if threshold is None else threshold
        record = load_record(file)
        self._benchmarks = record.benchmarks
        self._models = {gpu.name for run in (record, *record.parts) for gpu in run.gpus}
        if not self._benchmarks:
            raise UsageError(f"--compare: the record {file} holds no benchmarks. {_MAKE_ONE}")
        for each in self._benchmarks:
            if each.seconds <= 0 or each.spread < 0:
                raise UsageError(
                    f"--compare: the record {file} has an impossible time for {each.label}. "
                    f"{_MAKE_ONE}"
                )

    def comparable(self, gpus: Sequence[Gpu]) -> list[Gpu]:
        if alike := [gpu for gpu in gpus if {gpu.name} == self._models]:
            return alike
        theirs = " and ".join(sorted(self._models)) or "a GPU that it does not name"
        ours = " and ".join(sorted({gpu.name for gpu in gpus}))
        raise UsageError(
            f"--compare: the record {self._file} is from {theirs}, and this machine has {ours}. "
            f"Times from different GPU models cannot be compared. {_MAKE_ONE}"
        )

    def judge(self, record: Record, paths: Sequence[str]) -> None:
        """Adds the verdicts to the record, and to its exit code. `paths` are those typed."""
        file, current = self._file, record.benchmarks
        missing = slowdowns.compare(self._benchmarks, current, self._threshold)
        left_out = {nodeid for nodeids in record.left_out.values() for nodeid in nodeids}
        missing = [each for each in missing if each.nodeid not in left_out]
        if paths:  # Then only a file that ran whole can lack one.
            in_part = {Path(file_of(path)).name for path in paths if "::" in path}
            whole = {each for each in record.sources if Path(each).name not in in_part}
            missing = [each for each in missing if file_of(each.nodeid) in whole]
        new = [each for each in current if each.change is Change.NEW]
        slower = [each for each in current if each.change is Change.SLOWER]
        compared = len(current) - len(new)
        limit = f"by more than {self._threshold * 100:g}% and the noise"

        if new:
            record.notes.append(f"New since {file}: {_labels(new)}.")
        if missing:
            record.notes.append(f"In {file}, but missing from this run: {_labels(missing)}.")
        if slower:
            record.notes.append(f"Slower than in {file}, {limit}: {_labels(slower)}.")
            decide(record, Objection.SLOWER)
        elif compared:
            record.notes.append(f"Of {compared} compared with {file}, none is slower {limit}.")
        else:
            record.notes.append(
                f"Nothing was compared: no benchmark of {file} was timed. Check the record, the "
                "paths and the filters."
            )
            decide(record, Objection.NOTHING_COMPARED)


def _labels(benchmarks: Sequence[Benchmark]) -> str:
    return ", ".join(each.label for each in benchmarks)
