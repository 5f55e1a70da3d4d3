"""Every private name of pytest-cov that gputest uses."""

from pathlib import Path
from typing import Any

import pytest


class CovPlugin:
    """pytest-cov's plugin in this process."""

    def __init__(self, plugin: Any) -> None:
        self._controller = plugin.cov_controller
        self.options = plugin.options

    @property
    def coverage(self) -> Any:
        """Its `coverage.Coverage`. It takes another when it combines the workers' data."""
        return self._controller.cov

    @property
    def is_measuring(self) -> bool:
        return bool(self._controller.started)

    @property
    def folder(self) -> Path:
        return Path(self._controller.topdir)

    def forget_failed_workers(self) -> None:
        self._controller.failed_workers.clear()


def cov_plugin_of(config: pytest.Config) -> CovPlugin | None:
    """None without `--cov`."""
    plugin = config.pluginmanager.get_plugin("_cov")
    return CovPlugin(plugin) if getattr(plugin, "cov_controller", None) else None
