"""Every private name of pytest-cov that gputest uses."""

from typing import Any

import pytest


def cov_plugin_of(config: pytest.Config) -> Any:
    """pytest-cov's plugin, if it is measuring."""
    plugin = config.pluginmanager.get_plugin("_cov")
    return plugin if getattr(plugin, "cov_controller", None) else None
