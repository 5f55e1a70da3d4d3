"""Limits on the interpreter's work and memory. They count, and never read a clock."""

from gputest.interpreter.findings import CannotInterpret

#: A step is one simple operation on one element, which takes about a nanosecond.
DEFAULT_STEPS = 20 * 10**9
#: What it costs to begin any operation, however few its elements.
STEPS_PER_OPERATION = 4000
MOST_BYTES = 1 << 30


class Budget:
    """The steps are those of one test. The bytes are those of one launch."""

    def __init__(self, steps: int = DEFAULT_STEPS) -> None:
        self.limit = steps
        self.spent = 0
        self.held = 0

    def spend(self, steps: int) -> None:
        self.spent += steps
        if self.spent > self.limit:
            self.expect(0)

    def expect(self, steps: float) -> None:
        if self.spent + steps > self.limit:
            raise CannotInterpret(
                f"it takes more than {self.limit:,} steps, which is the `interpret_budget`"
            )

    def hold(self, size: int) -> None:
        self.held += size
        if self.held > MOST_BYTES:
            raise CannotInterpret(f"it needs more than {MOST_BYTES >> 30} GiB of the host's memory")
