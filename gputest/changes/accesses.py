"""In a worker: notes the files, variables and programs that the suite touches."""

import atexit
import functools
import os
import pathlib
import shutil
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from gputest.changes.places import GPUTEST
from gputest.changes.tracer import Tracer
from gputest.debug import swallow
from gputest.records.atoms import Atom, Did

#: They read for Python's or the runner's own ends.
_MACHINERY = (
    *("importlib", "_frozen_importlib", "_frozen_importlib_external", "zipimport"),
    *(
        "_pytest",
        "pluggy",
        "xdist",
        "execnet",
        "iniconfig",
        "coverage",
        "pytest_cov",
        "pytest_benchmark",
    ),
)
#: They keep what Hypothesis draws from, and rewrite it. Like the seed, that is no dependency.
_DRAWERS = ("hypothesis.internal.", "hypothesis.database", "hypothesis.configuration")
#: Sources that are read to be compiled or shown. Their functions are followed one by one.
_SOURCE_READERS = ("linecache", "tokenize", "inspect", "traceback")
_STARTS = {"subprocess.Popen": 0, "os.posix_spawn": 0, "os.exec": 0, "os.spawn": 1}
#: Their compilers and tools do what their inputs and versions say.
_TRUSTED_STARTERS = ("cuda", "triton", "gputest")
#: A module of the project's may have a standard one's name.
_STANDARD = os.path.dirname(os.__file__), "<frozen "
_WRAPPERS = __file__, os.path.join(GPUTEST, "children")
_ALL = "*"


class _Listed(str):
    """A variable's name that came from going through them all."""


def _top_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _is_plumbing(frame: FrameType) -> bool:
    top = _top_of(frame)
    is_standard = top in sys.stdlib_module_names and top not in _MACHINERY and top != "test"
    file = frame.f_code.co_filename
    return file.startswith(_WRAPPERS) or (is_standard and file.startswith(_STANDARD))


def _asker(frame: FrameType | None) -> FrameType | None:
    """The first one outside the standard library."""
    while frame is not None and frame.f_back is not None and _is_plumbing(frame):
        frame = frame.f_back
    return frame


def _asks_about_the_machine(frame: FrameType | None) -> bool:
    while frame is not None and _is_plumbing(frame):
        if _top_of(frame) in ("platform", "ctypes", "uuid"):
            return True
        frame = frame.f_back
    return False


def _only_describes_the_machine(program: str, words: object) -> bool:
    """As `nvcc --version` does. A script may import the project, whatever it is asked."""
    is_for_version = isinstance(words, list | tuple) and list(words[1:]) == ["--version"]
    if is_for_version or os.path.basename(program) == "nvidia-smi":
        with swallow(OSError), open(shutil.which(program) or program, "rb") as file:
            return file.read(4) == b"\x7fELF"
    return False


def _is_the_runners(frame: FrameType) -> bool:
    return _top_of(frame) in _MACHINERY or frame.f_code.co_filename.startswith(GPUTEST)


def _has_files_of_its_own(frame: FrameType) -> bool:
    return _is_the_runners(frame) or str(frame.f_globals.get("__name__")).startswith(_DRAWERS)


def _replace_until_exit(owner: object, name: str, function: object) -> None:
    """Finalisers may run after this module has been emptied."""
    atexit.register(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, function)


class Accesses:
    def __init__(self, tracer: Tracer, shared: set[Atom]) -> None:
        """`shared` is for what bears on every test."""
        self._tracer = tracer
        self._shared = shared
        #: The files and folders that this process has made, each with what its writers did.
        self._made: dict[str, list[set[Atom]]] = {}
        self._handlers: dict[str, Callable[..., None]] = {
            "open": self._opened,
            "os.listdir": self._listed,
            "os.scandir": self._listed,
            "os.mkdir": self._made_a_folder,
            "os.rename": self._renamed,
            "ctypes.dlopen": self._loaded,
            "import": lambda frame, name, file, *_: self._loaded(frame, file),
            "sqlite3.connect": lambda frame, path: self._opened(frame, path, "r", os.O_RDONLY),
            **dict.fromkeys(["tempfile.mkstemp", "tempfile.mkdtemp"], self._made_one),
            **dict.fromkeys(["os.system", "os.fork", "os.forkpty"], self._started),
            # Another worker may have done the building, unseen from here.
            "gputest.build_once": lambda frame, *_: self._note(Did.STARTED, "", frame),
            **{name: functools.partial(self._started_one, at) for name, at in _STARTS.items()},
        }

    def install(self) -> None:
        handlers = self._handlers

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event in handlers:
                with swallow(TypeError, ValueError, OSError):  # The call itself will say so.
                    handlers[event](sys._getframe(1), *arguments)

        sys.addaudithook(audit)
        atexit.register(handlers.clear)
        sys.meta_path.append(self)
        self._watch_variables()
        self._watch_spawns()
        self._watch_searches()
        for owner, names in (
            (os.path, "exists isfile isdir"),
            (pathlib.Path, "exists is_file is_dir"),
        ):
            for name in names.split():
                _replace_until_exit(owner, name, self._noting_a_look(getattr(owner, name)))

    def made(self, folder: object) -> None:
        self._made[str(folder)] = []

    def _path_of(self, given: Any) -> str | None:
        """None for what is not the suite's to depend on."""
        if isinstance(given, int):
            return None
        return path if self._tracer.owns(path := os.path.abspath(os.fsdecode(given))) else None

    def _writers_of(self, path: str) -> list[set[Atom]] | None:
        """Or those of the nearest folder that this process made. None if it made neither."""
        while path not in self._made:
            if path == (path := os.path.dirname(path)):
                return None
        return self._made[path]

    def _depend_on(self, did: Did, path: str, frame: FrameType) -> None:
        """What this process made holds what its writers' code gave it."""
        if (writers := self._writers_of(path)) is None:
            self._note(did, path, frame)
        for atoms in writers or ():
            if atoms is not self._tracer.sink and atoms is not self._shared:
                for atom in list(atoms):
                    self._tracer.note(atom, frame)

    def _note(self, did: Did, what: str, frame: FrameType | None) -> None:
        self._tracer.note((did.value, what, ""), frame)

    def _opened(self, frame: FrameType, given: Any, mode: object, flags: int) -> None:
        if (path := self._path_of(given)) is None:
            return
        if path.endswith(".pyc"):
            _remove_if_stale(path)
            return
        if flags & os.O_ACCMODE != os.O_RDONLY and os.path.isdir(path):
            return  # tempfile names the folder, whose other files are not of its making.
        # The audit comes before the call, which fails if an exclusive file is there already.
        is_new = not os.path.lexists(path) if flags & os.O_EXCL else bool(flags & os.O_TRUNC)
        if not is_new and flags & os.O_ACCMODE != os.O_WRONLY and (asker := _asker(frame)):
            is_for_source = _top_of(frame) in _SOURCE_READERS
            is_own = self._tracer.owns(asker.f_code.co_filename)
            if is_own or not (is_for_source or _has_files_of_its_own(asker)):
                self._depend_on(Did.READ, path, frame)
        if is_new or flags & os.O_ACCMODE != os.O_RDONLY:
            self._wrote(frame, path, [] if is_new else self._writers_of(path))

    def _renamed(self, frame: FrameType, old: Any, new: Any, *_: object) -> None:
        source, path = self._path_of(old), self._path_of(new)
        if source and path and not path.endswith(".pyc"):
            self._wrote(frame, path, self._writers_of(source))

    def _wrote(self, frame: FrameType, path: str, earlier: list[set[Atom]] | None) -> None:
        """`earlier` is None if some of its content is from outside this process."""
        asker, sink = _asker(frame), self._tracer.sink
        outlasts_the_run = self._writers_of(os.path.dirname(path)) is None
        is_a_cache = asker and (_has_files_of_its_own(asker) or _top_of(asker) in _TRUSTED_STARTERS)
        if outlasts_the_run and not is_a_cache:
            self._note(Did.WROTE, path, frame)
        if earlier is None:
            self._made.pop(path, None)
        elif earlier is not self._made.get(path):
            self._made[path] = [*earlier, sink]
        elif not earlier or earlier[-1] is not sink:
            earlier.append(sink)

    def _listed(self, frame: FrameType, given: Any) -> None:
        path, asker = self._path_of("." if given is None else given), _asker(frame)
        if path and asker and not _has_files_of_its_own(asker):
            self._depend_on(Did.LISTED, path, frame)

    def _loaded(self, frame: FrameType, library: Any) -> None:
        if library and os.sep in str(library) and (path := self._path_of(library)):
            self._depend_on(Did.READ, path, frame)
            if self._writers_of(path) is None:
                self._note(Did.WENT_NATIVE, "", frame)

    def _made_one(self, frame: FrameType, path: Any) -> None:
        self._made[os.fsdecode(path)] = [self._tracer.sink]

    def _made_a_folder(self, frame: FrameType, given: Any, *_: object) -> None:
        """Such as a test's `tmp_path`, which native code may then fill."""
        path = self._path_of(given)
        if path and path not in self._made and self._writers_of(path) is not None:
            self._made_one(frame, path)

    def _started(self, frame: FrameType, *_: object, program: str = "") -> None:
        asker, is_shared = _asker(frame), self._tracer.sink is self._shared
        if _asks_about_the_machine(frame):
            return
        if asker is None or self._tracer.owns(asker.f_code.co_filename):
            self._note(Did.STARTED, program, frame)
        elif _top_of(asker) in _TRUSTED_STARTERS or (is_shared and _is_the_runners(asker)):
            return
        elif is_shared and program not in ("", sys.executable):
            # Outside tests, a library asks about the machine or builds an extension.
            self._note(Did.WENT_NATIVE, "", frame)
        else:
            self._note(Did.STARTED, program, frame)

    def _started_one(self, at: int, frame: FrameType, *arguments: Any) -> None:
        program, words = os.fsdecode(arguments[at]), arguments[at + 1]
        if not _only_describes_the_machine(program, words):
            self._started(frame, program=program)
        elif not _asks_about_the_machine(frame):
            self._note(Did.ASKED, program, frame)

    def _watch_spawns(self) -> None:
        """multiprocessing starts its children past the audit."""
        from multiprocessing import process

        start = process.BaseProcess.start

        @functools.wraps(start)
        def note_and_start(child: Any) -> None:
            self._started(sys._getframe(1))
            start(child)

        process.BaseProcess.start = note_and_start  # type: ignore[method-assign,assignment]

    def _watch_searches(self) -> None:
        """A suite often skips by whether a program is there."""
        which = shutil.which

        @functools.wraps(which)
        def note_and_search(cmd: Any, mode: int = os.F_OK | os.X_OK, path: Any = None) -> Any:
            found, frame = which(cmd, mode, path), sys._getframe(1)
            if self._tracer.owns(frame.f_code.co_filename):
                name = os.fsdecode(cmd)
                if path is None:
                    self._note(Did.ASKED, name, frame)
                for folder in os.fsdecode(path).split(os.pathsep) if path else ():
                    self._note(Did.ASKED, os.path.abspath(os.path.join(folder, name)), frame)
            return found

        _replace_until_exit(shutil, "which", note_and_search)

    def _noting_a_look(self, look: Callable[..., bool]) -> Callable[..., bool]:
        @functools.wraps(look)
        def note_and_look(*args: Any, **kwargs: Any) -> bool:
            frame = sys._getframe(1)
            if self._tracer.owns(frame.f_code.co_filename):
                with swallow(TypeError, ValueError, OSError):
                    if path := self._path_of(next(iter([*args, *kwargs.values()]), 0)):
                        self._depend_on(Did.LOOKED_FOR, path, frame)
            return look(*args, **kwargs)

        return note_and_look

    def find_spec(self, name: str, path: Any = None, target: object = None) -> None:
        """As the last finder, it hears of the imports that fail. A new file could change that."""
        frame: FrameType | None = sys._getframe(1)
        while frame and (_is_plumbing(frame) or _is_the_runners(frame)):
            frame = frame.f_back
        if frame and self._tracer.owns(frame.f_code.co_filename):
            for folder in path or sys.path:
                if stem := self._path_of(os.path.join(folder, name.rpartition(".")[2])):
                    self._depend_on(Did.LOOKED_FOR, stem, frame)
                    self._depend_on(Did.LOOKED_FOR, f"{stem}.py", frame)

    def _watch_variables(self) -> None:
        environ: Any = type(os.environ)
        get, iterate = environ.__getitem__, environ.__iter__

        def noting_get(held: Any, name: Any) -> Any:
            if type(name) is str:
                self._got(name, sys._getframe(1))
            return get(held, name)

        def marking_iterate(held: Any) -> Iterator[Any]:
            self._got(_ALL, sys._getframe(1))
            return (_Listed(name) if isinstance(name, str) else name for name in iterate(held))

        _replace_until_exit(environ, "__getitem__", noting_get)
        _replace_until_exit(environ, "__iter__", marking_iterate)

    def _got(self, name: str, frame: FrameType) -> None:
        if (asker := _asker(frame)) is None:
            return
        if self._tracer.owns(asker.f_code.co_filename):
            self._note(Did.GOT_VARIABLE, name, frame)
        elif name != _ALL and not _is_the_runners(asker):
            # A library often reads one once, for all later tests.
            self._shared.add((Did.GOT_VARIABLE.value, name, "library"))


def _remove_if_stale(bytecode: str) -> None:
    """Python goes by whole seconds and sizes, and so can miss a quick second edit."""
    folder, name = os.path.split(bytecode)
    folder = folder.removeprefix(sys.pycache_prefix or "").removesuffix("__pycache__")
    with swallow(OSError):
        source = os.path.join(folder, name.partition(".")[0] + ".py")
        if os.stat(source).st_ctime_ns >= os.stat(bytecode).st_mtime_ns:
            os.unlink(bytecode)
