"""Knows a refused request for a GPU, even where its error never reaches the test."""

import atexit
import contextlib
import functools
import os
import re
import sys
import traceback
from typing import NamedTuple

from gputest.children.inviting import Invitations
from gputest.nogpu.driver import NEEDS_A_DEVICE

# How torch, Triton, CuPy, JAX, Numba and the CUDA runtime say that there is no device.
NO_DEVICE = re.compile(
    "|".join(
        [
            NEEDS_A_DEVICE,
            r"not (compiled|linked) with (CUDA|support for cuda)",
            r"no NVIDIA driver",
            r"No CUDA GPUs are available",
            r"no CUDA-capable device",
            r"dummy base class",
            r"without ATen_cuda library",
            r"from the 'CUDA' backend",
            r"\b0 active drivers",
            r"cudaError(NoDevice|InsufficientDriver)",
            r"CUDA_ERROR_NO_DEVICE",
            r"CUDA driver (version is insufficient|library cannot be found)",
            r"libcuda\.so",
            r"Unknown backend:? '?(gpu|cuda)",
            r"rule for primitive '\w+' not found for platform cpu",
            r"Only interpret mode is supported on CPU",
            r"cannot be accessed from Triton",
            r"(Cannot access|no available) accelerator",
            r"deserialize object on a CUDA device",
            r"module 'torch._C' has no attribute '_cuda_",
        ]
    ),
    re.IGNORECASE,
)


class Refusals(NamedTuple):
    by_the_stub_driver: int
    in_children: int


class ChildRefusals:
    """A child adds a byte to a file for each."""

    def __init__(self, invitations: Invitations, scratch: str) -> None:
        self._file = os.path.join(scratch, f"refusals-{os.getpid()}")
        invitations.call_on_import("torch", _tell_of_torchs, file=self._file)
        for library in ("torch", "cuda.tile"):
            invitations.call_on_import(library, _tell_of_a_fatal_one, file=self._file)

    def count(self) -> int:
        try:
            return os.path.getsize(self._file)
        except OSError:
            return 0


def _tell(file: str) -> None:
    with contextlib.suppress(OSError), open(file, "ab") as refusals:
        refusals.write(b".")


def _tell_of_a_fatal_one(file: str) -> None:
    @atexit.register
    def look_at_the_uncaught_error() -> None:
        error = getattr(sys, "last_value", None)
        if error is not None and NO_DEVICE.search("".join(traceback.format_exception(error))):
            _tell(file)


def _tell_of_torchs(file: str) -> None:
    """Until CUDA has started, each use of a GPU goes through `_lazy_init`."""
    cuda = sys.modules.get("torch.cuda")
    if (start_cuda := getattr(cuda, "_lazy_init", None)) is None:
        return

    @functools.wraps(start_cuda)
    def lazy_init() -> None:
        try:
            start_cuda()
        except Exception:
            _tell(file)
            raise

    vars(cuda)["_lazy_init"] = lazy_init
