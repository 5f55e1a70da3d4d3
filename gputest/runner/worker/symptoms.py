"""How CUDA's libraries word the errors that are more than one test's own."""

import re
from collections.abc import Iterator

from gputest.debug import log_swallowed

_MAX_TEXT = 4000

#: After one of these, every later call in the process fails.
DEVICE_FAULT = re.compile(
    r"(cuda|cublas|cudnn|cufft|nccl|triton).{0,200}?("
    r"illegal.(memory.access|address|instruction)|misaligned.address"
    r"|unspecified launch failure|launch timed out|hardware.stack.error|invalid program counter"
    r"|uncorrectable (ECC|NVLink))"
    r"|an illegal (memory access|instruction) was encountered|device-side assert triggered"
    r"|CUDA_ERROR_(ASSERT|LAUNCH_FAILED|LAUNCH_TIMEOUT|INVALID_PC|INVALID_ADDRESS_SPACE"
    r"|ECC_UNCORRECTABLE)\b"
    r"|cudaError(IllegalAddress|IllegalInstruction|MisalignedAddress|Assert|LaunchFailure)\b",
    re.IGNORECASE | re.DOTALL,
)
OUT_OF_MEMORY = re.compile(
    r"(cuda|cupy|RESOURCE_EXHAUSTED).{0,200}?out.of.memory|cudaErrorMemoryAllocation"
    r"|^OutOfMemoryError|(CUBLAS|CUDNN|CUFFT|CUSOLVER|CUSPARSE)_(STATUS_)?ALLOC_FAILED",
    re.IGNORECASE | re.DOTALL,
)
GPU_UNAVAILABLE = re.compile(
    r"busy or unavailable|no CUDA-capable device|No CUDA GPUs are available"
    r"|CUDA (driver initialization failed|unknown error|error: (initialization|unknown) error)"
    r"|CUDA_ERROR_(NO_DEVICE|DEVICE_UNAVAILABLE|UNKNOWN)|cudaError(NoDevice|DevicesUnavailable)"
    r"|GPU is lost|fallen off the bus",
    re.IGNORECASE,
)


def shows(symptom: re.Pattern[str], error: BaseException) -> bool:
    """Whether the error has it, or one that led to it. An assertion may only be quoting it."""
    return any(
        symptom.search(f"{type(each).__name__}: {text_of(each)[:_MAX_TEXT]}")
        for each in chain_of(error)
        if isinstance(each, Exception) and not isinstance(each, AssertionError)
    )


def chain_of(error: BaseException) -> Iterator[BaseException]:
    seen = set()
    waiting: list[BaseException | None] = [error]
    while waiting:
        each = waiting.pop()
        if each is not None and id(each) not in seen:
            seen.add(id(each))
            yield each
            waiting += [each.__context__, each.__cause__]
            if isinstance(each, BaseExceptionGroup):
                waiting += each.exceptions


def text_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        log_swallowed()
        return ""
