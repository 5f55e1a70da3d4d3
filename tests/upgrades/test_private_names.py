"""Says so when an upgrade moves a private name that gputest uses."""

import functools
import importlib

import pytest

from gputest.private import pytest_names
from gputest.toolchains.cutile import internals as cutile
from gputest.toolchains.cutile.compiler import find_compiler

NAMES = [
    "_pytest.capture:TemporaryFile",
    "_pytest.junitxml:LogXML.pytest_internalerror",
    "_pytest.runner:SetupState.teardown_exact",
    "_pytest.runner:call_and_report",
    "_pytest.skipping:evaluate_skip_marks",
    "_pytest.assertion.rewrite:AssertionRewritingHook._warn_already_imported",
    "xdist.remote:setup_config",
    "xdist.remote:getinfodict",
    "xdist.workermanage:NodeManager.setup_node",
    "execnet.gateway:RInfo",
    "execnet.gateway_base:BaseGateway._thread_receiver",
    "execnet.gateway_base:Message.GATEWAY_TERMINATE",
    "cuda.tile._cext:default_tile_context.config",
    "cuda.tile._cext:get_compute_capability",
    "cuda.tile._compile:cache_lookup",
    "cuda.tile._compile:compile_cubin",
    "cuda.tile._compile:get_sm_arch.__wrapped__",
    "cuda.tile._context:init_context_config_from_env",
]


@pytest.mark.parametrize("name", NAMES)
def test_the_name_is_still_there(name):
    module, _, path = name.partition(":")
    assert functools.reduce(getattr, path.split("."), importlib.import_module(module)) is not None


@pytest.fixture(autouse=True, scope="module")
def everywhere(request):
    return pytest_names.is_autouse(request._fixturedef)


@pytest.mark.parametrize("size", [4])
@pytest.mark.parametrize("dtype", ["f16"])
def test_pytests_objects_still_have_their_fields(request, everywhere, dtype, size):
    assert everywhere
    assert list(pytest_names.ids_by_axis(request.node)) == ["f16", "4"]
    assert pytest_names.option_takes_value(request.config, "-k")
    assert not pytest_names.option_takes_value(request.config, "-x")
    assert pytest_names.mark_filter("parametrize and not slow")(request.node)


def test_we_find_the_compiler_that_cutile_uses():
    from cuda.tile import TileTypeError, _compile

    assert find_compiler().path == _compile._find_compiler_bin().path
    assert cutile.is_compile_error(TileTypeError)
    assert cutile.can_target_release((13, 1))
    assert not cutile.can_target_release((99, 0))
