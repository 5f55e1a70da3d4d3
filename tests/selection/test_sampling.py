import itertools
import math
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputest.selection.cases import Case, LeftOut, leave_out
from gputest.selection.samples import SampleSize, draw
from gputest.selection.seeds import MAX_SEED, seed_from_ci, stable_hash

seeds = st.integers(0, MAX_SEED - 1000)
shapes = st.lists(st.integers(1, 5), min_size=1, max_size=3)


def grid(*lengths):
    return {str(point): point for point in itertools.product(*map(range, lengths))}


@st.composite
def grids_with_holes(draw_value):
    cases = grid(*draw_value(shapes))
    holes = draw_value(st.sets(st.sampled_from(sorted(cases)), max_size=len(cases) // 2))
    return {name: point for name, point in cases.items() if name not in holes}


def cases_of(test, points, n, **fields):
    return [
        Case(f"{test}[{name}]", test, test, f"{test}[{name}]", point, SampleSize(n), **fields)
        for name, point in points.items()
    ]


def kept(cases, seed):
    return {case.id for case in cases} - set(leave_out(cases, seed))


@given(grids_with_holes(), st.integers(1, 9), st.integers(0, 10**6))
def test_every_round_runs_every_case(cases, n, round_number):
    k = math.ceil(len(cases) / n)
    samples = [draw("t", cases, n, round_number * k + turn) for turn in range(k)]
    assert set().union(*samples) == set(cases)
    assert {len(sample) for sample in samples} == {min(n, len(cases))}


def test_every_second_seed_starves_no_case():
    cases = grid(4, 8)
    assert set().union(*(draw("t", cases, 8, seed) for seed in range(0, 120, 2))) == set(cases)


@given(shapes, seeds)
def test_a_sample_as_long_as_the_longest_axis_holds_every_value(lengths, seed):
    cases = grid(*lengths)
    points = [cases[name] for name in draw("t", cases, max(lengths), seed)]
    assert [len(set(column)) for column in zip(*points, strict=True)] == lengths


@pytest.mark.parametrize(
    ("lengths", "n"), [((4, 8), 6), ((3, 4, 5), 7), ((2, 2, 6), 4), ((6, 6), 4)]
)
def test_samples_spread_evenly_over_each_axis(lengths, n):
    cases = grid(*lengths)
    for seed in range(30):
        points = [cases[name] for name in draw("t", cases, n, seed)]
        for length, column in zip(lengths, zip(*points, strict=True), strict=True):
            counts = [Counter(column)[value] for value in range(length)]
            assert max(counts) - min(counts) <= 1


@given(grids_with_holes(), st.integers(1, 6), seeds, st.randoms())
def test_a_sample_depends_on_neither_order_nor_other_tests(points, n, seed, random):
    alone = cases_of("a", points, n)
    crowd = alone + cases_of("b", grid(3, 3), 2)
    random.shuffle(crowd)
    assert {name for name in kept(crowd, seed) if name.startswith("a")} == kept(alone, seed)


@given(grids_with_holes(), st.integers(1, 6), seeds)
def test_skipped_cases_and_other_lanes_take_no_place(points, n, seed):
    runnable = cases_of("a", points, n)
    skipped = cases_of("a", {"skipped": (9,)}, n, runnable=False)
    slow = cases_of("a", {"slow": (8,)}, n, in_lane=False)
    assert kept(runnable + skipped + slow, seed) == kept(runnable, seed) | {"a[skipped]"}
    assert leave_out(runnable + slow, seed)["a[slow]"] is LeftOut.LANE


@given(seeds, st.sampled_from(["named", "failed_before"]))
def test_named_cases_and_earlier_failures_run_on_top(seed, field):
    usual = cases_of("a", grid(9), 2)
    [special] = cases_of("a", {"(0,)": (0,)}, 2, **{field: True})
    assert kept([special, *usual[1:]], seed) == kept(usual, seed) | {special.id}


@given(st.integers(1, 500), st.floats(0, 1, exclude_min=True))
def test_a_fraction_rounds_and_keeps_at_least_one(total, fraction):
    assert SampleSize(fraction=fraction).of(total) == max(1, round(total * fraction))


def test_what_a_seed_means_is_fixed():
    """Printed seeds must bring the same sample back under any Python and any later release."""
    assert stable_hash(7, "a") == 5123334249953683084
    assert sorted(draw("test_k.py::test_a", grid(4, 8), 3, 7)) == ["(1, 0)", "(2, 3)", "(3, 2)"]


@pytest.mark.parametrize(
    "name", ["GITHUB_RUN_NUMBER", "CI_PIPELINE_IID", "BUILDKITE_BUILD_NUMBER", "BUILD_NUMBER"]
)
def test_a_ci_run_number_is_a_seed(name):
    assert seed_from_ci({name: "41"}) == (41, name)
    assert seed_from_ci({name: "1.2-rc"}) is None
