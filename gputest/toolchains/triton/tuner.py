"""Gives Triton's `autotune` gputest's choice of a configuration, by way of its private names."""

import contextlib
import functools
import inspect
import math
from collections.abc import Callable, Iterator
from typing import Any

from gputest.debug import log_swallowed
from gputest.imports import when_imported
from gputest.toolchains import reach
from gputest.toolchains.protocol import StandInGpu
from gputest.toolchains.tampering import contents_of, expecting
from gputest.toolchains.triton.internals import build_of_triton, function_behind, module
from gputest.toolchains.tuning import Search, Timings, Tuning

#: A test that reads or passes one of these wants a real search.
_OF_A_SEARCH = frozenset(
    {"configs_timings", "bench_time", "do_bench", "post_hook", "prune_configs_by", "cache_results"}
)
#: On each tuner: the entries of its `cache` that are gputest's.
_OURS = "_gputest_picks"
#: Milliseconds for each configuration: a tenth of Triton's, whose precision a shared GPU undoes.
_BRIEFLY = {"warmup": 2.5, "rep": 10}


def take_over(tuning: Tuning, gpu: StandInGpu | None) -> None:
    def patch(_: object) -> None:
        try:
            _install(tuning, gpu, module("runtime.autotuner").Autotuner)
        except (KeyError, AttributeError, TypeError) as error:
            tuning.note(f"Triton has moved its tuner ({error}), so gputest leaves it alone.")

    when_imported("triton", patch)


def _install(tuning: Tuning, gpu: StandInGpu | None, autotuner: Any) -> None:
    real_run, settings = autotuner.run, module("knobs").autotuning
    expecting(autotuner._bench, "self", "args", "config")
    expecting(autotuner.do_bench.func, "self")
    expecting(autotuner.prune_configs, "self", "kwargs")

    @functools.wraps(real_run)
    def run(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if len(tuner.configs) > 1:
            is_watched = gpu is None and (settings.print or getattr(settings, "listener", None))
            is_patched = contents_of(autotuner) != untouched or "_bench" in vars(tuner)
            call = _Call(tuner, args, kwargs, gpu)
            if is_watched or is_patched or call.is_misused or tuning.is_off(_OF_A_SEARCH):
                call.withdraw_picks()
            else:
                call.put_pick_in_place(tuning)
        return real_run(tuner, *args, **kwargs)

    autotuner.run = run
    untouched = contents_of(autotuner)


class _Call:
    """One launch of a kernel that has several configurations."""

    def __init__(
        self, tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any], gpu: StandInGpu | None
    ) -> None:
        self._tuner = tuner
        self._args, self._kwargs = args, kwargs
        self._gpu = gpu
        self._configs: list[Any] | None = None
        self._named = dict(zip(tuner.arg_names, args, strict=False))
        self._ours: dict[object, object] = vars(tuner).setdefault(_OURS, {})
        given = {**self._named, **kwargs}
        given = {name: held for name, held in given.items() if name in tuner.arg_names}
        dtypes = (str(each.dtype) for each in given.values() if hasattr(each, "dtype"))
        #: As `Autotuner.run` makes it.
        self._key = (*(given[name] for name in tuner.keys if name in given), *dtypes)

    @property
    def is_misused(self) -> bool:
        """The tuner has its own words for that."""
        return not self._kwargs.keys().isdisjoint(self._tuner.configs[0].kwargs)

    def withdraw_picks(self) -> None:
        for key, config in self._ours.items():
            if self._tuner.cache.get(key) is config:
                del self._tuner.cache[key]
        self._ours.clear()

    def put_pick_in_place(self, tuning: Tuning) -> None:
        __tracebackhide__ = True
        tuner, key = self._tuner, self._key
        known = tuner.cache.get(key)
        if known is not None and known is not self._ours.get(key):
            return  # The suite's own, or from a real search.
        tuner.nargs = self._named
        choice = tuning.choose((tuner, key), self._describe)
        if self._configs is None and known is not None:
            return  # This test has made its choice before.
        # With none that compiles, Triton launches the first, for its error.
        config = self._pruned()[choice.index if choice else 0]
        tuner.cache[key] = self._ours[key] = config
        if known is None or (choice and choice.pick.tuned):  # As after a search.
            tuner.pre_hook(self._arguments_with(config), reset_only=True)

    def _pruned(self) -> list[Any]:
        if self._configs is None:
            self._configs = list(self._tuner.prune_configs(self._kwargs))
        return self._configs

    def _arguments_with(self, config: Any) -> dict[str, Any]:
        return {**self._named, **self._kwargs, **config.all_kwargs()}

    def _describe(self) -> Search:
        name = function_behind(self._tuner).__name__
        key = repr([each if _is_plain(each) else type(each).__name__ for each in self._key])
        return Search(name, key, self._pruned(), self._version, self._compiles, self._tune)

    def _version(self) -> str:
        tuner, driver = self._tuner, module("runtime.driver").driver.active
        backend = module("compiler.compiler").make_backend(driver.get_current_target())
        hooks = [each.pre_hook for each in self._pruned()]
        hooks += [tuner.pre_hook] * tuner.user_defined_pre_hook
        hooks += [tuner.post_hook] * tuner.user_defined_post_hook
        codes = [reach.text_of_code(each.__code__) for each in hooks if hasattr(each, "__code__")]
        kernel = reach.fingerprint(function_behind(tuner)), tuner.reset_to_zero, tuner.restore_value
        return repr((kernel, codes, build_of_triton(), backend.hash()))

    def _tune(self) -> Timings:
        __tracebackhide__ = True
        tuner, configs = self._tuner, self._pruned()
        if len(configs) == 1:
            return [[0]]
        with _timing_briefly(tuner):
            timings = [tuner._bench(*self._args, config=each, **self._kwargs) for each in configs]
        tuner.configs_timings = dict(zip(configs, timings, strict=True))
        best = min(range(len(configs)), key=timings.__getitem__)
        return [] if timings[best] == [math.inf] * 3 else [[best]]

    def _compiles(self, index: int) -> bool:
        __tracebackhide__ = True
        tuner, config, gpu = self._tuner, self._pruned()[index], self._gpu
        if config.pre_hook is not None:  # It may set the shape of a descriptor's blocks.
            config.pre_hook(self._arguments_with(config))
        options = {**self._kwargs, **config.all_kwargs(), "warmup": True}

        def build() -> None:
            __tracebackhide__ = True
            if kernel := tuner.fn.run(*self._args, **options):
                kernel._init_handles()  # It checks the shared memory.

        try:
            (gpu.for_each_target if gpu else _call)(build)
        except _forgiven():
            log_swallowed()
            return False
        return True


@contextlib.contextmanager
def _timing_briefly(tuner: Any) -> Iterator[None]:
    """Unless the kernel has a timer or times of its own."""
    usual = tuner.do_bench
    is_tritons = usual is module("runtime.driver").driver.active.get_benchmarker()
    if is_tritons and _BRIEFLY.keys() <= inspect.signature(usual).parameters.keys():
        tuner.do_bench = functools.partial(usual, **_BRIEFLY)
    try:
        yield
    finally:
        tuner.do_bench = usual


def _call(action: Callable[[], object]) -> None:
    __tracebackhide__ = True
    action()


def _is_plain(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | str | None) or "dtype" in type(value).__name__


def _forgiven() -> tuple[type[BaseException], ...]:
    """By Triton's own search."""
    errors = module("runtime.errors")
    return (
        errors.OutOfResources,
        errors.PTXASError,
        module("compiler.errors").CompileTimeAssertionFailure,
    )
