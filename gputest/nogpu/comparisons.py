"""Makes torch's and NumPy's comparisons pass over unknown values, and check all else."""

import functools
import re
from collections.abc import Callable
from typing import Any

from gputest.nogpu.escapes import Escapes, Kind
from gputest.nogpu.guesses import answer_that_goes_on
from gputest.private import torch_names

_NUMPY_ASSERTS = (
    *("assert_allclose", "assert_array_equal", "assert_equal"),
    *("assert_array_almost_equal", "assert_almost_equal", "assert_array_less"),
)
#: On an error: only a size that was never computed can excuse it.
IS_OF_SHAPES = "_gputest_is_of_shapes"


def passes_over(escapes: Escapes, *values: object) -> bool:
    """Whether a comparison of these can tell nothing. If so, it is noted as not made."""
    from gputest.nogpu.storages import lacking_in

    lacking = lacking_in(*values)
    if not lacking and (escape := escapes.behind_this_call()):
        lacking = escape.lacking
    if lacking:
        escapes.note(Kind.CHECK, lacking)
    return bool(lacking)


def adapt_torch(escapes: Escapes) -> None:
    torch_names.compare_values_unless(functools.partial(passes_over, escapes))


def adapt_numpy(escapes: Escapes, numpy: Any) -> None:
    def adapted(name: str, real: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(real)
        def compare(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            result = real(*args, **kwargs)
            if not (escape := escapes.behind_this_call()):
                return result
            if name == "array_equal" and len(set(map(numpy.shape, args[:2]))) > 1:
                escapes.forget_here()
                return result
            escapes.note(Kind.VALUE, escape.lacking)
            return answer_that_goes_on(True)

        return compare

    for name in ("allclose", "array_equal"):
        setattr(numpy, name, adapted(name, getattr(numpy, name)))


def adapt_numpy_testing(escapes: Escapes, testing: Any) -> None:
    def adapted(real: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(real)
        def check(*args: Any, **kwargs: Any) -> None:
            __tracebackhide__ = True
            try:
                real(*args, **kwargs)
            except AssertionError as error:
                if re.search(r"\((shapes|dtypes) .* mismatch\)", str(error)):
                    setattr(error, IS_OF_SHAPES, True)
                    raise
                if not passes_over(escapes):
                    raise

        return check

    for name in _NUMPY_ASSERTS:
        setattr(testing, name, adapted(getattr(testing, name)))
