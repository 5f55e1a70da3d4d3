"""Gives a cuTile kernel to the interpreter in this process, with no stand-in for a GPU."""

import io
import linecache
import os
import struct
import zlib

import cuda.tile as ct
import torch
from cuda.tile.compilation import export_kernel

from gputest.interpreter.budget import Budget
from gputest.interpreter.tileir.launch import Kernel
from gputest.nogpu import allocations
from gputest.nogpu.torch_math import ROUTINES
from gputest.testing.signatures import signature_for

LIBRARY = os.path.join(os.path.dirname(ct.__file__), "")


def exported(kernel, args, arch="sm_90", form="tileir_bytecode"):
    output = io.BytesIO()
    signatures = [signature_for(kernel, args)]
    export_kernel(kernel, signatures, output, gpu_code=arch, output_format=form)
    return output.getvalue()


def interpret(kernel, grid, *args, arch="sm_90", budget=None):
    """The arguments are tensors on the host, and integers that are not constants."""
    parameters = []
    for each in args:
        if torch.is_tensor(each):
            parameters.append(struct.pack("q", each.data_ptr()))
        numbers = (*each.shape, *each.stride()) if torch.is_tensor(each) else (each,)
        parameters += [struct.pack("i", number) for number in numbers]
    arrays = [allocations.array_of(each) for each in args if torch.is_tensor(each)]
    decoded = Kernel(exported(kernel, args, arch), LIBRARY)
    return decoded.launch((*grid, 1, 1)[:3], parameters, arrays, budget or Budget(), ROUTINES)


def unwritten(*shape, dtype=torch.float32):
    """What `torch.empty` gives a test."""
    tensor = torch.zeros(shape, dtype=dtype)
    allocations.mark_unwritten(tensor)
    return tensor


def kernel_from(parameters, lines):
    body = "".join(f"    {line}\n" for line in lines)
    source = f"@ct.kernel\ndef generated({', '.join(parameters)}):\n{body}"
    name = f"generated_{zlib.crc32(source.encode()):x}.py"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    names = {"ct": ct, "RM": ct.RoundingMode, "PM": ct.PaddingMode, "__name__": "generated"}
    exec(compile(source, name, "exec"), names)
    return names["generated"]
