"""Finds the GPUs: through NVML, which creates no CUDA context, or else through the driver."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gputest.debug import swallow
from gputest.errors import UsageError
from gputest.hardware.architectures import Arch
from gputest.hardware.driver_survey import SurveyFailed, cuda_devices
from gputest.hardware.host import total_and_available_memory
from gputest.quantities import GIB

#: What a GPU that is only compiled for is said to have: an H100's.
PRETENDED_MEMORY = 80 * GIB
VISIBLE = "CUDA_VISIBLE_DEVICES"
#: NVML and the driver number these compute modes alike.
_PROHIBITED, _EXCLUSIVE_PROCESS = 2, 3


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
    #: Its name in `CUDA_VISIBLE_DEVICES`: the user's own, or else CUDA's index.
    selector: str = "0"
    #: Its workers see no other GPU.
    isolated: bool = False


@dataclass(frozen=True)
class Devices:
    #: Those that workers are placed on.
    gpus: tuple[Gpu, ...] = ()
    driver: str | None = None
    cuda: str | None = None
    #: Whether CUDA, left alone, might pick another device than a worker was given.
    need_pinning: bool = False
    why_none: str = ""
    #: Those that get no worker, but that tests may use.
    spare: tuple[Gpu, ...] = ()
    #: On a host with several models: the `CUDA_DEVICE_ORDER` that the indices hold for.
    order: str | None = None

    def variables_for(self, own: Sequence[Gpu]) -> dict[str, str]:
        """What makes a process see these GPUs first."""
        if not (self.need_pinning and own):
            return {}
        others = [gpu for gpu in (*self.gpus, *self.spare) if gpu not in own and not gpu.mig]
        seen = own if own[0].isolated else [*own, *others]
        # A conftest that changes the order would make an index name another GPU.
        is_reordered = self.order not in (None, _device_order())
        return {VISIBLE: ",".join(gpu.uuid if is_reordered else gpu.selector for gpu in seen)}


def _device_order() -> str:
    return os.environ.get("CUDA_DEVICE_ORDER", "FASTEST_FIRST")


class BrokenDriver(UsageError):
    def __init__(self, symptom: str) -> None:
        super().__init__(
            f"An NVIDIA driver is installed but does not work: {symptom}. Check it with "
            "nvidia-smi (after an upgrade, reboot), or set CUDA_VISIBLE_DEVICES= to use no GPU."
        )


def all_are_hidden() -> bool:
    """Whether the user has said to use no GPU."""
    return os.environ.get(VISIBLE, "unset").strip() in ("", "-1")


def detect_devices() -> Devices:
    """The GPUs that `CUDA_VISIBLE_DEVICES` leaves visible, in its order."""
    visible = os.environ.get(VISIBLE)
    if visible is not None and all_are_hidden():
        return Devices(why_none=f"{VISIBLE} is {visible.strip() or 'empty'}")
    entries = None if visible is None else [entry.strip() for entry in visible.split(",")]
    import pynvml

    try:
        pynvml.nvmlInit()
        return _Nvml(pynvml).survey(entries)
    except pynvml.NVMLError as error:
        if error.value != pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
            raise BrokenDriver(f"NVML says '{error}'") from None
    finally:
        with swallow(pynvml.NVMLError):
            pynvml.nvmlShutdown()
    return _without_nvml(entries)


def _without_nvml(entries: list[str] | None) -> Devices:
    """As on a Jetson, or in a container that was given only the `compute` capability."""
    try:
        found = cuda_devices(os.environ)
    except SurveyFailed as error:
        raise BrokenDriver(str(error)) from None
    if found is None:
        return Devices(why_none="no NVIDIA driver is installed")
    gpus = []
    for each, selector in zip(found, entries or map(str, range(len(found))), strict=False):
        # Only a context could tell how much is free.
        total, free = (each.memory, each.memory) if each.memory else total_and_available_memory()
        mig, one_process = selector.startswith("MIG-"), each.compute_mode == _EXCLUSIVE_PROCESS
        arch = Arch(each.capability)
        if each.compute_mode != _PROHIBITED:
            gpus.append(
                Gpu(each.name, each.uuid, arch, total, free, mig, one_process, selector, mig)
            )
    why_none = "" if gpus else _why_none(entries, forbidden=bool(found))
    return Devices(tuple(gpus), need_pinning=len(found) > 1, why_none=why_none)


def _why_none(entries: list[str] | None, forbidden: bool) -> str:
    if forbidden:
        return "this user may not use any GPU here"
    if entries is None:
        return "the driver sees no GPU"
    return f"{VISIBLE}={','.join(entries)} names no GPU of this machine"


class _Nvml:
    def __init__(self, nvml: Any) -> None:
        self._nvml = nvml
        self._count: int = nvml.nvmlDeviceGetCount()
        #: The UUIDs of those whose compute mode allows no context.
        self._prohibited: set[str] = set()
        self._order: str | None = None
        self._boards = self._in_cudas_order()

    def _in_cudas_order(self) -> list[int]:
        """NVML's indices. CUDA does not count a board that the user has no permission for."""
        nvml, boards, models = self._nvml, [], {}
        for index in range(self._count):
            try:
                board = nvml.nvmlDeviceGetHandleByIndex(index)
                models[index] = nvml.nvmlDeviceGetName(board), nvml.nvmlDeviceGetUUID(board)
            except nvml.NVMLError as error:  # Any other error comes again if the board is wanted.
                if error.value == nvml.NVML_ERROR_NO_PERMISSION:
                    continue
            boards.append(index)
        self._order = _device_order() if len({name for name, _ in models.values()}) > 1 else None
        if self._order in (None, "PCI_BUS_ID"):
            return boards
        # CUDA puts the fastest first, by a rule of its own.
        try:
            found = cuda_devices(
                {name: held for name, held in os.environ.items() if name != VISIBLE}
            )
        except SurveyFailed as error:
            raise BrokenDriver(str(error)) from None
        place = {each.uuid: at for at, each in enumerate(found or ())}
        rank = {index: place.get(uuid, len(place)) for index, (_, uuid) in models.items()}
        return sorted(boards, key=lambda index: rank.get(index, len(place)))

    def survey(self, entries: list[str] | None) -> Devices:
        gpus = self._all() if entries is None else self._listed(entries)
        usable = [gpu for gpu in gpus if gpu.uuid not in self._prohibited]
        forbidden = bool(gpus or (self._count and not self._boards))
        cuda = self._nvml.nvmlSystemGetCudaDriverVersion()
        return Devices(
            gpus=tuple(usable),
            driver=self._nvml.nvmlSystemGetDriverVersion(),
            cuda=f"{cuda // 1000}.{cuda % 1000 // 10}",
            need_pinning=len(self._boards) > 1 or any(gpu.mig for gpu in gpus),
            why_none="" if usable else _why_none(entries, forbidden),
            order=self._order,
        )

    def _all(self) -> list[Gpu]:
        gpus = [gpu for index in self._boards for gpu, _ in self._devices_on(index)]
        # Where there is a MIG instance, CUDA gives whole GPUs no index.
        has_mig = any(gpu.mig for gpu in gpus)
        return [
            replace(gpu, selector=gpu.uuid if has_mig else str(at)) for at, gpu in enumerate(gpus)
        ]

    def _listed(self, entries: list[str]) -> list[Gpu]:
        gpus: list[Gpu] = []
        # As in CUDA, the first entry that names no device ends the list.
        for entry in entries:
            gpu = self._named(entry)
            if gpu is None or any(gpu.uuid == seen.uuid for seen in gpus):
                break
            gpus.append(replace(gpu, selector=gpu.uuid if gpu.mig else entry))
        return gpus

    def _named(self, entry: str) -> Gpu | None:
        if entry.isdecimal():
            boards = self._boards[int(entry) :][:1]
            return next((gpu for index in boards for gpu, _ in self._devices_on(index)), None)
        if not entry.startswith(("GPU-", "MIG-")):
            return None
        matches: dict[str, Gpu] = {}
        for index in self._boards:
            # A lost GPU that the user did not ask for must not stop the run.
            with swallow(self._nvml.NVMLError):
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
            total, free = total_and_available_memory()
        else:
            total, free = memory.total, memory.free
        mode = None
        with swallow(nvml.NVMLError):  # MIG instances have no compute mode.
            mode = nvml.nvmlDeviceGetComputeMode(handle)
        name, uuid = nvml.nvmlDeviceGetName(handle), nvml.nvmlDeviceGetUUID(handle)
        if mode == _PROHIBITED:
            self._prohibited.add(uuid)
        return Gpu(name, uuid, arch, total, free, mig, mode == _EXCLUSIVE_PROCESS, isolated=mig)

    def _unless(self, tolerated: int, query: Any, *args: Any) -> Any:
        try:
            return query(*args)
        except self._nvml.NVMLError as error:
            if error.value != tolerated:
                raise
            return None
