"""Reads the bytecode's types."""

import math
from typing import Any

from gputest.interpreter import formats
from gputest.interpreter.findings import CannotInterpret
from gputest.interpreter.tileir.program import TOKEN, TensorType, TileType, ViewType
from gputest.interpreter.tileir.reader import Reader

_SIMPLE: dict[int, object] = {
    **dict(enumerate([formats.I1, formats.I8, formats.I16, formats.I32, formats.I64])),
    **dict(enumerate([formats.F16, formats.BF16, formats.F32, formats.TF32, formats.F64], 5)),
    10: formats.F8E4M3,
    11: formats.F8E5M2,
    17: TOKEN,
    18: formats.F8E8M0,
    19: formats.F4E2M1,
    22: formats.I4,
    130: formats.F8E5M3,
}
_POINTER, _TILE, _TENSOR, _PARTITION, _FUNCTION, _GATHER, _STRIDED = 12, 13, 14, 15, 16, 20, 21
_PADDINGS = (0.0, -0.0, math.nan, math.inf, -math.inf)
_MULTICAST = 2


def read_types(entries: list[bytes], version: int) -> list[Any]:
    """A type refers only to earlier ones. A function's is the tuple of its parameters'."""
    types: list[Any] = []
    for entry in entries:
        types.append(_read_type(Reader(entry), types, version))
    return types


def _read_type(reader: Reader, types: list[Any], version: int) -> object:
    tag = reader.unsigned()
    if tag in _SIMPLE:
        return _SIMPLE[tag]
    if tag in (_POINTER, _TENSOR):
        has_kind = version >= 4 and reader.unsigned()
        form = types[reader.unsigned()]
        found: object = TileType(formats.I64, (), form)
        if tag == _TENSOR:
            found = TensorType(form, reader.integers("q"), reader.integers("q"))
        if has_kind and reader.byte() == _MULTICAST:
            raise CannotInterpret("it uses the memory of several GPUs")
        return found
    if tag == _TILE:
        element, shape = types[reader.unsigned()], reader.integers("q")
        is_pointer = isinstance(element, TileType)
        return element._replace(shape=shape) if is_pointer else TileType(element, shape)
    if tag == _FUNCTION:
        return tuple(types[each] for each in reader.unsigneds())
    if tag in (_PARTITION, _GATHER, _STRIDED):
        return _read_view(reader, tag, types, version)
    raise CannotInterpret(f"it has a type that gputest does not know (number {tag})")


def _read_view(reader: Reader, tag: int, types: list[Any], version: int) -> ViewType:
    is_padded = version >= 3 and reader.unsigned()
    shape = reader.integers("i")
    steps = reader.integers("i") if tag == _STRIDED else shape
    tensor, sparse_axis = types[reader.unsigned()], None
    if not isinstance(tensor, TensorType):
        raise CannotInterpret("it has a view of a view")
    if tag == _GATHER:  # Its indices count elements, not tiles.
        sparse_axis, steps, axes = reader.unsigned(), (1,) * len(shape), tuple(range(len(shape)))
    else:
        axes = reader.integers("i")
    is_padded = is_padded or (version < 3 and reader.unsigned())
    padding = _PADDINGS[reader.byte()] if is_padded else None
    return ViewType(tensor, shape, steps, axes, padding, sparse_axis)
