"""Knows a refused request for a GPU, even where its error never reaches the test."""

import atexit
import dis
import os
import re
import subprocess
import sys
import traceback

from gputest.children.invitations import Invitations
from gputest.debug import log_swallowed, swallow
from gputest.nogpu.sources import entries_of
from gputest.nogpu.wording import NEEDS_A_DEVICE
from gputest.private import torch_names
from gputest.toolchains.registry import TOOLCHAINS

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
            r"libcuda\.so[.\d]*'?(: cannot open shared| cannot (be )?found| (was )?not found)",
            r"(failed to|(could|can) ?not|unable to) (load|dlopen|open|find) \S*libcuda\.so",
            r"Unknown backend:? '?(gpu|cuda)",
            r"rule for primitive '\w+' not found for platform cpu",
            r"Only interpret mode is supported on CPU",
            r"(Cannot access|no available) accelerator",
            r"deserialize object on a CUDA device",
            r"module 'torch._C' has no attribute '_cuda_",
        ]
    ),
    re.IGNORECASE,
)


#: No library says it with one of these, so the words can only be quoted.
_NEVER_REFUSALS = (LookupError, ArithmeticError, NameError, SyntaxError, TypeError)


def _says_no_device(error: BaseException) -> bool:
    try:
        return bool(NO_DEVICE.search(str(error)))
    except Exception:  # An error with a broken `__str__` is the test's own.
        log_swallowed()
        return False


def refusal_behind(error: BaseException) -> BaseException | None:
    """The error that says only that no GPU is there, if this is it or passes it on."""
    seen: list[BaseException] = []
    each: BaseException | None = error
    while each is not None and not any(each is other for other in seen):
        seen.append(each)
        if isinstance(each, BaseExceptionGroup):
            refusals = [refusal_behind(member) for member in each.exceptions]
            return refusals[0] if all(refusals) else None
        if _is_refusal(each):
            return each
        each = each.__cause__ or (each.__context__ if _passes_on_its_context(each) else None)
    return None


def _is_refusal(error: BaseException) -> bool:
    if not isinstance(error, Exception) or isinstance(error, _NEVER_REFUSALS):
        return False
    if not _says_no_device(error):
        return False
    is_the_librarys = str(error).startswith(("Torch not compiled", "libcuda.so cannot found"))
    return is_the_librarys or not isinstance(error, AssertionError)


def _passes_on_its_context(error: BaseException) -> bool:
    """Not so an error of the work that a handler does instead, such as a CPU path."""
    if _says_no_device(error) or not isinstance(error, Exception):
        return True
    caught = error.__context__ and error.__context__.__traceback__
    entries = list(entries_of(error))
    if not (caught and entries) or isinstance(error, AssertionError):
        return False
    frame, offset = entries[-1].tb_frame, entries[-1].tb_lasti
    return frame is caught.tb_frame and dis.opname[frame.f_code.co_code[offset]] == "RAISE_VARARGS"


def child_said_no_device(error: BaseException, captured: str) -> bool:
    """Whether a process that the test ran has failed with those words. It has no stand-ins."""
    values: list[object] = [error]
    for frame, _ in traceback.walk_tb(error.__traceback__):
        values += frame.f_locals.values()
    kinds = (subprocess.CompletedProcess, subprocess.CalledProcessError)
    failed = [each for each in values if isinstance(each, kinds) and each.returncode]
    return any(NO_DEVICE.search(f"{each.stderr or captured}{each.stdout}") for each in failed)


class ChildRefusals:
    """A child adds a byte to a file for each."""

    def __init__(self, invitations: Invitations, scratch: str) -> None:
        self._file = os.path.join(scratch, f"refusals-{os.getpid()}")
        invitations.call_on_import("torch", _tell_of_torchs, file=self._file)
        for library in ("torch", *(each.library for each in TOOLCHAINS)):
            invitations.call_on_import(library, _tell_of_a_fatal_one, file=self._file)

    def count(self) -> int:
        try:
            return os.path.getsize(self._file)
        except OSError:
            log_swallowed()
            return 0


def _tell(file: str) -> None:
    with swallow(OSError), open(file, "ab") as refusals:
        refusals.write(b".")


def _tell_of_a_fatal_one(file: str) -> None:
    @atexit.register
    def look_at_the_uncaught_error() -> None:
        error = getattr(sys, "last_value", None)
        if error is not None and refusal_behind(error):
            _tell(file)


def _tell_of_torchs(file: str) -> None:
    torch_names.when_cuda_fails_to_start(lambda: _tell(file))
