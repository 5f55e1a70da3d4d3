"""What a worker process has before pytest starts in it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from gputest.children.invitations import Invitations
from gputest.nogpu.dry_run import DryRun
from gputest.plan import Plan
from gputest.runner.protocol import messages
from gputest.runner.protocol.files import WorkerFiles
from gputest.runner.server.preload import Preloaded
from gputest.runner.worker.compiles import Compiles
from gputest.runner.worker.early_context import EarlyContext
from gputest.runner.worker.footprints import Threads
from gputest.runner.worker.timeout_handler import Interrupting
from gputest.runner.worker.tuners import Tuners
from gputest.sanitizer.watch import Watch

if TYPE_CHECKING:
    from gputest.runner.worker.tracking import Tracking


@dataclass(frozen=True)
class Assignment:
    plan: Plan
    order: messages.Order
    files: WorkerFiles
    preloaded: Preloaded
    dry_run: DryRun | None
    sanitizer: Watch | None = None
    invitations: Invitations = field(default_factory=Invitations)


@dataclass(frozen=True)
class Watchers:
    """They must be in place before the first conftest is imported."""

    compiles: Compiles
    tuners: Tuners
    early_context: EarlyContext
    interrupting: Interrupting
    tracking: "Tracking | None"
    threads: Threads = field(default_factory=Threads)
