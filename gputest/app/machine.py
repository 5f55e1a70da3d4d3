"""Which GPUs a command uses, or which it compiles for."""

import os
from dataclasses import replace

from gputest.app.request import Request
from gputest.config import Config
from gputest.debug import swallow
from gputest.errors import UsageError
from gputest.hardware.architectures import DEFAULT_TARGETS, Arch
from gputest.hardware.devices import VISIBLE, BrokenDriver, Devices, all_are_hidden, detect_devices
from gputest.plan import Machine
from gputest.records.model import Mode
from gputest.toolchains import registry


def machine_for(request: Request, config: Config, bundled_stand_in: bool) -> Machine:
    if request.uses_no_gpu:
        return _pretended_machine(request, config)
    if bundled_stand_in and config.require_gpu is None:
        config = replace(config, require_gpu=False)
    machine = find_machine(request.arch, request.require_gpu, config)
    if machine.mode is Mode.GPU or _expects_none(config) or not _is_ci():
        return _on_one_gpu(machine, request.only_gpu) if request.only_gpu else machine
    lost_gpu = (
        f"this CI job has no GPU: {machine.devices.why_none}. Give the job a GPU. If it is meant "
        "to have none, set CUDA_VISIBLE_DEVICES= or require_gpu = false, or use --interpret."
    )
    return replace(machine, lost_gpu=lost_gpu)


def _on_one_gpu(machine: Machine, uuid: str) -> Machine:
    own = tuple(gpu for gpu in machine.devices.gpus if gpu.uuid == uuid)
    if not own:
        raise UsageError(f"The GPU {uuid} has gone. Check it with nvidia-smi.")
    spare = tuple(gpu for gpu in machine.devices.gpus if gpu not in own)
    return replace(
        machine, devices=replace(machine.devices, gpus=own, spare=spare), archs=(own[0].arch,)
    )


def _expects_none(config: Config) -> bool:
    return config.require_gpu is False or all_are_hidden()


def _is_ci() -> bool:
    return os.environ.get("CI", "").strip().lower() not in ("", "0", "false")


def find_machine(asked_for: tuple[Arch, ...], require_gpu: bool, config: Config) -> Machine:
    devices = detect_devices()
    if not devices.gpus:
        if require_gpu or config.require_gpu:
            raise UsageError(
                f"A GPU is required, but {devices.why_none}. Run this on a machine that has one, "
                "or without --require-gpu to interpret the kernels."
            )
        if VISIBLE in os.environ and not _expects_none(config):
            raise UsageError(
                f"{VISIBLE} asks for a GPU, but {devices.why_none}. Correct or unset it "
                f"(`nvidia-smi -L` lists the GPUs), or set {VISIBLE}= to use none."
            )
        return Machine(
            Mode.INTERPRET,
            devices,
            asked_for or config.arch or DEFAULT_TARGETS,
            registry.DEFAULT.find_compiler(),
        )
    gpus = tuple(
        replace(gpu, isolated=gpu.isolated or config.isolate_gpus)
        for gpu in devices.gpus
        if not asked_for or any(arch.covers(gpu.arch) for arch in asked_for)
    )
    if not gpus:
        wanted = " or ".join(arch.group or str(arch) for arch in asked_for)
        found = ", ".join(sorted({gpu.arch.label for gpu in devices.gpus}))
        raise UsageError(
            f"No GPU here is {wanted}; found {found}. Take out --arch, "
            "or set CUDA_VISIBLE_DEVICES= to compile for it with no GPU."
        )
    archs = tuple(sorted({gpu.arch for gpu in gpus}))
    return Machine(Mode.GPU, replace(devices, gpus=gpus), archs, registry.DEFAULT.find_compiler())


def _pretended_machine(request: Request, config: Config) -> Machine:
    doing = "compiling only" if request.compile_only else "interpreting only"
    if request.require_gpu:
        raise UsageError(f"{doing.capitalize()} uses no GPU. Take out --require-gpu.")
    if request.compile_only and request.interpret:
        raise UsageError(
            "--interpret compiles nothing, and compiling only runs nothing. Take out one. "
            "With no GPU, a plain run does both."
        )
    archs = request.arch
    if not archs:
        with swallow(BrokenDriver):
            archs = tuple(sorted({gpu.arch for gpu in detect_devices().gpus}))
    archs = archs or config.arch or DEFAULT_TARGETS
    return Machine(
        Mode.COMPILE if request.compile_only else Mode.INTERPRET,
        Devices(why_none=doing),
        archs,
        registry.DEFAULT.find_compiler(),
        pretends=True,
    )
