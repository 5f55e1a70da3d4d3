"""Fixtures that a suite opts into, by importing them in its conftest.py.

    from gputest.testing.fixtures import cupy, float_dtype  # noqa: F401

gputest registers none of them itself, so they never shadow a suite's own.
"""

import functools
import importlib
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import pytest
import torch

from gputest.nogpu.dry_run import DryRun
from gputest.nogpu.refusals import NO_DEVICE
from gputest.testing.dtypes import bool_dtypes, float_dtypes, int_dtypes, uint_dtypes
from gputest.testing.ids import dtype_id
from gputest.testing.sharing import build_once_in, reserved_port

__all__ = [
    "backend",
    "benchmark",
    "bool_dtype",
    "build_once",
    "cupy",
    "float_dtype",
    "free_port",
    "int_dtype",
    "numba_cuda",
    "uint_dtype",
]

_NUMBA_PROBE = "import numpy; from numba import cuda; cuda.to_device(numpy.ones(1)).copy_to_host()"
_PROBE_SECONDS = 120


@pytest.fixture(params=float_dtypes, ids=dtype_id)
def float_dtype(request: pytest.FixtureRequest) -> torch.dtype:
    """Each of f16, bf16, f32 and f64."""
    return cast(torch.dtype, request.param)


@pytest.fixture(params=int_dtypes, ids=dtype_id)
def int_dtype(request: pytest.FixtureRequest) -> torch.dtype:
    """Each of i8, i16, i32 and i64."""
    return cast(torch.dtype, request.param)


@pytest.fixture(params=uint_dtypes, ids=dtype_id)
def uint_dtype(request: pytest.FixtureRequest) -> torch.dtype:
    """Each of u8, u16, u32 and u64."""
    return cast(torch.dtype, request.param)


@pytest.fixture(params=bool_dtypes, ids=dtype_id)
def bool_dtype(request: pytest.FixtureRequest) -> torch.dtype:
    """The one boolean dtype."""
    return cast(torch.dtype, request.param)


@pytest.fixture
def free_port() -> Iterator[int]:
    """For `MASTER_PORT`. No other worker gets it while this test runs."""
    with reserved_port() as port:
        yield port


@pytest.fixture(scope="session")
def build_once(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Callable[[str, Callable[[Path], object]], Path]:
    """`build_once(name, build)` gives a folder that `build(folder)` has filled, once in a run."""
    own = tmp_path_factory.getbasetemp()
    is_worker = hasattr(request.config, "workerinput")
    return functools.partial(build_once_in, own.parent if is_worker else own)


@pytest.fixture(scope="session")
def cupy() -> ModuleType:
    """The module `cupy`. The test is skipped when it is not installed."""
    return cast(ModuleType, pytest.importorskip("cupy", reason="needs cupy; it is not installed"))


@pytest.fixture(scope="session")
def numba_cuda() -> ModuleType:
    """The module `numba.cuda`. The test xfails when that is missing or cannot reach the GPU."""
    if problem := _numba_problem():
        if DryRun.installed and NO_DEVICE.search(problem):
            pytest.skip(f"needs a GPU ({problem})")
        pytest.xfail(f"numba.cuda does not work here: {problem}")
    return importlib.import_module("numba.cuda")


@pytest.fixture
def backend(request: pytest.FixtureRequest) -> Callable[..., Any]:
    """For `bench_NAME`: each of `cutile_NAME`, `torch_NAME` and their peers in its module."""
    function = request.function.__name__
    if not function.startswith("bench_"):
        pytest.fail(f"`backend` is for functions named bench_NAME. Rename {function}.", False)
    name = function.removeprefix("bench_")
    chosen = getattr(request, "param", None)  # gputest's plugin gives each that it finds.
    found = getattr(request.module, f"{chosen}_{name}", None)
    if not callable(found):
        wanted = f"{chosen}_{name}" if chosen else f"cutile_{name} or torch_{name}"
        pytest.fail(f"{function} has no backend. Define {wanted} in its module.", False)
    if DryRun.installed and chosen != "cutile":
        pytest.skip("needs a GPU (only the cutile backend can be compiled)")
    return cast(Callable[..., Any], found)


@pytest.fixture
def benchmark(request: pytest.FixtureRequest) -> Any:
    """pytest-benchmark's fixture, timing the GPU: by CUDA events, warmed up, with a cold L2."""
    if not request.config.pluginmanager.has_plugin("pytest-benchmark"):
        pytest.fail("`benchmark` needs its plugin: pip install pytest-benchmark", False)
    from gputest.testing.gpu_benchmark import GpuBenchmark

    return GpuBenchmark.adopt(request.getfixturevalue("benchmark"))


@functools.cache
def _numba_problem() -> str | None:
    # In a process of its own, because a Numba that does not match the driver can crash.
    command = [sys.executable, "-c", _NUMBA_PROBE]
    try:
        probe = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_PROBE_SECONDS
        )
    except subprocess.TimeoutExpired:
        return f"no answer in {_PROBE_SECONDS} s"
    if probe.returncode < 0:
        return f"killed by signal {-probe.returncode}"
    if probe.returncode:
        return probe.stderr.strip().rpartition("\n")[2] or f"exit code {probe.returncode}"
    return None
