"""What a test needs of a GPU, and whether a machine has it."""

from collections.abc import Sequence
from dataclasses import dataclass

from gputest.hardware.architectures import Arch, ArchRequirement
from gputest.hardware.devices import Gpu
from gputest.quantities import format_size, plural


@dataclass(frozen=True)
class Needs:
    archs: tuple[ArchRequirement, ...] = ()
    #: How many real GPUs. With 0 the test takes one where there is one, and compiles otherwise.
    count: int = 0
    memory: int = 0
    exclusive: bool = False

    def __or__(self, other: "Needs") -> "Needs":
        return Needs(
            archs=tuple(dict.fromkeys(self.archs + other.archs)),
            count=max(self.count, other.count),
            memory=max(self.memory, other.memory),
            exclusive=self.exclusive or other.exclusive,
        )

    def allows(self, arch: Arch) -> bool:
        return all(requirement.is_met_by(arch) for requirement in self.archs)

    def is_met_by(self, gpu: Gpu) -> bool:
        # A process can use only one MIG instance.
        usable = self.count <= 1 or not gpu.mig
        return usable and self.allows(gpu.arch) and gpu.total_memory >= self.memory

    def why_unmet(self, gpus: Sequence[Gpu], targets: Sequence[Arch]) -> str | None:
        """The reason to skip, on these GPUs or, with none, when compiling for these targets."""
        if gpus:
            if sum(map(self.is_met_by, gpus)) >= max(1, self.count):
                return None
            found = ", ".join(
                f"{gpu.arch.label} with {format_size(gpu.total_memory)}{' (MIG)' * gpu.mig}"
                for gpu in gpus
            )
        elif self.count or not targets:
            if self == Needs():
                return None
            found = "no GPU"
        elif any(map(self.allows, targets)):
            return None
        else:
            found = f"no GPU, and compiling for {' and '.join(map(str, targets))}"
        return f"needs {self}; found {found}"

    def __str__(self) -> str:
        parts = [plural(self.count, "GPU")] if self.count else []
        parts += map(str, self.archs)
        if self.memory:
            parts.append(f"{format_size(self.memory)} of memory")
        return ", ".join(parts)
