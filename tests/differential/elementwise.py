"""Arithmetic, comparisons and conversions, for every dtype that has them."""

import itertools

from differential.case import Case
from differential.values import FLOATS, FP8, INTEGERS, SIGNED, Input

COUNT, TILE = 128, 64
DIRECTED = ("RZ", "RM", "RP")
#: Each bound is that of CUDA's math library, and one more for the host's.
FUNCTIONS = {
    "sin": 3,
    "cos": 3,
    "tan": 5,
    "sinh": 4,
    "cosh": 3,
    "tanh": 3,
    "exp": 3,
    "exp2": 3,
    "log": 2,
    "log2": 2,
    "rsqrt": 3,
}
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


def case(expression, *inputs, out=None, **bounds):
    """Of `x`, `y` and `z`. An input is a dtype, or a dtype and the range of its values."""
    pairs = [(each, None) if isinstance(each, str) else each for each in inputs]
    names = zip("xyz"[: len(pairs)], "abc", strict=False)
    lines = [f"{tile} = ct.load({array}, (ct.bid(0),), ({TILE},))" for tile, array in names]
    lines.append(f"ct.store(out, (ct.bid(0),), {expression})")
    drawn = [Input(dtype, (COUNT,), within) for dtype, within in pairs]
    name = f"{expression} of {', '.join(dict.fromkeys(each.dtype for each in drawn))}"
    result = Input(out or drawn[0].dtype, (COUNT,))
    return Case(name, lines, drawn, result, (COUNT // TILE,), **bounds)


def integers():
    for dtype in INTEGERS:
        bits, low = int(dtype.lstrip("uint")), -11 * (dtype in SIGNED)
        small, divisor = (dtype, (low, 11)), (dtype, (1, 100))
        for name in ("wrapping_add", "wrapping_sub", "wrapping_mul", "minimum", "maximum"):
            yield case(f"ct.{name}(x, y)", dtype, dtype)
        yield case("x * y + y", small, small)
        for sign in "&|^":
            yield case(f"x {sign} y", dtype, dtype)
        yield case("~x", dtype)
        for sign in ("<<", ">>"):
            yield case(f"x {sign} y", dtype, (dtype, (0, bits - 1)))
        for expression in ("x // y", "x % y", "ct.cdiv(x, y)"):
            yield case(expression, dtype, divisor)
            if low:
                yield case(expression.replace("y", "-y"), (dtype, (-100, 100)), divisor)
        if low:
            yield from (case(each, (dtype, (-127, 127))) for each in ("-x", "ct.abs(x)"))
        yield case(_all_comparisons(), dtype, dtype, out="int32")
        yield case("ct.where(z, x, y)", dtype, dtype, "bool_")
    for expression in ("x & y", "x | y", "x ^ y", "~x & y", "x < y", "x == y"):
        yield case(expression, "bool_", "bool_")


def _all_comparisons():
    flags = (f"((x {sign} y).astype(ct.int32) << {at})" for at, sign in enumerate(COMPARISONS))
    return " | ".join(flags)


def floats():
    for dtype in FLOATS:
        flushes = ["", ", flush_to_zero=True"] if dtype == "float32" else [""]
        modes = ["RN", *DIRECTED] if dtype in ("float32", "float64") else ["RN"]
        for mode, flush in itertools.product(modes, flushes):
            how = f"rounding_mode=RM.{mode}{flush}"
            for name in ("add", "sub", "mul", "truediv"):
                yield case(f"ct.{name}(x, y, {how})", dtype, dtype)
            yield case(f"ct.sqrt(x, {how})", dtype)
            yield case(f"ct.add(ct.mul(x, y, {how}), z, {how})", dtype, dtype, dtype)
        for name, flush in itertools.product(("minimum", "maximum"), flushes):
            yield case(f"ct.{name}(x, y{flush})", dtype, dtype)
            yield case(f"ct.{name}(x, y{flush}, propagate_nan=True)", dtype, dtype)
        for expression in ("-x", "ct.abs(x)", "ct.floor(x)", "ct.ceil(x)"):
            yield case(expression, dtype)
        yield case("ct.isnan(x)", dtype, out="bool_")
        yield case(_all_comparisons(), dtype, dtype, out="int32")
        yield case("ct.where(z, x, y)", dtype, dtype, "bool_")
        for expression in ("x % y", "x // y"):
            yield case(expression, (dtype, (-20, 20)), (dtype, (0.5, 4)))
        for name, ulps in FUNCTIONS.items():
            yield case(f"ct.{name}(x)", dtype, ulps=ulps)
        yield case("ct.pow(x, y)", dtype, dtype, ulps=5)
        yield case("ct.pow(x, y)", (dtype, (-2, 2)), ("int32", (-4, 4)), ulps=5)
        yield case("ct.atan2(x, y)", dtype, dtype, ulps=4)
    usual = "float32", (0.1, 8)
    for mode in ("APPROX", "FULL"):
        yield case(f"ct.truediv(x, y, rounding_mode=RM.{mode})", usual, usual, ulps=2)
    yield case("ct.sqrt(x, rounding_mode=RM.APPROX)", usual, ulps=2)
    yield case("ct.exp(x, rounding_mode=RM.APPROX)", usual, ulps=12)  # 2 + 1.2 |x|
    yield case("ct.tanh(x, rounding_mode=RM.APPROX)", usual, ulps=2**13)
    for name in ("exp2", "rsqrt"):
        yield case(f"ct.{name}(x, flush_to_zero=True)", "float32", ulps=3)


def conversions():
    stored = ("bool_", *INTEGERS, *FLOATS, *FP8)
    for source, target in itertools.permutations(stored, 2):
        within = None
        if source not in ("bool_", *INTEGERS) and target in INTEGERS:  # The rest is undefined.
            within = (-120 * (target in SIGNED), 120)
        yield case(f"x.astype(ct.{target})", (source, within), out=target)
    for source, target in itertools.permutations((*FLOATS, *FP8), 2):
        for mode in DIRECTED:
            yield case(f"ct.astype(x, ct.{target}, rounding_mode=RM.{mode})", source, out=target)
    for source in FLOATS:
        for target in ("tfloat32", "float4_e2m1fn", "float8_e8m0fnu", "float8_e5m3fnu"):
            for mode in ("None", *(f"RM.{each}" for each in (*DIRECTED, "RA"))):
                there = f"ct.astype(x, ct.{target}, rounding_mode={mode})"
                yield case(f"{there}.astype(ct.float32)", source, out="float32")
    for group in (
        ("uint8", "int8", *FP8),
        ("int16", "float16", "bfloat16"),
        ("uint32", "float32"),
        ("int64", "float64"),
    ):
        for source, target in itertools.permutations(group, 2):
            yield case(f"ct.bitcast(x, ct.{target})", source, out=target)
