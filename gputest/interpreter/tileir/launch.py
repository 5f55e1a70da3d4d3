"""The way in: bytecode, a grid and arguments go in, and memory is changed."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from threadpoolctl import ThreadpoolController

from gputest.interpreter import scheduler
from gputest.interpreter.arrays import Array, allocate, array_at
from gputest.interpreter.budget import Budget
from gputest.interpreter.findings import Block, CannotInterpret, FoundHazard, KernelFault, Site
from gputest.interpreter.formats import Data, from_bits
from gputest.interpreter.hazards import Hazards
from gputest.interpreter.memory import Memory
from gputest.interpreter.races import MOST_BLOCKS, Races, Suspects
from gputest.interpreter.tileir import (  # noqa: F401  They register their operations.
    debug_ops,
    float_ops,
    folds,
    integer_ops,
    matrix_ops,
    memory_ops,
    shape_ops,
)
from gputest.interpreter.tileir.analysis import ANY_ARRAY, analyse
from gputest.interpreter.tileir.control import run_region
from gputest.interpreter.tileir.decoder import decode
from gputest.interpreter.tileir.program import Region
from gputest.interpreter.tileir.state import HANDLERS, Group, Routines, Run
from gputest.interpreter.tiles import Tile

#: Blocks run together until their largest tile has this many elements, which fits a core's cache.
_ELEMENTS_AT_ONCE = 1 << 17
#: A generous guess at what one element of the largest tile keeps alive, over all values.
_BYTES_PER_ELEMENT = 128
#: These need nothing of a launch.
_FOLDED = frozenset(
    [
        *("constant", "iota", "reshape", "permute", "select", "exti", "trunci", "cmpi"),
        *("addi", "subi", "muli", "divi", "remi", "andi", "ori", "xori", "shli", "shri"),
    ]
)
_MOST_ELEMENTS_FOLDED = 1 << 16
#: Tiles are too small for threads, which spin against torch's and make a product 20 times slower.
_BLAS = ThreadpoolController().select(user_api="blas")


@dataclass
class Effects:
    """What a launch did besides changing memory."""

    hazards: list[FoundHazard] = field(default_factory=list)
    printed: str = ""
    executed: set[Site] = field(default_factory=set)
    passed_over: set[Site] = field(default_factory=set)
    fault: KernelFault | None = None


def _prepare(body: Region) -> None:
    """Gives each operation its handler, and works out the indices and masks that never change."""
    known: dict[int, Tile] = {}
    for op in body.walk():
        op.run = HANDLERS.get(op.name)
        is_fixed = op.name in _FOLDED and all(each in known for each in op.operands)
        if op.run and is_fixed and math.prod(op.types[0].shape) <= _MOST_ELEMENTS_FOLDED:
            operands = (known[each] for each in op.operands)
            op.known = known[op.results[0]] = op.run(op, None, *operands)


class Kernel:
    def __init__(self, bytecode: bytes, library: str = "\0") -> None:
        """Raises CannotInterpret. Sites leave out the files whose path begins with `library`."""
        self._program = decode(bytecode, library)
        self._facts = analyse(self._program)
        with np.errstate(all="ignore"):
            _prepare(self._program.body)
        self.sites = {op.site for op in self._program.body.walk()}
        self.branches = {op.site for op in self._program.body.walk() if op.name == "if"}
        self.parameter_sizes = [kind.form.dtype.itemsize for kind in self._program.parameters]
        self._contents = {
            name: np.frombuffer(content, np.uint8).copy()
            for name, content in self._program.variables.items()
        }
        self._variables = {name: allocate(content) for name, content in self._contents.items()}

    def launch(
        self,
        grid: Block,
        parameters: Sequence[bytes],
        arrays: Sequence[Array],
        budget: Budget,
        routines: Routines | None = None,
        others: Iterable[Array] = (),
    ) -> Effects:
        """Raises CannotInterpret. It touches no memory outside `arrays` and `others`.

        The latter are looked at only if a pointer may lead there.
        """
        budget.held = 0
        budget.hold(self._facts.largest_tile * _BYTES_PER_ELEMENT)
        if math.prod(grid) > MOST_BLOCKS:
            raise CannotInterpret(f"its grid has more than {MOST_BLOCKS:,} blocks")
        arguments = []
        for content, kind in zip(parameters, self._program.parameters, strict=True):
            data = from_bits(np.frombuffer(content, kind.form.raw), kind.form)
            arguments.append(Tile(data, origin=data if kind.pointee else None))
        arrays = [*arrays, *self._variables.values()]
        pointers = (int(each.data[0]) for each in arguments if each.origin is not None)
        if ANY_ARRAY in self._facts.reads | self._facts.writes or any(
            array_at(each, arrays) is None for each in pointers
        ):
            arrays += others
        launch = _Launch(self, grid, arguments, arrays, budget, routines or {})
        with np.errstate(all="ignore"), _BLAS.limit(limits=1):
            return launch.effects()


class _Launch:
    def __init__(
        self,
        kernel: Kernel,
        grid: Block,
        arguments: list[Tile],
        arrays: list[Array],
        budget: Budget,
        routines: Routines,
    ) -> None:
        self._kernel, self._facts, self._grid = kernel, kernel._facts, grid
        self._arguments, self._arrays = arguments, arrays
        self._budget, self._routines = budget, routines
        self._count = math.prod(grid)
        self._written, read = self._reached(self._facts.writes), self._reached(self._facts.reads)
        self._watched = [each for each in arrays if any(map(each.overlaps, self._written))]
        self._may_run_twice = self._count > 1 and not set(read).isdisjoint(self._watched)

    def _reached(self, parameters: frozenset[int]) -> list[Array]:
        if ANY_ARRAY in parameters:
            return self._arrays
        found = (array_at(int(self._arguments[at].data[0]), self._arrays) for at in parameters)
        return [each for each in found if each is not None]

    def effects(self) -> Effects:
        # A large array's pages cost nothing until the kernel writes them.
        self._budget.hold(sum(each.end - each.start for each in set(self._written)))
        saved = self._save() if self._may_run_twice else []
        held = self._budget.held
        effects, suspects = self._try(None)
        if suspects and suspects.by_site and not effects.fault:
            for memory, content in saved:
                memory[:] = content
            self._budget.held = held
            effects, _ = self._try(suspects)
        for allocation in {each.allocation for each in self._written}:
            if allocation.written is not None and allocation.written.all():
                allocation.written = None
        return effects

    def _save(self) -> list[tuple[Data, Data]]:
        byte = np.dtype(np.uint8)
        pairs = ((each.cells(byte), each.written_cells(byte)) for each in set(self._written))
        parts = [part for pair in pairs for part in pair if part is not None]
        self._budget.hold(sum(each.nbytes for each in parts))
        return [(each, each.copy()) for each in parts]

    def _try(self, suspects: Suspects | None) -> tuple[Effects, Suspects | None]:
        budget, hazards, races, fault = self._budget, Hazards(self._grid), None, None
        if self._count > 1:
            races = Races(self._count, self._watched, hazards, budget)
        memory = Memory(self._arrays, hazards, budget, races, suspects)
        run = Run(self._grid, memory, hazards, budget, self._routines, self._kernel._variables)
        most_resident = 0

        def on_resident(count: int) -> None:
            nonlocal most_resident
            if count > most_resident:
                most_resident = count
                budget.hold(self._facts.largest_tile * self._width * _BYTES_PER_ELEMENT // 8)

        try:
            scheduler.run_all(self._tasks(run), lambda: memory.version, on_resident)
        except KernelFault as error:
            fault = error.with_traceback(None)
        found = list(hazards.found.values())
        effects = Effects(found, "".join(run.printed), run.executed, run.passed_over, fault)
        return effects, races.suspects if races else None

    @property
    def _width(self) -> int:
        return 1 if self._facts.may_wait else max(1, _ELEMENTS_AT_ONCE // self._facts.largest_tile)

    def _tasks(self, run: Run) -> Iterator[scheduler.Task]:
        budget, before = self._budget, self._budget.spent
        for first in range(0, self._count, self._width):
            # Once a tenth of the budget is gone, there is no point in a launch that cannot end.
            if (spent := budget.spent - before) > budget.limit // 10:
                budget.expect(spent / first * (self._count - first) / 2)
            blocks = np.arange(first, min(first + self._width, self._count))
            yield run_region(self._kernel._program.body, Group(run, blocks), {}, self._arguments)
