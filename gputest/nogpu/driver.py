"""A CUDA driver for cuTile that accepts launches, and leaves it to others to run them.

cuTile's own launcher then checks the arguments and derives each kernel's signature, so what is
compiled is exactly what a GPU would be given.
"""

import ctypes
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gputest.hardware.architectures import Arch
from gputest.nogpu.wording import NEEDS_A_DEVICE
from gputest.toolchains.protocol import BuiltKernel

_SUCCESS, _NOT_SUPPORTED = 0, 801
_DRIVER_VERSION = 99_000
_ATTRIBUTES = {5: 2**31 - 1, 6: 65_535, 7: 65_535}  # The largest grid.
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
_DO_NOTHING = frozenset(
    [
        "cuInit",
        "cuCtxPushCurrent",
        "cuCtxPopCurrent",
        "cuCtxSetCurrent",
        "cuCtxSynchronize",
        "cuLibraryUnload",
        "cuKernelSetAttribute",
        "cuMemFree",
        "cuMemFreeHost",
        "cuEventRecord",
        "cuEventQuery",
        "cuEventDestroy",
        "cuStreamDestroy",
        "cuStreamSynchronize",
        "cuStreamWaitEvent",
    ]
)

_Word = ctypes.c_size_t
_Function = ctypes.CFUNCTYPE(ctypes.c_int, _Word, _Word, _Word)
_GetProcAddress = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, _Word)


def _put_int(address: int, value: int) -> None:
    ctypes.c_int.from_address(address).value = value


def _put_word(address: int, value: int) -> None:
    _Word.from_address(address).value = value


def _as_int(word: int) -> int:
    return ctypes.c_int(word).value


class _LaunchConfig(ctypes.Structure):
    _fields_ = (
        *(("grid", ctypes.c_uint * 3), ("block", ctypes.c_uint * 3), ("memory", ctypes.c_uint)),
        *(("stream", _Word), ("attributes", _Word), ("attribute_count", ctypes.c_uint)),
    )


class Call(NamedTuple):
    """A launch, as the driver is given it. `parameters` can be read only until it returns."""

    #: None for a binary that the toolchain did not say it had built.
    kernel: BuiltKernel | None
    grid: tuple[int, int, int]
    #: The address of each parameter's address.
    parameters: int
    #: Such as that it may start before the previous kernel has ended.
    has_attributes: bool

    def read_parameters(self, sizes: Sequence[int]) -> list[bytes]:
        addresses = (_Word * len(sizes)).from_address(self.parameters) if sizes else ()
        return list(map(ctypes.string_at, addresses, sizes))


class StubDriver:
    """Has one device for each architecture. `current` is the one that launches go to."""

    def __init__(
        self,
        archs: Sequence[Arch],
        on_launch: Callable[[Call], None],
        on_refusal: Callable[[], None],
    ) -> None:
        self._archs = list(archs)
        self.current = self._archs[0]
        #: The one that the toolchain is about to load.
        self.built: BuiltKernel | None = None
        #: By address: the memory in which the toolchain passes lists of arrays.
        self.buffers: dict[int, int] = {}
        self._kernels: list[BuiltKernel | None] = [None]
        #: A plain launch does not mind what the answers to its questions are.
        self.is_launching = False
        self._on_launch = on_launch
        #: Told of each call of a function that only a real driver has.
        self._on_refusal = on_refusal
        self._alive: list[object] = []
        self._error_text = ctypes.create_string_buffer(NEEDS_A_DEVICE.encode())
        self._get_proc_address = _GetProcAddress(self._look_up)
        self._actions: dict[str, Callable[[int, int, int], None]] = {
            "cuDriverGetVersion": lambda out, *_: _put_int(out, _DRIVER_VERSION),
            "cuGetErrorString": lambda _, out, __: _put_word(
                out, ctypes.addressof(self._error_text)
            ),
            "cuDeviceGetCount": lambda out, *_: _put_int(out, len(self._archs)),
            "cuDeviceGet": lambda out, ordinal, _: _put_int(out, _as_int(ordinal)),
            "cuDeviceGetAttribute": self._get_attribute,
            "cuCtxGetDevice": lambda out, *_: _put_int(out, self.ordinal),
            "cuCtxGetCurrent": lambda out, *_: _put_word(out, self.ordinal + 1),
            "cuCtxGetId": lambda context, out, _: _put_word(out, context),
            "cuDevicePrimaryCtxRetain": lambda out, *_: _put_word(out, self.ordinal + 1),
            "cuStreamCreate": lambda out, *_: _put_word(out, 0),
            "cuStreamGetCtx": lambda _, out, __: _put_word(out, self.ordinal + 1),
            "cuStreamGetId": lambda _, out, __: _put_word(out, 0),
            "cuStreamIsCapturing": lambda _, out, __: _put_int(out, 0),
            "cuEventCreate": lambda out, *_: _put_word(out, 1),
            "cuLibraryLoadData": self._load,
            "cuLibraryGetKernel": lambda out, library, _: _put_word(out, library),
            "cuKernelGetAttribute": lambda out, *_: _put_int(out, 0),
            "cuMemAlloc": self._allocate,
            "cuMemAllocHost": self._allocate,
            "cuMemcpyHtoDAsync": self._copy,
            "cuLaunchKernel": lambda *_: on_launch(Call(None, (1, 1, 1), 0, False)),
            "cuLaunchKernelEx": self._launch,
        }

    @property
    def ordinal(self) -> int:
        return self._archs.index(self.current)

    @property
    def entry_point(self) -> int:
        """The address of a pointer to `cuGetProcAddress`."""
        return ctypes.addressof(self._get_proc_address)

    def _look_up(self, name: bytes, out: int) -> int:
        action = self._actions.get(name.decode())

        def call(first: int, second: int, third: int) -> int:
            if action is None:
                self._on_refusal()
                return _NOT_SUPPORTED
            action(first, second, third)
            return _SUCCESS

        # cuTile unloads kernels while Python shuts down, when no callback can run. sched_yield is
        # a C function that ignores its arguments and returns 0.
        function = (
            ctypes.CDLL(None).sched_yield if name.decode() in _DO_NOTHING else _Function(call)
        )
        self._alive.append(function)
        _put_word(out, ctypes.cast(function, ctypes.c_void_p).value or 0)
        return _SUCCESS

    def _get_attribute(self, out: int, attribute: int, device: int) -> None:
        major, minor = self._archs[_as_int(device) % len(self._archs)].capability
        known = {**_ATTRIBUTES, _CAPABILITY_MAJOR: major, _CAPABILITY_MINOR: minor}
        if _as_int(attribute) not in known and not self.is_launching:
            self._on_refusal()  # The answer is made up.
        _put_int(out, known.get(_as_int(attribute), 0))

    def _allocate(self, out: int, size: int, _: int) -> None:
        memory = ctypes.create_string_buffer(size)
        self._alive.append(memory)
        self.buffers[ctypes.addressof(memory)] = size
        _put_word(out, ctypes.addressof(memory))

    def _copy(self, target: int, source: int, size: int) -> None:
        ctypes.memmove(target, source, size)

    def _load(self, out: int, image: int, _: int) -> None:
        built, self.built = self.built, None
        is_it = built is not None and ctypes.string_at(image, len(built.image)) == built.image
        self._kernels.append(built if is_it else None)
        _put_word(out, len(self._kernels) - 1)

    def _launch(self, config: int, kernel: int, parameters: int) -> None:
        given = _LaunchConfig.from_address(config)
        x, y, z = given.grid
        self._on_launch(
            Call(self._kernels[kernel], (x, y, z), parameters, given.attribute_count > 0)
        )
