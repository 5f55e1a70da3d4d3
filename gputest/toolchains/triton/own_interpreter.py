"""Triton's own interpreter, which a user asks for with TRITON_INTERPRET=1.

That makes every kernel one that cannot be compiled. With no GPU, gputest's kernels can be both.
"""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from types import MethodType
from typing import Any, ClassVar

from gputest.debug import swallow
from gputest.imports import when_imported
from gputest.interpreter.findings import CannotInterpret
from gputest.toolchains.triton.internals import module

_INTERPRETER = "triton.runtime.interpreter"


class _WrongDtype(BaseException):
    """Not an Exception, which the interpreter would wrap."""


class _State:
    kernel_class: ClassVar[Any] = None
    is_running = False
    #: What undoes each of the interpreter's patches of `triton.language`.
    patches: ClassVar[list[Any]] = []


def watch(on_launch: Callable[[], None]) -> None:
    def patch(interpreter: Any) -> None:
        with swallow(AttributeError):
            execute = interpreter.GridExecutor.__call__

            @functools.wraps(execute)
            def tell_and_execute(*args: Any, **kwargs: Any) -> Any:
                __tracebackhide__ = True
                on_launch()
                return execute(*args, **kwargs)

            interpreter.GridExecutor.__call__ = tell_and_execute

    when_imported(_INTERPRETER, patch)


def keep_kernels_compilable() -> None:
    def patch(interpreter: Any) -> None:
        with swallow(KeyError, AttributeError):
            _follow_patches(interpreter)
            _refuse_wrong_dtypes(interpreter.TensorHandle)
            _State.kernel_class = _both(interpreter.InterpretedFunction)
            interpreter.InterpretedFunction = _State.kernel_class

    when_imported(_INTERPRETER, patch)


def _both(interpreted: Any) -> type:
    compiled: Any = module("runtime.jit").JITFunction

    class InterpretedFunction(compiled, interpreted):  # type: ignore[misc]
        __name__ = ""  # In place of a property that cannot be set.
        __call__ = interpreted.__call__
        interpret = interpreted.run

        def __init__(self, fn: Any, **options: Any) -> None:
            interpreted.__init__(self, fn, **options)
            compiled.__init__(self, fn, **options)
            self.__signature__ = self.signature  # With `__get__`, it passes for a builtin.

        def __get__(self, tensor: object, owner: object = None) -> Any:
            """For `x.sum()`. The compiler binds such a method by itself."""
            return MethodType(self, tensor) if _State.is_running and tensor is not None else self

    return InterpretedFunction


def _follow_patches(interpreter: Any) -> None:
    """It never undoes those that it makes for a helper, and the compiler needs the originals."""
    patch_language = interpreter._patch_lang

    def patch_and_note(function: Any) -> Any:
        _State.patches.append(scope := patch_language(function))
        undo = scope.restore

        def restore() -> None:
            while (latest := _State.patches.pop()) is not scope:
                latest.undo()
            undo()

        scope.undo, scope.restore = undo, restore
        return scope

    interpreter._patch_lang = patch_and_note


def _refuse_wrong_dtypes(handle: Any) -> None:
    """It keeps these in integers, computes on their bits, and rounds to them in its own way."""
    check = handle.__post_init__

    def check_dtype(self: Any) -> None:
        dtype = self.dtype.scalar
        if _State.is_running and (dtype.is_bf16() or dtype.is_fp8()):
            raise _WrongDtype(dtype.name)
        check(self)

    handle.__post_init__ = check_dtype


def can_run(kernel: object) -> bool:
    return _State.kernel_class is not None and isinstance(kernel, _State.kernel_class)


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Functions of constants ask the knob what to return. Its variable stays as it is."""
    settings = vars(module("knobs").runtime)
    if _State.kernel_class is None or "interpret" in settings:
        yield
        return
    settings["interpret"] = False
    try:
        yield
    finally:
        del settings["interpret"]


def run(kernel: Any, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Raises CannotInterpret, or what the interpreter makes of a kernel's failed assert."""
    __tracebackhide__ = True
    _State.is_running = True
    try:
        kernel.interpret(*args, grid=grid, warmup=False, **kwargs)
    except _WrongDtype as dtype:
        raise CannotInterpret(f"Triton's interpreter gets {dtype} wrong") from None
    except sys.modules["triton.runtime.errors"].InterpreterError as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        if _is_the_kernels_own(cause):
            raise
        # If the kernel is wrong, the compiler says so.
        why = repr(cause).partition("\n")[0][:120]
        raise CannotInterpret(f"Triton's interpreter cannot run it ({why})") from None
    finally:
        _State.is_running = False


def _is_the_kernels_own(error: BaseException) -> bool:
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    if last is None or not isinstance(error, AssertionError):
        return False
    is_tritons = str(last.tb_frame.f_globals.get("__name__")).startswith("triton.")
    return not is_tritons or last.tb_frame.f_code.co_name == "create_assert"
