"""A worker's part in collection: it says which file it is at, and then what it found."""

import functools
import math
import os
import sys
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import pytest

from gputest.debug import log_swallowed
from gputest.nodeids import file_of, split_id
from gputest.plan import Plan
from gputest.plugin import cases
from gputest.plugin.selector import SELECTING, Candidate
from gputest.records.events import SelectedTest, TestsSelected
from gputest.records.model import speaks_of_gpus
from gputest.records.provenance import digest_of_source
from gputest.runner.protocol import messages
from gputest.runner.protocol.link import Link
from gputest.runner.worker.parameters import grids_of
from gputest.runner.worker.phases import PhaseWriter
from gputest.selection.needs import Needs
from gputest.selection.shards import digest_of
from gputest.toolchains import registry

_IN_ORDER = (
    "The tests ran one by one, since some are marked with an order. With -n, only the files "
    "that have such marks stay in order."
)
_GPU_LIBRARIES = (
    *("torch", "cuda", "triton", "cupy", "jax", "numba", "pycuda", "tensorflow", "warp"),
    *("cutlass", "tvm", "paddle", "taichi"),
)


class WorkerCollection:
    def __init__(
        self, config: pytest.Config, plan: Plan, order: messages.Order, link: Link
    ) -> None:
        self._config = config
        self._plan = plan
        self._order = order
        self._link = link
        self._writer = PhaseWriter(config, plan.log_dir)
        self._file: str | None = None
        self._paths: dict[str, Path] = {}
        own = [config.invocation_params.dir / file for _, file in order.only]
        self._own_paths = {
            each for file in map(Path, map(os.path.abspath, own)) for each in (file, *file.parents)
        }
        self.files: list[messages.FileReport] = []
        self.warnings: list[messages.WarningRaised] = []

    def _file_of(self, collector: pytest.Collector) -> str | None:
        if isinstance(collector, pytest.Session):
            return None
        return file_of(collector.nodeid) or collector.path.name

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        def is_needed(arg: str) -> bool:
            path = Path(os.path.abspath(self._config.invocation_params.dir / file_of(arg)))
            return path in self._own_paths or not path.exists()

        if self._own_paths:
            self._config.args = list(filter(is_needed, self._config.args)) or self._config.args

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        return True if self._own_paths and collection_path not in self._own_paths else None

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        self._paths[file_of(collector.nodeid)] = collector.path
        if (file := self._file_of(collector)) != self._file:
            self._file = file
            self._link.tell(messages.Collecting(file))

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> pytest.CollectReport | None:
        if self._file_of(collector) in self._order.skip_files:
            return pytest.CollectReport(collector.nodeid, "passed", None, [])
        return None

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self.files.append(self._writer.file_report(report))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self) -> Generator[None, Any, Any]:
        self._link.tell(messages.Collecting(None))
        return (yield)

    def digest(self) -> str | None:
        """The same in workers that collected the same tests, in whatever order."""
        selecting = self._config.stash[SELECTING]
        only = self._order.only
        if only and all(nodeid in selecting.candidates for nodeid, _ in only):
            return None
        failed = [report.file for report in self.files if report.failed]
        return digest_of({*selecting.candidates, *selecting.left_out, *failed})

    def describe(self, dist: str, libraries: tuple[str, ...]) -> messages.Described:
        selecting = self._config.stash[SELECTING]

        @functools.cache
        def typed_here(path: Path) -> str:
            typed = os.path.relpath(path, self._config.invocation_params.dir)
            return f"./{typed}" if typed.startswith(("-", "@")) else typed

        ordered = cases.files_with_an_order(
            self._config, (each.item for each in selecting.candidates.values())
        )
        plan = self._plan
        keeps_order = bool(ordered) and plan.workers is None and plan.shard is None

        def groups_of(each: Candidate) -> tuple[str, ...]:
            is_ordered = keeps_order or each.item.path in ordered
            own = ("ordered",) * is_ordered + (f"file {each.item.path}",) * (plan.isolate == "file")
            return cases.group_names(each.item, each.group_marks, dist) + own

        tests = [
            SelectedTest(
                nodeid,
                typed_here(each.item.path),
                each.needs,
                groups_of(each),
                each.skip_reason,
                nodeid in self._plan.earlier_failures,
                each.case.named,
                # A suite may remember an earlier test's pick, and never ask for this one's.
                each.skip_reason is None
                and (each.is_isolated or bool(plan.isolate) or nodeid in plan.pins_by_test),
            )
            for nodeid, each in selecting.candidates.items()
            if nodeid not in selecting.left_out
        ]
        candidates = selecting.candidates
        items = {nodeid: each.item for nodeid, each in candidates.items()}
        samples = {
            split_id(name)[0]: each.sample for name, each in candidates.items() if each.sample
        }
        files = {file_of(nodeid): item.path for nodeid, item in items.items()}
        selection = TestsSelected(
            tests,
            selecting.left_out,
            libraries,
            tuple(name for name in libraries if registry.for_library(name)),
            grids_of(items, samples),
            slow=[nodeid for nodeid, each in candidates.items() if each.is_slow],
            sources={file: digest_of_source(path) for file, path in files.items()},
            own_sampler=selecting.suite_samples_itself,
            about_gpus=_is_about_gpus(tests),
            paths=frozenset(map(str, files.values())) if plan.tracks else frozenset(),
        )
        notes = [*selecting.notes, *[_IN_ORDER] * keeps_order]
        changed_at = {file: _last_change_of(path) for file, path in self._paths.items()}
        return messages.Described(selection, self.files, notes, self.warnings, changed_at)


def _is_about_gpus(tests: Sequence[SelectedTest]) -> bool:
    return any(name in sys.modules for name in _GPU_LIBRARIES) or any(
        test.needs != Needs() or speaks_of_gpus(test.skip_reason or "") for test in tests
    )


def _last_change_of(path: Path) -> float:
    try:
        return path.stat().st_ctime  # A copy or a move may keep an older mtime.
    except OSError:
        log_swallowed()
        return math.inf  # It has only just gone.
