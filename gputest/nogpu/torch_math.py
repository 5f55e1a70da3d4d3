"""Makes torch on the host and the interpreter agree, where on a GPU torch and a kernel do."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from gputest.debug import swallow
from gputest.private import torch_names

_FUNCTIONS = (
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "exp2", "log", "log2"),
    *("rsqrt", "pow", "atan2"),
)


def _routine(name: str) -> Callable[..., Any]:
    function = getattr(torch, name)

    def compute(*arrays: Any) -> Any:
        with torch_names.without_torch_functions():
            tensors = (torch.from_numpy(np.require(each, None, ["C", "W"])) for each in arrays)
            return function(*tensors).numpy()

    return compute


#: Both use one library on a GPU, so that tests may compare them bit for bit.
ROUTINES = {name: _routine(name) for name in _FUNCTIONS}


def as_on_a_gpu(func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """Makes the call, also in the few forms that torch has only for a GPU."""
    __tracebackhide__ = True
    if name in ("abs", "__abs__") and args and args[0].dtype is torch.bool and not kwargs:
        return args[0].clone()
    if name in ("mm", "bmm", "addmm", "baddbmm") and (wide := kwargs.pop("out_dtype", None)):
        computed = torch.promote_types(wide, torch.float32)
        return func(*(each.to(computed) for each in args), **kwargs).to(wide)
    result = func(*args, **kwargs)
    if name == "sqrt" and args and not kwargs and type(result) is torch.Tensor:
        _round_correctly(result, args[0])
    return result


def _round_correctly(root: torch.Tensor, of: torch.Tensor) -> None:
    """A GPU's square root is, and that of torch on the host is not. Autograd sees no write."""
    if root.dtype in (torch.float32, torch.float64) and of.layout is torch.strided:
        with np.errstate(invalid="ignore"), swallow(RuntimeError):  # As within `vmap`.
            np.sqrt(of.detach().to(root.dtype).numpy(), out=root.detach().numpy())
