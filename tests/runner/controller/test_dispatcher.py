"""The dispatcher, with scripted workers and a clock that the test moves."""

import signal
from dataclasses import replace
from types import SimpleNamespace

import pytest

from gputest.history.timings import Timings
from gputest.plan import Timeouts
from gputest.processes.signals import DUMP_STACK, TIME_IS_UP
from gputest.records import events
from gputest.records.model import Cause, Mode, Outcome, ProblemKind
from gputest.runner.controller.collection import MAX_FAILED_STARTS
from gputest.runner.controller.dispatcher import Dispatcher
from gputest.runner.controller.placement import Placement
from gputest.runner.protocol import messages
from gputest.runner.protocol.files import Remains

LIMIT, COLLECT, SHUTDOWN = 100, 600, 30


class Run:
    """Both the workers and the audience of a dispatcher. Tests are named by single letters."""

    def __init__(self, tests="abc", workers=1, retries=0, groups=()):
        self.now, self.events, self.orders, self.signals, self.next = 0.0, [], [], [], {}
        self.spared, self.recalled = {}, events.Recalled()
        tests = [events.SelectedTest(name, "t.py", groups=groups) for name in tests]
        self._description = messages.Described(events.TestsSelected(tests, {}), [], [], [])
        plan = SimpleNamespace(
            **dict.fromkeys(
                ["only", "shard", "budget", "list_only", "stands_by", "is_watched", "isolate"]
            ),
            machine=SimpleNamespace(mode=Mode.GPU),
            start_method="fork",
            timings=Timings(),
            retries=retries,
            fixture_seed=0,
            input_seed_of=lambda _: None,
            began=0.0,
        )
        limits, placement = Timeouts(LIMIT, COLLECT, SHUTDOWN), Placement([], workers, 1)
        self.dispatcher = Dispatcher(
            plan, limits, placement, self, self, lambda: self.now, False, workers
        )
        self.hear, self.exited = self.dispatcher.hear, self.dispatcher.exited
        self.dispatcher.start_workers()

    def start(self, order):
        self.orders.append(order)

    def send(self, name, reply):
        if isinstance(reply, messages.Describe):
            self.hear(name, self._description)
        elif isinstance(reply, messages.Spare):
            self.spared[name] = set(reply.files)
        else:
            self.next[name] = reply.nodeid

    def signal(self, name, number):
        self.signals.append((name, number))

    def output_size(self, name):
        return 0

    def remains(self, name):
        return Remains("its stack")

    def emit(self, event):
        self.events.append(event)

    def collected(self, worker, description):
        pass

    def recall(self):
        return self.recalled

    def to_leave_out(self, selection):
        return {}

    def own_scheduler(self, selection):
        return None

    def crashed(self, result):
        return False

    def concluded(self, result, phases):
        pass

    def wait(self, seconds):
        """Returns the signals that were sent meanwhile."""
        before, end = len(self.signals), self.now + seconds
        while self.now < end:
            self.now += 0.25
            self.dispatcher.tick()
        return [number for _, number in self.signals[before:]]

    def collect(self, name):
        self.hear(name, messages.Collected(0))

    def begin(self, name):
        self.hear(name, messages.TestBegan(self.next[name], LIMIT))
        self.hear(name, messages.PhaseEnded("setup", Outcome.PASSED, 0, {}))

    def end(self, name, cause=None):
        outcome = Outcome.FAILED if cause else Outcome.PASSED
        self.hear(name, messages.PhaseEnded("call", outcome, 0, {}, cause=cause))
        self.hear(name, messages.PhaseEnded("teardown", Outcome.PASSED, 0, {}))
        self.hear(name, messages.TestEnded(waits=True))

    def leave(self, name):
        self.hear(name, messages.Finished())
        self.exited(name, 0)

    def work(self, name, **causes):
        """A worker's whole life. Returns the tests that it got."""
        self.collect(name)
        got = ""
        while test := self.next[name]:
            got += test
            self.begin(name)
            self.end(name, causes.get(test))
        self.leave(name)
        return got

    def told(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def finish(self):
        """Each result's cause or outcome."""
        assert self.dispatcher.is_done
        self.dispatcher.finish()
        results = [event.result for event in self.told(events.TestFinished)]
        assert len({each.nodeid for each in results}) == len(results)
        return {each.nodeid: each.cause or each.outcome for each in results}

    @property
    def problems(self):
        return [event.problem for event in self.told(events.ProblemFound)]


def in_a_test(**options):
    run = Run(**options)
    run.collect("gw0")
    run.begin("gw0")
    return run


def test_a_failure_costs_no_worker():
    run = Run()
    assert run.work("gw0", b=Cause.ASSERTION) == "abc"
    assert run.finish() == {"a": "passed", "b": "assertion", "c": "passed"}
    assert not (run.problems or run.told(events.RunStopped))


def test_no_test_waits_behind_one_that_is_under_way():
    run = in_a_test(tests="abcdef", workers=2)
    assert sorted(run.work("gw1")) == list("bcdef")


def test_no_number_of_crashes_loses_a_test():
    run = Run(tests := "abcdefghijklmnopqrstuvwxyz")
    for number in range(len(tests)):
        run.collect(f"gw{number}")
        run.begin(f"gw{number}")
        run.exited(f"gw{number}", -signal.SIGSEGV)
    assert run.finish() == dict.fromkeys(tests, "crash") and not run.problems


def test_a_test_that_was_asked_for_ahead_outlives_its_worker():
    run = in_a_test()
    run.hear("gw0", messages.WantsNext())
    assert run.next["gw0"] == "b"
    run.exited("gw0", -signal.SIGKILL)
    assert run.work("gw1") == "bc"
    assert run.finish() == {"a": "crash", "b": "passed", "c": "passed"}


def crowded_out_twice():
    run = Run("ab", workers=2)
    for name in ("gw0", "gw1"):
        run.collect(name)
        run.begin(name)
    for name in ("gw0", "gw1"):
        run.end(name, Cause.OUT_OF_MEMORY)
        run.leave(name)
    return run


def test_one_worker_tries_again_all_that_ran_out_of_memory():
    run = crowded_out_twice()
    assert sorted(run.work("gw2")) == ["a", "b"]
    assert run.finish() == {"a": "passed", "b": "passed"}


def test_only_a_fresh_worker_can_fail_a_test_for_memory():
    run = crowded_out_twice()
    _, second = run.work("gw2", b=Cause.OUT_OF_MEMORY)
    assert run.work("gw3", b=Cause.OUT_OF_MEMORY) == second == "b"
    assert run.finish() == {"a": "passed", "b": "out_of_memory"}


def test_the_last_worker_left_tries_again_what_ran_out_of_memory():
    run = in_a_test(tests="ab", workers=2)
    run.collect("gw1")
    run.begin("gw1")
    run.end("gw0", Cause.OUT_OF_MEMORY)
    run.leave("gw0")
    run.end("gw1")
    assert run.next["gw1"] == "a" and len(run.orders) == 2


def test_a_fault_retires_its_worker_and_the_next_checks_the_gpu():
    run = Run()
    assert (run.work("gw0", a=Cause.DEVICE_FAULT), run.work("gw1")) == ("a", "bc")
    assert [order.check_gpu for order in run.orders] == [False, True]


def test_a_hang_is_noticed_asked_for_its_stack_interrupted_and_killed():
    run = in_a_test()
    assert not run.wait(LIMIT)
    assert [event.seconds for event in run.told(events.TestRunsLong)] == [LIMIT / 2]
    assert run.wait(1) == [DUMP_STACK, TIME_IS_UP]
    assert run.wait(3) == [signal.SIGKILL]
    run.exited("gw0", -signal.SIGKILL)
    run.work("gw1")
    assert run.finish() == {"a": "timeout", "b": "passed", "c": "passed"}
    message = run.told(events.TestFinished)[0].result.message
    assert "timed out after" in message and "its stack" in message


def test_a_test_that_answers_gets_time_to_clean_up_and_still_fails():
    run = in_a_test(tests="a")
    run.wait(LIMIT + 1)
    run.hear("gw0", messages.Unwinding())
    assert not run.wait(SHUTDOWN - 1)
    run.end("gw0")
    run.leave("gw0")
    assert run.finish() == {"a": "timeout"}


def test_a_person_at_the_debugger_has_no_limit():
    run = in_a_test()
    run.hear("gw0", messages.Debugging())
    assert not run.wait(3 * LIMIT)


def test_a_worker_that_outlives_sigkill_is_given_up_and_replaced():
    run = in_a_test()
    run.wait(LIMIT + 40)
    assert [each.kind for each in run.problems] == [ProblemKind.GPU]
    assert run.work("gw1") == "bc" and run.finish()["a"] == "timeout"


def test_a_worker_that_hangs_as_it_leaves_is_a_problem():
    run = in_a_test(tests="a")
    run.end("gw0")
    assert not run.wait(SHUTDOWN)
    assert run.wait(1) == [DUMP_STACK, signal.SIGKILL]
    run.exited("gw0", -signal.SIGKILL)
    assert run.finish() == {"a": "passed"}
    assert "while shutting down" in run.problems[0].message


def test_each_import_has_its_own_limit_and_a_hang_is_a_collection_error():
    run = Run()
    for file in ("slow.py", "hangs.py"):
        run.hear("gw0", messages.Collecting(file))
        assert not run.wait(COLLECT)
    assert run.wait(1) == [DUMP_STACK, signal.SIGKILL]
    run.exited("gw0", -signal.SIGKILL)
    assert run.finish() == {}
    assert run.problems[0].message.startswith("hangs.py cannot be collected")
    assert [event.exit_code for event in run.told(events.RunStopped)] == [2]


def test_workers_that_cannot_start_are_not_started_for_ever():
    run = Run()
    for number in range(MAX_FAILED_STARTS):
        run.exited(f"gw{number}", -signal.SIGSEGV)
    assert run.finish() == {} and len(run.problems) == 1
    assert "no worker can be started" in run.told(events.RunStopped)[0].reason


@pytest.mark.parametrize(("last", "result"), [(None, "flaky"), (Cause.EXCEPTION, "exception")])
def test_each_retry_has_a_new_worker(last, result):
    run = Run("a", retries=2)
    for number, cause in enumerate([Cause.ASSERTION, Cause.ASSERTION, last]):
        assert run.work(f"gw{number}", a=cause) == "a"
    assert run.finish() == {"a": result}
    assert len(run.told(events.TestFinished)[0].result.attempts) == 2


def test_a_retry_takes_the_rest_of_its_group_along():
    run = Run(retries=1, groups=("together",))
    assert (run.work("gw0", b=Cause.ASSERTION), run.work("gw1")) == ("ab", "bc")


def test_a_failure_stands_when_the_run_stops_before_its_retry():
    run = in_a_test(retries=1)
    run.end("gw0", Cause.ASSERTION)
    run.dispatcher.stop("Enough.", None)
    run.leave("gw0")
    assert run.finish() == {"a": "assertion"}


@pytest.mark.parametrize("in_a_hurry", [False, True])
def test_a_stop_interrupts_and_then_kills_and_blames_no_test(in_a_hurry):
    run = in_a_test()
    run.dispatcher.stop("Enough.", 2, in_a_hurry)
    assert run.wait(0.5) == [signal.SIGINT] * in_a_hurry
    run.wait(3)
    assert [number for _, number in run.signals[:2]] == [signal.SIGINT, signal.SIGKILL]
    run.exited("gw0", -signal.SIGKILL)
    assert run.finish() == {} and not run.problems


def test_a_test_that_needs_a_cold_start_counts_only_there():
    run = in_a_test()
    run.hear("gw0", messages.NeedsColdStart("it forks"))
    run.end("gw0", Cause.EXCEPTION)
    run.leave("gw0")
    assert [order.cold for order in run.orders] == [False, True]
    assert run.work("gw1") == "abc" and set(run.finish().values()) == {"passed"}


def test_a_worker_that_is_dismissed_before_it_collects_is_still_answered():
    run = Run()
    run.hear("gw0", messages.NeedsColdStart("it forks"))
    run.hear("gw0", messages.AboutToCollect())
    assert run.spared == {"gw0": set()}


def test_no_worker_gets_a_test_of_a_file_that_it_has_passed_over():
    run, rest = Run("ab", workers=2), events.TestsSelected([events.SelectedTest("b", "u.py")], {})
    rest = replace(rest, paths=frozenset(["u.py"]))
    run.recalled = events.Recalled(events.Spared(rest, [], 0, 0))
    for name in ("gw0", "gw1"):
        run.hear(name, messages.AboutToCollect())
    assert run.work("gw0") == run.work("gw1") == ""
    run.hear("gw2", messages.AboutToCollect())
    assert run.spared == {"gw0": {"u.py"}, "gw1": {"u.py"}, "gw2": set()}
    assert run.work("gw2") == "ab" and not run.problems
