"""A worker that is on its way out, or has died: what it is still told, and what is said of it."""

import signal

from gputest.hardware.host import kills_for_memory
from gputest.processes import tree
from gputest.records.model import Cause
from gputest.runner.controller.crew import Worker, Workers
from gputest.runner.controller.results import Death
from gputest.runner.protocol import messages
from gputest.runner.protocol.files import Remains

#: How long tests that are under way may go on after the run is stopped.
FINISH_GRACE = 1.0
_LESS_MEMORY = "Use fewer workers with -n, a smaller case, or a higher memory limit for the job."
_MAYBE_MEMORY = "gputest did not send that signal. A limit on the job's host memory may have."


def see_out(
    worker: Worker, message: messages.FromWorker, workers: Workers, now: float, grace: float | None
) -> None:
    """What becomes of its test is settled. It is only helped to tear its fixtures down."""
    match message:
        case messages.WantsNext() | messages.TestEnded(waits=True) | messages.Collected():
            workers.send(worker.name, messages.Next(None))
        case messages.AboutToCollect():
            workers.send(worker.name, messages.Spare())
        case messages.PhaseEnded() if worker.running:
            worker.running.unwound.append(message)
        case messages.Unwinding() if grace is not None:
            worker.watchdog.kill_by(now + grace)
        case messages.Finished() if not worker.dismissed:
            worker.watchdog.kill(now + FINISH_GRACE)


def death_of(worker: Worker, status: int, remains: Remains) -> Death:
    if sentence := worker.watchdog.sentence:
        return Death(*sentence, None, remains)
    name = tree.signal_name(status)
    if status == -signal.SIGKILL and kills_for_memory() > worker.kills_for_memory_before:
        what = "was killed by the system for want of host memory"
        return Death(Cause.OUT_OF_MEMORY, what, name, remains, _LESS_MEMORY)
    advice = _MAYBE_MEMORY * (status == -signal.SIGKILL)
    return Death(Cause.CRASH, tree.describe_exit(status), name, remains, advice)


def outside_tests(worker: Worker, death: Death) -> str:
    threads = worker.farewell.threads if worker.farewell else ()
    if not (threads and death.cause is Cause.TIMEOUT):
        return death.describe(f"Worker {worker.name}", worker.stage.value)
    (name, starter), *others = threads
    subject = f"The thread {name}, which {starter} started, still runs: worker {worker.name}"
    more = [f"So does {name}, which {starter} started." for name, starter in others]
    return death.describe(subject, worker.stage.value, *more, "Join it, or make it a daemon.")
