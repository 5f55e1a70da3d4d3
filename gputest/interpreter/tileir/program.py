"""A decoded kernel. Tokens are left out, since operations run in the program's order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gputest.interpreter.findings import Site
from gputest.interpreter.formats import Format
from gputest.interpreter.tiles import Shape, Tile

#: The length or stride of a `TensorType` that is given only when the kernel runs.
DYNAMIC = -(1 << 63)
TOKEN = "token"


class TileType(NamedTuple):
    #: Pointers are held as i64.
    form: Format
    shape: Shape
    pointee: Format | None = None


class TensorType(NamedTuple):
    form: Format
    shape: Shape
    strides: Shape


class ViewType(NamedTuple):
    """A tensor, cut into tiles."""

    tensor: TensorType
    shape: Shape
    #: For each of the tile's axes: from one tile's start to the next one's, and the tensor's axis.
    steps: Shape
    axes: Shape
    padding: float | None
    #: The axis whose index is a tile of rows.
    sparse_axis: int | None = None


@dataclass(eq=False, slots=True)
class Op:
    name: str
    site: Site
    attributes: dict[str, Any]
    #: Values are numbered throughout the kernel.
    operands: tuple[int, ...]
    operand_types: tuple[Any, ...]
    results: tuple[int, ...] = ()
    types: tuple[Any, ...] = ()
    regions: tuple["Region", ...] = ()
    #: These come from `analysis`. `run` is None for control flow.
    run: Callable[..., Any] | None = None
    last_uses: tuple[int, ...] = ()
    #: Its result, if that is the same in every launch.
    known: Tile | None = None


@dataclass(eq=False, slots=True)
class Region:
    arguments: tuple[int, ...]
    ops: list[Op]
    #: The values from outside that it uses.
    captures: tuple[int, ...] = ()

    def walk(self) -> Iterator[Op]:
        for op in self.ops:
            yield op
            for region in op.regions:
                yield from region.walk()


@dataclass(eq=False)
class Program:
    parameters: tuple[TileType, ...]
    body: Region
    #: The first content of each global variable.
    variables: dict[str, bytes] = field(default_factory=dict)
