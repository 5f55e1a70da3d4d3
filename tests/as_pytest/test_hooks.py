"""One conftest implements every hook. It must hear from gputest what it hears from xdist."""

import inspect
from collections import Counter

import pytest
from _pytest import hookspec
from xdist import newhooks

from projects import Project

#: Each is called as often as under xdist, in the controller and in the worker.
COMPARED = """
    addhooks addoption configure cmdline_main collection collection_modifyitems collection_finish
    ignore_collect collect_directory collect_file collectstart itemcollected collectreport
    deselected make_collect_report pycollect_makemodule pycollect_makeitem pyfunc_call
    generate_tests make_parametrize_id runtestloop runtest_protocol runtest_logstart
    runtest_logfinish runtest_setup runtest_call runtest_teardown runtest_makereport
    runtest_logreport report_to_serializable report_from_serializable fixture_setup
    fixture_post_finalizer sessionstart sessionfinish unconfigure assertrepr_compare assertion_pass
    report_header report_collectionfinish report_teststatus terminal_summary warning_recorded
    exception_interact xdist_setupnodes xdist_newgateway configure_node testnodeready testnodedown
    xdist_node_collection_finished xdist_make_scheduler xdist_auto_num_workers
"""
#: How often depends on gputest's own plugins, and on its look at `skipif` while it samples.
MORE_OFTEN = "plugin_registered markeval_namespace"
#: The tests below set each off.
ON_TROUBLE = "handlecrashitem keyboard_interrupt internalerror enter_pdb leave_pdb"
#: No conftest hears the first two. xdist calls the others only for workers on other machines.
NEVER = "cmdline_parse load_initial_conftests xdist_rsyncstart xdist_rsyncfinish"
REFUSED = "xdist_getremotemodule"
HOOKS = {
    name.removeprefix("pytest_")
    for module in (hookspec, newhooks)
    for name, _ in inspect.getmembers(module, inspect.isfunction)
    if name.startswith("pytest_")
}

CONFTEST = """
import os, sys
import pytest

def listener(name):
    def hook():
        role = "worker" if "PYTEST_XDIST_WORKER" in os.environ else "controller"
        with open(os.environ["CALLS"], "a") as calls:
            print(role, name, file=calls)
    return pytest.hookimpl(tryfirst=True)(hook)

for name in {hooks}:
    globals()[f"pytest_{{name}}"] = listener(name)
"""
SUITE = """
import warnings

@pytest.fixture(scope="module")
def wide(): yield

@pytest.mark.parametrize("n", [1, 2])
def test_passes(wide, n): assert n
def test_fails(): assert [1] == [2]
def test_warns(): warnings.warn("old", DeprecationWarning)
@pytest.mark.skipif("True", reason="never")
def test_skips(): pass
def test_left_out(): pass
"""


def with_every_hook(project, suite):
    project.write("pytest.ini", "[pytest]\nenable_assertion_pass_hook = true\ntestpaths = tests")
    project.tests(suite, "tests/inner/test_k.py").env["PYTHONDONTWRITEBYTECODE"] = "1"
    for left_by_a_run in (".gputest", ".pytest_cache", ".benchmarks"):
        (project.path / left_by_a_run).mkdir()
    return project.write("conftest.py", CONFTEST.format(hooks=sorted(HOOKS - {REFUSED})))


def calls_under(runner, project, *args, **options):
    env = {"CALLS": str(project.path.parent / runner), "PYTEST_XDIST_AUTO_NUM_WORKERS": "1"}
    start = project.pytest if runner == "xdist" else project.run
    start("-n", "auto", *args, env=env, **options)
    return Counter(project.read(f"../{runner}").splitlines())


def test_every_hook_has_been_judged():
    assert set(" ".join([COMPARED, MORE_OFTEN, ON_TROUBLE, NEVER, REFUSED]).split()) == HOOKS


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    project = with_every_hook(Project(tmp_path_factory.mktemp("hooks") / "project"), SUITE)
    return [
        calls_under(each, project, "-k", "not left_out", "-rA") for each in ("xdist", "gputest")
    ]


@pytest.mark.parametrize("hook", [*COMPARED.split(), *MORE_OFTEN.split(), *NEVER.split()])
def test_it_is_called_as_under_xdist(calls, hook):
    theirs, ours = ([each[f"{role} {hook}"] for role in ("controller", "worker")] for each in calls)
    assert any(theirs) == (hook not in NEVER.split())
    if hook in MORE_OFTEN.split():
        theirs, ours = (list(map(bool, each)) for each in (theirs, ours))
    assert ours == theirs


@pytest.mark.slow_tier
@pytest.mark.parametrize(
    ("hook", "test"),
    [
        ("handlecrashitem", "def test_a(): os._exit(1)"),
        ("keyboard_interrupt", "def test_a(): raise KeyboardInterrupt"),
        (
            "internalerror",
            "class Broken:\n    def pytest_runtest_logfinish(self): 1 / 0\n"
            "def test_a(pytestconfig): pytestconfig.pluginmanager.register(Broken())",
        ),
    ],
)
def test_trouble_reaches_the_same_processes(project, hook, test):
    with_every_hook(project, test)
    theirs, ours = (
        {call for call in calls_under(each, project) if call.endswith(hook)}
        for each in ("xdist", "gputest")
    )
    assert ours == theirs and f"controller {hook}" in ours


@pytest.mark.slow_tier
def test_the_debuggers_hooks(project):
    with_every_hook(project, "def test_a(): breakpoint()")
    calls = calls_under("gputest", project, "-s", input="continue\n")
    assert calls["worker enter_pdb"] == calls["worker leave_pdb"] == 1


@pytest.mark.slow_tier
@pytest.mark.parametrize(
    ("folder", "hook"),
    [(".", "xdist_getremotemodule"), (".", "runtestloop"), ("inner", "runtestloop")],
)
def test_one_that_takes_gputests_place_is_refused_by_name(project, folder, hook):
    conftest = f"import pytest\n@pytest.hookimpl(tryfirst=True)\ndef pytest_{hook}(): return True"
    project.write(f"{folder}/conftest.py", conftest).tests("def test_a(): pass", "inner/test_k.py")
    project.run().refused(f"pytest_{hook}")
