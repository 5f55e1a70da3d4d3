"""Follows the values that were never computed through torch's operations, until Python gets one."""

import re
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch

from gputest.nogpu import huge
from gputest.nogpu.escapes import Escapes, Kind
from gputest.nogpu.guesses import answer_that_goes_on, guess
from gputest.nogpu.storages import (
    lacking_in,
    mark_storage_unknown,
    mark_unknown,
    storage_of,
    tensors_in,
)
from gputest.nogpu.wording import RESULTS

_ANSWERS = frozenset({"equal", "allclose", "__bool__", "is_nonzero", "__contains__"})
_NUMBERS = frozenset({"item", "tolist", "__int__", "__index__", "__float__", "__complex__"})
_EXPORTS = frozenset({"numpy", "__array__", "__dlpack__", "__reduce_ex__", "apply_"})
#: Text, and the bytes that `torch.save` writes.
_COPIES = frozenset({"__repr__", "__format__", "untyped_storage"})
_SHAPED_BY_VALUES = frozenset(
    {"nonzero", "argwhere", "masked_select", "unique", "unique_consecutive", "bincount"}
    | {"to_sparse", "to_sparse_csr", "to_sparse_csc"}
)
#: They take a tensor in place of a size.
_SIZED = frozenset(
    [
        *("view", "reshape", "expand", "repeat", "narrow", "split", "tensor_split", "topk"),
        *("repeat_interleave", "new_empty", "new_zeros", "new_ones", "new_full"),
    ]
)
_MAKERS = frozenset({"empty", "zeros", "ones", "full", "rand", "randn", "arange", "eye"})
_OF_TYPES = re.compile(r"dtype|scalar type|can't be cast|cannot be converted to Scalar")

READS = _ANSWERS | _NUMBERS | _EXPORTS | _SHAPED_BY_VALUES


class UnknownValues:
    def __init__(self, escapes: Escapes, launches: Callable[[], int]) -> None:
        self._escapes = escapes
        self._launches = launches
        #: Tensors whose address was taken. A kernel may be given them in any form.
        self.exposed: weakref.WeakSet[Any] = weakref.WeakSet()
        #: What the gradients of the backward pass under way lack.
        self.lacking_in_backward = ""

    def expose(self, tensor: torch.Tensor) -> None:
        if (storage := storage_of(tensor)) is not None:
            self.exposed.add(storage)

    def forget_exposed(self) -> None:
        self.exposed.clear()

    def launched(self, arguments: Any) -> None:
        mark_unknown(tuple(arguments), RESULTS)
        for storage in self.exposed:
            mark_storage_unknown(storage, RESULTS)
        self.forget_exposed()
        self.lacking_in_backward = RESULTS

    def follow(
        self, run: Callable[[], Any], func: Any, name: str, args: Any, kwargs: dict[str, Any]
    ) -> Any:
        """`run` makes the call that the other arguments describe."""
        __tracebackhide__ = True
        lacking, launches = lacking_in(*args, *kwargs.values()), self._launches()
        if name in ("backward", "grad"):
            self.lacking_in_backward = lacking
        if lacking and name in _ANSWERS:
            return self._answer(run, name, args, lacking)
        if kind := lacking and _what_escapes(name, args):
            self._escapes.note(kind, lacking)
        try:
            result = run()
        except Exception as error:
            if (
                lacking
                and launches == self._launches()
                and _is_for_values(error, func, args, kwargs)
            ):
                self._escapes.note(Kind.VALUE, lacking)
            raise
        if launches != self._launches():  # As in a custom operator, whose inside is not seen.
            lacking = RESULTS
        if not lacking or _takes_no_values(name, args):
            return result
        if name == "item" and type(result) is bool:
            return answer_that_goes_on(result)
        if name in ("item", "tolist"):
            return guess(result, self._escapes, lacking)
        mark_unknown(result, lacking)
        if name == "backward":
            mark_unknown(tuple(_gradients_behind(args[0])), lacking)
        elif name == "__setitem__" or (result is None and name.endswith("_")):
            mark_unknown(args[0], lacking)
        return result

    def _answer(self, run: Callable[[], Any], name: str, args: Any, lacking: str) -> bool:
        __tracebackhide__ = True
        tensors = tensors_in(args)
        if name == "equal" and len({tensor.shape for tensor in tensors}) > 1:
            self._escapes.forget_here()
            return False
        try:
            if all(tensor.numel() <= huge.MAX_ELEMENTS for tensor in tensors):
                found = bool(run())  # It raises what it would for these shapes and dtypes.
            elif name == "allclose":
                found = torch.isclose(*huge.twins_of(args)) is not None
            else:
                found = name == "equal" or bool(run())
        except Exception:
            self._escapes.forget_here()
            raise
        self._escapes.note(Kind.VALUE, lacking)
        return answer_that_goes_on(found or name in ("equal", "allclose"))


def _what_escapes(name: str, args: Any) -> Kind | None:
    if name in _NUMBERS and name != "tolist" and args[0].numel() != 1:
        return None  # It raises, whatever the values.
    if name in _NUMBERS or name in _EXPORTS:
        return Kind.VALUE if args[0].is_floating_point() else Kind.SIZE
    if name in _COPIES:
        return Kind.VALUE
    if name in _SHAPED_BY_VALUES or name in _MAKERS or (name == "where" and len(args) == 1):
        return Kind.SIZE
    if name in _SIZED and lacking_in(*args[1:]):
        return Kind.SIZE
    if name in ("__getitem__", "__setitem__"):
        for index in args[1] if isinstance(args[1], tuple) else args[1:2]:
            is_mask = torch.is_tensor(index) and index.dtype == torch.bool
            selects = name == "__getitem__" or torch.is_tensor(args[2])
            if (is_mask or isinstance(index, slice)) and selects and lacking_in(index):
                return Kind.SIZE
    return None


def _takes_no_values(name: str, args: Any) -> bool:
    """It uses no more of the unknown tensor than its shape and dtype."""
    if name.endswith("_like") or name in ("new_empty", "new_zeros", "new_ones", "new_full"):
        return not lacking_in(*args[1:])
    takes_a_model = name in ("to", "type_as", "view_as", "expand_as", "reshape_as")
    return takes_a_model and not lacking_in(args[0])


def _is_for_values(error: Exception, func: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether other values might have done, as with an index or a singular matrix."""
    if isinstance(error, TypeError) or _OF_TYPES.search(str(error)):
        return False
    options = dict(zip(kwargs, huge.twins_of(list(kwargs.values())), strict=True))
    try:
        func(*huge.twins_of(args), **options)
    except Exception as again:
        return huge.needs_values(again)
    return True


def _gradients_behind(outputs: Any) -> Iterator[torch.Tensor | None]:
    waiting: list[Any] = [tensor.grad_fn for tensor in tensors_in(outputs)]
    seen = set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [following for following, _ in node.next_functions]
            if hasattr(node, "variable"):
                yield node.variable.grad
