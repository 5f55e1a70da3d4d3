"""A failure runs on top of the sample until it passes, through the real commands."""

import json
import signal

import pytest

from projects import GPUTEST, wait_until

SUITE = """
@pytest.mark.sample(n=2)
@pytest.mark.parametrize("size", range(8))
def test_a(size): assert size != 5 or os.path.exists("fixed")
"""
#: Of these two seeds, only the first draws the case that fails.
DRAWS_IT, MISSES_IT = "41", "42"
CASE = "test_a[5]"


def in_ci(number, **more):
    return {"GITHUB_RUN_NUMBER": number, **more}


def test_a_red_build_stays_red_until_it_is_fixed(project):
    project.tests(SUITE, "test_a.py")
    project.run(env=in_ci(DRAWS_IT)).expect(1, passed=1, failed=1)
    project.run(env=in_ci(MISSES_IT)).expect(1, passed=2, failed=1)
    assert CASE not in project.listed(f"--sample-seed={MISSES_IT}")
    project.write("fixed", "").run(env=in_ci(MISSES_IT)).expect(0, passed=3)
    assert CASE not in project.listed(env=in_ci(MISSES_IT))


def test_only_the_gpu_that_failed_can_clear_it(on_gpus):
    project = on_gpus("90,80,80").tests(SUITE, "test_a.py")
    project.run("-n", "1", env=in_ci(DRAWS_IT)).expect(1)
    project.write("fixed", "")
    for machine in ({"CUDA_VISIBLE_DEVICES": ""}, {"FAKE_GPUS": "100,80,80"}, {}):
        ran = project.run("-n", "1", env=in_ci(MISSES_IT, **machine)).expect(0, passed=3)
    assert ran.record["open_failures"] == {}


@pytest.mark.slow_tier
def test_shards_take_them_from_the_record_and_hand_on_those_that_did_not_run(on_gpus):
    project = on_gpus().tests(SUITE, "test_a.py")

    def sharded(name, *args, count=1):
        """Every command has a machine of its own."""
        files = [f"{name}-{at}.json" for at in range(1, count + 1)]
        for at, file in enumerate(files, 1):
            env = in_ci(MISSES_IT, GPUTEST_STATE_DIR=f"state-{file}")
            ran = project.run("-n", "1", f"--shard={at}/{count}", *args, env=env)
            project.write(file, json.dumps(ran.record))
        env = {"GPUTEST_STATE_DIR": f"state-{name}"}
        return project.gputest("merge", *files, f"--report-json={name}.json", env=env)

    project.write("red.json", json.dumps(project.run("-n", "1", env=in_ci(DRAWS_IT)).record))
    assert CASE not in project.listed("--shard=1/1", env=in_ci(MISSES_IT))
    sharded("filtered", "--durations-from=red.json", "-k", "not 5").expect(0)
    assert CASE in sharded("again", "--durations-from=filtered.json", count=2).expect(1).output
    project.write("fixed", "")
    sharded("green", "--durations-from=again.json", count=2).expect(0)
    assert json.loads(project.read("green.json"))["open_failures"] == {}


def test_a_merge_can_require_those_that_the_shards_did_not_know_of(on_gpus):
    project = on_gpus().tests(SUITE, "test_a.py")
    unaware = project.run("-n", "1", "--shard=1/1", env=in_ci(MISSES_IT)).expect(0)
    project.write("unaware.json", json.dumps(unaware.record))
    project.run("-n", "1", env=in_ci(DRAWS_IT)).expect(1)
    assert "left out 1 open failure" in project.gputest("merge", "unaware.json").expect(0).output
    project.gputest("merge", "unaware.json", "--require-open-failures").expect(1)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow_tier
def test_a_run_that_is_ended_after_a_failure_leaves_it_open(project, number):
    project.tests(SUITE + "def test_waits(): time.sleep(1000)", "test_a.py")
    process = project.start([*GPUTEST, "run", "-n", "1"], env=in_ci(DRAWS_IT))
    journals = project.path / ".gputest/runs"
    wait_until(lambda: any(CASE in each.read_text() for each in journals.glob("*.journal")))
    process.send_signal(number)
    project.wait_for(process)
    wait_until(lambda: not project.processes())
    assert CASE in project.listed(env=in_ci(MISSES_IT))
