"""Inputs that keep a scan's result changing, and the scan itself in NumPy, in higher precision."""

import numpy as np
import torch

from gputest.testing import assert_close, has_results, random_tensor
from gputest_kernels.scan.device_wide import tile_length

UFUNCS = {
    "add": np.add,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def scanned_dtype(dtype):
    return torch.int32 if dtype == torch.bool else dtype


def roundings(length, dtype):
    """A bound on the additions behind one result of `device_scan`: some in a tile, one a tile."""
    return 64 + length // tile_length(dtype)


def scan_input(op, shape, dtype):
    """Plain random values would not do: their product is soon 0, and their min stops falling."""
    x = random_tensor(shape, dtype, device="cpu")
    if op in ("add", "xor"):
        return x.cuda()
    values = widened(x)
    if dtype == torch.bool:
        rare = np.random.random(x.shape) < 2 / x.shape[-1]
        values = rare if op in ("max", "or") else ~rare
        values.flat[-1] = True
    elif op == "mul":
        values = np.copysign(1.1**values, values) if dtype.is_floating_point else values | 1
    elif op in ("min", "max"):
        records = np.sort(values)[..., :: -1 if op == "min" else 1]
        values = np.where(np.random.random(x.shape) < 0.5, records, records[..., :1])
    else:
        bits = 8 * dtype.itemsize
        one_bit = np.uint64(1) << np.random.randint(bits, size=x.shape, dtype=np.uint64)
        sparse = one_bit * (np.random.random(x.shape) < bits / x.shape[-1])
        sparse.flat[-1] = 1
        values = sparse if op == "or" else ~sparse
    return to_tensor(values).to(dtype).cuda()


def widened(x):
    if x.dtype.is_floating_point:
        return x.cpu().double().numpy().astype(np.longdouble if x.itemsize == 8 else np.float64)
    return x.cpu().numpy().astype(np.uint64 if x.dtype == torch.uint64 else np.int64)


def to_tensor(values):
    return torch.from_numpy(values.astype(np.float64 if values.dtype.kind == "f" else values.dtype))


def identity(op, dtype):
    if op in ("min", "max") and dtype.is_floating_point:
        return np.inf if op == "min" else -np.inf
    if op in ("min", "max"):
        return getattr(torch.iinfo(dtype), "max" if op == "min" else "min")
    if op == "and":
        return -1 if dtype.is_signed else 2 ** (8 * dtype.itemsize) - 1
    return UFUNCS[op].identity


def scan(values, op, *, axis=-1, reverse=False, segment=None, first=None):
    """With `first`, an exclusive scan that starts with that value."""
    lines = np.moveaxis(values, axis, -1)[..., :: -1 if reverse else 1]
    length = lines.shape[-1]
    result = np.empty_like(lines)
    for start in range(0, length, segment or length):
        part = np.s_[..., start : start + (segment or length)]
        inclusive = UFUNCS[op].accumulate(lines[part], axis=-1)
        if first is None:
            result[part] = inclusive
        else:
            result[part][..., 0] = first
            result[part][..., 1:] = inclusive[..., :-1]
    return np.moveaxis(result[..., :: -1 if reverse else 1], -1, axis)


def assert_scanned(out, x, op, *, exclusive=False, accumulator=None, length=None, tile=None, **how):
    """`how` holds the axis, direction and segment."""
    __tracebackhide__ = True
    assert out.dtype == scanned_dtype(x.dtype)
    if not has_results():
        return
    values = widened(x)
    first = identity(op, out.dtype) if exclusive else None
    expected = to_tensor(scan(values, op, first=first, **how))
    if op not in ("add", "mul") or not x.dtype.is_floating_point:
        assert_close(out, expected, operation="pick", tile=tile)
        return
    # A product's error is relative. A sum can cancel, so its error goes by the size of its terms.
    scale = 0.0 if op == "mul" else to_tensor(np.sqrt(scan(values**2, "add", first=first, **how)))
    assert_close(
        out,
        expected,
        operation="accumulate",
        length=length or how.get("segment") or x.shape[how.get("axis", -1)],
        accumulator=accumulator,
        scale=scale,
        tile=tile,
    )
