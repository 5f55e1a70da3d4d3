import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputest.history.timings import Timings
from gputest.records.events import SelectedTest
from gputest.records.model import Outcome, Result
from gputest.runner.controller.placement import Demand
from gputest.runner.controller.scheduling.scheduler import Scheduler
from gputest.runner.controller.scheduling.units import units_of

pytestmark = pytest.mark.usefixtures("two_workers")

ANYWHERE = Demand(frozenset([0]))
TWO_CLASSES = """
class TestA:
    @pytest.mark.parametrize("i", range(4))
    def test_x(self, i): time.sleep(0.03)

class TestB(TestA): pass
"""


@given(st.lists(st.sets(st.sampled_from("abcd"), max_size=2), max_size=40), st.randoms())
def test_every_test_is_handed_out_once_and_groups_stay_whole(groups, random):
    tests = [
        SelectedTest(f"f{at // 10}::t{at // 5}[{at}]", "f", groups=tuple(names))
        for at, names in enumerate(groups)
    ]
    timings = Timings(
        tests={test.id: random.uniform(0, 3) for test in tests},
        warm_ups={f"f{at}": random.uniform(0, 3) for at in range(4)},
    )
    scheduler = Scheduler(units_of(tests, lambda _: ANYWHERE), timings, 3)
    handed = []
    while scheduler.has_work:
        worker = random.choice("xyz")
        unit = scheduler.take(worker, lambda _: True)
        if unit is None:  # It would leave. Its work is with another, who must then get it.
            scheduler.forget(worker)
            others = (scheduler.take(name, lambda _: True) for name in "xyz")
            unit = next(filter(None, others))
        if random.random() < 0.2:
            scheduler.give_back(worker, unit)
            scheduler.forget(worker)
        else:
            handed.append([int(name.partition("[")[2][:-1]) for name in unit.tests])
            seconds = random.uniform(0, 3)
            scheduler.note(Result(unit.tests[0], Outcome.PASSED, worker=worker, duration=seconds))
    assert sorted(at for unit in handed for at in unit) == list(range(len(tests)))
    assert all(unit == sorted(unit) for unit in handed)
    for name in "abcd":
        assert sum(any(name in groups[at] for at in unit) for unit in handed) <= 1


def workers_by(ran, key):
    found = {}
    for test in ran.record["tests"]:
        found.setdefault(key(test["nodeid"]), set()).add(test["worker"])
    return found


@pytest.mark.parametrize(("dist", "parts"), [("loadfile", 1), ("loadscope", 2)])
def test_files_and_scopes_stay_on_one_worker(project, dist, parts):
    project.tests(TWO_CLASSES).tests(TWO_CLASSES, "test_other.py")
    ran = project.run("-n", "3", "--dist", dist).expect(0, passed=16)
    assert set(map(len, workers_by(ran, lambda id: tuple(id.split("::")[:parts])).values())) == {1}


@pytest.mark.parametrize("args", [[], ["--dist=loadgroup"]])
def test_a_group_stays_on_one_worker_and_keeps_its_ids(project, args):
    grouped = TWO_CLASSES.replace("class TestB", "@pytest.mark.xdist_group('g')\nclass TestB")
    ran = project.tests(grouped).tests(grouped, "test_other.py").run(*args).expect(0, passed=16)
    assert len(workers_by(ran, lambda id: id.split("::")[1])["TestB"]) == 1
    assert "TestB::test_x[0]" in ran.tests


def test_at_most_one_waits_behind_a_long_case_among_quick_ones(project):
    project.tests("""
        @pytest.mark.parametrize("i", range(40))
        def test_a(i):
            open(f"begun/{i}", "w")
            while i == 5 and len(os.listdir("begun")) < 40:
                time.sleep(0.01)
    """).write("begun/start", "")
    project.run("--timeout=60").expect(0, passed=40)


def test_a_case_that_was_asked_for_ahead_outlives_its_worker_and_keeps_its_place(project):
    project.tests("""
        @pytest.mark.parametrize("i", range(30))
        def test_a(i):
            if i == 10:
                os.abort()
            assert i != 20
    """)
    ran = project.run("-n", "1").expect(1, passed=28, failed=2)
    assert list(ran.tests) == [f"test_a[{i}]" for i in range(30)]


def test_one_worker_keeps_order_and_sets_each_fixture_up_once(project):
    suite = """
        @pytest.fixture(scope="module", autouse=True)
        def once():
            with open("setups", "a") as file:
                file.write(".")

        @pytest.mark.parametrize("i", range(3))
        def test_a(i): assert i != 1
    """
    ran = project.tests(suite).tests(suite, "test_other.py").run("-n", "1")
    assert ran.record["workers"]["gw0"]["tests"] == [test["nodeid"] for test in ran.record["tests"]]
    assert project.read("setups") == ".."


def test_a_test_that_is_collected_twice_has_two_results(project):
    ran = project.tests("def test_a(): pass").run("test_k.py", "test_k.py", "--keep-duplicates")
    assert list(ran.expect(0).tests) == ["test_a", "test_a#2"]
