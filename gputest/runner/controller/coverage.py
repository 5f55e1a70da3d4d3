"""pytest-cov in the controller: its data is complete, and goes into the record."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Generator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from gputest.plan import Plan
from gputest.private.pytest_cov_names import cov_plugin_of
from gputest.records import events
from gputest.records.coverage_data import measurements_in
from gputest.records.model import Mode
from gputest.runner.protocol.names import PRELOADED_FILES, WORKER_COVERAGE
from gputest.runner.server.preload import Preloaded


class ControllerCoverage:
    def __init__(
        self, plan: Plan, preloaded: Preloaded, emit: Callable[[events.Event], None]
    ) -> None:
        self._plan = plan
        self._preloaded = preloaded
        self._emit = emit
        self._preloaded_files: list[str] = []
        self._usual_data_file: Path | None = None
        self._fail_under = 0.0

    @property
    def needs_cold_workers(self) -> bool:
        return bool(self._preloaded_files)

    def before_pytest_cov_starts(self, config: pytest.Config) -> None:
        options = config.known_args_namespace
        if not getattr(options, "cov_source", None) or options.no_cov:
            return
        config.pluginmanager.register(self, "gputest-coverage")
        options.cov_append |= not self._plan.first_pass
        if self._plan.shard is not None:
            self._measure_apart(options.cov_config, options.cov_append)

    def _measure_apart(self, config_file: str, append: bool) -> None:
        """Shards in one folder, as on Slurm, would erase and combine each other's files."""
        import coverage

        name = coverage.Coverage(config_file=config_file).get_option("run:data_file")
        self._usual_data_file = Path(str(name)).absolute()
        own = os.path.join(tempfile.mkdtemp(dir=self._preloaded.scratch), "coverage")
        if append and self._usual_data_file.is_file():
            shutil.copyfile(self._usual_data_file, own)
        os.environ["COVERAGE_FILE"] = own

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        config, plan = session.config, self._plan
        plugin = cov_plugin_of(config)
        assert plugin is not None
        self._plugin = plugin
        self._folder = plugin.folder
        self._fail_under = float(plugin.options.cov_fail_under or 0)
        only_compiles = plan.machine.mode is Mode.COMPILE
        if plan.shard is not None or only_compiles or plan.list_only:
            plugin.options.cov_fail_under = None
        if plan.shard is not None and "SLURM_ARRAY_TASK_ID" in os.environ:
            plugin.options.cov_report.clear()  # One task's file would pass for the whole run's.
        if self._fail_under and (plan.shard is not None or only_compiles):
            when = "by `gputest merge`" if plan.shard else "only when tests run, not when compiling"
            self._emit(events.Noted(f"Coverage is held to {self._fail_under:g}% {when}."))
        if modules := self._measured_among_preloaded(config.rootpath):
            self._preloaded_files = list(modules.values())
            note = f"Workers started cold, so that coverage sees the import of {min(modules)}."
            self._emit(events.Noted(note))
        # xdist gives workers these arguments.
        given = config.invocation_params
        config.invocation_params = replace(given, args=("-p", WORKER_COVERAGE, *given.args))

    def some_are_unchanged(self) -> None:
        if self._fail_under and self._plugin.options.cov_fail_under:
            self._plugin.options.cov_fail_under = None
            note = f"Coverage is held to {self._fail_under:g}% only when no case is unchanged."
            self._emit(events.Noted(note))

    def _measured_among_preloaded(self, project: Path) -> dict[str, str]:
        """Each module's file. Too many would cost only time."""
        if not self._preloaded.modules:
            return {}
        # This lists the files under `source` whether or not they have run.
        listed = self._plugin.coverage.get_data().measured_files()
        sources = {os.path.realpath(self._folder / file) for file in listed}
        inside, measured = os.path.join(os.path.realpath(project), ""), {}
        for name in self._preloaded.modules:
            file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
            if isinstance(file, str) and os.path.isabs(file):
                file = os.path.realpath(file)
                is_own = file.startswith(inside) and "/site-packages/" not in file
                if is_own or file in sources:
                    measured[name] = file
        return measured

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[PRELOADED_FILES] = self._preloaded_files

    @pytest.hookimpl(optionalhook=True, wrapper=True)
    def pytest_testnodedown(self, error: object) -> Generator[None, Any, Any]:
        result = yield
        # pytest-cov would say that it is not installed there, and that all the data is lost.
        self._plugin.forget_failed_workers()
        if error:
            self._emit(events.Noted("Coverage lacks the last test of each worker that died."))
        return result

    # Outermost, so that pytest-cov has combined the workers' data.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Generator[None, Any, Any]:
        result = yield
        data = self._plugin.coverage.get_data()
        measured = measurements_in(data, self._folder, self._plan.root)
        measured.fail_under = self._fail_under
        measured.precision = self._plugin.options.cov_precision
        self._emit(events.Measured(measured))
        if self._usual_data_file is not None:
            self._copy_to(self._usual_data_file, data.data_filename())
        return result

    def _copy_to(self, usual: Path, own: str) -> None:
        try:
            usual.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=usual.parent, prefix=".gputest-") as folder:
                os.replace(shutil.copy(own, folder), usual)
        except OSError as error:
            self._emit(events.Noted(f"Coverage is only in the record: {error}."))
