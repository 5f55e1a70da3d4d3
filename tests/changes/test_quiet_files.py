"""Which test files leave nothing behind when they are imported."""

import functools
import sys
import types

import pytest
import torch.utils._device

from gputest.changes import outline, quiet
from gputest.records.events import FileTraced
from gputest.runner.worker import meddling


def is_quiet(source, ran=(), brought=(), helper="", other=""):
    sources = {"test.py": source, "helper.py": helper, "other.py": other}
    graphs = {file: outline.outline_of(text.encode())[1] for file, text in sources.items()}
    traced = FileTraced({("test.py", "<module>"), *ran}, ["test", *brought])
    is_needed = quiet.Reliance(graphs, graphs.get).is_on("test.py", brought, "class" in source)
    return quiet.is_quiet("test.py", traced, graphs.get) and not is_needed


@pytest.mark.parametrize(
    "source",
    [
        "@pytest.mark.parametrize('n', [pytest.param(1), *range(3)])\ndef test_a(n): lib.seed(n)",
        "if not torch.cuda.is_available(): pytest.skip('no', allow_module_level=True)",
        "lib = pytest.importorskip('lib')\nLONG = os.getenv('LONG', '').lower() == 'yes'",
        "SIZES = [1]\nSIZES.append(2)\nSIZES += [3]\nSIZES[0] = 4",
        "OPS = [lambda x: lib.launch(x)]",
        "class TestA(Base):\n  @unittest.skipIf(1, '')\n  def test_a(self): self.x = 1",
    ],
)
def test_definitions_and_questions_leave_nothing(source):
    assert is_quiet(source)


@pytest.mark.parametrize(
    "source",
    [
        "torch.backends.cuda.matmul.allow_tf32 = True",
        "os.environ['A'] = '1'",
        "del lib.table['a']",
        "torch.manual_seed(0)",
        "OLD = torch.set_grad_enabled(False)",
        "TOKEN = SCALE.set(2)",
        "lib.get_context()",
        "DATA = torch.randn(4)",
        "from lib import SIZES\nSIZES += [3]",
        "from lib import SIZES\nif A: SIZES = []\nSIZES.append(1)",
        "SIZES = lib.SIZES\nSIZES.append(1)",
        "ROWS = [lib.SIZES]\nROWS[0].append(1)",
        "@lib.register\ndef op(): pass",
        "@app.get('/')\ndef op(): pass",
        "class TestA:\n  lib.mode = 1",
        "def test_a(x=lib.make()): pass",
        "with lib.mode: pass",
        "pytest_plugins = ['more']",
        "def test_a(:",
    ],
)
def test_anything_else_may(source):
    assert not is_quiet(source)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("found = []\n  found.append(n)\n  return found", True),
        ("return [] if n else unused()", True),
        ("global last\n  last = n", False),
        ("KNOWN[n] = 1", False),
        ("n.append(1)", False),
        ("n = n or []\n  n.append(1)", False),
        ("lib.configure(n)", False),
    ],
)
@pytest.mark.parametrize("name", ["shapes", "is_ready"])
def test_the_projects_functions_are_judged_by_their_code(name, body, expected):
    helper = f"def {name}(n):\n  {body}\ndef unused(): lib.configure()"
    assert is_quiet(f"X = {name}(1)", [("helper.py", name)], helper=helper) == expected


def test_code_that_runs_unnamed_counts_too():
    helper = "class Base:\n  def __init_subclass__(cls): KNOWN.append(cls)"
    ran = [("helper.py", "Base.__init_subclass__")]
    assert not is_quiet("class TestA(Base): pass", ran, helper=helper)
    assert not is_quiet("IDS = lambda n: lib.bump()", [("test.py", "<lambda>")])


@pytest.mark.parametrize(
    ("helper", "name"),
    [
        ("@functools.cache\ndef get_mode(): return 1", "get_mode"),
        ("def find(): return 1\nget_mode = functools.cache(find)", "find"),
        ("class A:\n  @functools.cache\n  def get_mode(self): return 1", "A.get_mode"),
    ],
)
def test_the_first_to_call_a_memoised_helper_stays(helper, name):
    assert not is_quiet("MODE = get_mode()", [("helper.py", name)], helper=helper)
    assert is_quiet("MODE = get_mode()", helper=helper)


def test_other_code_may_look_for_its_classes_or_its_tests():
    assert not is_quiet("class Fake(Base): pass", other="def f(): Base.__subclasses__()")
    assert is_quiet("def test_a(): pass", other="def f(): Base.__subclasses__()")
    assert not is_quiet("def test_a(): pass", other="def f(request): request.session.items")


def test_the_first_to_import_a_module_of_the_projects_stays():
    assert not is_quiet("import helper\nhelper.A", [("helper.py", "<module>")])


def test_an_unused_import_is_there_for_its_effect():
    assert not is_quiet("import patches", brought=["patches"])
    assert is_quiet("import patches")
    assert is_quiet("import os, lib\ndef test_a(): lib.A", brought=["lib"])


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ("import lib\ndef f(): lib.sub.solve()", False),
        ("import lib as short\nA = short.sub.solve", False),
        ("def f():\n  import lib as short\n  short.sub.solve()", False),
        ("from lib.sub import solve\ndef f(): solve()", True),
        ("def f():\n  from lib.sub import solve\n  solve()", True),
        ("import lib\ndef f(): lib.solve()", True),
    ],
)
def test_another_file_may_rely_on_a_submodule_that_it_imports(other, expected):
    source = "import lib.sub\ndef test_a(): lib.sub.solve()"
    assert is_quiet(source, brought=["lib", "lib.sub"], other=other) == expected


@pytest.mark.parametrize("source", [b"TOKEN = SCALE.set(%d)", b"lib.cache(%d)"])
def test_a_call_that_only_has_a_harmless_name_counts_for_every_case(source):
    digests = [outline.outline_of(source % n)[0] for n in (1, 2)]
    assert digests[0][outline.EFFECTS] != digests[1][outline.EFFECTS]


@pytest.mark.parametrize(
    ("name", "source", "patches"),
    [
        ("later", "from earlier import f, Layer\nclass Mine(Layer): pass", False),
        ("later", "earlier.f = functools.wraps(earlier.f)(lambda: 2)", True),
        ("later", "earlier.f = functools.partial(lambda n: n, 2)", True),
        ("later", "earlier.Layer.forward = staticmethod(lambda: 2)", True),
        ("later", "class Mine: pass\nearlier.Layer = Mine", True),
        ("later", "class Mine: pass\nearlier.f = Mine()", True),
        ("later", "exec(\"T = type('T', (), {})\", space := {})\nearlier.T = space['T']", False),
        ("earlier.part", "earlier.f = lambda: 2", False),
    ],
)
def test_a_library_that_patches_another_is_seen(monkeypatch, name, source, patches):
    def load(name, source, **given):
        monkeypatch.setitem(sys.modules, name, module := types.ModuleType(name))
        vars(module).update(given)
        exec(source, vars(module))
        return module

    earlier = load("earlier", "def f(): return 1\nclass Layer:\n  def forward(self): pass")
    load(name, source, earlier=earlier, functools=functools)
    assert meddling.patchers({"earlier": 1, name: 2}) == ({2} if patches else set())


@pytest.mark.parametrize(
    ("change", "added"),
    [
        (lambda patch: None, {}),
        (lambda patch: patch.setenv("SOME_CACHE_DIR", "/tmp"), {}),
        (lambda patch: patch.setenv("SOME_MODE", "1"), {"SOME_MODE": "1"}),
        (lambda patch: patch.setenv("SOME_MODE", "hunter2"), None),
        (lambda patch: patch.setenv("CUDA_VISIBLE_DEVICES", "1"), None),
        (lambda patch: patch.setenv("OLD_MODE", "2"), None),
        (lambda patch: patch.delenv("OLD_MODE"), None),
        (lambda patch: patch.setattr(sys, "path", [*sys.path, "more"]), None),
        (lambda patch: patch.setattr(torch.backends.cudnn, "benchmark", True), None),
        (lambda patch: patch.setattr(torch.utils._device, "CURRENT_DEVICE", "meta"), None),
    ],
)
def test_only_a_new_variable_with_a_plain_value_can_be_set_again(monkeypatch, change, added):
    monkeypatch.setenv("OLD_MODE", "1")
    before = meddling.Settings.now(bool)
    change(monkeypatch)
    assert meddling.Settings.now(bool).added_since(before) == added
