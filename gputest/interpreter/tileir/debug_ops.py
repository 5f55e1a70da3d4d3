"""`print` and `assert`, which write what a GPU would."""

import ctypes
import math
import re

import numpy as np

from gputest.interpreter.findings import DeviceAssert
from gputest.interpreter.formats import I1, Data, Format, as_integers, widened
from gputest.interpreter.tileir.program import Op
from gputest.interpreter.tileir.state import Group, handles
from gputest.interpreter.tiles import Tile

_CONVERSION = re.compile(r"%%|%([-+ #0]*\d*(?:\.\d+)?)(?:hh|h|ll|l)?([diuoxXeEfFgGaAp])")
_STEPS_PER_NUMBER = 2000
_MOST_FAILURES_PRINTED = 100
_LIBC = ctypes.CDLL(None)


def _formatted(number: float, flags: str, letter: str) -> str:
    """By the C library, as a GPU's driver does it."""
    is_float = isinstance(number, float)
    pattern = f"%{flags}{'' if is_float or letter == 'p' else 'll'}{letter}".encode()
    argument = ctypes.c_double(number) if is_float else ctypes.c_uint64(int(number))
    text = ctypes.create_string_buffer(_LIBC.snprintf(None, 0, pattern, argument) + 1)
    _LIBC.snprintf(text, len(text), pattern, argument)
    return text.value.decode()


def _shown(data: Data, form: Format, flags: str, letter: str) -> str:
    if data.ndim:
        parts = (_shown(data[at, ...], form, flags, letter) for at in range(len(data)))
        return f"[{', '.join(parts)}]"
    signed = letter in "di" and form is not I1
    number = widened(data[None], form) if form.is_float else as_integers(data[None], form, signed)
    return _formatted(number.item(), flags, letter)


def _line(op: Op, tiles: tuple[Tile, ...], lane: int) -> str:
    arguments = zip(tiles, op.operand_types, strict=True)

    def convert(match: re.Match[str]) -> str:
        if match[0] == "%%":
            return "%"
        tile, kind = next(arguments)
        data = np.broadcast_to(tile.data[lane % len(tile.data), ...], kind.shape)
        return _shown(data, kind.form, match[1], match[2])

    return _CONVERSION.sub(convert, op.attributes["format"])


@handles("print")
def _print(op: Op, group: Group, *tiles: Tile) -> tuple[()]:
    count = len(group.blocks) * (1 + sum(math.prod(kind.shape) for kind in op.operand_types))
    group.run.budget.spend(_STEPS_PER_NUMBER * count)
    group.run.printed += [_line(op, tiles, lane) for lane in range(len(group.blocks))]
    return ()


@handles("assert")
def _assert(op: Op, group: Group, condition: Tile) -> tuple[()]:
    hazards, message = group.run.hazards, op.attributes["message"]
    hazards.decides(condition.doubt, group.blocks, "a branch", op.site)
    if condition.data.all():
        return ()
    failing = ~np.broadcast_to(condition.data, (len(group.blocks), *op.operand_types[0].shape))
    for lane, *position in np.argwhere(failing)[:_MOST_FAILURES_PRINTED].tolist():
        block = list(hazards.block_at(group.blocks[lane]))
        group.run.printed.append(f"{op.site}: block: {block}, position: {position}: {message}\n")
    what = f"has a device-side assert triggered: {message}".removesuffix(": ")
    raise DeviceAssert(what, op.site, hazards.first_block(failing, group.blocks))
