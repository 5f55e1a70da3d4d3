"""What the dispatcher needs of the controller's pytest session."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from gputest.records import events
from gputest.records.model import Result
from gputest.runner.controller.scheduling.units import Source
from gputest.runner.protocol import messages
from gputest.selection.cases import LeftOut


class Audience(Protocol):
    def emit(self, event: events.Event) -> None: ...

    def recall(self) -> events.Recalled: ...

    def to_leave_out(self, selection: events.TestsSelected) -> Mapping[str, LeftOut]: ...

    def collected(self, worker: str, description: messages.Described) -> None: ...

    def own_scheduler(self, selection: events.TestsSelected) -> Source | None: ...

    def crashed(self, result: Result) -> bool:
        """Returns whether a plugin wants the test run again."""

    def concluded(self, result: Result, phases: Sequence[messages.PhaseEnded]) -> None: ...
