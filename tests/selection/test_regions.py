"""Regions and the search for a polluter, as pure functions."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputest.selection import bisection, regions
from gputest.selection.grids import Grid

AXES = {"dtype": ["f16", "bf16", "f32"], "dim": ["256", "32", "128", "1K"], "causal": ["no", "yes"]}
POINTS = {
    "-".join(values): dict(zip(AXES, values, strict=True))
    for values in itertools.product(*AXES.values())
}
GRID = Grid.of(POINTS, None)


def diagnosed(fails, tried=POINTS):
    failing = [case for case in tried if fails(**POINTS[case])]
    region = regions.region_of(GRID, failing, [case for case in tried if case not in failing])
    words = None if region is None else regions.in_words(region, GRID, tried)
    return words, regions.smallest(GRID, failing)


@pytest.mark.parametrize(
    ("fails", "words", "smallest"),
    [
        (lambda dtype, **_: dtype == "bf16", "dtype is bf16", "bf16-32-no"),
        (lambda dtype, **_: dtype != "f32", "dtype is f16 or bf16", "f16-32-no"),
        (lambda dim, **_: dim in ("32", "128"), "dim ≤ 128", "f16-32-no"),
        (lambda dim, **_: dim in ("256", "128"), "dim is 256 or 128", "f16-128-no"),
        (
            lambda dtype, dim, **_: dtype == "bf16" and dim != "32",
            "dtype is bf16 and dim ≥ 128",
            "bf16-128-no",
        ),
        (lambda **_: True, "", "f16-32-no"),
        (lambda dtype, dim, **_: dtype == "f32" or dim == "1K", None, "f32-32-no"),
    ],
)
def test_words_and_smallest_case(fails, words, smallest):
    assert diagnosed(fails) == (words, smallest)


def test_skipped_cases_count_for_neither_side():
    tried = [case for case in POINTS if not case.startswith("bf16-32")]
    assert diagnosed(lambda dtype, **_: dtype == "bf16", tried)[0] == "dtype is bf16"


@given(st.fixed_dictionaries({k: st.sets(st.sampled_from(v), min_size=1) for k, v in AXES.items()}))
def test_every_box_is_found_on_only_the_axes_that_matter(box):
    failing = {case for case, at in POINTS.items() if all(at[name] in box[name] for name in box)}
    region = regions.region_of(GRID, failing, POINTS.keys() - failing)
    assert {name: set(values) for name, values in region.items()} == {
        name: values for name, values in box.items() if len(values) < len(AXES[name])
    }


@given(st.sets(st.sampled_from(list(POINTS)), min_size=1))
def test_a_region_holds_exactly_the_failures(failing):
    if (region := regions.region_of(GRID, failing, POINTS.keys() - failing)) is not None:
        inside = {c for c, at in POINTS.items() if all(at[k] in v for k, v in region.items())}
        assert inside == failing


@given(st.integers(0, 499), st.integers(1, 64))
def test_a_polluter_among_500_takes_at_most_11_trials(polluter, workers):
    tried = []

    def fails_after(sequences):
        assert len(sequences) <= workers
        tried.extend(sequences)
        return [polluter in each for each in sequences]

    assert bisection.lone_suspect(range(500), fails_after, workers) == polluter
    assert len(tried) <= 11


@given(st.sets(st.integers(0, 99), min_size=1, max_size=3), st.integers(1, 8))
def test_of_several_polluters_the_last_is_named(polluters, workers):
    def fails_after(sequences):
        return [polluters <= set(each) for each in sequences]

    assert bisection.last_needed(range(100), fails_after, workers) == max(polluters)
