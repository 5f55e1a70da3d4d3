"""The choice of a configuration, in process."""

from dataclasses import replace

import pytest

from gputest.cache.store import KernelStore
from gputest.errors import UsageError
from gputest.records.picks import Autotune, Pick, parse_pin, pins_in
from gputest.toolchains.reach import fingerprint
from gputest.toolchains.tuning import Places, Search, Tuning, Turn


class Worker:
    def __init__(self, places, compiles_all=False):
        self.picks, self.notes, self.tried, self.searches = [], [], [], 0
        turn = Turn(Autotune.ONCE, 0)
        self.tuning = Tuning(turn, places, self.picks.append, self.notes.append, abs, compiles_all)

    def _tune(self):
        self.searches += 1
        return [[2, 1.5], [0, 9.0]]

    def test(self, name="a", mode=Autotune.ONCE, seed=0, pins=(), good=True, broken=(), **changed):
        self.tuning.begin(Turn(mode, seed, name, pins))

        def compiles(index):
            self.tried.append(index)
            return index not in broken

        search = Search("kernel", "n=8", ["w", "x", "y", "z"], lambda: "v1", compiles, self._tune)
        choice = self.tuning.choose(1, lambda: replace(search, **changed))
        assert self.tuning.choose(1, pytest.fail) is choice
        if good:
            self.tuning.keep_picks()
        return choice


@pytest.fixture
def places_of(tmp_path):
    def of(run, gpu="H100"):
        return Places(gpu, KernelStore(tmp_path / run), KernelStore(tmp_path / "cache"))

    return of


def test_a_key_is_tuned_once_for_all_workers_and_later_runs(places_of):
    first, second, later = (Worker(places_of(run)) for run in ("one", "one", "two"))
    assert first.test("a").pick.tuned
    for choice in (second.test("b"), later.test("a")):
        assert (choice.index, choice.pick.config, choice.pick.tuned) == (2, "y", False)
    assert (first.searches, second.searches, later.searches) == (1, 0, 0)


@pytest.mark.parametrize(
    "changed", [{"key": "n=9"}, {"version": lambda: "v2"}, {"configs": ["w", "x", "y"]}, {}]
)
def test_a_pick_lasts_until_the_key_kernel_configurations_or_gpu_change(places_of, changed):
    Worker(places_of("one")).test()
    assert Worker(places_of("two", "H100" if changed else "H200")).test(**changed).pick.tuned


def test_a_bad_tests_pick_serves_its_run_but_neither_its_retry_nor_a_later_run(places_of):
    Worker(places_of("one")).test("a", good=False)
    assert not Worker(places_of("one")).test("b").pick.tuned
    assert Worker(places_of("one")).test("a", good=False).pick.tuned
    assert Worker(places_of("two")).test("b").pick.tuned


@pytest.mark.parametrize("first", [0, 5, 2**63 - 9])
def test_a_round_of_seeds_samples_each_configuration_that_compiles(places_of, first):
    worker = Worker(places_of("one"))

    def round_of(**how):
        choices = (worker.test(mode=Autotune.SAMPLE, seed=first + at, **how) for at in range(4))
        return {choice and choice.index for choice in choices}

    assert round_of() == {0, 1, 2, 3} and len(worker.tried) == 4
    assert round_of(broken=[1]) == {0, 2, 3}
    assert round_of(broken=range(4)) == {None}
    assert worker.searches == 0 and worker.test().pick.tuned


def test_a_run_that_fills_the_cache_compiles_all():
    worker = Worker(Places(), compiles_all=True)
    choice = worker.test(mode=Autotune.SAMPLE)
    assert sorted(worker.tried) == [0, 1, 2, 3]
    assert choice.index == worker.tried[0] and worker.picks[-1] == choice.pick


def test_a_pin_names_its_configuration_in_any_order_and_tunes_if_that_test_did(places_of):
    worker = Worker(places_of("one"))
    pick = replace(worker.test().pick, config="x", tuned=False)
    pins = [parse_pin(str(pick.pin))]
    assert worker.test(pins=pins, configs=["x", "w", "y"]).index == 0
    assert worker.test(pins=pins, key="other shapes").index == 1
    assert worker.searches == 1 and not worker.notes
    choice = worker.test(pins=[parse_pin(str(replace(pick, tuned=True).pin))])
    assert (choice.index, worker.searches) == (1, 2)
    worker.test(pins=pins, configs=["w", "v", "y"])
    assert "no longer has the configuration" in worker.notes[0]


def test_configurations_that_print_alike_stay_apart():
    configs = [object(), object(), "", ""]
    worker = Worker(Places())
    picks = [worker.test(mode=Autotune.SAMPLE, seed=at, configs=configs).pick for at in range(4)]
    assert len({each.pin for each in picks}) == 4 and "0x" not in str(picks)


def test_a_bad_pin_is_refused_when_typed_and_dropped_from_a_record():
    with pytest.raises(UsageError, match="Copy it from"):
        parse_pin("kernel=3")
    pin = Pick("kernel", "0a1b2c", "").pin
    assert pins_in(("$(x)", str(pin))) == (pin,)


SOURCE = """
import enum, functools, types
LIMIT = 4
settings = types.SimpleNamespace(scale=2)
other = types.ModuleType("other")
other.DEPTH, other.UNUSED = 1, 1
class Shape:
    rows = 16
    def area(self): return self.rows * 3
def helper(x, bias=5): return x + bias + LIMIT
def make(step):
    table = {"f": functools.partial(helper, 7)}
    def kernel(x): return table["f"]() * step * settings.scale * other.DEPTH * Shape().area()
    return kernel
kernel = make(6)
"""


def fingerprint_of(source, file="a.py"):
    names = {"__name__": "suite"}
    exec(compile(source, file, "exec"), names)
    return fingerprint(names["kernel"])


@pytest.mark.parametrize(
    "text", ["LIMIT = 4", "scale=2", "UNUSED = 1", "rows = 16", "* 3", "bias=5", ", 7", "make(6"]
)
def test_a_fingerprint_follows_all_that_a_kernel_can_reach(text):
    assert fingerprint_of(SOURCE.replace(text, text + "0")) != fingerprint_of(SOURCE)


def test_a_fingerprint_ignores_comments_moves_and_what_is_out_of_reach():
    changed = "# A comment.\n" + SOURCE.replace("= 1, 1", "= 1, 2")
    assert fingerprint_of(changed, "elsewhere/b.py") == fingerprint_of(SOURCE)
