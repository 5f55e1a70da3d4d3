"""The plugin that pytest loads: the markers and the sample, under gputest and plain pytest."""

import os
from collections.abc import Generator
from typing import Any

import pytest

from gputest.debug import swallow
from gputest.errors import UsageError
from gputest.plugin import marks, shared_options
from gputest.plugin.bench.collection import BenchCollection
from gputest.plugin.bench.json_report import BenchJson
from gputest.plugin.seeds.seeder import Seeding
from gputest.plugin.settings import PLAN, SEED_FOR_WORKERS, Settings, wants_seeded_inputs
from gputest.plugin.shared_options import SHARED_OPTIONS, NoticePlugins, SharedOptions
from gputest.private import pytest_names
from gputest.selection.seeds import parse_seed

_SAMPLED = "gputest_sampled"


def pytest_addoption(parser: pytest.Parser) -> None:
    pytest_names.list_in_help(parser, "gputest", shared_options.HELP)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None]:
    options = early_config.stash[SHARED_OPTIONS] = SharedOptions.find(parser, args)
    # pytest took the seed for a path, and would look for conftests there.
    paths, seed = early_config.known_args_namespace.file_or_dir, options.given.get("--sample-seed")
    if seed and shared_options.SEED in args and seed in paths and not os.path.exists(seed):
        paths.remove(seed)
    early_config.pluginmanager.register(NoticePlugins(early_config))
    seeding = _seeding_from_the_start(early_config, options)
    result = yield
    options.take_out_unclaimed(args)
    if seeding and (PLAN in early_config.stash or shared_options.SEED in options.unclaimed):
        early_config.pluginmanager.register(seeding, seeding.NAME)
    return result


def _seeding_from_the_start(config: pytest.Config, options: SharedOptions) -> Seeding | None:
    """It begins before any conftest is imported, to see the seeds that they set."""
    if plan := config.stash.get(PLAN, None):
        return Seeding(plan.seed).begin(config) if plan.seed_inputs else None
    with swallow(UsageError):
        seed = parse_seed(options.given.get(shared_options.SEED))
        if wants_seeded_inputs(config):
            return Seeding(seed).watch(config)
    return None


def pytest_configure(config: pytest.Config) -> None:
    for line in marks.DECLARATIONS:
        config.addinivalue_line("markers", line)
    config.pluginmanager.register(BenchCollection(config), "gputest-bench-collection")
    config.pluginmanager.register(BenchJson(), "gputest-bench-json")
    if SHARED_OPTIONS not in config.stash:  # A conftest loaded us, after the options were read.
        return
    from gputest.plugin.import_skips import ImportSkips
    from gputest.plugin.selector import SELECTING, Selecting

    try:
        settings = Settings.of(config)
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None
    selecting = config.stash[SELECTING] = Selecting(config, settings)
    config.pluginmanager.register(selecting, "gputest-selecting")
    if settings.error_on_import_skip:
        config.pluginmanager.register(ImportSkips(), "gputest-import-skips")

    def start_seeding() -> None:
        if not config.pluginmanager.has_plugin(Seeding.NAME) and wants_seeded_inputs(config):
            config.pluginmanager.register(Seeding(settings.seed).watch(config), Seeding.NAME)

    if PLAN not in config.stash:
        config.pluginmanager.register(_UnderPlainPytest(config, settings, selecting))
        selecting.on_sample_mark = start_seeding


class _UnderPlainPytest:
    """Gives xdist's workers one seed, and prints it if anything was sampled."""

    def __init__(self, config: pytest.Config, settings: Settings, selecting: Any) -> None:
        self._config = config
        self._seed = settings.seed
        self._selecting = selecting
        self._workers_sampled = False

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[SEED_FOR_WORKERS] = self._seed

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._workers_sampled |= getattr(node, "workeroutput", {}).get(_SAMPLED, False)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> None:
        worker = getattr(self._config, "workerinput", {}).get("workerid", "gw0").removeprefix("gw")
        seeding = self._config.pluginmanager.get_plugin(Seeding.NAME)
        if isinstance(seeding, Seeding) and worker.isdecimal():
            seeding.fixture_seed = int(worker)

    def pytest_sessionfinish(self) -> None:
        getattr(self._config, "workeroutput", {})[_SAMPLED] = self._selecting.saw_sample_mark

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if self._workers_sampled or self._selecting.saw_sample_mark:
            terminalreporter.write_line(f"gputest: repeat this run with --sample-seed {self._seed}")
