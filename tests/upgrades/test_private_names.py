"""Says so when an upgrade moves a private name that gputest uses."""

import functools
import importlib
import re
import sys
import types
from pathlib import Path
from unittest import mock

import pytest

from gputest.cache.compile_cache import CompileCache
from gputest.cache.store import KernelStore
from gputest.private import pytest_benchmark_names, pytest_names
from gputest.toolchains.cutile import internals as cutile
from gputest.toolchains.cutile.compiler import find_compiler
from gputest.toolchains.cutile.jit_hooks import JitHooks

ROOT = Path(__file__).parents[2]
#: The page lists each as `module:attribute`, so a patch cannot be documented and left untested.
NAMES = re.findall(r"`([\w.]+:[\w.]+)`", (ROOT / "docs/internals/patches.md").read_text())


@pytest.mark.parametrize("name", NAMES)
def test_the_name_is_still_there(name):
    module, _, path = name.partition(":")
    assert functools.reduce(getattr, path.split("."), importlib.import_module(module)) is not None


def test_the_page_lists_every_private_name_in_the_files_that_hold_them():
    files = [*ROOT.glob("gputest/private/*.py"), *ROOT.glob("gputest/toolchains/*/*.py")]
    page = (ROOT / "docs/internals/patches.md").read_text()
    used = re.findall(r"(?<!self)\.(_[a-zA-Z]\w*)", "".join(map(Path.read_text, files)))
    assert {name for name in used if not re.search(rf"\b{name}\b", page)} == set()


@pytest.fixture(autouse=True, scope="module")
def everywhere(request):
    pass


@pytest.mark.parametrize("size", [4])
@pytest.mark.parametrize("dtype", ["f16"])
def test_pytests_objects_still_have_their_fields(request, dtype, size):
    assert "everywhere" in pytest_names.autouse_names_of(request.node)
    assert list(pytest_names.ids_by_axis(request.node)) == ["f16", "4"]
    assert pytest_names.actions_of(pytest_names.parser_of(request.config))["-x"].nargs == 0
    assert pytest_names.option_dest(pytest_names.parser_of(request.config), "-k") == "keyword"
    assert pytest_names.raises_context()[1] in dir(pytest.raises(ValueError))
    assert [each.argname for each in pytest_names.wider_fixtures_of(request.node)] == ["everywhere"]
    assert pytest_names.ini_types(pytest_names.parser_of(request.config))["testpaths"] == "args"
    assert pytest_names.ini_setting(request.config, "testpaths") == ["tests"]
    assert request.node._request is request and request.node._report_sections is not None
    assert request.session._setupstate.stack
    assert request.config.pluginmanager.get_plugin("capturemanager")._global_capturing
    assert pytest_names.mark_filter("parametrize and not slow")(request.node)


def test_we_find_the_compiler_that_cutile_uses():
    from cuda.tile import TileTypeError, _compile

    assert find_compiler().path == _compile._find_compiler_bin().path
    assert cutile.is_compile_error(TileTypeError)
    assert cutile.can_target_release((13, 1))
    assert not cutile.can_target_release((99, 0))


def test_cutiles_functions_still_take_the_arguments_that_the_cache_passes(monkeypatch, tmp_path):
    import cuda.tile as ct
    from cuda.tile import _compile

    for name in ("compile_cubin", "cache_lookup", "_get_bytecode"):
        monkeypatch.setattr(_compile, name, getattr(_compile, name))
    monkeypatch.setattr(ct.kernel, "_compile", plain := ct.kernel._compile)
    notes = []
    JitHooks(CompileCache(KernelStore(tmp_path), print, notes.append)).install(False)
    assert not notes
    assert ct.kernel._compile is not plain


def test_pytest_benchmarks_fixture_still_has_its_fields(benchmark):
    assert benchmark._min_rounds and benchmark._max_time and benchmark._timer
    benchmark.disabled = False
    benchmark.pedantic(lambda: None)
    revived = pytest_benchmark_names.revive(benchmark.stats.as_dict())
    assert revived.stats.median == benchmark.stats.stats.median
    benchmark.stats.fixture._add_stats.__self__.clear()  # So that no table is printed.


def test_pytest_covs_plugin_still_has_its_fields(project):
    source = """
    from gputest.private.pytest_cov_names import cov_plugin_of

    def test_a(pytestconfig):
        plugin = cov_plugin_of(pytestconfig)
        plugin.forget_failed_workers()
        assert plugin.is_measuring and plugin.coverage.get_data and plugin.folder.is_dir()
    """
    project.tests(source).pytest("--cov=.").expect(0)


def test_an_import_of_a_loaded_module_still_asks_whether_it_is_initialising():
    asked = []

    class Spec:
        _initializing = property(lambda _: asked.append(True))

    module = types.ModuleType("already_there")
    module.__spec__ = Spec()
    with mock.patch.dict(sys.modules, already_there=module):
        __import__("already_there")
    assert asked
