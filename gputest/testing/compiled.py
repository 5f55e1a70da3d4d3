"""A kernel's Tile IR and machine code, for any architecture and with no GPU."""

import contextlib
import io
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pytest

from gputest.errors import UsageError
from gputest.hardware.architectures import parse_arch
from gputest.toolchains.cutile.compiler import NO_COMPILER, find_compiler


def tile_ir(kernel: Any, args: Sequence[object], *, arch: str = "sm_90") -> str:
    """The text of the Tile IR that launching `kernel` with `args` would compile.

    Tensors in `args` may be on any device, "meta" included: only their layout is read. The entry
    has the name of the kernel's function. A kernel that cuTile refuses raises as in a launch.
    Mark the test `use_mlir`; without a disassembler it is skipped.
    """
    __tracebackhide__ = True
    bytecode = _export(kernel, args, arch, "tileir_bytecode")
    compiler = find_compiler()
    if compiler is None:
        raise UsageError(NO_COMPILER)
    if compiler.disassembler is None:
        pytest.skip(f"needs tileirdisasm, which comes with tileiras 13.4; found {compiler.version}")
    with tempfile.NamedTemporaryFile(suffix=".tileirbc") as file:
        file.write(bytecode)
        file.flush()
        answer = subprocess.run([compiler.disassembler, file.name], capture_output=True, text=True)
    if answer.returncode:
        raise RuntimeError(f"tileirdisasm failed:\n{answer.stderr}")
    return answer.stdout


def machine_code(kernel: Any, args: Sequence[object], *, arch: str = "sm_90") -> bytes:
    """The cubin for that architecture. Arguments are as for `tile_ir`."""
    __tracebackhide__ = True
    return _export(kernel, args, arch, "cubin")


@dataclass(frozen=True)
class Launch:
    """A call of `ct.launch` that `captured_launches` held back."""

    grid: tuple[int, ...]
    kernel: Any
    args: tuple[Any, ...]

    def tile_ir(self, arch: str = "sm_90") -> str:
        return tile_ir(self.kernel, self.args, arch=arch)

    def machine_code(self, arch: str = "sm_90") -> bytes:
        return machine_code(self.kernel, self.args, arch=arch)


@contextlib.contextmanager
def captured_launches() -> Iterator[list[Launch]]:
    """Collects the calls of `ct.launch` in the block, and neither compiles nor runs them.

    So a test can see what a wrapper would launch, and really pass or fail with no GPU.
    """
    import cuda.tile as ct

    launches: list[Launch] = []

    def hold_back(stream: Any, grid: Any, kernel: Any, args: Any, /, **options: Any) -> None:
        launches.append(Launch(tuple(grid), kernel, tuple(args)))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ct, "launch", hold_back)
        yield launches


def _export(kernel: Any, args: Sequence[object], arch: str, output_format: str) -> bytes:
    __tracebackhide__ = True
    # Imported late, so that a suite without cuTile can use the other helpers.
    from cuda.tile.compilation import export_kernel

    from gputest.testing.signatures import signature_for

    output = io.BytesIO()
    export_kernel(
        kernel,
        [signature_for(kernel, args)],
        output,
        gpu_code=str(parse_arch(arch)),
        output_format=output_format,
    )
    return output.getvalue()
