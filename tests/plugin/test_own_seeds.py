"""Where a suite seeds a generator, each test draws what it would when run alone under pytest."""

import json

import pytest

pytestmark = pytest.mark.usefixtures("torch_at_hand")

SEED = "seed_all(7)"
HELPERS = """
import json, random
import numpy, torch

def seed_all(seed):
    random.seed(seed), numpy.random.seed(seed), torch.manual_seed(seed)

def draw():
    return [random.random(), numpy.random.randn(), torch.rand(1).item()]

def note(request, *drawn):
    with open(f"{request.node.name}.json", "w") as file:
        json.dump([*drawn, draw()], file)
"""
CONFTEST = """
import pytest
from helpers import *
{conftest}
FIRST = draw()

def pytest_runtest_setup():
    {hook}

@pytest.fixture(scope="session", autouse=True)
def session():
    {session}
"""
MODULE = """
from helpers import *
{module}

@pytest.fixture(scope="module", autouse=True)
def module():
    {fixture}

@pytest.fixture(scope="module")
def q(): return {wide}

@pytest.fixture(scope="module")
def k(): return {wide}

def test_k(request, k): note(request, k)
def test_qk(request, q, k): note(request, q, k)
def test_none(request): note(request)
"""
PLACES = {
    "conftest": {"conftest": SEED, "session": "draw()"},
    "module": {"module": f"{SEED}; draw()"},
    "helper": {"module": "import seeding; draw()"},
    "session fixture": {"conftest": "seed_all(1)", "session": f"{SEED}; draw()"},
    "module fixture": {"fixture": f"{SEED}; draw()"},
    "hook": {"hook": SEED, "wide": "0"},
}
#: Runs pytest for each test alone, without importing torch each time.
EACH_ALONE = """
import os, sys, numpy, pytest, torch
for name in sys.argv[1:]:
    if not os.fork():
        os._exit(pytest.main(["-p", "no:gputest", f"test_k.py::{name}"]))
    assert os.wait()[1] == 0
"""


@pytest.mark.slow_tier
@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_every_test_starts_from_the_state_that_the_seed_left(project, place):
    parts = dict.fromkeys(("conftest", "hook", "session", "module", "fixture"), "pass")
    parts |= {"wide": "draw()"} | place
    project.write("helpers.py", HELPERS).write("conftest.py", CONFTEST.format(**parts))
    project.write("seeding.py", f"from helpers import *\n{SEED}; draw()")
    project.tests(f"from helpers import *\n{parts['module']}\ndraw()", "test_before.py")
    project.tests(MODULE.format(**parts))
    names = ("test_k", "test_qk", "test_none")

    def drawn():
        return [json.loads(project.read(f"{name}.json")) for name in names]

    project.execute(["python", "-c", EACH_ALONE, *names]).expect(0)
    alone = drawn()
    project.run("-n", "1").expect(0, passed=3)
    assert drawn() == alone
