"""How the processes that a test starts tell its worker what became of their launches."""

import dataclasses
import itertools
import json

from gputest.debug import swallow
from gputest.nogpu.doings import Doings
from gputest.records.model import Hazard


def tell(file: str, doings: Doings) -> None:
    hazards = [dataclasses.astuple(each) for each in doings.hazards.values()]
    with swallow(OSError), open(file, "ab", buffering=0) as reports:
        reports.write(json.dumps([doings.interpreted, doings.fallback, hazards]).encode() + b"\n")


class ChildReports:
    def __init__(self, file: str) -> None:
        self.file = file
        #: How many have told of a launch that was only compiled.
        self.fallbacks = 0
        self._read_up_to = 0

    def add_to(self, doings: Doings) -> None:
        """What has come since the last call."""
        with swallow(OSError), open(self.file, "ab+") as reports:
            reports.seek(self._read_up_to)
            for line in itertools.takewhile(lambda line: line.endswith(b"\n"), reports):
                self._read_up_to += len(line)
                with swallow(ValueError):  # A full disk cuts lines short.
                    interpreted, fallback, hazards = json.loads(line)
                    doings.interpreted |= interpreted
                    for each in hazards:
                        doings.add_hazard(Hazard(*each))
                    if fallback:
                        doings.fall_back(fallback)
                        self.fallbacks += 1
