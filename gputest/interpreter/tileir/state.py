"""What operations see of the launch that they run in, and how they are registered."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from gputest.interpreter.arrays import Array
from gputest.interpreter.budget import Budget
from gputest.interpreter.findings import Block, Site
from gputest.interpreter.formats import Data
from gputest.interpreter.hazards import Hazards
from gputest.interpreter.memory import Memory

Routines = Mapping[str, Callable[..., Data]]


@dataclass
class Run:
    grid: Block
    memory: Memory
    hazards: Hazards
    budget: Budget
    #: In place of NumPy's, for functions such as `sin` whose last bit differs among libraries.
    routines: Routines
    variables: Mapping[str, Array]
    printed: list[str] = field(default_factory=list)
    executed: set[Site] = field(default_factory=set)
    #: The `if`s whose condition was false for some block.
    passed_over: set[Site] = field(default_factory=set)


class Group(NamedTuple):
    """Blocks that are at the same operation. A block's position among them is its lane."""

    run: Run
    blocks: Data

    def take(self, lanes: Data) -> "Group":
        return Group(self.run, self.blocks[lanes])


#: Each takes the operation, the group and the operands. It returns the result, or a tuple of them.
HANDLERS: dict[str, Callable[..., Any]] = {}

F = TypeVar("F", bound=Callable[..., Any])


def handles(*names: str) -> Callable[[F], F]:
    def register(handler: F) -> F:
        HANDLERS.update(dict.fromkeys(names, handler))
        return handler

    return register
