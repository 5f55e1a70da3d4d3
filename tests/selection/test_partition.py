"""Shards partition any selection, from nothing that differs between machines."""

import json
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputest.errors import UsageError
from gputest.selection.shards import Shard, parse_shard, partition

nodeids = st.builds("t.py::test_{}[{}]".format, st.integers(0, 5), st.text(max_size=3))


@st.composite
def selections(draw):
    ids = draw(st.lists(nodeids, unique=True, max_size=60))
    groups = {}
    for nodeid in ids:
        groups.setdefault(draw(st.integers(0, 3) | st.just(nodeid)), []).append(nodeid)
    known = st.sampled_from(ids) | nodeids if ids else nodeids
    return list(groups.values()), draw(st.dictionaries(known, st.floats(0, 1e4)))


@given(selections(), st.integers(1, 12), st.integers())
def test_no_gap_no_overlap_and_no_split_group_in_any_order(selection, count, shuffle):
    groups, durations = selection
    shuffled = [random.Random(shuffle).sample(group, len(group)) for group in groups]
    random.Random(shuffle).shuffle(shuffled)
    orders = [groups, shuffled]
    shards = [partition(orders[index % 2], count, durations)[index] for index in range(count)]
    held = [nodeid for shard in shards for nodeid in shard]
    assert sorted(held) == sorted(nodeid for group in groups for nodeid in group)
    assert all(any(shard >= set(group) for shard in shards) for group in groups)


@given(st.lists(st.floats(0, 100), min_size=1, max_size=80), st.integers(1, 8))
def test_shards_differ_by_no_more_than_the_longest_test(seconds, count):
    durations = {f"t.py::test_{at}": each for at, each in enumerate(seconds)}
    shards = partition([[nodeid] for nodeid in durations], count, durations)
    loads = [sum(durations[nodeid] for nodeid in shard) for shard in shards]
    assert max(loads) - min(loads) <= max(seconds) + 0.1


def test_a_case_that_was_not_timed_is_taken_to_be_like_its_siblings():
    durations = {"t.py::long[0]": 10.0} | {f"t.py::short[{at}]": 1.0 for at in range(10)}
    ids = ["t.py::long[1]", *(f"t.py::short[{at}]" for at in range(10))]
    assert {"t.py::long[1]"} in partition([[each] for each in ids], 2, durations)


@pytest.mark.parametrize("text", ["0/2", "3/2", "1/0", "1", "a/b", "-1/2", "1/2/3", "1/99999"])
def test_a_bad_shard_is_refused(text):
    with pytest.raises(UsageError, match="I/N"):
        parse_shard(text)


def test_spaces_are_fine():
    assert parse_shard(" 2 / 4 ") == Shard(2, 4)


def test_eight_shards_of_a_real_suite_are_within_a_tenth_of_each_other():
    """The bundled suites' audit on an H200: each test's cases, in the order of collection."""
    tests = json.loads(Path(__file__).with_name("h200_audit_milliseconds.json").read_text())
    durations = {
        f"{test}[{at}]": each / 1000
        for test, cases in tests.items()
        for at, each in enumerate(cases)
    }
    shards = partition([[nodeid] for nodeid in durations], 8, durations)
    loads = [sum(durations[nodeid] for nodeid in shard) for shard in shards]
    assert max(loads) <= 1.1 * min(loads)
