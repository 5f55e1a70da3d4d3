"""The files that the controller gives a worker, and reads if that worker dies."""

import os
from dataclasses import astuple, dataclass
from pathlib import Path

from gputest.processes.output import anonymous_file, read_clipped, section, without_runner_frames
from gputest.sanitizer.log import Finding


@dataclass(frozen=True)
class Remains:
    """What a worker left when it ended."""

    stack: str = ""
    output: str = ""
    #: By the sanitizer that it ran under.
    finding: Finding | None = None


@dataclass(frozen=True)
class WorkerFiles:
    #: Whatever it writes while pytest is not capturing.
    log: int
    stack: int
    #: pytest's capture files, which hold the output of the phase under way.
    stdout: int
    stderr: int

    @classmethod
    def create(cls) -> "WorkerFiles":
        return cls(anonymous_file(), anonymous_file(), anonymous_file(), anonymous_file())

    def output_size(self) -> int:
        return os.fstat(self.stdout).st_size + os.fstat(self.stderr).st_size

    def remains(self, log_dir: Path) -> Remains:
        streams = {"stdout": self.stdout, "stderr": self.stderr, "The worker's output": self.log}
        output = (section(title, read_clipped(file, log_dir)) for title, file in streams.items())
        return Remains(without_runner_frames(read_clipped(self.stack)), "".join(output))

    def close(self) -> None:
        for file in astuple(self):
            os.close(file)
