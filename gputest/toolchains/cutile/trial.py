"""Compiles one small kernel for the architecture in `argv`, in a process that `doctor` starts."""

import io
import sys

import cuda.tile as ct
from cuda.tile import compilation


def _fill(out: ct.Array) -> None:
    ct.store(out, (0,), ct.full((16,), 1.0, ct.float32))


def compile_for(arch: str) -> None:
    vector = compilation.ArrayConstraint(
        ct.float32,
        1,
        index_dtype=ct.int32,
        stride_lower_bound_incl=0,
        alias_groups=(),
        may_alias_internally=False,
    )
    signature = compilation.KernelSignature(
        [vector], compilation.CallingConvention.cutile_python_v1()
    )
    compilation.export_kernel(
        ct.kernel(_fill), [signature], io.BytesIO(), gpu_code=arch, output_format="cubin"
    )


if __name__ == "__main__":
    try:
        compile_for(sys.argv[1])
    except Exception as error:
        sys.exit(" ".join(str(error).split())[:500] or repr(error))
