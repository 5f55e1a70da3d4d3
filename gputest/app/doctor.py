"""The checks behind `gputest doctor`. Each tries the real thing, and none stops the others."""

import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from gputest.app.machine import find_machine
from gputest.app.planner import versions_of
from gputest.config import Config, load_config
from gputest.errors import UsageError
from gputest.hardware.architectures import DEFAULT_TARGETS, Arch
from gputest.hardware.cuda_driver import UNUSABLE_ADVICE, why_gpu_is_unusable
from gputest.hardware.devices import Devices
from gputest.plan import Machine
from gputest.quantities import format_size
from gputest.records.model import Mode
from gputest.records.state import StateFolder
from gputest.runner.server.preload import is_installed
from gputest.sanitizer import program as sanitizer
from gputest.toolchains import registry
from gputest.toolchains.protocol import Toolchain

DOCTOR_SCHEMA = 1


@dataclass(frozen=True)
class Check:
    name: str
    found: str
    #: What is `missing` limits gputest; what is `broken` would fail a run.
    state: Literal["ok", "missing", "broken"] = "ok"
    advice: str = ""


@dataclass(frozen=True)
class Findings:
    machine: Machine
    checks: list[Check]

    @property
    def ok(self) -> bool:
        return all(check.state != "broken" for check in self.checks)

    def as_data(self) -> dict[str, object]:
        machine, compiler = self.machine, self.machine.compiler
        return {
            "schema": DOCTOR_SCHEMA,
            "ok": self.ok,
            "gpus": [
                asdict(gpu) | {"arch": str(gpu.arch), "family": gpu.arch.family}
                for gpu in machine.devices.gpus
            ],
            "arch": list(map(str, machine.archs)),
            "compiler": compiler and {"path": compiler.path, "version": compiler.version},
            "versions": versions_of(machine),
            "checks": list(map(asdict, self.checks)),
        }


def examine(archs: tuple[Arch, ...], require_gpu: bool) -> Findings:
    try:
        config = load_config(Path.cwd())
        checks = [Check("Config", str(config.file or "none; the defaults apply"))]
    except UsageError as error:
        config, checks = Config(Path.cwd()), [Check("Config", str(error), "broken")]
    try:
        machine = find_machine(archs, require_gpu, config)
        can_compile = any(each.find_compiler() for each in registry.TOOLCHAINS)
        checks += _gpu_checks(machine.devices, can_compile)
    except UsageError as error:
        compiler = registry.DEFAULT.find_compiler()
        machine = Machine(Mode.COMPILE, Devices(), archs or DEFAULT_TARGETS, compiler)
        checks.append(Check("GPU", str(error), "broken"))
    checks += _compiler_checks(machine)
    checks += _sanitizer_checks(machine)
    checks.append(_state_check(StateFolder(config.root).path))
    for at, (name, version) in enumerate(versions_of(machine).items()):
        checks.append(Check("" if at else "Versions", f"{name} {version}"))
    return Findings(machine, checks)


def _gpu_checks(devices: Devices, can_compile: bool) -> Iterator[Check]:
    if not devices.gpus:
        advice = (
            "Runs will compile kernels, and interpret them."
            if can_compile
            else "No kernel can run here."
        )
        yield Check("GPU", f"none: {devices.why_none}", "missing", advice)
        return
    for gpu in devices.gpus:
        memory = f"{format_size(gpu.free_memory)} free of {format_size(gpu.total_memory)}"
        found = f"{gpu.name}, {gpu.arch.label}, {memory}"
        if why := why_gpu_is_unusable(gpu.selector if devices.need_pinning else None):
            yield Check("GPU", f"{found}; no CUDA context: {why}", "broken", UNUSABLE_ADVICE)
        else:
            yield Check("GPU", found)
    if devices.driver:
        yield Check("Driver", f"{devices.driver}, CUDA {devices.cuda}")
    else:
        advice = "Workers are fitted to each GPU's whole memory, not to what is free."
        yield Check("Driver", "it works, but NVML was not found", "missing", advice)


def _compiler_checks(machine: Machine) -> Iterator[Check]:
    others = {
        each: each.find_compiler() for each in registry.TOOLCHAINS if each != registry.DEFAULT
    }
    if is_installed(registry.DEFAULT.library) or not any(others.values()):
        yield from _cutile_checks(machine)
    for toolchain, compiler in others.items():
        if compiler is None:
            continue
        found = f"{toolchain.compiler_name} {compiler.version}, in {compiler.path}"
        if compiler.release < toolchain.oldest:
            advice = "gputest leaves one before {}.{} to itself. Upgrade it.".format(
                *toolchain.oldest
            )
            yield Check("Compiler", found, "missing", advice)
        else:
            yield Check("Compiler", found)
            yield from _trials(toolchain, machine, toolchain.install_hint)


def _trials(toolchain: Toolchain, machine: Machine, advice: str) -> Iterator[Check]:
    for arch in machine.archs:
        if why := toolchain.why_it_cannot_compile(arch):
            yield Check("", f"fails to compile for {arch}: {why}", "broken", advice)
        else:
            yield Check("", f"compiles a kernel for {arch.label}")


def _cutile_checks(machine: Machine) -> Iterator[Check]:
    toolchain, compiler = registry.DEFAULT, machine.compiler
    for name in ("torch", toolchain.library):
        if not is_installed(name):
            advice = "cuTile suites need it. Install gputest with its `cutile` extra."
            yield Check("Library", f"{name} is not installed", "missing", advice)
    is_used = is_installed(toolchain.library)
    if compiler is None:
        state: Literal["broken", "missing"] = "broken" if is_used else "missing"
        yield Check(
            "Compiler", f"{toolchain.compiler_name} was not found", state, toolchain.install_hint
        )
        return
    yield Check("Compiler", f"{compiler.path} ({compiler.version or 'unknown version'})")
    if compiler.disassembler is None:
        advice = "Tests marked use_mlir are skipped. Compiler 13.4 and newer have it."
        yield Check("", "no tileirdisasm beside it", "missing", advice)
    if is_used:
        advice = "Unset CUDA_HOME if it names an older toolkit, or install the `cutile` extra."
        yield from _trials(toolchain, machine, advice)


def _sanitizer_checks(machine: Machine) -> Iterator[Check]:
    """Never `broken`: only --sanitize needs it."""
    found = sanitizer.find_sanitizer()
    if found is None:
        advice = f"--sanitize needs it. {sanitizer.INSTALL_HINT}"
        yield Check("Sanitizer", f"{sanitizer.PROGRAM} was not found", "missing", advice)
        return
    yield Check("Sanitizer", f"{found.path} ({found.version or 'unknown version'})")
    if machine.mode is Mode.GPU:
        trial = sanitizer.try_on(machine, found)
        if trial.attached:
            yield Check("", "attaches to a CUDA context")
        else:
            why = trial.failure or "it does not attach to a CUDA context"
            yield Check("", f"does not work: {why}", "missing", sanitizer.UNUSABLE_ADVICE)


def _state_check(folder: Path) -> Check:
    existing = next(each for each in (folder, *folder.parents) if each.exists())
    if existing.is_dir() and os.access(existing, os.W_OK):
        return Check("State", str(folder))
    return Check("State", f"{folder} cannot be written", "missing", "Set GPUTEST_STATE_DIR.")
