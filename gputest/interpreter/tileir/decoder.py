"""Turns bytecode into a `Program`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from gputest.interpreter.findings import CannotInterpret, Site
from gputest.interpreter.tileir.op_table import LAYOUTS, REASONS
from gputest.interpreter.tileir.program import TOKEN, Op, Program, Region
from gputest.interpreter.tileir.reader import Reader, sections_of
from gputest.interpreter.tileir.type_table import read_types

_STRINGS, _FUNCTIONS, _DEBUG, _CONSTANTS, _TYPES, _GLOBALS = range(1, 7)
_HAS_HINTS = 4
_LOCATION, _CALL_SITE = 4, 6


class _Field(NamedTuple):
    name: str
    kind: str
    is_optional: bool


@functools.cache
def _fields_of(layout: str, version: int) -> list[_Field]:
    fields = []
    for word in layout.split():
        word, _, since = word.partition("@")
        name, _, kind = word.removesuffix("?").partition(":")
        if version >= int(since or 0):
            fields.append(_Field(name, kind, word.endswith("?")))
    return fields


def decode(bytecode: bytes, library: str = "\0") -> Program:
    """Sites leave out the frames whose file begins with `library`."""
    return _Decoder(bytecode, library).program()


class _Decoder:
    def __init__(self, bytecode: bytes, library: str) -> None:
        self._version, sections = sections_of(bytecode)
        self._library = library
        self._reader = sections[_FUNCTIONS]
        self._globals = sections.get(_GLOBALS)
        self._strings = sections[_STRINGS].table()
        self._constants = sections[_CONSTANTS].table("Q")
        self._types = read_types(sections[_TYPES].table(), self._version)
        debug = sections[_DEBUG]
        debug.integers("I", aligned=True)
        #: The function's position, and then each operation's.
        self._positions = iter(debug.integers("Q", aligned=True)[1:])
        self._debug_entries = debug.table()
        self._sites: dict[tuple[tuple[str, int], ...], Site] = {}
        self._frames: dict[int, tuple[tuple[str, int], ...]] = {0: ()}
        #: Our number and the type of each value in scope, by the bytecode's number.
        self._scope: list[tuple[int, Any]] = []
        self._count = 0

    def program(self) -> Program:
        if self._reader.unsigned() != 1:
            raise CannotInterpret("its bytecode has several functions")
        self.text()
        parameters = self._types[self._reader.unsigned()]
        flags = self.byte()
        self.number()
        for _ in range(2 if self._version >= 5 else bool(flags & _HAS_HINTS)):
            self.attribute()  # Hints for the compiler, and the parameters' attributes.
        self._reader = Reader(self._reader.take(self.number()))
        arguments, ops = self._define(parameters), []
        while not self._reader.is_at_end:
            ops += self._op()
        return Program(parameters, Region(arguments, ops), self._variables())

    def _variables(self) -> dict[str, bytes]:
        variables = {}
        self._reader = self._globals or Reader(b"\0")
        for _ in range(self.number()):
            name = self.text()
            self.number()
            variables[name] = self.constant()
            for _ in range(3 if self._version >= 3 else 1):
                self.number()
        return variables

    def _define(self, types: Any) -> tuple[int, ...]:
        numbers = range(self._count, self._count + len(types))
        self._count += len(types)
        defined = list(zip(numbers, types, strict=True))
        self._scope += defined
        return tuple(number for number, kind in defined if kind is not TOKEN)

    def _op(self) -> list[Op]:
        """Nothing for one that has no effect here."""
        code, site = self.number(), self._site(next(self._positions, 0))
        if code not in LAYOUTS:
            unknown = f"{site} has an operation that gputest does not know (number {code})"
            raise CannotInterpret(REASONS.get(code, unknown))
        name, layout = LAYOUTS[code]
        types: list[Any] = []
        operands: list[tuple[int, Any]] = []
        attributes: dict[str, Any] = {}
        regions: list[Region] = []
        for field, kind, is_optional in _fields_of(layout, self._version):
            if is_optional and field not in attributes:
                continue
            if field == "flags":
                bits, names = self.number(), kind.split(",")
                if bits >> len(names):
                    raise CannotInterpret(f"{site} has an option that gputest does not know")
                attributes |= {flag: True for at, flag in enumerate(names) if bits >> at & 1}
            elif kind:
                read: Callable[[], object] = getattr(self, kind)
                attributes[field] = read()
            elif field == "regions":
                regions = [self._region() for _ in range(self.number())]
            else:
                numbers = self._reader.unsigneds() if field.endswith("s") else [self.number()]
                if field.startswith("type"):
                    types += [self._types[each] for each in numbers]
                else:
                    operands += [self._scope[each] for each in numbers]
        if name == "assume":  # Sound kernels break such promises where it cannot matter.
            self._scope.append(operands[0])
            return []
        if name == "broadcast":  # A `Tile` holds a repeated value once.
            self._scope.append((operands[0][0], types[0]))
            return []
        results = self._define(types)
        operands = [each for each in operands if each[1] is not TOKEN]
        used, kinds = (tuple(each[at] for each in operands) for at in (0, 1))
        op = Op(name, site, attributes, used, kinds)
        op.results, op.regions = results, tuple(regions)
        op.types = tuple(kind for kind in types if kind is not TOKEN)
        return [] if name == "token" else [op]

    def _region(self) -> Region:
        outer = len(self._scope)
        self.byte()
        arguments = self._define([self._types[each] for each in self._reader.unsigneds()])
        ops = [op for _ in range(self.number()) for op in self._op()]
        del self._scope[outer:]
        return Region(arguments, ops)

    def _site(self, position: int) -> Site:
        frames = self._frames_at(position)
        if frames not in self._sites:
            self._sites[frames] = Site(frames)
        return self._sites[frames]

    def _frames_at(self, position: int) -> tuple[tuple[str, int], ...]:
        if position not in self._frames:
            entry = Reader(self._debug_entries[position - 1])
            tag, frames = entry.byte(), tuple[tuple[str, int], ...]()
            if tag == _CALL_SITE:
                frames = self._frames_at(entry.unsigned()) + self._frames_at(entry.unsigned())
            elif tag == _LOCATION:
                _, file, line = entry.unsigned(), self._strings[entry.unsigned()], entry.unsigned()
                frames = () if file.decode().startswith(self._library) else ((file.decode(), line),)
            self._frames[position] = frames
        return self._frames[position]

    # The kinds of attribute that `op_table` names.

    def byte(self) -> int:
        return self._reader.byte()

    def number(self) -> int:
        return self._reader.unsigned()

    def text(self) -> str:
        return self._strings[self.number()].decode()

    def integers(self) -> tuple[int, ...]:
        return self._reader.integers("i")

    def bools(self) -> tuple[int, ...]:
        return self._reader.integers("b")

    def constant(self) -> bytes:
        entry = Reader(self._constants[self.number()])
        return entry.take(entry.unsigned())

    def dictionary(self) -> dict[str, object]:
        return {self.text(): self.attribute() for _ in range(self.number())}

    def attributes(self) -> list[object]:
        return [self.attribute() for _ in range(self.number())]

    def attribute(self) -> object:
        """A number comes as its bits."""
        match self.byte():
            case 1:
                return (self.number(), self.number())[1]
            case 2:
                is_small = self._types[self.number()].bits <= 8
                return self.byte() if is_small else self._reader.signed()
            case 3:
                return self.byte()
            case 5:
                return self.text()
            case 6:
                return self.attributes()
            case 10 | 11:
                return self.dictionary()
            case 8 | 12 as tag:  # What `assume` promises: a divisor, or bounds.
                divisor = [self.number()] if tag == 8 else []
                return divisor + [self._reader.signed() for _ in range(self.byte().bit_count())]
            case tag:
                raise CannotInterpret(f"it has an attribute that gputest does not know ({tag})")
