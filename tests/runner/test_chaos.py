"""Kills, hangs and poisons workers at seeded moments of a run of 2,000 tests."""

import random

import pytest

COUNT = 2000
FAULTS = {"kill": "crash", "abort": "crash", "hang": "timeout", "poison": "device_fault"}

SUITE = """
import json, device

PLAN = json.load(open("plan.json"))

def strike(i, phase):
    fault = PLAN.get(f"{i} {phase}")
    if fault == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    elif fault == "abort":
        os.abort()
    elif fault == "hang":
        os.kill(os.getpid(), signal.SIGSTOP)
    device.launch(device.FAULTY if fault == "poison" else device.SOUND)

@pytest.fixture
def buffer(i):
    strike(i, "setup")
    yield
    strike(i, "teardown")

@pytest.mark.parametrize("i", range(2000))
def test_kernel(i, buffer):
    strike(i, "call")
"""

# A thread kills its worker a random time after it is told to, wherever the worker then is.
ASSASSIN = """
import os, random, signal, threading, time
import pytest

worker = os.environ.get("PYTEST_XDIST_WORKER", "")
chance = random.Random(worker)

def kill_soon():
    time.sleep(chance.uniform(0, 0.05))
    os.kill(os.getpid(), signal.SIGKILL)

@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_protocol(item):
    log = os.open(f"{worker}.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.write(log, f"{item.nodeid}\\n".encode())
    os.close(log)
    if chance.random() < 0.006:
        threading.Thread(target=kill_soon, daemon=True).start()
    return (yield)
"""


@pytest.mark.slow_tier
def test_each_planned_fault_fails_its_own_test_and_no_other(on_gpus):
    chance = random.Random(3)
    plan = {
        f"{i} {chance.choice(['setup', 'call', 'teardown'])}": fault
        for i, fault in zip(chance.sample(range(COUNT), 16), list(FAULTS) * 4, strict=True)
    }
    project = on_gpus().tests(SUITE).write("plan.json", str(plan).replace("'", '"'))
    ran = project.run("-n", "4", "--timeout=4").expect(1, failed=16, passed=COUNT - 16)
    assert ran.causes == {
        f"test_kernel[{at.split()[0]}]": FAULTS[fault] for at, fault in plan.items()
    }
    started = [nodeid for worker in ran.record["workers"].values() for nodeid in worker["tests"]]
    assert len(started) == len(set(started)) == COUNT
    assert not ran.record["problems"]


@pytest.mark.slow_tier
def test_kills_at_any_moment_blame_only_the_test_under_way(on_gpus):
    project = on_gpus().tests(SUITE).write("plan.json", "{}").write("conftest.py", ASSASSIN)
    ran = project.run("-n", "3").expect(1)
    assert set(ran.counts) == {"passed", "failed"}
    assert len(ran.tests) == len(ran.record["tests"]) == COUNT
    logs = {file.stem: file.read_text().split() for file in project.path.glob("gw*.log")}
    entered = [nodeid for log in logs.values() for nodeid in log]
    assert len(entered) == len(set(entered))
    for name in ran.causes:
        test = ran.tests[name]
        # Killed between saying that it began and entering it, a worker has not logged it yet.
        assert test["nodeid"] == logs[test["worker"]][-1] or test["nodeid"] not in entered
