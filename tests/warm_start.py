"""Starts `gputest` by a fork of an interpreter that has already imported it.

Most of a small run's CPU time goes to imports, once in the command and again in its fork server.
Here both begin as forks. All else is as in any run: the same `main`, processes, signals and files.
A fork differs only in how the interpreter starts and ends, as in its hash seed. A test of that
takes the `cold_start` fixture, and GPUTEST_TEST_COLD=1 does the same for all.

pytest's process calls `Launchers.run`. A launcher is this file as a script, and lives until
pytest's process closes the socket.
"""

import atexit
import contextlib
import ctypes
import gc
import importlib
import os
import pickle
import pkgutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import types

#: Marks every process of a project. Its value has this length.
TAG, TAG_LENGTH = "PROJECT_TAG", 32
_READ_AT_START = ("PYTHON", "LANG", "LC_", "GPUTEST_DEBUG")
_LOADER_PATH = "LD_LIBRARY_PATH"
_OURS = ("app", "cli", "reports", "runner")
_THEIRS = (
    *("xdist.plugin", "xdist.looponfail", "xdist.remote", "xdist.workermanage", "xdist.newhooks"),
    *("pytest_benchmark.plugin", "pytest_cov.plugin", "pytest_timeout", "pdb", "pynvml"),
    *("pytest_benchmark.storage.file", "email.parser"),
)
_LONGEST_REQUEST = 1 << 20


def _read_at_start(env):
    return {name: held for name, held in env.items() if name.startswith(_READ_AT_START)}


class Launchers:
    """One for each loader path and set of libraries, started when it is first needed."""

    def __init__(self):
        self._started = {}

    def can_run(self, env):
        return _read_at_start(env) == _read_at_start(os.environ)

    def run(self, args, cwd, env, libraries, patience):
        """Returns the exit status and the output. `libraries` are imported beforehand too."""
        line = self._line_to(env, libraries)
        line.settimeout(patience)
        with tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace") as output:
            request = pickle.dumps(([*map(str, args)], str(cwd), env))
            socket.send_fds(line, [request], [output.fileno()])
            pid = int(line.recv(16))
            try:
                status = int(line.recv(16))
            except BaseException:
                os.kill(pid, signal.SIGKILL)
                line.recv(16)
                raise
            output.seek(0)
            return status, output.read()

    def _line_to(self, env, libraries):
        key = env.get(_LOADER_PATH), libraries
        if key not in self._started:
            ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            command = [sys.executable, "-P", __file__, *libraries]
            env = {name: env[name] for name in (*_read_at_start(env), _LOADER_PATH) if name in env}
            env |= {TAG: "0" * TAG_LENGTH, "OMP_NUM_THREADS": "1"}
            with theirs:
                self._started[key] = ours, subprocess.Popen(command, env=env, stdin=theirs)
        return self._started[key][0]

    def close(self):
        for line, process in self._started.values():
            line.close()
            process.wait()


class _ForkedServer:
    """In place of `subprocess.Popen`, where the command starts its fork server."""

    def __init__(self, command, stdout, env, pass_fds, **_):
        from gputest.runner.entry import serve

        self._status = None
        self.pid = os.fork()
        if self.pid:
            return
        gc.freeze()  # The command's garbage would close files that are no longer its own.
        os.setsid()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        _begin_anew(env, stdout, pass_fds)
        _be(lambda: serve(int(command[3])))

    def wait(self, timeout=float("inf")):
        deadline = time.monotonic() + timeout
        while self._status is None:
            ended, status = os.waitpid(self.pid, os.WNOHANG)
            if ended:
                self._status = os.waitstatus_to_exitcode(status)
            elif time.monotonic() > deadline:
                raise subprocess.TimeoutExpired("the server", timeout)
            else:
                time.sleep(0.01)
        return self._status

    def poll(self):
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self.wait(-1)
        return None

    def kill(self):
        if self._status is None:
            os.kill(self.pid, signal.SIGKILL)


def _begin_anew(env, output, kept=()):
    """Gives a fork the variables and files that a new program would have."""
    for number, file in enumerate((os.open(os.devnull, os.O_RDONLY), output, output)):
        os.dup2(file, number)
    for file in set(map(int, os.listdir("/proc/self/fd"))) - {0, 1, 2, *kept}:
        os.closerange(file, file + 1)
    sys.stdin = sys.__stdin__ = open(0, closefd=False)  # noqa: SIM115
    sys.stdout = sys.__stdout__ = open(1, "w", closefd=False)  # noqa: SIM115
    sys.stderr = sys.__stderr__ = open(2, "w", 1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None


def _be(program):
    """Ends as Python does, short of taking its modules apart, which would copy every page."""
    status = 0
    try:
        program()
    except SystemExit as leaving:
        status = leaving.code or 0
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
        status = 1
    threading._shutdown()
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    os._exit(status)


def _show_in_proc(tag):
    """/proc has the variables that the launcher began with, so the tag is overwritten in place."""
    libc = ctypes.CDLL(None)
    libc.getenv.restype = ctypes.c_void_p
    ctypes.memmove(libc.getenv(TAG.encode()), tag.encode(), TAG_LENGTH)


def _import_everything(libraries):
    from _pytest.config import default_plugins

    from gputest.private.pytest_names import allow_early_imports
    from gputest.runner.server import interpreter

    names = [*libraries, *_THEIRS, *(f"_pytest.{name}" for name in default_plugins)]
    for name in _OURS:
        package = importlib.import_module(f"gputest.{name}")
        names += [each.name for each in pkgutil.walk_packages(package.__path__, f"gputest.{name}.")]
    for name in names:
        importlib.import_module(name)
    if torch := sys.modules.get("torch"):  # The first comparison imports hundreds of modules.
        torch.testing.assert_close(torch.ones(1), torch.ones(1))
    allow_early_imports(frozenset(sys.modules))
    interpreter.subprocess = types.SimpleNamespace(**vars(subprocess) | {"Popen": _ForkedServer})


def _launch(libraries):
    gc.disable()
    _import_everything(libraries)
    from gputest.cli.main import main

    gc.freeze()
    gc.enable()
    line = socket.socket(fileno=os.dup(0))
    while True:
        request, files, _, _ = socket.recv_fds(line, _LONGEST_REQUEST, 1)
        if not request:
            os._exit(0)
        if not (pid := os.fork()):
            break
        os.close(files[0])
        line.send(b"%d" % pid)
        line.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    line.close()
    args, cwd, env = pickle.loads(request)
    _show_in_proc(env[TAG])
    _begin_anew(env, files[0])
    os.chdir(cwd)
    sys.path.insert(0, os.getcwd())
    sys.argv = ["gputest", *args]
    _be(main)


if __name__ == "__main__":
    # gputest would take this file's frames, at the bottom of every stack, for the suite's.
    __name__ = "execnet.warm_start"
    _launch(sys.argv[1:])
