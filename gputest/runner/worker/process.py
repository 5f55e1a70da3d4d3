"""A worker process, from its fork to the start of pytest, and from pytest's end to its exit."""

import os
import socket
import sys
from collections.abc import Sequence
from typing import Any

import pytest

from gputest.debug import swallow
from gputest.private import pytest_names, xdist_names
from gputest.processes import output
from gputest.records.model import Command
from gputest.runner import garbage
from gputest.runner.bootstrap import Bootstrap
from gputest.runner.breakdowns import breakdown
from gputest.runner.protocol import messages
from gputest.runner.protocol.link import Link
from gputest.runner.protocol.names import DIST
from gputest.runner.worker.assignment import Assignment, Watchers
from gputest.runner.worker.bench import BenchWorker
from gputest.runner.worker.beside_gpu import InterpretedBesideGpu
from gputest.runner.worker.compiles import Compiles
from gputest.runner.worker.early_context import EarlyContext
from gputest.runner.worker.phases import plain
from gputest.runner.worker.session import WorkerSession
from gputest.runner.worker.terminal import WorkerTerminal
from gputest.runner.worker.timeout_handler import Interrupting
from gputest.runner.worker.tuners import Tuners

_SEE_THE_LIST = "See the tests that there are with `gputest list --lane all --no-sample`."

# execnet runs the remote module as a text, which can be handed nothing else.
_handed_over: list[tuple[Assignment, Link]] = []


def work(assignment: Assignment, socket_files: Sequence[int]) -> None:
    output.write_stacks_to(assignment.files.stack)
    garbage.flush_files_at_exit()
    gateway, stream = (socket.socket(fileno=file) for file in socket_files)
    for each in (gateway, stream):
        each.set_inheritable(False)
    _handed_over.append((assignment, Link(stream)))
    xdist_names.serve_gateway(gateway, assignment.order.name)


def run_session(channel: Any) -> None:
    assignment, link = _handed_over.pop()
    workerinput, args, options, _ = channel.receive()
    os.environ["PYTEST_XDIST_TESTRUNUID"] = workerinput["testrunuid"]
    os.environ["PYTEST_XDIST_WORKER"] = workerinput["workerid"]
    os.environ["PYTEST_XDIST_WORKER_COUNT"] = str(workerinput["workercount"])
    sys.argv = ["pytest", *args]
    files = assignment.files
    plan = assignment.plan
    if plan.command is Command.BENCH:
        del os.environ["PYTEST_XDIST_WORKER"]  # pytest-benchmark turns itself off when it sees it.
    scratch = assignment.preloaded.scratch
    assignment.preloaded.shadows.watch(lambda reason: link.tell(messages.NeedsColdStart(reason)))
    assignment.preloaded.watch_toolchains()
    interrupting = Interrupting(link)
    early_context = EarlyContext(plan, assignment.order, scratch, link)
    compiles = Compiles(
        plan, assignment.invitations, scratch, lambda text: link.tell(messages.Remark(text))
    )
    on_wait = compiles.cache.count_seconds
    tuners = Tuners(plan, assignment.order, scratch, assignment.dry_run, link, on_wait)
    tracking = None
    if plan.tracks or plan.lists_kernels:
        from gputest.runner.worker.tracking import Tracking

        tracking = Tracking(plan, link)
    watchers = Watchers(compiles, tuners, early_context, interrupting, tracking)
    on_cpu = InterpretedBesideGpu() if assignment.dry_run is None else None
    config = worker = None
    try:
        with pytest_names.capturing_into([files.stdout, files.stderr]):
            plugins: list[object] = [Bootstrap(plan)]
            config = pytest_names.prepare_config([*args], plugins)
        xdist_names.make_it_a_worker(config, workerinput, options.get("basetemp"))
        worker = WorkerSession(config, assignment, link, watchers, workerinput[DIST])
        config.pluginmanager.register(worker, "gputest-worker")
        config.pluginmanager.register(WorkerTerminal(), "gputest-worker-terminal")
        if tracking is not None:
            config.pluginmanager.register(tracking, "gputest-tracking")
        if on_cpu is not None:
            config.pluginmanager.register(on_cpu, "gputest-interpreted-beside-gpu")
        if plan.command is Command.BENCH:
            bench_worker = BenchWorker(link, plan.machine.devices.gpus)
            config.pluginmanager.register(bench_worker, "gputest-bench-worker")
        try:
            config.hook.pytest_cmdline_main(config=config)
        finally:
            pytest_names.unconfigure(config)
    except pytest.UsageError as error:
        link.tell(_refusal(error, args, worker))
    except BaseException as error:
        with swallow(OSError):
            link.tell(breakdown(pytest_names.cause_of_config_error(error)))
    output.write_stacks_to(files.stack)
    for_plugins = plain(getattr(config, "workeroutput", {}))
    link.tell(messages.Finished(for_plugins, watchers.threads.still_running()))


def _refusal(
    error: pytest.UsageError, args: list[str], worker: WorkerSession | None
) -> messages.Refused:
    """pytest's words for a test that is not there, with what to do about it."""
    lines = []
    for text in map(str, error.args):
        if text.startswith("not found: ") and "::" in text.partition("\n")[0]:
            name = "".join(text.partition("\n")[0].partition("::")[1:])
            # pytest leaves the case's id out.
            asked = [arg for arg in args if arg.partition("[")[0].endswith(name.partition("[")[0])]
            text = f"There is no test {' or '.join(asked) or name}. {_SEE_THE_LIST}"
        elif text.startswith("file or directory not found"):
            text = f"{text}. {_SEE_THE_LIST}"
        elif text.startswith("found no collectors") and worker is not None:
            text = "\n".join([text, *(each.text for each in worker.collection.files)])
        lines.append(text)
    return messages.Refused("\n".join(dict.fromkeys(lines)))
