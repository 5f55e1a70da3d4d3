"""A test's inputs are the same alone, in any order and on any worker."""

import json

import pytest

RECORDING = """
import json, random
{imports}

def draw():
    return [random.random(), {draws}]

{setup}
AT_IMPORT = draw()

@pytest.fixture(scope="module")
def wide():
    return draw()

@pytest.fixture(scope="session")
def late():
    return draw()

@pytest.fixture
def narrow():
    return draw()

@pytest.mark.parametrize("i", range(4))
def test_draws(i, wide, narrow, request):
    first = draw()
    drawn = [AT_IMPORT, wide, narrow, first, request.getfixturevalue("late"), draw()]
    with open(f"{{request.node.path.stem}}-{{i}}.json", "w") as file:
        json.dump(drawn, file)
"""


def recording(setup="", imports="", draws=""):
    return RECORDING.format(setup=setup, imports=imports, draws=draws)


def inputs(project, *args, file="test_k"):
    project.run(*args).expect(0)
    return json.loads(project.read(f"{file}-3.json"))


def differ_everywhere(first, second):
    return all(
        a != b for x, y in zip(first, second, strict=True) for a, b in zip(x, y, strict=True)
    )


@pytest.mark.usefixtures("torch_at_hand")
def test_random_numpy_and_torch_follow_the_seed_and_the_name(project):
    project.tests(recording("", "import numpy, torch", "numpy.random.rand(), torch.rand(1).item()"))
    project.tests(recording(), "test_before.py")
    together = inputs(project, "--sample-seed=3")
    assert json.loads(project.read("test_k-2.json"))[3] != together[3]
    alone = ["test_k.py::test_draws[3]", "-n", "1"]
    assert inputs(project, "--sample-seed=3", "--start-method=spawn", *alone) == together
    assert differ_everywhere(inputs(project, "--sample-seed=4", *alone), together)


def test_plain_pytest_with_the_seed_gives_the_same_inputs(project):
    ours = inputs(project.tests(recording()), "--sample-seed=3")
    project.pytest("--sample-seed=3").expect(0)
    assert json.loads(project.read("test_k-3.json")) == ours


@pytest.mark.slow_tier
def test_a_modules_own_seed_holds_from_run_to_run_and_reaches_no_other(project):
    project.tests(recording("random.seed(0)")).tests(recording(), "test_other.py")
    own = inputs(project, "--sample-seed=1")
    other = json.loads(project.read("test_other-3.json"))
    assert differ_everywhere(inputs(project, "--sample-seed=2", file="test_other"), other)
    assert inputs(project, "--sample-seed=9", "test_k.py::test_draws[3]") == own


@pytest.mark.slow_tier
def test_a_conftests_seed_holds_from_run_to_run(project):
    project.tests(recording()).write("conftest.py", "import random\nrandom.seed(5)")
    assert inputs(project, "--sample-seed=1") == inputs(project, "--sample-seed=2", "-k", "3")


@pytest.mark.slow_tier
def test_a_wide_fixtures_seed_holds_from_run_to_run(project):
    fixture = "@pytest.fixture(scope='session', autouse=True)\ndef seeded(): random.seed(5)"
    project.tests(recording(fixture))
    assert (
        inputs(project, "--sample-seed=1")[1:] == inputs(project, "--sample-seed=2", "-k", "3")[1:]
    )


@pytest.mark.slow_tier
def test_a_helpers_seed_reaches_every_module_that_imports_it(project):
    project.write("utils.py", "import random\nrandom.seed(5)")
    project.tests(recording("import utils"), "test_first.py").tests(recording("import utils"))
    assert inputs(project, "--sample-seed=1")[1:4] == inputs(project, "test_k.py")[1:4]


def test_seeding_can_be_turned_off(project):
    project.tests(recording("", "import numpy", "numpy.random.rand()"))
    project.write("gputest.toml", "seed_inputs = false")
    assert differ_everywhere(inputs(project, "--sample-seed=1"), inputs(project, "--sample-seed=1"))


@pytest.mark.slow_tier
def test_helpers_and_conftests_draw_the_same_whoever_imports_them(project):
    project.write("helper.py", "import random\nDATA = random.random()")
    project.write("sub/conftest.py", "import random, sys\nsys.drawn = random.random()")
    suite = recording("", "import helper, sys", "helper.DATA, sys.drawn")
    project.write("pytest.ini", "[pytest]\npythonpath = .").write("a/__init__.py", "")
    project.tests("import helper, random\nrandom.random()", "a/test_first.py").tests(
        suite, "sub/test_k.py"
    )
    alone = inputs(project, "--sample-seed=1", "sub/test_k.py::test_draws[3]")
    assert inputs(project, "--sample-seed=1") == alone


@pytest.mark.slow_tier
def test_a_seed_reaches_through_helpers_and_through_fixtures(project):
    project.write("seeds.py", "import random\nrandom.seed(5)")
    project.write("one.py", "import seeds").write("two.py", "import seeds")
    project.tests(recording("", "import one"), "test_first.py").tests(recording("", "import two"))
    assert inputs(project, "--sample-seed=1")[:4] == inputs(project, "test_k.py")[:4]
    project.tests("""
        import random
        @pytest.fixture(scope="session")
        def seeded(): random.seed(5)
        @pytest.fixture(scope="module")
        def between(seeded): pass
        @pytest.fixture(scope="module")
        def data(between): return random.random()
        def test_a(data): print(data, file=open("test_k-3.json", "w"))
    """)
    assert inputs(project, "--sample-seed=1", "test_k.py") == inputs(project, "test_k.py")


@pytest.mark.slow_tier
@pytest.mark.usefixtures("cold_start")
def test_the_hash_seed_follows_the_runs(project):
    project.tests("def test_a(): print(hash('text'), file=open('test_k-3.json', 'w'))")
    first, again, other = (inputs(project, f"--sample-seed={seed}") for seed in (1, 1, 2))
    assert first == again != other


PORTS = """
import random

@pytest.fixture(scope="session")
def port():
    drawn = random.getrandbits(60)
    print(drawn, file=open("ports", "a"))
    return drawn

@pytest.mark.parametrize("i", range(2))
def test_a(port, i):
    while len(open("ports").readlines()) < 2:
        time.sleep(0.01)
    pytest.fail(f"drew {port}")
"""


@pytest.mark.usefixtures("two_workers")
def test_workers_draw_apart_and_a_retry_or_a_repro_draws_the_same(project):
    ran = project.tests(PORTS).run("--retries", "1").expect(1, failed=2)
    drawn = {name: test["message"].partition("\n")[0] for name, test in ran.tests.items()}
    assert len(set(drawn.values())) == len(set(project.read("ports").split())) == 2
    for name, test in ran.tests.items():
        assert test["attempts"][0]["message"].startswith(drawn[name])
        (line,) = (each for each in ran.repro_lines if name in each)
        assert project.repeat(line).tests[name]["message"].startswith(drawn[name])
        assert (
            project.gputest("repro", test["nodeid"]).tests[name]["message"].startswith(drawn[name])
        )
