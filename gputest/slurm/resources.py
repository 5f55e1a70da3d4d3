"""What each task asks Slurm for."""

import math
import os
import re
import shutil
from dataclasses import dataclass

from gputest.config import SlurmSettings
from gputest.errors import UsageError
from gputest.slurm.client import Slurm

_OUR_OPTIONS = re.compile(r"-[aoeDQW]|--(array|output|error|chdir|quiet|wait|wrap|test-only)(=|$)")
_ASKS_FOR_GPUS = re.compile(
    r"(^| )(-G|--gpus(-per-\w+)?[= ]|--(gres|tres-per-task)[= ](\S*[,/:])?gpu\b)"
)
_PARTITION = re.compile(r"(?:^| )(?:-p ?|--partition[= ])(\S+)")
#: sbatch's variables that stand for an option.
_VARIABLES = ("GRES", "GPUS", "GPUS_PER_NODE", "GPUS_PER_TASK", "GPUS_PER_SOCKET", "PARTITION")


@dataclass(frozen=True)
class Resources:
    options: tuple[str, ...]
    has_gpus: bool


def choose_resources(settings: SlurmSettings, slurm: Slurm, uses_no_gpu: bool) -> Resources:
    if shutil.which("sbatch") is None:
        raise UsageError(
            "--slurm needs Slurm's sbatch, which is not on PATH. "
            "Run this on a machine that submits jobs, or without --slurm."
        )
    for argument in filter(_OUR_OPTIONS.match, settings.sbatch_args):
        raise UsageError(f"slurm: sbatch_args: {argument} is gputest's to set. Take it out.")
    inherited = [
        f"--{name.lower().replace('_', '-')}={value}"
        for name in _VARIABLES
        if (value := os.environ.get(f"SBATCH_{name}"))
    ]
    values = {
        "partition": settings.partition,
        "account": settings.account,
        "qos": settings.qos,
        "constraint": settings.constraint,
        "cpus-per-task": settings.cpus,
        "mem": settings.memory and f"{math.ceil(settings.memory / (1 << 20))}M",
        "time": settings.time,
    }
    options = [f"--{name}={value}" for name, value in values.items() if value is not None]
    in_effect = " ".join([*inherited, *options, *settings.sbatch_args])
    asked_otherwise = bool(_ASKS_FOR_GPUS.search(in_effect))
    gpus = "0" if uses_no_gpu else settings.gpus
    if gpus is None:
        partition = [None, *_PARTITION.findall(in_effect)][-1]
        gpus = "1" if not asked_otherwise and slurm.has_gpus(partition) else "0"
    if gpus != "0":
        options.append(f"--gres=gpu:{gpus}")
    has_gpus = not uses_no_gpu and (gpus != "0" or asked_otherwise)
    return Resources((*options, *settings.sbatch_args), has_gpus)
