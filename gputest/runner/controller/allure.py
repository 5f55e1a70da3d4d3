"""allure writes a test's result from its worker, so the controller does it for one that died."""

import importlib

import pytest

from gputest.nodeids import split_id
from gputest.records.model import Result


def report_death(config: pytest.Config, result: Result) -> None:
    if not config.pluginmanager.has_plugin("allure_listener"):
        return
    allure, model, utils = (
        importlib.import_module(f"allure_commons{name}") for name in ("", ".model2", ".utils")
    )
    test, case = split_id(result.nodeid)
    file, *scopes = test.split("::")
    name = scopes.pop() if scopes else file
    module = file.removesuffix(".py").replace("/", ".")
    entry = model.TestResult(
        uuid=utils.uuid4(),
        historyId=utils.md5(result.nodeid),
        name=name + case,
        fullName=f"{'.'.join([module, *scopes])}#{name}",
        status=model.Status.BROKEN,
        statusDetails=model.StatusDetails(message=result.headline, trace=result.message),
        labels=[model.Label("suite", module.rpartition(".")[2]), model.Label("package", module)],
        start=utils.now() - round(1000 * result.duration),
        stop=utils.now(),
    )
    allure.plugin_manager.hook.report_result(result=entry)
