"""Loads, stores, shapes, folds, products, atomics and control flow."""

import itertools
import random

from differential.case import Case
from differential.values import FLOATS, FP8, INTEGERS, Input

STORED = ("bool_", *INTEGERS, *FLOATS, *FP8)
ONE_OF_EACH_SIZE = ("bool_", "uint8", "bfloat16", "float32", "int64")
LOAD = "x = ct.load(a, (0, 0), (8, 16))"


def _flat(name, dtype, expression, count, *, within=None, out=None, **bounds):
    lines = [LOAD, f"ct.store(out, (0,), ct.reshape({expression}, ({count},)))"]
    inputs, result = [Input(dtype, (8, 16), within)], Input(out or dtype, (count,))
    return Case(f"{name or expression} of {dtype}", lines, inputs, result, **bounds)


def shapes():
    for dtype in ONE_OF_EACH_SIZE:
        for expression, count in {
            "ct.transpose(x)": 128,
            "ct.permute(ct.reshape(x, (2, 4, 16)), (2, 0, 1))": 128,
            "ct.extract(x, (1, 2), (4, 4))": 16,
            "ct.insert(x, (1, 2), ct.extract(x, (0, 0), (4, 4)))": 128,
            "ct.cat((ct.extract(x, (0, 3), (8, 4)), ct.extract(x, (0, 1), (8, 4))), 1)": 64,
            "ct.broadcast_to(ct.extract(x, (0, 5), (8, 1)), (2, 8, 4))": 64,
        }.items():
            yield _flat("", dtype, expression, count)
    for dtype in STORED[1:]:
        size = Input(dtype, ()).itemsize
        yield _flat("", dtype, "ct.pack_to_bytes(x)", 128 * size, out="uint8")
        unpacked = f"ct.unpack_from_bytes(ct.reshape(x, (128,)), ct.{dtype})"
        yield _flat("", "uint8", unpacked, 128 // size, out=dtype)
    nibbles = "ct.unpack_from_bytes(ct.reshape(x, (128,)), ct.float4_e2m1fn).astype(ct.float32)"
    yield _flat("", "uint8", nibbles, 256, out="float32")
    for dtype in (*INTEGERS, *FLOATS):
        made = f"ct.arange(128, dtype=ct.{dtype}) - ct.full((128,), 0, ct.{dtype})"
        yield _flat("arange", dtype, made, 128)


def accesses():
    where = "(ct.bid(0), ct.bid(1))"
    for dtype in STORED:
        is_float = dtype in (*FLOATS, *FP8)
        for padding in ("ZERO", "NEG_ZERO", "NAN", "POS_INF", "NEG_INF")[: 5 if is_float else 1]:
            load = f"ct.load(a, {where}, (4, 8), padding_mode=PM.{padding})"
            lines, inputs = [f"ct.store(out, {where}, {load})"], [Input(dtype, (7, 13))]
            yield Case(
                f"{padding} padding of {dtype}", lines, inputs, Input(dtype, (8, 15)), (2, 2)
            )
    places = Input("int32", (32,), (-3, 12))
    for dtype in ONE_OF_EACH_SIZE:
        matrix, row = Input(dtype, (10, 16)), Input(dtype, (32,))
        index, column = "i = ct.load(b, (0,), (32,))", "ct.arange(32, dtype=ct.int32)"
        padded = "padding_mode=PM.ZERO"
        for name, line in {
            "gather": f"ct.store(out, (0,), ct.gather(a, (i, {column} - 4), padding_value=1))",
            "masked gather": "ct.store(out, (0,), ct.gather(a, (i, 3), mask=i != 5))",
            "scatter": f"ct.scatter(out, 33 - {column}, ct.gather(a, (2, i)), mask=i > 0)",
            "order": "ct.store(out, (0,), ct.load(a, (1, 1), (8, 4), order='F').reshape((32,)))",
            "slice": "ct.store(out, (0,), "
            f"ct.load(a.slice(1, 3, 9), (0, 0), (4, 8), {padded}).reshape((32,)))",
            "steps": f"ct.store(out, (0,), a.tiled_view((4, 8), traversal_steps=(3, 5), {padded})"
            ".load((2, 2)).reshape((32,)))",
            "rows": "ct.store(out, (0,), ct.load_advanced_indexing("
            f"a, (ct.abs(ct.extract(i, (0,), (4,))), ct.Slice(11, 8)), {padded}).reshape((32,)))",
        }.items():
            yield Case(f"{name} of {dtype}", [index, line], [matrix, places], row)
        rows = "(ct.arange(8, dtype=ct.int32) * 3 % 11, ct.Slice(2, 16))"
        lines = [LOAD, f"ct.store_advanced_indexing(out, {rows}, x)"]
        yield Case(f"stored rows of {dtype}", lines, [matrix], matrix)


def folds():
    for dtype in (*INTEGERS, *FLOATS):
        is_float = dtype in FLOATS
        # Of 16 terms of one sign, in any order. Each step is off by half a unit at most.
        terms = {"within": (0.75, 1.25), "ulps": 16} if is_float else {"within": (0, 7)}
        factors = terms if is_float else {"within": (1, 1) if dtype == "int8" else (0, 1)}
        yield _flat("", dtype, "ct.sum(x, 1)", 8, **terms)
        yield _flat("", dtype, "ct.prod(x, 0)", 16, **factors)
        yield _flat("", dtype, "ct.cumsum(x, 1)", 128, **terms)
        yield _flat("", dtype, "ct.cumprod(x, 0, reverse=True)", 128, **factors)
        for name in ("max", "min"):
            yield _flat("", dtype, f"ct.{name}(x, 0)", 16)
            yield _flat("", dtype, f"ct.arg{name}(x, 1)", 8, out="int32", within=(0, 9))
            if is_float:
                yield _flat("", dtype, f"ct.{name}(x, 0, propagate_nan=True)", 16)
    yield _flat("", "int32", "ct.reduce(x, 1, lambda p, q: p ^ q, 0)", 8)
    for reverse in (False, True):  # The order of its arguments matters to this one.
        latest = f"ct.scan(x, 1, lambda p, q: ct.where(q == 0, p, q), 0, reverse={reverse})"
        yield _flat("", "int32", latest, 128, within=(-1, 1))


def products():
    # Tensor cores keep fewer bits while they sum, and fewest for fp8.
    for factor, total, ulps in [
        *(("float16", "float16", 4), ("float16", "float32", 16), ("bfloat16", "float32", 16)),
        *(("float32", "float32", 16), ("tfloat32", "float32", 16), ("float64", "float64", 16)),
        *((each, "float16", 4) for each in FP8),
        *((each, "float32", 2**12) for each in FP8),
        *(("int8", "int32", 0), ("uint8", "int32", 0)),
    ]:
        stored, within = factor.replace("tf", "f"), (0.5, 1.5) if ulps else None
        for rows, columns in ((8, 8), (64, 8)):
            lines = [
                f"x = ct.load(a, (0, 0), ({rows}, 32)).astype(ct.{factor})",
                f"y = ct.load(b, (0, 0), (32, {columns})).astype(ct.{factor})",
                f"ct.store(out, (0, 0), ct.mma(x, y, ct.load(out, (0, 0), ({rows}, {columns}))))",
            ]
            inputs = [Input(stored, (rows, 32), within), Input(stored, (32, columns), within)]
            out = Input(total, (rows, columns), within or (-1000, 1000))
            yield Case(
                f"mma of {rows} rows of {factor} into {total}", lines, inputs, out, ulps=ulps
            )


def atomics():
    index = "i = ct.arange(32, dtype=ct.int32)"
    integers = ("int32", "uint32", "int64", "uint64")
    names = ("add", "max", "min", "and", "or", "xor")
    for name, dtype in [*itertools.product(names, integers), *(("add", each) for each in FLOATS)]:
        terms = {"within": (0.75, 1.25)} if dtype in FLOATS else {}
        given, ulps = [Input(dtype, (128,), **terms)], 16 * bool(terms)
        out, tile = Input(dtype, (32,), **terms), "ct.load(a, (ct.bid(0),), (32,))"
        lines = [index, f"ct.atomic_{name}(out, i * 5 % 36 // 2 * 2, {tile})"]
        yield Case(f"atomic_{name} of {dtype}", lines, given, out, (4,), ulps)
        lines = [f"out.tiled_view((32,)).atomic_store_{name}((0,), {tile})"]
        yield Case(f"atomic_store_{name} of {dtype}", lines, given, out, (4,), ulps)
    for dtype in (*integers, "float32", "float64"):
        few = Input(dtype, (32,), (0, 2) if dtype in integers else None)
        first = [index, "x = ct.load(a, (0,), (32,))"]
        for name, old in {
            "xchg": "ct.atomic_xchg(out, i, x)",
            "cas": "ct.atomic_cas(out, i, ct.load(b, (0,), (32,)), x)",
        }.items():
            lines = [*first, f"ct.store(out, (1,), {old})"]
            yield Case(f"atomic_{name} of {dtype}", lines, [few, few], few._replace(shape=(64,)))


def _statements(draw, depth, in_while=False):
    def value():
        tile, other = draw.choice("xy"), draw.choice(["x", "y", "n", str(draw.randrange(1, 99))])
        return draw.choice(
            [
                *(f"ct.wrapping_{name}({tile}, {other})" for name in ("add", "sub", "mul")),
                f"{tile} ^ {other}",
                f"({tile} >> {draw.randrange(9)}) | 1",
                f"ct.where(x < y, {tile}, {other})",
                f"{tile} ^ ct.max(y, 0)",
            ]
        )

    for _ in range(draw.randint(2, 3)):
        kind = draw.randrange(6 if depth else 2)
        test = f"(n + ct.bid({draw.randrange(2)})) % {draw.randint(2, 4)} == 0"
        if kind < 2:
            yield f"{draw.choice('xy')} = {value()}"
            yield f"n = (n * {draw.randint(2, 7)} + 1) % 101"
            if in_while and kind:
                yield from (f"if {test}:", f"    {draw.choice(['break', 'continue'])}")
            continue
        heads = {
            2: [[f"if {test}:"]],
            3: [[f"if {test}:"], ["else:"]],
            4: [[f"for _ in range(n % 2, n % 7, {draw.randint(1, 2)}):"]],
            5: [[f"k{depth} = n % 5", f"while k{depth} > 0:", f"    k{depth} -= 1"]],
        }
        for head in heads[kind]:
            yield from head
            inner = _statements(draw, depth - 1, kind == 5 or (in_while and kind < 4))
            yield from (f"    {line}" for line in inner)


def programs(seed):
    """In which the blocks take different ways."""
    for number in range(40):
        lines = [
            "block = ct.bid(0) + ct.num_blocks(0) * ct.bid(1)",
            "x, y = ct.load(a, (block,), (8,)), ct.load(b, (block,), (8,))",
            "n = ct.load(c, (block,), ())",
            *_statements(random.Random(f"{seed}/{number}"), 3),
            "if n % 5 == 0:",
            "    return",
            "ct.store(out, (block,), x ^ y)",
        ]
        wide = Input("int32", (96,))
        inputs = [wide, wide, Input("int32", (12,), (0, 100))]
        yield Case(f"program {number}", lines, inputs, wide, (4, 3))
