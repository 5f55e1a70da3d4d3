"""What pytest finds by our entry point. Under a release that is too old it has no hooks."""

import pytest

from gputest.requirements import OLDEST, is_older

if not is_older(pytest.__version__, OLDEST["pytest"]):
    from gputest.plugin.entry import (  # noqa: F401
        pytest_addoption,
        pytest_configure,
        pytest_load_initial_conftests,
    )
