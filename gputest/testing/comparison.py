"""Compares a kernel's result with a reference, within what rounding can explain."""

import math
from typing import Literal, NamedTuple, get_args

import numpy as np
import torch

from gputest.testing.dtypes import bits_of
from gputest.testing.guards import holds_poison
from gputest.testing.ids import Shape, dtype_id
from gputest.testing.mismatches import count_marked, describe_region, first_marked, position
from gputest.testing.results import cannot_be_compared

Operation = Literal["elementwise", "accumulate", "pick"]


class Tolerance(NamedTuple):
    """An element may be off by `of_value * |expected| + of_scale * scale`."""

    of_value: float
    of_scale: float


def tolerance(
    dtype: torch.dtype,
    operation: Operation = "elementwise",
    length: int = 1,
    accumulator: torch.dtype | None = None,
) -> Tolerance:
    """What `assert_close` allows. Integers, and values that were only picked, must be exact."""
    if operation not in get_args(Operation):
        raise ValueError(f"operation must be one of {get_args(Operation)}; got {operation!r}.")
    if length != 1 and operation == "elementwise":
        raise ValueError('A length needs operation="accumulate".')
    if operation == "pick" or not dtype.is_floating_point:
        return Tolerance(0.0, 0.0)
    eps = torch.finfo(dtype).eps
    if operation == "elementwise":
        # Narrow types are computed in f32 and rounded once; the others collect a few roundings.
        return Tolerance(max(eps, 4 * torch.finfo(_working_type(dtype)).eps), 0.0)
    # Rounding errors add up like a random walk. The factor covers the worst case up to 16 terms.
    step = torch.finfo(accumulator or _working_type(dtype)).eps
    return Tolerance(eps, 2 * math.sqrt(length) * step)


def assert_close(
    actual: torch.Tensor,
    expected: object,
    *,
    operation: Operation = "elementwise",
    length: int = 1,
    accumulator: torch.dtype | None = None,
    scale: torch.Tensor | float | None = None,
    tile: Shape | None = None,
    name: str = "result",
) -> None:
    """Fails, saying how many values are wrong, the worst, and where they lie.

    Args:
        actual: The kernel's result. Its dtype sets the tolerance.
        expected: A tensor on any device, an array or numbers, of the same shape and best in
            higher precision. Integers are wrapped into the dtype of `actual`. NaN matches NaN.
        operation: `"elementwise"` allows a few roundings. `"accumulate"` (sums, products,
            matmuls) allows an error that grows with the square root of `length`. `"pick"`
            (copies, casts, min, max) allows none beyond rounding `expected` to the dtype.
        length: How many terms were accumulated into one element.
        accumulator: The dtype they were accumulated in; by default f32, or f64 for f64.
        scale: How large the terms or partial results were, as a number or a tensor that
            broadcasts. Give it where they can cancel: for a sum, the 2-norm of the terms. An
            element's own size counts if it is larger. An accumulation defaults to the root
            mean square of `expected`.
        tile: The kernel's tile shape, for the last axes, so that a failure can name the last tile.
        name: What to call the result in a failure.
    """
    __tracebackhide__ = True
    allowed = tolerance(actual.dtype, operation, length, accumulator)
    actual = actual.detach()
    reference = _as_tensor(expected, actual)
    if actual.shape != reference.shape:
        raise AssertionError(
            f"{name} has shape {tuple(actual.shape)}; expected {tuple(reference.shape)}"
        )
    if actual.numel() == 0 or cannot_be_compared(actual, reference, scale):
        return

    excess = None
    if actual.dtype.is_floating_point:
        rounded = reference.to(actual.dtype).double()
        values, reference = actual.double(), rounded if operation == "pick" else reference.double()
        bound = _bound(reference, actual.dtype, operation, allowed, scale)
        error = (values - reference).abs_()
        same = (values == rounded) | (values.isnan() & reference.isnan())
        wrong = ~(same | ((error <= bound) & reference.isfinite()))
        excess = error if operation == "pick" else error / bound
    else:
        if reference.is_floating_point() and bool((reference != reference.round()).any()):
            raise AssertionError(f"{name} is {dtype_id(actual.dtype)}; expected fractions")
        reference = reference.to(actual.dtype)
        wrong = bits_of(actual) != bits_of(reference)
    count = count_marked(wrong)
    if not count:
        return

    if excess is None:
        excess = (actual.double() - reference.double()).abs_()
    worst = int(excess.nan_to_num(math.inf).masked_fill(~wrong, -1).argmax())
    at = tuple(position(worst, actual.shape))
    limit = f", allowed error {float(bound[at]):.3g}" if allowed.of_value else ""
    lines = [
        f"{count} of {actual.numel()} values of {name} are wrong "
        f"({dtype_id(actual.dtype)}, {operation}{f' over {length}' if length != 1 else ''})",
        f"worst: {list(at)} is {actual[at].item()!r}, expected {reference[at].item()!r}{limit}",
        f"first: {position(first_marked(wrong), actual.shape)}",
        f"where: {describe_region(wrong, tile)}",
    ]
    unwritten = count_marked(wrong & holds_poison(actual))
    if unwritten > count / 2:  # A few narrow integers would match by chance.
        lines.append(f"{unwritten} of them hold the poison of a guarded output: never written")
    raise AssertionError("\n  ".join(lines))


def _working_type(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype == torch.float64 else torch.float32


def _as_tensor(expected: object, actual: torch.Tensor) -> torch.Tensor:
    if actual.is_complex():
        raise TypeError("Compare complex tensors through torch.view_as_real.")
    if not isinstance(expected, torch.Tensor):
        # Through NumPy, which keeps Python's floats in f64. torch has no long double.
        array = np.asarray(expected, dtype=np.uint64 if actual.dtype == torch.uint64 else None)
        expected = torch.from_numpy(
            array.astype("f8" if array.dtype.kind == "f" else array.dtype.name)
        )
    return expected.detach().to(actual.device)


def _bound(
    reference: torch.Tensor,
    dtype: torch.dtype,
    operation: Operation,
    allowed: Tolerance,
    scale: torch.Tensor | float | None,
) -> torch.Tensor:
    if operation == "pick":
        return reference.new_zeros(())
    size = reference.abs().nan_to_num_(0.0, 0.0, 0.0)
    if scale is None:
        largest = size.max().clamp_min(torch.finfo(torch.float64).tiny)  # Squares may overflow.
        scale = (size / largest).square_().mean().sqrt() * largest if allowed.of_scale else 0.0
    spread = torch.as_tensor(scale, dtype=size.dtype).to(size.device).nan_to_num(0.0, 0.0, 0.0)
    spread = torch.maximum(size, spread)
    smallest_step = torch.finfo(dtype).tiny * torch.finfo(dtype).eps
    if operation == "elementwise":
        return allowed.of_value * spread + smallest_step
    return allowed.of_value * size + allowed.of_scale * spread + smallest_step
