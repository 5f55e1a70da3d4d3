"""The variables that gputest sets for every process of a run."""

import os

from gputest.hardware.host import available_cores
from gputest.selection.seeds import stable_hash


def variables_for(workers: int | None, seed: int, seed_inputs: bool) -> dict[str, str]:
    """What the user has set is left as it is."""
    usual = {
        # Workers fill the cores. With a full pool of spinning threads each, they would starve.
        "OMP_NUM_THREADS": str(max(1, available_cores() // workers) if workers else 1),
        # JAX would take three quarters of the GPU in each worker.
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }
    variables = {name: value for name, value in usual.items() if name not in os.environ}
    if seed_inputs and not os.environ.get("PYTHONHASHSEED", "").isdecimal():
        variables["PYTHONHASHSEED"] = hash_seed_for(seed)
    return variables


def hash_seed_for(seed: int) -> str:
    return str(stable_hash(seed, "hashes") % 2**32)
