"""What a record says of the code and the machine. Records get uploaded, so never a secret."""

import hashlib
import importlib.metadata
import platform
from collections.abc import Mapping
from pathlib import Path

import gputest
from gputest.debug import log_swallowed, swallow
from gputest.git import git_says

THREADS = "OMP_NUM_THREADS"
VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"
#: They can change an outcome, and mean the same on every machine.
CARRIED_VARIABLES = (
    "CUBLAS_WORKSPACE_CONFIG",
    "CUDA_DEVICE_ORDER",
    "CUDA_LAUNCH_BLOCKING",
    "CUDA_TILE_COMPILER_TIMEOUT_SEC",
    "MKL_NUM_THREADS",
    "NVIDIA_TF32_OVERRIDE",
    THREADS,
    "OPENBLAS_NUM_THREADS",
    "PYTHONHASHSEED",
    "PYTORCH_ALLOC_CONF",
    "PYTORCH_CUDA_ALLOC_CONF",
    "TRITON_INTERPRET",
    "XLA_PYTHON_CLIENT_PREALLOCATE",
)
RECORDED_VARIABLES = (*CARRIED_VARIABLES, VISIBLE_GPUS)
_LIBRARIES = (
    "pytest", "pytest-xdist", "torch", "cuda-tile", "numpy", "triton", "jax",
    "cupy-cuda13x", "cupy-cuda12x",
)  # fmt: skip


def recorded_environment(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: environment[name] for name in RECORDED_VARIABLES if name in environment}


def library_versions() -> dict[str, str]:
    versions = {"gputest": gputest.__version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with swallow(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions


def digest_of_source(file: Path) -> str:
    try:
        return hashlib.blake2b(file.read_bytes(), digest_size=6).hexdigest()
    except OSError:
        log_swallowed()
        return ""


def current_commit(folder: Path) -> str | None:
    return git_says(folder, "rev-parse", "--verify", "HEAD") or None
