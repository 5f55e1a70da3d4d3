"""Asks the CUDA driver how this process's contexts are, whichever library made them."""

import contextlib
import ctypes
import fcntl
import os
import sys
import threading
from collections.abc import Iterator

# By name, out of reach of a test that patches these modules.
from ctypes import CDLL
from time import monotonic

UNUSABLE_ADVICE = "Check it with nvidia-smi; it may need a reset."

_LIBRARY = "libcuda.so.1"
_OUT_OF_MEMORY, _NOT_INITIALIZED = 2, 3
#: A stream that is being captured refuses to synchronise, and comes to no harm.
_CAPTURE_ERRORS = range(900, 909)


def _loaded_driver() -> CDLL | None:
    try:
        return CDLL(_LIBRARY, mode=os.RTLD_NOLOAD)
    except OSError:
        return None


def is_initialised() -> bool:
    """Whether `cuInit` has run, after which a forked process cannot use CUDA."""
    driver = _loaded_driver()
    count = ctypes.c_int()
    return driver is not None and driver.cuDeviceGetCount(ctypes.byref(count)) != _NOT_INITIALIZED


class Contexts:
    """Checking never loads the driver, initialises it or creates a context."""

    def __init__(self, gpu_expected: bool) -> None:
        # Looking for the driver costs as much as an empty test. No context is made this fast.
        self._interval = 0.0 if gpu_expected else 0.02
        self._next_look = 0.0
        self._driver: CDLL | None = None
        self._maker: threading.Thread | None = None
        self._is_in_the_driver = False
        self.found_one = False

    def make_one_meanwhile(self, lock_file: str | None) -> None:
        """Workers that name the same file take turns."""
        self._maker = threading.Thread(target=self._make_one, args=[lock_file], daemon=True)
        self._maker.start()

    def _make_one(self, lock_file: str | None) -> None:
        with contextlib.ExitStack() as turn:
            if lock_file is not None:
                with contextlib.suppress(OSError):
                    fcntl.lockf(turn.enter_context(open(lock_file, "ab")), fcntl.LOCK_EX)
            self._is_in_the_driver = True
            make_a_context(try_it=False)
            self._is_in_the_driver = False

    def wait_until_made(self) -> None:
        if self._maker is not None:
            self._maker.join()

    def wait_for_the_gpu(self) -> str | None:
        """Waits for all work, and returns the error of a context that has faulted."""
        if self._is_in_the_driver and not self.found_one:
            return None  # Nothing can have run yet, and the driver would keep us waiting.
        if self._driver is None and monotonic() >= self._next_look:
            self._driver, self._next_look = _loaded_driver(), monotonic() + self._interval
        if (driver := self._driver) is None:
            return None
        for status in _synchronise_each(driver):
            self.found_one = True
            if status and status not in _CAPTURE_ERRORS:
                return _error_text(driver, status)
        return None


def _synchronise_each(driver: CDLL) -> Iterator[int]:
    count, current = ctypes.c_int(), ctypes.c_void_p()
    if driver.cuDeviceGetCount(ctypes.byref(count)):
        return
    if not driver.cuCtxGetCurrent(ctypes.byref(current)) and current.value:
        yield driver.cuCtxSynchronize()
    # A primary context may be current only in another thread, or on another device.
    for device in range(count.value):
        flags, active, context = ctypes.c_uint(), ctypes.c_int(), ctypes.c_void_p()
        driver.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(active))
        if not active.value:
            continue
        status = driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
        if not status:
            if context.value != current.value and not driver.cuCtxPushCurrent_v2(context):
                status = driver.cuCtxSynchronize()
                driver.cuCtxPopCurrent_v2(ctypes.byref(context))
            driver.cuDevicePrimaryCtxRelease_v2(device)
        yield status


def _error_text(driver: CDLL, status: int) -> str:
    name, text = ctypes.c_char_p(), ctypes.c_char_p()
    driver.cuGetErrorName(status, ctypes.byref(name))
    driver.cuGetErrorString(status, ctypes.byref(text))
    return (
        f"{(text.value or b'unknown error').decode()} ({(name.value or b'%d' % status).decode()})"
    )


def make_a_context(try_it: bool = True) -> str | None:
    """The primary one, which every library then shares. Returns the error, if there is one."""
    try:
        driver = CDLL(_LIBRARY)
    except OSError:
        return None  # With no library to ask, there is no sign of harm.
    context = ctypes.c_void_p()
    status = driver.cuInit(0) or driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    if try_it and not status:
        status = driver.cuCtxPushCurrent_v2(context) or driver.cuCtxSynchronize()
    return _error_text(driver, status) if status not in (0, _OUT_OF_MEMORY) else None


def why_gpu_is_unusable(selector: str | None = None, limit: float = 60.0) -> str | None:
    """Makes a context in a throwaway process, and returns the error if that fails."""
    import subprocess

    command = [sys.executable, "-I", "-S", __file__]
    environment = os.environ | ({"CUDA_VISIBLE_DEVICES": selector} if selector else {})
    try:
        answer = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=limit
        )
    except subprocess.TimeoutExpired:
        return f"creating a CUDA context took more than {limit:.0f} s"
    if answer.returncode:
        return answer.stderr.strip() or "creating a CUDA context crashed"
    return None


if __name__ == "__main__":
    sys.exit(make_a_context())
