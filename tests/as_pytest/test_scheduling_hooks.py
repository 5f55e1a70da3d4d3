"""A suite's own scheduler, and its say in the number of workers."""

import pytest

SHARED_DEVICE = """
from xdist.scheduler import LoadScopeScheduling

class OneDevice(LoadScopeScheduling):
    def _split_scope(self, nodeid):
        return "shared" if "shared" in nodeid else nodeid

def pytest_xdist_make_scheduler(config, log):
    return OneDevice(config, log)
"""
STOCK = """
from xdist import scheduler
def pytest_xdist_make_scheduler(config, log): return scheduler.{}(config, log)
"""
SUITE = """
@pytest.mark.parametrize("n", range(8))
def test_shared(n):
    os.mkdir("held")
    time.sleep(0.05)
    os.rmdir("held")
    if n == 3 and not os.path.exists("crashed"):
        os.mkdir("crashed")
        os._exit(1)

@pytest.mark.parametrize("n", range(4))
def test_other(n): pass
"""


def test_tests_that_it_keeps_together_stay_so_through_a_crash_and_a_retry(project):
    project.write("conftest.py", SHARED_DEVICE).tests(SUITE)
    ran = project.run("-n", "3", "--retries=1").expect(0, passed=11, flaky=1)
    shared = [test for name, test in ran.tests.items() if "shared" in name]
    assert shared == sorted(shared, key=lambda test: test["started"])
    assert len({test["worker"] for test in shared}) == 2


@pytest.mark.parametrize("name", ["LoadScheduling", "WorkStealingScheduling"])
def test_xdists_own_run_each_test_once(project, name):
    suite = "@pytest.mark.parametrize('n', range(40))\ndef test_a(n): time.sleep(0.02 * (n < 15))"
    project.write("conftest.py", STOCK.format(name)).tests(suite)
    project.run("-n", "3").expect(0, passed=40)


@pytest.mark.parametrize(
    ("name", "options"), [("EachScheduling", []), ("LoadScheduling", ["--budget=1m"])]
)
def test_what_cannot_be_obeyed_is_refused(project, name, options):
    project.write("conftest.py", STOCK.format(name)).tests("def test_a(): pass")
    project.run("-n", "2", *options).refused("pytest_xdist_make_scheduler")


@pytest.mark.parametrize(
    ("conftest", "env", "workers"),
    [
        ("def pytest_xdist_auto_num_workers(): return 1", {}, 1),
        ("", {"PYTEST_XDIST_AUTO_NUM_WORKERS": "3"}, 3),
    ],
)
def test_the_suite_can_say_what_auto_means(project, conftest, env, workers):
    project.write("conftest.py", conftest)
    project.tests("@pytest.mark.parametrize('n', range(6))\ndef test_a(n): pass")
    assert len(project.gputest("run", env=env).expect(0, passed=6).record["workers"]) == workers
