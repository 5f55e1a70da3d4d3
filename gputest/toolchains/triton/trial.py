"""Compiles one kernel for the architecture that it is given. `doctor` runs it as a program."""

import os
import sys
import tempfile

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

from gputest.hardware.architectures import parse_arch


def clear(array: tl.tensor) -> None:
    tl.store(array + tl.arange(0, 32), 0.0)


if __name__ == "__main__":
    major, minor = parse_arch(sys.argv[1]).capability
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TRITON_CACHE_DIR"] = folder
        source = triton.compiler.ASTSource(triton.jit(clear), {"array": "*fp32"})
        triton.compile(source, GPUTarget("cuda", 10 * major + minor, 32))
