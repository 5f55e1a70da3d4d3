"""What a test, an import or a wider fixture has done that would take a GPU."""

from collections import Counter
from dataclasses import dataclass, field

from gputest.interpreter.findings import KernelFault
from gputest.nogpu.escapes import Escape
from gputest.records.model import Hazard
from gputest.toolchains.protocol import BuiltKernel


@dataclass
class Doings:
    #: It launched a kernel whose results nothing computed.
    launched: bool = False
    #: Why the interpreter did not, the first time.
    fallback: str = ""
    interpreted: bool = False
    hazards: dict[tuple[str, str, int], Hazard] = field(default_factory=dict)
    #: One that no report has been given yet.
    fault: KernelFault | None = None
    #: Kernels that were launched without the compiler.
    uncompiled: list[BuiltKernel] = field(default_factory=list)
    launch_errors: list[BaseException] = field(default_factory=list)
    used_the_device: bool = False
    read_from_device: bool = False
    escapes: Counter[Escape] = field(default_factory=Counter)

    def add_hazard(self, hazard: Hazard) -> None:
        self.hazards.setdefault((hazard.kind, hazard.file, hazard.line), hazard)

    def fall_back(self, reason: str) -> None:
        self.launched, self.fallback = True, self.fallback or reason
