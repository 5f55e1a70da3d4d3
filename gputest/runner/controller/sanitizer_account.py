"""The controller's account of one worker's sanitizer. It leaves nothing in the log unexplained."""

import os
from dataclasses import replace

from gputest.processes import output
from gputest.records.model import Outcome
from gputest.runner.protocol import messages
from gputest.runner.protocol.files import Remains
from gputest.sanitizer.log import read_log
from gputest.sanitizer.program import UNUSABLE_ADVICE


class Account:
    def __init__(self) -> None:
        self.log = output.anonymous_file()
        self._used_the_gpu = self._blamed = self._finished = False

    def hear(self, message: messages.FromWorker) -> None:
        match message:
            case messages.PhaseEnded(by_sanitizer=True, outcome=Outcome.FAILED):
                self._blamed = True
            case messages.TestEnded(has_context=True):
                self._used_the_gpu = True
            case messages.Finished():
                self._finished = True

    def unexplained(self) -> str | None:
        """Once the worker and its sanitizer have ended. A death is explained by its `remains`."""
        if self._blamed or not self._finished:
            return None
        log = read_log(self.log)
        if found := log.digest():
            return f"{found.headline}\n\nIt came after a worker's last test.\n\n{found.text}"
        if log.errors is None and self._used_the_gpu:
            return (
                "Tests ran on the GPU unchecked: compute-sanitizer did not attach to their worker."
                f"\n\n{UNUSABLE_ADVICE}"
            )
        if hidden := max(0, (log.errors or 0) - log.api_errors):
            return f"compute-sanitizer counted errors that it did not show: {hidden}."
        return None

    def add_to(self, remains: Remains) -> Remains:
        return replace(remains, finding=read_log(self.log).digest())

    def close(self) -> None:
        os.close(self.log)
