"""In a worker: notes which of the project's functions run, and from which of its lines."""

import atexit
import contextlib
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

from gputest.changes.places import Places
from gputest.records.atoms import Atom, Did, Edge

#: After this many calls in one test, a function tells nothing new.
_HOT = 2000
_monitoring: Any = getattr(sys, "monitoring", None)


def _poses_as_the_test(frame: FrameType) -> bool:
    """Hypothesis gives its wrappers the file of the function that they wrap."""
    name = str(frame.f_globals.get("__name__"))
    return name.startswith(("hypothesis.", "hypothesis_temporary_module_"))


class Tracer:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._is_own: dict[str, bool] = {}
        #: By id, since a code object is slow to hash. Each is kept alive.
        self._atoms: dict[int, tuple[Atom, CodeType]] = {}
        self._calls: set[tuple[int, int, int]] = set()
        self._edges: set[Edge] = set()
        self._new_edges: list[Edge] = []
        self._counts = Counter[int]()
        self._has_cooled = False
        #: Where atoms go now.
        self.sink: set[Atom] = set()
        self._tool: int | None = None
        self._hook = self._make_hook()

    def start(self) -> None:
        self._tool = self._monitor() if _monitoring else None
        if self._tool is None:
            threading.setprofile(self._hook)
            sys.addaudithook(self._make_way)

    def _make_way(self, event: str, _: object) -> None:
        """Coverage or a debugger is about to take the trace function."""
        is_ours = event == "sys.settrace" and sys.gettrace() is self._hook
        if is_ours and not sys.getprofile() and sys._getframe(1).f_code.co_filename != __file__:
            sys.setprofile(self._hook)

    def owns(self, file: str) -> bool:
        if (is_own := self._is_own.get(file)) is None:
            is_own = self._is_own[file] = self._places.is_own(file)
        return is_own

    def note(self, atom: Atom, frame: FrameType | None) -> None:
        """`frame` is that of the code that did it, or of a library that the project called."""
        self.sink.add(atom)
        while frame and (not self.owns(frame.f_code.co_filename) or _poses_as_the_test(frame)):
            frame = frame.f_back
        if frame is not None:
            edge = frame.f_code.co_filename, frame.f_code.co_qualname, frame.f_lineno or 0, atom
            if edge not in self._edges:
                self._edges.add(edge)
                self._new_edges.append(edge)

    def take_edges(self) -> list[Edge]:
        edges, self._new_edges = self._new_edges, []
        return edges

    def use_sink(self, sink: set[Atom]) -> None:
        self.sink = sink
        self._counts.clear()
        if self._has_cooled:
            self._has_cooled = False
            _monitoring.restart_events()

    def _entered(self, frame: FrameType) -> None:
        code, caller = frame.f_code, frame.f_back
        if (known := self._atoms.get(id(code))) is None:
            if _poses_as_the_test(frame):
                return
            atom = Did.RAN.value, code.co_filename, code.co_qualname
            known = self._atoms[id(code)] = atom, code
        if caller is not None and id(caller.f_code) in self._atoms:
            call = id(code), id(caller.f_code), caller.f_lasti
            if call in self._calls:
                self.sink.add(known[0])
                return
            self._calls.add(call)
        self.note(known[0], caller)

    def _monitor(self) -> int | None:
        """From Python 3.12 on. A library's function is told of once, and never again."""
        tool = next((each for each in (3, 4) if _monitoring.get_tool(each) is None), None)

        def on_start(code: CodeType, offset: int) -> object:
            if not self.owns(code.co_filename):
                return _monitoring.DISABLE
            self._entered(sys._getframe(1))
            self._counts[id(code)] += 1
            if self._counts[id(code)] < _HOT:
                return None
            self._has_cooled = True
            return _monitoring.DISABLE

        if tool is not None:
            _monitoring.use_tool_id(tool, "gputest")
            _monitoring.register_callback(tool, _monitoring.events.PY_START, on_start)
            _monitoring.set_events(tool, _monitoring.events.PY_START)
            # Finalisers may run after this module has been emptied.
            atexit.register(_monitoring.set_events, tool, 0)
        return tool

    def _make_hook(self) -> Callable[[FrameType, str, Any], None]:
        is_own, owns, entered = self._is_own.get, self.owns, self._entered

        def hook(frame: FrameType, event: str, _: Any) -> None:
            file = frame.f_code.co_filename
            if is_own(file, True) and event == "call" and owns(file):
                entered(frame)

        return hook

    @contextlib.contextmanager
    def tracing(self) -> Iterator[None]:
        """Python 3.11 slows all code while it traces, so this is only around the suite's own."""
        hook = self._hook
        if self._tool is not None or hook in (sys.gettrace(), sys.getprofile()):
            yield
            return
        # Coverage and debuggers have the other one.
        get, use = (
            (sys.getprofile, sys.setprofile) if sys.gettrace() else (sys.gettrace, sys.settrace)
        )
        if get() is None:
            use(hook)
        try:
            yield
        finally:
            if hook not in (sys.gettrace(), sys.getprofile()):
                self.sink.add((Did.WENT_UNSEEN.value, "", ""))
            if sys.gettrace() is hook:
                sys.settrace(None)
            if sys.getprofile() is hook:
                sys.setprofile(None)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """For a launch. Its kernel's reach is noted instead."""
        is_tracing = sys.gettrace() is self._hook
        if is_tracing:
            sys.settrace(None)
        try:
            yield
        finally:
            if is_tracing:
                sys.settrace(self._hook)
