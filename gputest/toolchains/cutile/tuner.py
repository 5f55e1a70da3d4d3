"""Answers cuTile's `exhaustive_search` with gputest's choice of a configuration."""

import contextlib
import functools
import inspect
import sys
from collections import defaultdict
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from gputest.debug import log_swallowed
from gputest.imports import when_imported
from gputest.interpreter.findings import KernelFault
from gputest.records.picks import Pick
from gputest.toolchains import reach
from gputest.toolchains.cutile import internals
from gputest.toolchains.protocol import StandInGpu
from gputest.toolchains.tampering import contents_of, expecting
from gputest.toolchains.tuning import Choice, Search, Timings, Tuning

#: A test that reads one of these wants a real search.
_OF_A_SEARCH = frozenset({"successes", "failures", "mean_us", "num_samples", "error_margin_us"})


def take_over(tuning: Tuning, gpu: StandInGpu | None) -> None:
    def patch(package: Any) -> None:
        try:
            _Tuner(tuning, gpu, package).install()
        except (AttributeError, KeyError, TypeError) as error:
            tuning.note(f"cuda-tile has moved its tuner ({error}), so gputest leaves it alone.")

    when_imported("cuda.tile.tune", patch)


def _kind_of(value: Any) -> object:
    """What of an argument can bear on the best configuration."""
    if isinstance(value, list | tuple):
        return tuple(map(_kind_of, value))
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        strides = value.stride() if hasattr(value, "stride") else getattr(value, "strides", ())
        return tuple(value.shape), str(value.dtype), strides
    return value if isinstance(value, int | str | None) else type(value).__name__


class _Tuner:
    def __init__(self, tuning: Tuning, gpu: StandInGpu | None, package: Any) -> None:
        self._tuning = tuning
        self._gpu = gpu
        self._package = package
        self._real = expecting(
            package.exhaustive_search, "search_space", "stream", "grid_fn", "kernel", "args_fn"
        )
        self._modules = [sys.modules[f"cuda.tile.tune.{name}"] for name in ("_tune", "_tune_utils")]
        #: By a kernel's function, and then by the kinds of its arguments.
        self._picks: dict[object, dict[object, Pick]] = defaultdict(dict)
        self._is_watching = False

    def install(self) -> None:
        signature = inspect.signature(self._real)
        untouched = list(map(contents_of, self._modules))

        @functools.wraps(self._real)
        def exhaustive_search(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            is_patched = list(map(contents_of, self._modules)) != untouched
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            is_empty = not len(bound.arguments["search_space"])
            if is_patched or is_empty or self._tuning.is_off(_OF_A_SEARCH):
                return self._real(*args, **kwargs)
            return self._search(_Call(self._real, bound.arguments, self._gpu))

        self._package.exhaustive_search = exhaustive_search

    def _search(self, call: "_Call") -> Any:
        __tracebackhide__ = True
        choice = self._tuning.choose(object(), call.describe)
        if choice is None:
            config, error = call.errors[0]
            raise ValueError(
                f"No valid config found in search space.\nConfig: {config}\n"
                f"{type(error).__name__}: {error}"
            ) from error
        self._remember(call, choice)
        result = self._result_of(call, choice)
        if not call.given.quiet:
            print(result)
        return result

    def _result_of(self, call: "_Call", choice: Choice) -> Any:
        def measurement(index: float, mean: float, samples: float, margin: float) -> Any:
            return self._package.Measurement(
                config=call.configs[int(index)],
                mean_us=mean,
                num_samples=int(samples),
                error_margin_us=margin,
            )

        timed = {int(each[0]): measurement(*each) for each in choice.timings}
        # With no sample there is no time. Zero still lets callers add and compare.
        best = timed.setdefault(choice.index, measurement(choice.index, 0.0, 0, 0.0))
        return self._package.TuningResult(
            best=best, successes=tuple(timed.values()), failures=call.failures
        )

    def _remember(self, call: "_Call", choice: Choice) -> None:
        """Suites keep a result for later tests, whose failures must name it too."""
        if not self._is_watching:
            self._is_watching = True
            internals.watch_launches(self._note_launch)
        function = internals.function_of(call.kernel(choice.index))
        self._picks[function][call.kinds(choice.index)] = choice.pick

    def _note_launch(self, function: object, arguments: object) -> contextlib.nullcontext[None]:
        if picks := self._picks.get(function):
            kinds: Any = _kind_of(arguments)

            def likeness(known: Any) -> int:
                return sum(one == other for one, other in zip(known, kinds, strict=False))

            self._tuning.ran_with(picks[max(reversed(picks), key=likeness)])
        return contextlib.nullcontext()


class _Call:
    """One call of `exhaustive_search`."""

    def __init__(
        self, real: Callable[..., Any], arguments: dict[str, Any], gpu: StandInGpu | None
    ) -> None:
        self._real = real
        self._gpu = gpu
        self.given = SimpleNamespace(**arguments)
        self.configs = list(self.given.search_space)
        self.errors: list[tuple[Any, BaseException]] = []
        self.failures: tuple[Any, ...] = ()

    def kernel(self, index: int) -> Any:
        kernel = self.given.kernel
        is_one = isinstance(kernel, sys.modules["cuda.tile"].kernel)
        return kernel if is_one else kernel(self.configs[index])

    def kinds(self, index: int) -> object:
        try:
            return _kind_of(self.given.args_fn(self.configs[index]))
        except Exception:  # The tuner takes that for a bad configuration.
            log_swallowed()
            return ()

    def describe(self) -> Search:
        kinds = next(filter(None, map(self.kinds, range(len(self.configs)))), ())
        name = internals.function_of(self.kernel(0)).__name__
        return Search(name, repr(kinds), self.configs, self._version, self._compiles, self._tune)

    def _version(self) -> str:
        given, compiler = self.given, sys.modules["cuda.tile._compile"]
        callbacks = (given.grid_fn, given.args_fn, given.hints_fn)
        parts = [
            reach.text_of_code(each.__code__) for each in callbacks if hasattr(each, "__code__")
        ]
        kernels = dict.fromkeys(map(self.kernel, range(len(self.configs))))
        parts += [f"{reach.fingerprint(each)} {each._compiler_options}" for each in kernels]
        parts += [sys.modules["cuda.tile"].__version__, compiler._get_compiler_version_string()]
        return repr(parts)

    def _search_among(self, configs: list[Any]) -> Any:
        __tracebackhide__ = True
        return self._real(**vars(self.given) | {"search_space": configs, "quiet": True})

    def _tune(self) -> Timings:
        __tracebackhide__ = True
        result = self._search_among(self.configs)
        self.failures = result.failures
        index_of = {id(config): index for index, config in enumerate(self.configs)}
        return [
            [index_of[id(each.config)], each.mean_us, each.num_samples, each.error_margin_us]
            for each in sorted(result.successes, key=lambda each: each.mean_us)
        ]

    def _compiles(self, index: int) -> bool:
        """cuTile compiles only for a launch, which the tuner would have made too."""
        __tracebackhide__ = True
        given, config, gpu = self.given, self.configs[index], self._gpu
        hints = given.hints_fn(config) if given.hints_fn else {}
        grid, kernel = given.grid_fn(config), self.kernel(index).replace_hints(**hints)
        launch = sys.modules["cuda.tile._cext"].launch
        may_hang = getattr(given, "single_run_timeout_sec", None) is not None
        try:
            if may_hang and (gpu is None or gpu.interprets):
                self._search_among([config])
            elif gpu is None:
                launch(given.stream, grid, kernel, given.args_fn(config))
            else:
                once = functools.partial(launch, getattr(given.stream, "cuda_stream", given.stream))
                gpu.try_out((grid, kernel, given.args_fn(config)), once)
        except KernelFault:
            raise
        except Exception as error:
            self.errors.append((config, error))
            self.failures += ((config, type(error), str(error)),)
            return False
        return True
