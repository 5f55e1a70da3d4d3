"""Takes turns among groups of blocks, so that one can wait for another."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

from gputest.interpreter.findings import Block, Deadlock, Site

#: No GPU holds more blocks at once. Those beyond start only when others have ended.
MOST_RESIDENT = 8192


class Pause(NamedTuple):
    site: Site
    block: Block
    #: It would do the same again until memory changes.
    is_stuck: bool


Task = Generator[Pause, None, object]


def run_all(
    tasks: Iterator[Task], version: Callable[[], int], on_resident: Callable[[int], None]
) -> None:
    """Tasks start in order, as a GPU's blocks do. `version` counts changes of memory."""
    paused: deque[tuple[Task, Pause, int]] = deque()

    def advance(task: Task) -> None:
        if (pause := next(task, None)) is not None:
            paused.append((task, pause, version()))

    while True:
        while len(paused) < MOST_RESIDENT and (task := next(tasks, None)):
            advance(task)
            on_resident(len(paused))
        if not paused:
            return
        has_moved = False
        for _ in range(len(paused)):
            task, pause, seen = paused.popleft()
            if pause.is_stuck and seen == version():
                paused.append((task, pause, seen))
            else:
                has_moved = True
                advance(task)
        if not has_moved:
            raise _deadlock([pause for _, pause, _ in paused])


def _deadlock(pauses: list[Pause]) -> Deadlock:
    first = min(pauses, key=lambda pause: pause.block[::-1])
    what = "waits for ever in this loop"
    if len(pauses) == MOST_RESIDENT:
        what += ": no GPU holds the blocks that it waits for while these wait"
    elif len(pauses) > 1:
        what += f", and so do the {len(pauses) - 1:,} others that have not ended"
    return Deadlock(what, first.site, first.block)
