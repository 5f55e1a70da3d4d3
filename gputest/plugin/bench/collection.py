"""Which functions are benchmarks, which backends each has, and which command takes them."""

import sys
from pathlib import Path

import pytest

from gputest.plugin.cases import parameters_of
from gputest.plugin.settings import PLAN
from gputest.records.model import Command

PREFIX = "bench_"
#: Any word would also take in a kernel's own name, such as `prefix_sum` for `bench_sum`.
BACKENDS = (
    *("cutile", "torch", "cudnn", "cublas", "cub", "cutlass"),
    *("cuda", "triton", "cupy", "numba", "jax"),
)
_MORE_BACKENDS = "BENCH_BACKENDS"
_OUR_FIXTURES = "gputest.testing.fixtures"


def is_benchmark(item: pytest.Item) -> bool:
    return isinstance(item, pytest.Function) and item.originalname.startswith(PREFIX)


class BenchCollection:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._plan = config.stash.get(PLAN, None)
        #: The benchmarks named by node id. Any command runs them, so that a repro line works.
        self._named: set[str] = set()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        if self._plan is None:
            return
        config = self._config
        last_parts = (arg.partition("[")[0].rpartition("::") for arg in config.args)
        self._named = {name for _, in_id, name in last_parts if in_id and name.startswith(PREFIX)}
        if self._plan.command is Command.BENCH:
            config.addinivalue_line("python_files", f"{PREFIX}*.py")
            config.getini("python_functions").clear()
        for name in [PREFIX] if self._plan.command is Command.BENCH else self._named:
            config.addinivalue_line("python_functions", name)

    # Last, so that the backends of one case follow each other.
    @pytest.hookimpl(trylast=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        function = metafunc.definition
        if not (is_benchmark(function) and self._gets_ours(function, "backend")):
            return
        if any("backend" in parameters_of(mark) for mark in function.iter_markers("parametrize")):
            return
        more = getattr(metafunc.module, _MORE_BACKENDS, ())
        if not isinstance(more, list | tuple):
            pytest.fail(f'{_MORE_BACKENDS} must be a list, such as ["mine"]; got {more!r}.', False)
        name = function.originalname.removeprefix(PREFIX)
        found = [
            backend
            for backend in dict.fromkeys([*BACKENDS, *more])
            if callable(getattr(metafunc.module, f"{backend}_{name}", None))
        ]
        if found:  # Else the fixture says what is missing.
            metafunc.parametrize("backend", found, indirect=True)

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if self._plan is None:
            return
        if dropped := [item for item in items if self._is_for_another_command(item)]:
            leaving = set(dropped)
            items[:] = [item for item in items if item not in leaving]
            self._config.hook.pytest_deselected(items=dropped)

    def _is_for_another_command(self, item: pytest.Item) -> bool:
        if self._plan and self._plan.command is Command.BENCH:
            return not is_benchmark(item)
        if not (isinstance(item, pytest.Function) and is_benchmark(item)):
            return False
        return item.originalname not in self._named and any(
            self._gets_ours(item, fixture) for fixture in ("backend", "benchmark")
        )

    def _gets_ours(self, function: pytest.Function, fixture: str) -> bool:
        """Whether it uses that fixture, and the nearest of that name is gputest's."""
        ours = sys.modules.get(_OUR_FIXTURES)
        if ours is None or fixture not in function.fixturenames:
            return False
        wanted = getattr(ours, fixture)
        for place in (function.cls, function.module, *self._plugins_above(function.path)):
            if isinstance(found := getattr(place, fixture, None), type(wanted)):
                return found is wanted
        return False

    def _plugins_above(self, file: Path) -> list[object]:
        """The conftests, nearest first, and then the other plugins, latest first."""
        conftests, others = {}, []
        for name, plugin in self._config.pluginmanager.list_name_plugin():
            if not name.endswith("conftest.py"):
                others.append(plugin)
            else:
                conftests[Path(name).parent] = plugin
        return [*(conftests[each] for each in file.parents if each in conftests), *others[::-1]]
