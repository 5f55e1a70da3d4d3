"""Slurm's own commands.

Not submitit: it learns how a job ended from sacct, which needs a database that many clusters lack.
"""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from gputest.debug import swallow
from gputest.errors import UsageError
from gputest.quantities import format_duration

_ANSWER_WAIT = 120.0
_ANSWER_WAIT_IN_A_HURRY = 10.0
#: A user's defaults that would hide jobs from us, or make a command wait.
_NOT_INHERITED = ("SQUEUE_", "SCANCEL_", "SINFO_", "SBATCH_WAIT")
_COLUMNS = "ArrayJobID:|,ArrayTaskID:|,State:|,exit_code:|,NodeList:|,Reason:|"
_ROW = re.compile(r"^(\d+)\|(\d+)\|(\w+)\|(\d+)(?::(\d+))?\|([^|]*)\|(.*)\|", re.MULTILINE)


class SlurmError(UsageError):
    """In Slurm's words."""


@dataclass(frozen=True)
class Job:
    """One element of an array, as squeue shows it."""

    state: str
    #: The signal that ended its batch script, or 0.
    signal: int = 0
    node: str = ""
    reason: str = ""


class Slurm:
    def __init__(self, in_a_hurry: Callable[[], bool]) -> None:
        self._in_a_hurry = in_a_hurry
        self._cluster: list[str] = []

    def submit(self, options: Sequence[str], script: str, variables: Mapping[str, str]) -> str:
        """Returns the array's job id."""
        answer = self._ask(["sbatch", *options, "--parsable"], script, variables)
        if not (match := re.search(r"^(\d+)(?:;(\S+))?$", answer, re.MULTILINE)):
            raise SlurmError(f"sbatch gave no job id: {answer.strip() or 'it printed nothing.'}")
        self._cluster = [f"--clusters={match[2]}"] if match[2] else []
        return match[1]

    def jobs(self, arrays: Iterable[str]) -> dict[str, Job]:
        """By `ARRAY_INDEX`. Slurm forgets a job some time after its end."""
        which = ["--array", "--states=all", f"--jobs={','.join(sorted(set(arrays)))}"]
        try:
            answer = self._ask(["squeue", *self._cluster, *which, "-h", f"--Format={_COLUMNS}"])
        except SlurmError as error:
            if "Invalid job id" in str(error):
                return {}
            raise
        # Older versions print a wait status, and newer ones `code:signal`.
        return {
            f"{array}_{index}": Job(state, int(signal or int(status) & 0x7F), node, reason)
            for array, index, state, status, signal, node, reason in _ROW.findall(answer)
        }

    def cancel(self, ids: Iterable[str]) -> None:
        self._ask(["scancel", *self._cluster, "--quiet", *sorted(set(ids))])

    def has_gpus(self, partition: str | None) -> bool:
        """Whether a node of this partition, or of the default one, offers any."""
        which = [f"--partition={partition}"] if partition else []
        rows = self._ask(["sinfo", *which, "--noheader", "--format=%P|%G"]).splitlines()
        return any(
            re.search(r"(^|,)gpu\b", resources)
            for name, _, resources in (row.partition("|") for row in rows)
            if partition or name.endswith("*")
        )

    def _ask(
        self, command: list[str], given: str = "", variables: Mapping[str, str] | None = None
    ) -> str:
        name = command[0]
        with _start(command, given, variables or {}) as process:
            output, errors = self._answer_of(process, name)
        if process.returncode:
            words = (errors or output).strip() or "It gave no reason."
            raise SlurmError(f"{name} failed with status {process.returncode}:\n{words}")
        return output

    def _answer_of(self, process: subprocess.Popen[str], name: str) -> tuple[str, str]:
        began = time.monotonic()
        while True:
            with swallow(subprocess.TimeoutExpired):
                return process.communicate(timeout=1.0)
            limit = _ANSWER_WAIT_IN_A_HURRY if self._in_a_hurry() else _ANSWER_WAIT
            if time.monotonic() - began > limit:
                process.kill()
                raise SlurmError(f"{name} gave no answer in {format_duration(limit)}.")


def _start(command: list[str], given: str, variables: Mapping[str, str]) -> subprocess.Popen[str]:
    environment = {k: v for k, v in os.environ.items() if not k.startswith(_NOT_INHERITED)}
    try:
        with tempfile.TemporaryFile() as stdin:
            stdin.write(os.fsencode(given))
            stdin.seek(0)
            return subprocess.Popen(
                command,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                errors="replace",
                env={**environment, **variables},
                # Ctrl-C must not end sbatch between its making a job and its telling us which.
                start_new_session=True,
            )
    except OSError as error:
        raise SlurmError(
            f"{command[0]} cannot be started ({error.strerror}). "
            "Run this where Slurm's commands are on PATH, or without --slurm."
        ) from None
