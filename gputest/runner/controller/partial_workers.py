"""Lets workers pass over unaffected test files, while they find the others as they were."""

import functools
from collections.abc import Callable
from dataclasses import replace

from gputest.records import events
from gputest.runner.protocol import messages


class PartialWorkers:
    def __init__(self, recall: Callable[[], events.Recalled]) -> None:
        self._recall = functools.cache(recall)
        #: The workers that were told to pass over some.
        self._partial: set[str] = set()
        #: From then on, workers import every file.
        self._was_misled = False

    def order_for(self, worker: str) -> messages.Spare:
        recalled = self._recall()
        if self._was_misled or recalled.spared is None:
            return messages.Spare(traces=self._was_misled or recalled.wants_a_trace)
        self._partial.add(worker)
        return messages.Spare(recalled.spared.selection.paths)

    def _spared_by(self, worker: str) -> events.Spared | None:
        return self._recall().spared if worker in self._partial else None

    def whole_digest(self, worker: str, digest: str | None) -> str | None:
        if spared := self._spared_by(worker):
            self._was_misled |= digest != spared.digest_of_the_others
            return spared.digest_of_all
        return digest

    def completed(self, worker: str, description: messages.Described) -> messages.Described:
        if (spared := self._spared_by(worker)) is None:
            return description
        own, rest = description.selection, spared.selection
        whole = replace(
            rest,
            tests=[*own.tests, *rest.tests],
            left_out=own.left_out | rest.left_out,
            sources=own.sources | rest.sources,
            paths=own.paths | rest.paths,
        )
        return replace(description, selection=whole, notes=spared.notes)

    def check_that_none_is_to_run(self, worker: str, narrowed: events.TestsSelected) -> None:
        if spared := self._spared_by(worker):
            lacking = {test.id for test in spared.selection.tests}
            self._was_misled |= any(test.id in lacking for test in narrowed.tests)

    def excuses_failed_start(self, worker: str) -> bool:
        """A hook may insist on tests that it lacks. A whole worker will show a true fault too."""
        self._was_misled |= worker in self._partial
        return worker in self._partial

    def must_be_replaced(self, worker: str) -> bool:
        return self._was_misled and worker in self._partial
