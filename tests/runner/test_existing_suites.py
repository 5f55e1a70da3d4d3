"""A suite runs unchanged, with its own conftest, plugins, markers and options."""

import re
from xml.etree import ElementTree

import pytest

OWN_OPTIONS = """
def pytest_addoption(parser):
    parser.addoption("--sample-seed", type=int)
    for flag in ("--no-sample", "--run-slow", "--error-on-import-skip"):
        parser.addoption(flag, action="store_true")
    parser.addoption("--arch", default="any")
    parser.addoption("--tile", type=int, default=16)
"""
SEES_OPTIONS = """
def test_options(pytestconfig):
    names = "sample_seed no_sample run_slow error_on_import_skip arch tile".split()
    with open("seen", "w") as file:
        print(*map(pytestconfig.getoption, names), file=file, end="")
"""
EVERY_OUTCOME = """
import unittest

@pytest.fixture
def broken(): raise ValueError("in setup")

@pytest.fixture
def messy():
    yield
    raise ValueError("in teardown")

def test_passes(): pass
def test_fails(): assert 1 == 2
def test_raises(): raise KeyError("k")
def test_setup(broken): pass
def test_teardown(messy): pass
def test_skips(): pytest.skip("not today")
@pytest.mark.xfail(reason="known")
def test_xfails(): assert False
@pytest.mark.xfail
def test_xpasses(): pass
@pytest.mark.xfail(strict=True)
def test_strict(): pass
def test_subtests(subtests):
    for i in range(2):
        with subtests.test(i=i):
            assert i
class Old(unittest.TestCase):
    def test_unit(self): self.assertEqual(1, 1)
"""


@pytest.mark.slow_tier
def test_a_conftest_is_handed_the_options_that_it_defines(project):
    project.write("conftest.py", OWN_OPTIONS).tests(SEES_OPTIONS)
    project.run("--tile", "32", "--sample-seed=7", "--arch", "sm_90").expect(0, passed=1)
    assert project.read("seen") == "7 False False False any 32"
    project.gputest("audit", "--sample-seed=8", "--error-on-import-skip", "--", "--arch", "x")
    assert project.read("seen") == "8 True True True x 16"
    plain = project.pytest("--sample-seed", "-3").expect(0)
    assert project.read("seen") == "-3 False False False any 16"
    assert "gputest:" not in plain.output


def test_a_conftest_that_loads_late_is_handed_them_too(project):
    project.write("a/b/conftest.py", OWN_OPTIONS).tests(SEES_OPTIONS, "a/b/test_k.py")
    project.run("--sample-seed=7", "--run-slow").expect(0, passed=1)
    assert project.read("seen") == "7 False True False any 16"


def test_a_suites_own_sampler_is_the_only_one(project):
    sampler = """
def pytest_collection_modifyitems(config, items):
    if not config.getoption("no_sample"):
        items[:] = items[config.getoption("sample_seed") % 2 :: 2]
"""
    project.write("conftest.py", OWN_OPTIONS + sampler)
    project.tests("""
        @pytest.mark.sample(1)
        @pytest.mark.parametrize("i", range(6))
        def test_a(i): assert i != 3
    """)
    ran = project.run("--sample-seed=1").expect(1, passed=2, failed=1)
    project.repeat(ran.repro_lines[0]).expect(1, failed=1)


def test_a_marker_that_the_suite_declares_keeps_its_meaning(project):
    project.write("pytest.ini", "[pytest]\nmarkers =\n  gpu: ours\n  sample: a data file")
    project.tests("@pytest.mark.gpu('A100')\n@pytest.mark.sample('x.csv')\ndef test_a(): pass")
    project.run().expect(0, passed=1)


def test_plain_pytest_is_untouched(project):
    project.tests("""
        import random, sys

        @pytest.mark.slow
        @pytest.mark.gpu
        def test_a():
            assert random.seed.__self__
            assert "pynvml" not in sys.modules
    """)
    assert "1 passed" in project.pytest().expect(0).output


def test_outcomes_causes_and_junit(project):
    ran = project.tests(EVERY_OUTCOME).run("--junitxml", "ours.xml").expect(1)
    assert {name: (test["outcome"], test["cause"]) for name, test in ran.tests.items()} == {
        "test_passes": ("passed", None),
        "test_fails": ("failed", "assertion"),
        "test_raises": ("failed", "exception"),
        "test_setup": ("error", "exception"),
        "test_teardown": ("error", "exception"),
        "test_skips": ("skipped", None),
        "test_xfails": ("xfailed", None),
        "test_xpasses": ("xpassed", None),
        "test_strict": ("failed", "assertion"),
        "test_subtests": ("failed", "assertion"),
        "Old::test_unit": ("passed", None),
    }
    project.pytest("--junitxml", "theirs.xml")

    def verdicts(file):
        cases = ElementTree.fromstring(project.read(file)).iter("testcase")
        return {case.get("name"): {child.tag for child in case} - {"properties"} for case in cases}

    assert verdicts("ours.xml") == verdicts("theirs.xml")


def test_xdists_hooks_fixtures_and_plugins_work(project):
    project.write("lib.py", "def f():\n    return 1\n\ndef unused():\n    return 2\n")
    project.write(
        "conftest.py",
        """
        def pytest_configure_node(node): node.workerinput["word"] = "hello"
        def pytest_testnodedown(node): node.config.heard = node.workeroutput["answer"]
        def pytest_sessionfinish(session):
            getattr(session.config, "workeroutput", {})["answer"] = 42
        def pytest_terminal_summary(terminalreporter, config):
            terminalreporter.line(f"heard {config.heard}")
        """,
    )
    project.tests("""
        import lib, warnings

        def test_a(worker_id, pytestconfig, tmp_path):
            assert worker_id == os.environ["PYTEST_XDIST_WORKER"]
            assert worker_id in str(tmp_path)
            assert pytestconfig.workerinput["word"] == "hello"
            warnings.warn("mind this")
            assert lib.f()
    """)
    ran = project.run("--cov=lib").expect(0, passed=1)
    assert "heard 42" in ran.output
    assert "UserWarning: mind this" in ran.output
    assert re.search(r"lib.py +4 +1 +75%", ran.output)
    project.run("--cov=lib", "--cov-fail-under=90").expect(1, passed=1)


def test_a_strict_suite_with_autoloading_off_runs(project):
    project.write("pytest.ini", "[pytest]\naddopts = --strict-markers -n 3\nfilterwarnings = error")
    project.tests("@pytest.mark.sample(n=1)\n@pytest.mark.timeout(9)\ndef test_a(): pass")
    ran = project.gputest("run", env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}).expect(0, passed=1)
    assert len(ran.record["workers"]) == 3


@pytest.mark.slow_tier
def test_configured_suites_are_the_default(project):
    project.write("pyproject.toml", '[tool.gputest]\nsuites = ["gpu"]').write("data/x", "")
    project.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--data')")
    project.tests("def test_in(): pass", "gpu/test_in.py").tests("def test_out(): pass")
    assert project.listed() == project.listed(cwd="data") == ["test_in"]
    assert project.listed("--data", "data") == ["test_in"]
    assert project.listed("test_k.py") == ["test_out"]


@pytest.mark.slow_tier
def test_skips_for_a_missing_import_can_be_failures(project):
    project.tests("""
        def test_skips(): pytest.importorskip("no_such_module")
        def test_catches():
            try:
                import no_such_module
            except ImportError:
                pytest.skip("optional")
        def test_other(): pytest.skip("not today")
    """)
    project.run().expect(0, skipped=3)
    project.run("--error-on-import-skip").expect(1, failed=2, skipped=1)
    project.tests("pytest.importorskip('no_such_module')", "test_module.py")
    assert "test_module.py" in project.run().expect(0).record["skipped_files"]
    assert "test_module.py cannot be" in project.run("--error-on-import-skip").expect(2).output


@pytest.mark.parametrize(("option", "text"), [("--markers", "requires_arch"), ("--co", "test_a")])
def test_options_that_run_nothing_show_their_answer(project, option, text):
    assert text in project.tests("def test_a(): assert 0").run(option).expect(0).output


@pytest.mark.slow_tier
@pytest.mark.usefixtures("cold_start")
def test_files_that_a_plugin_leaves_open_lose_nothing(project):
    conftest = """
        import os

        class Logger:
            def __init__(self, config):
                self.config, self.name = config, os.environ.get("PYTEST_XDIST_WORKER", "main")
                self.early = open(f"{self.name}.early", "w")

            def pytest_runtest_logfinish(self):
                self.late = open(f"{self.name}.late", "wb")
                self.early.write("kept")
                self.late.write(b"kept")

        def pytest_configure(config):
            config.pluginmanager.register(Logger(config))
    """
    project.write("conftest.py", conftest).tests("def test_a(): pass").run("-n", "1").expect(0)
    for name in ("main.early", "main.late", "gw0.early", "gw0.late"):
        assert project.read(name) == "kept", name
