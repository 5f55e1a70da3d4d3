"""Gets each launch's bytecode for the interpreter, by way of cuTile's private names."""

import functools
import inspect
import itertools
import os
import sys
import threading
from dataclasses import dataclass, field
from typing import Any

from gputest.debug import swallow
from gputest.imports import when_imported
from gputest.toolchains.cutile.jit_hooks import is_under_test
from gputest.toolchains.protocol import BuiltKernel, StandInGpu

#: As long as an ELF header, which tells real binaries apart.
_IMAGE_SIZE = 64


@dataclass
class _Build:
    is_compiled: bool
    bytecode: bytes = b""
    lines: set[tuple[str, int]] = field(default_factory=set)


def hand_over_to(gpu: StandInGpu) -> None:
    """If the names have moved, no kernel is handed over, and each launch is only compiled."""

    def patch(module: Any) -> None:
        with swallow(AttributeError, KeyError):
            _Hooks(gpu, module).install()

    when_imported("cuda.tile._compile", patch)


class _Hooks(threading.local):
    _build: _Build | None = None
    _numbers = itertools.count()

    def __init__(self, gpu: StandInGpu, module: Any) -> None:
        self._gpu = gpu
        self._module = module

    def install(self) -> None:
        module, builder = self._module, sys.modules["cuda.tile._ir.ir"].Builder
        compile_tile, write, move = module.compile_tile, module._get_bytecode, builder.change_loc
        signature = inspect.signature(compile_tile)

        @functools.wraps(compile_tile)
        def build(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if not self._gpu.is_launching:
                return compile_tile(*args, **kwargs)
            context = signature.bind(*args, **kwargs).arguments.get("context")
            whole = functools.partial(compile_tile, *args, **kwargs)
            return self._build_for_launch(whole, self._gpu.compiles or is_under_test(context))

        @functools.wraps(write)
        def write_both(keeper: Any, options: Any, anonymize_debug_info: bool) -> Any:
            __tracebackhide__ = True
            if (build := self._build) is None or build.bytecode:
                return write(keeper, options, anonymize_debug_info)
            keeper.final_ir = keeper.final_ir or [None] * keeper.num_signatures
            written = write(keeper, options, False)
            build.bytecode = bytes(getattr(written, "bytecode", written))
            needs_another = build.is_compiled and anonymize_debug_info
            return write(keeper, options, True) if needs_another else written

        @functools.wraps(move)
        def note_line(builder: Any, loc: Any) -> Any:
            if (build := self._build) is not None:
                build.lines.add((loc.filename, loc.line))
            return move(builder, loc)

        module.compile_tile, module._get_bytecode, builder.change_loc = build, write_both, note_line

    def _build_for_launch(self, whole: "functools.partial[Any]", is_compiled: bool) -> Any:
        __tracebackhide__ = True
        build = _Build(is_compiled)
        outer, self._build = self._build, build
        try:
            result = whole() if is_compiled else whole(return_cubin=False, return_bytecode=True)
        finally:
            self._build = outer
        if not is_compiled:
            result.cubin = b"%0*d" % (_IMAGE_SIZE, next(self._numbers))
        library = os.path.join(os.path.dirname(self._module.__file__), "")
        image, lines = bytes(result.cubin or b"")[:_IMAGE_SIZE], frozenset(build.lines)
        self._gpu.built(
            BuiltKernel(image, build.bytecode, library, lines, None if is_compiled else whole)
        )
        return result
