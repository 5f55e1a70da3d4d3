"""A worker process, from its fork to the start of pytest, and from pytest's end to its exit."""

import contextlib
import os
import socket
import sys
from collections.abc import Sequence
from typing import Any

import pytest

from gputest.execution import garbage, messages, output
from gputest.execution.link import Link
from gputest.plugin import internals
from gputest.plugin.bench.worker import BenchWorker
from gputest.plugin.bootstrap import Bootstrap
from gputest.plugin.breakdowns import breakdown
from gputest.plugin.compiles import Compiles
from gputest.plugin.early_context import EarlyContext
from gputest.plugin.interrupting import Interrupting
from gputest.plugin.phases import plain
from gputest.plugin.worker import Assignment, Worker

DIST = "gputest_dist"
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
    internals.serve_gateway(gateway, assignment.order.name)


def run_session(channel: Any) -> None:
    assignment, link = _handed_over.pop()
    workerinput, args, options, _ = channel.receive()
    os.environ["PYTEST_XDIST_TESTRUNUID"] = workerinput["testrunuid"]
    os.environ["PYTEST_XDIST_WORKER"] = workerinput["workerid"]
    os.environ["PYTEST_XDIST_WORKER_COUNT"] = str(workerinput["workercount"])
    sys.argv = ["pytest", *args]
    files = assignment.files
    plan = assignment.plan
    if plan.bench:
        del os.environ["PYTEST_XDIST_WORKER"]  # pytest-benchmark turns itself off when it sees it.
    scratch = assignment.preloaded.scratch
    assignment.preloaded.shadows.watch(lambda reason: link.tell(messages.NeedsColdStart(reason)))
    interrupting = Interrupting(link)
    early_context = EarlyContext(plan, assignment.order, scratch, link)
    compiles = Compiles(
        plan, assignment.invitations, scratch, lambda text: link.tell(messages.Remark(text))
    )
    config = worker = None
    try:
        with internals.capturing_into([files.stdout, files.stderr]):
            plugins: list[object] = [Bootstrap(plan)]
            config = internals.worker_config([*args], plugins, workerinput, options.get("basetemp"))
        worker = Worker(
            config, assignment, link, compiles, early_context, interrupting, workerinput[DIST]
        )
        config.pluginmanager.register(worker, "gputest-worker")
        if plan.bench:
            bench_worker = BenchWorker(link, plan.machine.devices.gpus)
            config.pluginmanager.register(bench_worker, "gputest-bench-worker")
        try:
            config.hook.pytest_cmdline_main(config=config)
        finally:
            internals.unconfigure(config)
    except pytest.UsageError as error:
        link.tell(_refusal(error, args, worker))
    except BaseException as error:
        with contextlib.suppress(OSError):
            link.tell(breakdown(internals.cause_of_config_error(error)))
    output.write_stacks_to(files.stack)
    link.tell(messages.Finished(plain(getattr(config, "workeroutput", {}))))


def _refusal(error: pytest.UsageError, args: list[str], worker: Worker | None) -> messages.Refused:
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
