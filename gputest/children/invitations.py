"""A worker's side: it invites each child that runs this Python, through the child's environment."""

import ctypes
import functools
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from gputest.children import startup
from gputest.debug import swallow
from gputest.imports import when_imported

#: With one of these flags Python would not run `sitecustomize`, so the invitation would stay.
_ISOLATING = re.compile(r"-[a-zA-Z]*[EIS]")


class Invitations:
    """One for each worker."""

    def __init__(self) -> None:
        self._errands: list[dict[str, Any]] = []
        self.any_sent = False

    def call_on_import(self, library: str, function: Callable[..., None], **arguments: Any) -> None:
        """Once this process has imported the library, a child that does so calls the function."""
        self._add({"library": library}, function, arguments)

    def call_before_import(
        self, libraries: Sequence[str], function: Callable[..., None], arguments: dict[str, Any]
    ) -> None:
        """Any child calls it before it imports one of these. `arguments` are read as it starts."""
        self._add({"before": libraries}, function, arguments)

    def _add(
        self, when: dict[str, Any], function: Callable[..., None], arguments: dict[str, Any]
    ) -> None:
        if not self._errands:
            self._invite_from_now_on()
            when_imported("multiprocessing.util", self._invite_spawned)
        names = {"module": function.__module__, "function": function.__name__}
        self._errands.append(when | names | {"arguments": arguments})

    def _due(self) -> list[dict[str, Any]]:
        return [each for each in self._errands if each.get("library", "sys") in sys.modules]

    def _invite_spawned(self, util: Any) -> None:
        """multiprocessing starts its children without `Popen`, and with this environment."""
        spawn = util.spawnv_passfds

        @functools.wraps(spawn)
        def spawn_invited(program: Any, args: Any, *more: Any) -> Any:
            if not ((errands := self._due()) and _runs_this_python(args, {})):
                return spawn(program, args, *more)
            self.any_sent = True
            before = {os.fsdecode(name): os.fsdecode(value) for name, value in _inherited()}
            changes = _with_invitation(before, errands).items() - before.items()
            try:
                for name, value in changes:
                    os.putenv(name, value)
                return spawn(program, args, *more)
            finally:
                for name, _ in changes:
                    os.unsetenv(name)
                    if name in before:
                        os.putenv(name, before[name])

        util.spawnv_passfds = spawn_invited

    def _invite_from_now_on(self) -> None:
        """Setting PYTHONPATH for the whole worker would reach profilers, and tests would see it."""
        start = subprocess.Popen.__init__

        @functools.wraps(start)
        def start_invited(process: Any, *args: Any, **options: Any) -> None:
            __tracebackhide__ = True
            errands = self._due()
            # Arguments that Popen will refuse are left for it to explain.
            with swallow(TypeError, AttributeError):
                if len(args) <= 1 and errands:
                    command = args[0] if args else options.get("args")
                    if _runs_this_python(command, options):
                        options["env"] = _with_invitation(options.get("env"), errands)
                        self.any_sent = True
            start(process, *args, **options)

        subprocess.Popen.__init__ = start_invited  # type: ignore[method-assign,assignment]


def _runs_this_python(command: object, options: Mapping[str, Any]) -> bool:
    if not (isinstance(command, list | tuple) and command):
        return False
    if options.get("shell") or options.get("executable"):
        return False
    program, *arguments = map(os.fsdecode, command)
    if os.sep not in program:
        search_path = os.pathsep.join(os.get_exec_path(options.get("env")))
        program = shutil.which(program, path=search_path) or ""
    # A virtual environment has several names for its interpreter, and shares the file with others.
    is_beside = os.path.dirname(program) == os.path.dirname(sys.executable)
    is_this = is_beside and os.path.realpath(program) == os.path.realpath(sys.executable)
    return is_this and not any(map(_ISOLATING.match, arguments))


def _with_invitation(given: Mapping[Any, Any] | None, errands: list[Any]) -> dict[str, str]:
    pairs = _inherited() if given is None else given.items()
    environment = {os.fsdecode(name): os.fsdecode(value) for name, value in pairs}
    python_path = environment.get("PYTHONPATH")
    folders = (os.path.dirname(startup.__file__), python_path)
    return environment | {
        "PYTHONPATH": os.pathsep.join(filter(None, folders)),
        "GPUTEST_INVITATION": json.dumps({"errands": errands, "python_path": python_path}),
    }


def _inherited() -> Iterator[tuple[bytes, bytes]]:
    """`os.environ` lacks what native code and `os.putenv` have set."""
    entries = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
    for entry in itertools.takewhile(bool, (entries[index] for index in itertools.count())):
        name, _, value = entry.partition(b"=")
        yield name, value
