"""Finds the GPUs through NVML, which creates no CUDA context."""

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from gputest.architectures import Arch
from gputest.errors import UsageError
from gputest.quantities import GIB

#: What a GPU that is only compiled for is said to have: an H100's.
PRETENDED_MEMORY = 80 * GIB


@dataclass(frozen=True)
class Gpu:
    """A whole GPU, or one MIG instance."""

    name: str
    uuid: str
    arch: Arch
    total_memory: int
    free_memory: int
    mig: bool = False
    #: Its compute mode lets only one process have a context.
    one_process: bool = False


@dataclass(frozen=True)
class Devices:
    gpus: tuple[Gpu, ...] = ()
    driver: str | None = None
    cuda: str | None = None
    #: Whether CUDA, left alone, might pick another device than a worker was given.
    need_pinning: bool = False
    why_none: str = ""


class BrokenDriver(UsageError):
    def __init__(self, error: Exception) -> None:
        super().__init__(
            f"An NVIDIA driver is installed but does not work: NVML says '{error}'. Check it with "
            "nvidia-smi (after an upgrade, reboot), or set CUDA_VISIBLE_DEVICES= to use no GPU."
        )


def all_are_hidden() -> bool:
    """Whether the user has said to use no GPU."""
    return os.environ.get("CUDA_VISIBLE_DEVICES", "unset").strip() in ("", "-1")


def detect_devices() -> Devices:
    """The GPUs that `CUDA_VISIBLE_DEVICES` leaves visible, in its order."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None and all_are_hidden():
        return Devices(why_none=f"CUDA_VISIBLE_DEVICES is {visible.strip() or 'empty'}")
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        if error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
            return Devices(why_none="no NVIDIA driver is installed")
        raise BrokenDriver(error) from None
    try:
        return _Nvml(pynvml).survey(visible)
    except pynvml.NVMLError as error:
        raise BrokenDriver(error) from None
    finally:
        with contextlib.suppress(pynvml.NVMLError):
            pynvml.nvmlShutdown()


def processes_on(uuid: str) -> list[int]:
    """Their ids as the driver sees them, which may be outside this container. Empty if unknown."""
    import pynvml

    pids: set[int] = set()
    with contextlib.suppress(pynvml.NVMLError), _opened(pynvml, uuid) as gpu:
        pids |= {each.pid for each in pynvml.nvmlDeviceGetComputeRunningProcesses(gpu)}
        pids |= {each.pid for each in pynvml.nvmlDeviceGetGraphicsRunningProcesses(gpu)}
    return sorted(pids)


def settings_of(gpu: Gpu) -> dict[str, str | None]:
    """What bears on its speed, in nvidia-smi's names and units. None where NVML does not say."""
    import pynvml

    def read(query: Callable[..., int], *args: int, show: Callable[[int], str]) -> str | None:
        with contextlib.suppress(pynvml.NVMLError), _opened(pynvml, gpu.uuid) as handle:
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


class _Nvml:
    def __init__(self, nvml: Any) -> None:
        self._nvml = nvml
        self._count: int = nvml.nvmlDeviceGetCount()

    def survey(self, visible: str | None) -> Devices:
        if visible is None:
            gpus = [gpu for index in range(self._count) for gpu, _ in self._devices_on(index)]
            why_none = "the driver sees no GPU"
        else:
            gpus = []
            # As in CUDA, the first entry that names no device ends the list.
            for entry in visible.split(","):
                gpu = self._named(entry.strip())
                if gpu is None or any(gpu.uuid == seen.uuid for seen in gpus):
                    break
                gpus.append(gpu)
            why_none = f"CUDA_VISIBLE_DEVICES={visible} names no GPU of this machine"
        cuda = self._nvml.nvmlSystemGetCudaDriverVersion()
        return Devices(
            gpus=tuple(gpus),
            driver=self._nvml.nvmlSystemGetDriverVersion(),
            cuda=f"{cuda // 1000}.{cuda % 1000 // 10}",
            need_pinning=self._count > 1 or any(gpu.mig for gpu in gpus),
            why_none="" if gpus else why_none,
        )

    def _named(self, entry: str) -> Gpu | None:
        if entry.isdecimal():
            found = self._devices_on(int(entry)) if int(entry) < self._count else iter(())
            return next((gpu for gpu, _ in found), None)
        if not entry.startswith(("GPU-", "MIG-")):
            return None
        matches: dict[str, Gpu] = {}
        for index in range(self._count):
            # A lost GPU that the user did not ask for must not stop the run.
            with contextlib.suppress(self._nvml.NVMLError):
                for gpu, names in self._devices_on(index):
                    for name in names:
                        if name.startswith(entry):
                            matches.setdefault(name, gpu)
        return next(iter(matches.values())) if len(matches) == 1 else None

    def _devices_on(self, index: int) -> Iterator[tuple[Gpu, list[str]]]:
        """The board, or its MIG instances, each with the ids that select it."""
        nvml = self._nvml
        board = nvml.nvmlDeviceGetHandleByIndex(index)
        board_uuid = nvml.nvmlDeviceGetUUID(board)
        major, minor = nvml.nvmlDeviceGetCudaComputeCapability(board)
        arch = Arch(10 * major + minor)
        mode = self._unless(nvml.NVML_ERROR_NOT_SUPPORTED, nvml.nvmlDeviceGetMigMode, board)
        if mode is None or mode[0] != nvml.NVML_DEVICE_MIG_ENABLE:
            yield self._describe(board, arch, mig=False), [board_uuid]
            return
        for slot in range(nvml.nvmlDeviceGetMaxMigDeviceCount(board)):
            instance = self._unless(
                nvml.NVML_ERROR_NOT_FOUND, nvml.nvmlDeviceGetMigDeviceHandleByIndex, board, slot
            )
            if instance is not None:
                gpu = self._describe(instance, arch, mig=True)
                gpu_instance = nvml.nvmlDeviceGetGpuInstanceId(instance)
                compute_instance = nvml.nvmlDeviceGetComputeInstanceId(instance)
                by_position = f"MIG-{board_uuid}/{gpu_instance}/{compute_instance}"
                yield gpu, [gpu.uuid, board_uuid, by_position]

    def _describe(self, handle: Any, arch: Arch, mig: bool) -> Gpu:
        nvml = self._nvml
        memory = self._unless(nvml.NVML_ERROR_NOT_SUPPORTED, nvml.nvmlDeviceGetMemoryInfo, handle)
        if memory is None:  # It shares the host's memory.
            total = free = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        else:
            total, free = memory.total, memory.free
        one_process = False
        with contextlib.suppress(nvml.NVMLError):  # MIG instances have no compute mode.
            mode = nvml.nvmlDeviceGetComputeMode(handle)
            one_process = mode == nvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS
        name, uuid = nvml.nvmlDeviceGetName(handle), nvml.nvmlDeviceGetUUID(handle)
        return Gpu(name, uuid, arch, total, free, mig, one_process)

    def _unless(self, tolerated: int, query: Any, *args: Any) -> Any:
        try:
            return query(*args)
        except self._nvml.NVMLError as error:
            if error.value != tolerated:
                raise
            return None
