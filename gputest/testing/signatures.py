"""Derives a kernel's signature from example arguments, as a launch does, but with no driver."""

import inspect
import typing
from collections.abc import Sequence
from typing import Annotated, Any

import cuda.tile as ct
import torch
from cuda.tile import compilation

from gputest.toolchains.cutile import internals

#: Launches specialize on addresses, strides and extents that are multiples of this.
_ALIGNMENT = 16


def signature_for(kernel: Any, args: Sequence[object]) -> Any:
    """The symbol is the name of the kernel's function, without the usual mangling."""
    function = internals.function_of(kernel)
    names = list(inspect.signature(function).parameters)
    if len(args) != len(names):
        raise TypeError(
            f"{function.__name__}({', '.join(names)}) cannot take {len(args)} arguments."
        )
    hints = typing.get_type_hints(function, include_extras=True)
    return compilation.KernelSignature(
        [_constraint(value, hints.get(name)) for name, value in zip(names, args, strict=True)],
        compilation.CallingConvention.cutile_python_v2(),
        symbol=function.__name__,
    )


def _constraint(value: object, hint: Any) -> Any:
    notes = hint.__metadata__ if typing.get_origin(hint) is Annotated else ()

    def note(kind: type) -> Any:
        return next((each for each in notes if isinstance(each, kind)), None)

    if note(ct.ConstantAnnotation) or isinstance(value, compilation.ParameterConstraint):
        return value
    if isinstance(value, torch.Tensor):
        return _array_constraint(value, note(ct.ArrayAnnotation) or ct.ArrayAnnotation())
    if isinstance(value, tuple):
        hints = typing.get_args(hint) if typing.get_origin(hint) is tuple else (hint, ...)
        hints = hints[:1] * len(value) if hints[-1] is ... else hints
        return tuple(_constraint(*pair) for pair in zip(value, hints, strict=True))
    if ct.ScalarInt64.__metadata__[0] in notes:
        return compilation.ScalarConstraint(ct.int64)
    for kind, dtype in [(bool, ct.bool_), (int, ct.int32), (float, ct.float32)]:
        if isinstance(value, kind):
            return compilation.ScalarConstraint(dtype)
    raise TypeError(
        f"Cannot describe a {type(value).__name__} as a kernel argument. "
        "Pass a constraint from cuda.tile.compilation in its place."
    )


def _array_constraint(tensor: torch.Tensor, annotation: Any) -> Any:
    shape, strides, itemsize = tensor.shape, tensor.stride(), tensor.dtype.itemsize
    name = str(tensor.dtype).removeprefix("torch.").removesuffix("_x2")
    stride_unit = _ALIGNMENT // itemsize
    return compilation.ArrayConstraint(
        ct.bool_ if name == "bool" else getattr(ct, name),
        tensor.ndim,
        index_dtype=annotation.index_dtype,
        stride_lower_bound_incl=0,
        alias_groups=(),
        may_alias_internally=_may_overlap(tensor),
        shape_constant=_constants(shape, annotation.static_shape_dims),
        stride_constant=_constants(strides, annotation.static_stride_dims),
        shape_divisible_by=[1 if extent % _ALIGNMENT else _ALIGNMENT for extent in shape],
        stride_divisible_by=[1 if stride % stride_unit else stride_unit for stride in strides],
        base_addr_divisible_by=1 if tensor.data_ptr() % _ALIGNMENT else _ALIGNMENT,
    )


def _constants(values: Sequence[int], static_axes: Sequence[int]) -> list[int | None]:
    """The values on the axes that an annotation names; with none named, those that are 1."""
    if not static_axes:
        return [1 if value == 1 else None for value in values]
    named = {axis % len(values) for axis in static_axes}
    return [value if axis in named else None for axis, value in enumerate(values)]


def _may_overlap(tensor: torch.Tensor) -> bool:
    reach = 1
    for stride, extent in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if stride < reach:
            return True
        reach = stride * extent
    return False
