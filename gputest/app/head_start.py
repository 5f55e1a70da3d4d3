"""Starts the fork server's interpreter while the command still imports and plans.

Python takes its hash seed as it starts, so this foresees the run's seed. It changes nothing on disk
and reports no error: where it is wrong, the supervisor starts another server.
"""

import contextlib
from collections.abc import Iterator

from gputest.app.request import Request
from gputest.app.targets import config_for
from gputest.app.variables import variables_for
from gputest.debug import swallow
from gputest.errors import UsageError
from gputest.history.memory import stored_seed
from gputest.records.state import StateFolder
from gputest.runner import open_files
from gputest.runner.server.interpreter import ServerProcess, environment_with


@contextlib.contextmanager
def head_start(request: Request) -> Iterator[ServerProcess | None]:
    server = None
    with swallow(UsageError, OSError):
        if request.slurm is None and (environment := _likely_environment(request)):
            open_files.check_limit()
            server = ServerProcess(environment)
    try:
        yield server
    finally:
        if server is not None and server.is_waiting:
            server.close(patience=0)


def _likely_environment(request: Request) -> dict[str, str] | None:
    config, given = config_for(request.pytest_args, request.root), request.given_seed
    seed = given[0] if given else stored_seed(StateFolder(config.root), request.lane_name)
    if seed is None:
        return None
    variables = variables_for(request.workers_with(config), seed, config.seed_inputs)
    return environment_with(variables, request.uses_no_gpu)
