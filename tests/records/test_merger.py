"""Merging, on prepared records."""

from dataclasses import replace

import pytest

from gputest.errors import UsageError
from gputest.records import merger
from gputest.records.model import Outcome, Record, Result
from gputest.records.options import Options
from gputest.records.wholeness import Source
from gputest.selection.shards import Shard, digest_of

CASES = [f"t.py::test_a[{at}]" for at in range(6)]


def shards_on(arch, cases=CASES, seed=5):
    return [
        Record(
            seed=seed,
            lane="fast",
            arch=[arch],
            gpu=True,
            complete=True,
            exit_code=0,
            shard=Shard(at + 1, 3),
            selection=digest_of(cases),
            sources={"t.py": "digest"},
            tests=[Result(nodeid, Outcome.PASSED, worker="gw0") for nodeid in cases[at::3]],
            left_out={"shard": [each for each in cases if each not in cases[at::3]]},
        )
        for at in range(3)
    ]


@pytest.fixture
def shards():
    return shards_on("sm_90")


def merge(records):
    return merger.merge([Source(f"{at}.json", each) for at, each in enumerate(records)])


def test_shards_in_any_order_give_each_case_once(shards):
    merged = merge(shards[::-1])
    assert (merged.exit_code, merged.complete, merged.deselected) == (0, True, {})
    assert sorted(each.nodeid for each in merged.tests) == CASES
    assert {each.worker for each in merged.tests} == {"1/gw0", "2/gw0", "3/gw0"}


def test_a_missing_or_doubled_shard_is_refused(shards):
    with pytest.raises(UsageError, match="Shard 2/3 of the run on sm_90 is missing"):
        merge(shards[::2])
    with pytest.raises(UsageError, match="both shard 2/3"):
        merge([*shards, shards[1]])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"seed": 6}, "their seed"),
        ({"commit": "f" * 40}, "their commit"),
        ({"lane": "slow"}, "their lane"),
        ({"selection": "0" * 16}, "their selection"),
        ({"shard": Shard(2, 4)}, "number of shards"),
        ({"tests": []}, "in none of the shards"),
        ({"sources": {"t.py": "edited"}}, "different versions of t.py"),
        ({"options": Options(budget=60)}, "their budget"),
        ({"options": Options(sanitize="memcheck")}, "their sanitizer"),
        ({"arch": ["sm_100"]}, "mixed architectures"),
    ],
)
def test_a_shard_of_another_run_is_refused(shards, change, words):
    shards[1] = replace(shards[1], **change)
    with pytest.raises(UsageError, match=words):
        merge(shards)


def test_shards_that_split_differently_are_refused(shards):
    shards[1].tests += shards[0].tests[:1]
    with pytest.raises(UsageError, match=r"in more than one.*--durations-from"):
        merge(shards)


def test_what_a_shards_budget_left_out_is_not_missing(shards):
    shards[1].left_out["budget"] = [shards[1].tests.pop().nodeid]
    merged = merge(shards)
    assert (merged.exit_code, merged.left_out) == (0, {"budget": [CASES[4]]})


def test_two_architectures_keep_their_seeds_and_each_must_be_whole(shards):
    blackwell = shards_on("sm_100", seed=8)
    with pytest.raises(UsageError, match="Shard 1/3 of the run on sm_100 is missing"):
        merge(shards + blackwell[1:])
    merged = merge([merge(shards), *blackwell])
    assert len(merged.tests) == 12 and not merged.notes
    origins = {(each.arch, merged.run_of(each).seed) for each in merged.tests}
    assert origins == {("sm_90", 5), ("sm_100", 8)}


@pytest.mark.parametrize(
    ("change", "code"), [({"complete": False}, 1), ({"exit_code": 256}, 1), ({"exit_code": 3}, 3)]
)
def test_one_shard_that_ended_badly_makes_the_run_red(shards, change, code):
    assert merge([*shards[:2], replace(shards[2], **change)]).exit_code == code


def test_a_run_of_no_tests_selected_nothing():
    assert merge(shards_on("sm_90", cases=[])).exit_code == 5


def test_a_failure_is_open_on_its_own_architecture(shards):
    shards[0].tests[0].outcome = Outcome.FAILED
    merged = merge(shards + shards_on("sm_100"))
    assert merged.exit_code == 1
    assert [each.arch for each in merged.open_failures[CASES[0]]] == ["sm_90"]


def test_merging_again_drops_no_test():
    merged = merge([replace(shards_on("sm_90")[0], shard=None, selection=None)])
    merged.tests.append(Result("t.py::test_lost", Outcome.NOT_RUN))
    again = merge([merged])
    assert (again.exit_code, again.tests[-1].nodeid) == (1, "t.py::test_lost")
