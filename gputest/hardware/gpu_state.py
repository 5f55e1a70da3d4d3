"""What bears on a benchmark's figures: a GPU's other processes, and its settings."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from gputest.debug import swallow
from gputest.hardware.devices import Gpu


def processes_on(uuid: str) -> list[int]:
    """Their ids as the driver sees them, which may be outside this container. Empty if unknown."""
    import pynvml

    pids: set[int] = set()
    with swallow(pynvml.NVMLError), _opened(pynvml, uuid) as gpu:
        pids |= {each.pid for each in pynvml.nvmlDeviceGetComputeRunningProcesses(gpu)}
        pids |= {each.pid for each in pynvml.nvmlDeviceGetGraphicsRunningProcesses(gpu)}
    return sorted(pids)


def settings_of(gpu: Gpu) -> dict[str, str | None]:
    """What bears on its speed, in nvidia-smi's names and units. None where NVML does not say."""
    import pynvml

    def read(query: Callable[..., int], *args: int, show: Callable[[int], str]) -> str | None:
        with swallow(pynvml.NVMLError), _opened(pynvml, gpu.uuid) as handle:
            if gpu.mig:  # These are its board's.
                handle = pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(handle)
            return show(query(handle, *args))
        return None

    top_clock, megahertz = pynvml.nvmlDeviceGetMaxClockInfo, "{} MHz".format
    return {
        "name": gpu.name,
        "compute_cap": "{}.{}".format(*gpu.arch.capability),
        "driver_version": read(lambda _: pynvml.nvmlSystemGetDriverVersion(), show=str),
        "memory.total": f"{gpu.total_memory >> 20} MiB",
        "clocks.max.sm": read(top_clock, pynvml.NVML_CLOCK_SM, show=megahertz),
        "clocks.max.mem": read(top_clock, pynvml.NVML_CLOCK_MEM, show=megahertz),
        "persistence_mode": read(
            pynvml.nvmlDeviceGetPersistenceMode, show=lambda on: "Enabled" if on else "Disabled"
        ),
        "power.limit": read(
            pynvml.nvmlDeviceGetPowerManagementLimit, show=lambda limit: f"{limit / 1000:.2f} W"
        ),
    }


@contextlib.contextmanager
def _opened(nvml: Any, uuid: str) -> Iterator[Any]:
    nvml.nvmlInit()
    try:
        yield nvml.nvmlDeviceGetHandleByUUID(uuid)
    finally:
        nvml.nvmlShutdown()
