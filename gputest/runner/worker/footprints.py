"""What each test takes and leaves: its peaks of memory, and threads that Python will wait for."""

import os
import re
import sys
import threading
import weakref
from os import pread, write  # By name, out of reach of a test that patches `os`.

from gputest.debug import log_swallowed, swallow

_PEAK = re.compile(rb"VmHWM:\s*(\d+) kB")
_RESET_THE_PEAK = b"5"


class PeakMemory:
    def __init__(self) -> None:
        self._files: tuple[int, int] | None = None
        with swallow(OSError):
            self._files = (
                os.open("/proc/self/clear_refs", os.O_WRONLY),
                os.open("/proc/self/status", os.O_RDONLY),
            )
        self._identity = self._files and os.fstat(self._files[0])

    def take(self) -> tuple[int | None, int | None]:
        """On the GPU and on the host, since the last call."""
        return _peak_of_torch(), self._on_the_host()

    def _on_the_host(self) -> int | None:
        try:
            # A test may have closed the file, and opened another under its number.
            if not (
                self._files
                and self._identity
                and os.path.samestat(os.fstat(self._files[0]), self._identity)
            ):
                return None
            found = _PEAK.search(pread(self._files[1], 2048, 0))
            write(self._files[0], _RESET_THE_PEAK)
        except Exception:
            log_swallowed()
            self._files = None
            return None
        return int(found[1]) << 10 if found else None


def _peak_of_torch() -> int | None:
    """On its fullest device."""
    if (torch := sys.modules.get("torch")) is None:
        return None
    with swallow(Exception):  # A test may have replaced or broken it.
        peaks = []
        for device in range(
            len(torch.cuda.default_generators) if torch.cuda.is_initialized() else 0
        ):
            if peak := torch.cuda.memory_stats_as_nested_dict(device)["allocated_bytes"]["all"][
                "peak"
            ]:
                peaks.append(int(peak))
                torch.cuda.reset_peak_memory_stats(device)
        return max(peaks, default=None)
    return None


class Threads:
    def __init__(self) -> None:
        self._starters: weakref.WeakKeyDictionary[threading.Thread, str] = (
            weakref.WeakKeyDictionary()
        )

    def blame_new_ones_on(self, starter: str) -> None:
        for thread in threading.enumerate():
            if not thread.daemon and thread is not threading.main_thread():
                self._starters.setdefault(thread, starter)

    def still_running(self) -> tuple[tuple[str, str], ...]:
        """An executor's come last, since an idle one ends by itself."""
        self.blame_new_ones_on("a hook or a fixture's teardown")
        alive = [
            (each.name, starter) for each, starter in self._starters.items() if each.is_alive()
        ]
        return tuple(sorted(alive, key=lambda each: each[0].startswith("ThreadPoolExecutor")))
