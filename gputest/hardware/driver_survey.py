"""Asks the CUDA driver which devices it has, and in which order.

That initialises CUDA, after which a process cannot fork. So this file is also a script.
"""

import ctypes
import json
import subprocess
import sys
import uuid
from collections.abc import Mapping
from dataclasses import asdict, dataclass

_LIBRARY = "libcuda.so.1"
_STUB_LIBRARY, _NO_DEVICE, _INVALID_DEVICE = 34, 100, 101
_INTEGRATED, _COMPUTE_MODE, _MAJOR, _MINOR = 18, 20, 75, 76
_LIMIT = 120


@dataclass(frozen=True)
class CudaDevice:
    name: str
    uuid: str
    capability: int
    #: None when it shares the host's.
    memory: int | None
    compute_mode: int


class SurveyFailed(Exception):
    pass


def cuda_devices(environment: Mapping[str, str]) -> list[CudaDevice] | None:
    """As a process with these variables sees them. None if there is no driver."""
    command = [sys.executable, "-I", "-S", __file__]
    try:
        answer = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=_LIMIT
        )
    except subprocess.TimeoutExpired:
        raise SurveyFailed(f"CUDA does not start within {_LIMIT} s") from None
    if answer.returncode:
        last_line = answer.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise SurveyFailed(last_line or "starting CUDA crashed")
    found = json.loads(answer.stdout)
    return None if found is None else [CudaDevice(**each) for each in found]


def _survey() -> list[CudaDevice] | None:
    try:
        driver = ctypes.CDLL(_LIBRARY)
    except OSError:
        return None
    count = ctypes.c_int()
    status = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    if status == _STUB_LIBRARY:  # The toolkit's, for linking against.
        return None
    if status not in (0, _NO_DEVICE, _INVALID_DEVICE):
        sys.exit(f"cuInit fails with error {status}")
    return [_describe(driver, device) for device in range(count.value)]


def _describe(driver: ctypes.CDLL, device: int) -> CudaDevice:
    def ask(query: str, *args: object) -> None:
        if function := getattr(driver, query, None):  # One that cannot describe it still has it.
            function(*args, device)

    def attribute(number: int) -> int:
        value = ctypes.c_int()
        ask("cuDeviceGetAttribute", ctypes.byref(value), number)
        return value.value

    name, raw_uuid = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    memory = ctypes.c_size_t()
    ask("cuDeviceGetName", name, len(name))
    ask("cuDeviceGetUuid_v2", raw_uuid)
    ask("cuDeviceTotalMem_v2", ctypes.byref(memory))
    return CudaDevice(
        name=name.value.decode(errors="replace") or "NVIDIA GPU",
        uuid=f"GPU-{uuid.UUID(bytes=raw_uuid.raw)}",
        capability=10 * attribute(_MAJOR) + attribute(_MINOR),
        memory=None if attribute(_INTEGRATED) else memory.value,
        compute_mode=attribute(_COMPUTE_MODE),
    )


if __name__ == "__main__":
    json.dump(_survey(), sys.stdout, default=asdict)
