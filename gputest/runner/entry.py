"""Where the server, the controller and each worker begin."""

import gc
import os
import pickle
import sys
import tempfile
from dataclasses import astuple, replace
from io import TextIOWrapper
from multiprocessing.connection import Connection
from typing import NoReturn

import pytest

from gputest import debug
from gputest.debug import start_log, swallow
from gputest.frames import in_one_block
from gputest.imports import when_imported
from gputest.nogpu.dry_run import DryRun
from gputest.plan import Plan
from gputest.private import pytest_names, xdist_names
from gputest.processes import output, tree
from gputest.records import events
from gputest.records.model import Mode
from gputest.runner import garbage
from gputest.runner.bootstrap import Bootstrap
from gputest.runner.controller.session import ControllerSession
from gputest.runner.protocol import messages
from gputest.runner.protocol.files import WorkerFiles
from gputest.runner.server import forkserver
from gputest.runner.server.interpreter import Handover, interpreter_command
from gputest.runner.server.preload import Preloaded, UnsafeToFork, for_many_starts, preload
from gputest.runner.server.standing import fork_for_each_run
from gputest.runner.worker import process
from gputest.runner.worker.assignment import Assignment
from gputest.sanitizer import keeper
from gputest.sanitizer.program import PROGRAM, Sanitizer, find_sanitizer
from gputest.sanitizer.watch import Watch


@in_one_block
def serve(lifeline_file: int) -> None:
    tree.continue_below_a_reaper()
    tree.die_with_parent()
    start_log("server")
    lifeline = Connection(lifeline_file)
    handover: Handover = lifeline.recv()
    for file in (lifeline_file, handover.events, handover.stack, *handover.terminal):
        os.set_inheritable(file, False)
    plan = handover.plan
    gc.disable()  # Imports make little garbage, so looking for it is waste.
    dry_run = _dry_run(plan)
    sanitizer = find_sanitizer() if plan.sanitize else None  # Before a conftest can change PATH.
    try:
        is_warm = plan.start_method == "fork" and not plan.sanitize
        starts_often = is_warm and (handover.stays or plan.isolate)
        more = (
            for_many_starts(plan.machine.mode is Mode.INTERPRET, plan.preload)
            if starts_often
            else ()
        )
        preloaded = preload(() if plan.sanitize else (*plan.preload, *more))
    except UnsafeToFork as reason:
        lifeline.send(forkserver.CannotFork(str(reason)))
        return
    debug.log.debug("preloaded %s", plan.preload)
    xdist_names.preload_execnet()
    pytest_names.allow_early_imports(preloaded.modules)
    if handover.stays:
        gc.freeze()
        lifeline, handover = fork_for_each_run(lifeline, handover)
        plan = handover.plan
        for file in (lifeline.fileno(), handover.events, handover.stack):
            os.set_inheritable(file, False)
    with swallow(OSError):
        preloaded.scratch = tempfile.mkdtemp(prefix="gputest-")
    tempfile.tempdir = None  # A conftest may yet set TMPDIR.
    gc.freeze()
    gc.enable()

    server = forkserver.ForkServer(lifeline, preloaded.scratch)
    if controller := server.fork_controller():
        _close(*handover.terminal)
        _control(handover, controller.server, preloaded)
        if handover.stays:
            garbage.exit_without_unloading()
        return
    _close(handover.events, handover.stack)
    role = server.serve()
    sockets, files = role.files[:2], WorkerFiles(*role.files[2:6])
    start_log(role.start.order.name)
    _settle_in(role.start, files, handover.terminal)
    if plan.sanitize:
        log, order = role.files[6], replace(role.start.order, cold=True)
        worker = _cold_command(plan, order, sockets, files, preloaded.scratch, (log, os.getpid()))
        under = (sanitizer or Sanitizer(PROGRAM, None)).command(plan.sanitize, log)
        keeper.keep(under, log, worker)
    if role.start.order.cold:
        command = _cold_command(plan, role.start.order, sockets, files, preloaded.scratch)
        os.execv(command[0], command)
    preloaded.start_process()
    process.work(Assignment(plan, role.start.order, files, preloaded, dry_run), sockets)
    if handover.stays or role.start.order.only:
        garbage.exit_without_unloading()


def _dry_run(plan: Plan) -> DryRun | None:
    if plan.machine.mode is Mode.GPU:
        return None
    pytest_names.keep_positions_in_asserts()  # They show which part needed a kernel's values.
    machine = plan.machine
    interprets = machine.mode is Mode.INTERPRET
    dry_run = DryRun(machine.archs, machine.pretends, interprets, plan.interpret_budget)
    dry_run.install()
    return dry_run


def _close(*files: int) -> None:
    for file in files:
        os.close(file)


def _control(handover: Handover, server: forkserver.ServerClient, preloaded: Preloaded) -> None:
    start_log("controller")
    plan, command = handover.plan, Connection(handover.events)
    output.write_stacks_to(handover.stack)
    preloaded.start_process()
    garbage.flush_files_at_exit()
    gc.set_threshold(50_000)  # It keeps every report, and makes little garbage.
    preloaded.shadows.watch(lambda reason: _start_again_cold(command, reason))
    controller = ControllerSession(plan, server, command, preloaded, handover.stack)
    sys.argv = ["pytest", *plan.pytest_args]
    try:
        exit_code = pytest.main(
            plan.pytest_args, [controller, controller.terminal, Bootstrap(plan)]
        )
    except BaseException as error:  # Such as a report that cannot be written.
        controller.broke_down(error)
        exit_code = pytest.ExitCode.USAGE_ERROR
    output.write_stacks_to(handover.stack)
    sys.stdout.flush()
    controller.flush(to_the_end=True)
    controller.emit(events.SessionEnded(int(exit_code)))
    controller.flush()
    tree.skip_native_cleanup()  # No test ran here.


def _start_again_cold(command: Connection, reason: str) -> NoReturn:
    command.send(forkserver.CannotFork(reason))
    os._exit(0)


def _settle_in(start: forkserver.Start, files: WorkerFiles, terminal: tuple[int, ...]) -> None:
    streams = terminal if start.interactive else (0, files.log, files.log)
    for number, file in enumerate(streams):
        os.dup2(file, number)
    _close(*terminal)
    if start.interactive:
        # Python chose their buffering, and whether they can seek, when they were the log.
        sys.stdin = sys.__stdin__ = open(0, closefd=False)  # type: ignore[misc]  # noqa: SIM115
        sys.stdout = sys.__stdout__ = _line_buffered(1)  # type: ignore[misc]
        sys.stderr = sys.__stderr__ = _line_buffered(2)  # type: ignore[misc]
    for file in astuple(files):
        os.set_inheritable(file, False)
    os.environ.clear()
    os.environ.update(start.environment | {tree.OWNER: str(os.getpid())})
    os.chdir(start.folder)


def _line_buffered(file: int) -> TextIOWrapper:
    return open(file, "w", buffering=1, errors="backslashreplace", closefd=False)


def _cold_command(
    plan: Plan,
    order: messages.Order,
    sockets: list[int],
    files: WorkerFiles,
    scratch: str | None,
    log_and_keeper: tuple[int, int] | None = None,
) -> list[str]:
    handover = output.anonymous_file()
    with open(handover, "wb", closefd=False) as stream:
        pickle.dump((plan, order, sockets, files, scratch, log_and_keeper), stream)
    for file in (handover, *sockets, *astuple(files)):
        os.set_inheritable(file, True)
    return interpreter_command(f"{__name__}:work_cold", handover)


@in_one_block
def work_cold(handover: int) -> None:
    with open(handover, "rb") as stream:
        stream.seek(0)
        plan, order, sockets, files, scratch, log_and_keeper = pickle.load(stream)
    for file in astuple(files):
        os.set_inheritable(file, False)
    start_log(order.name)
    watch = Watch(*log_and_keeper) if log_and_keeper else None
    if watch:  # No variable turns CuPy's pool off, in which an overrun would go unseen.
        when_imported("cupy", lambda cupy: cupy.cuda.set_allocator(None))
    nothing = Preloaded(scratch=scratch)
    process.work(Assignment(plan, order, files, nothing, _dry_run(plan), watch), sockets)
