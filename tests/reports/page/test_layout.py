from itertools import product

from hypothesis import given
from hypothesis import strategies as st

from gputest.reports.page.layout import Axis, lay_out


def layout_of(points, fails=lambda *point: False):
    axes = [
        Axis(name, list("abcdefghijkl"), picks)
        for name, picks in zip("pqrstuvw", zip(*points, strict=True), strict=False)
    ]
    return lay_out(axes, {at: fails(*point) for at, point in enumerate(points)}, len(points))


def points_on(axes):
    return st.lists(st.tuples(*[st.integers(0, 2)] * axes), min_size=1, max_size=40)


@given(st.integers(1, 8).flatmap(points_on))
def test_every_case_has_a_cell_of_its_own_under_its_values(points):
    layout = layout_of(points, lambda first, *_: first == 0)
    assert len(set(layout.cells)) == len(points)
    for point, cell in zip(points, layout.cells, strict=True):
        row, column = divmod(cell, len(layout.columns.lines))
        values = layout.rows.lines[row] + layout.columns.lines[column]
        shown = dict(zip(layout.rows.axes + layout.columns.axes, values, strict=True))
        shown |= dict(layout.fixed)
        assert [shown[name] for name in "pqrstuvw"[: len(point)]] == ["abc"[at] for at in point]


def test_the_axes_that_decide_failures_go_outermost_on_opposite_sides():
    layout = layout_of(list(product(range(3), repeat=5)), lambda p, q, r, s, t: r == 1 and t > 0)
    assert {layout.rows.axes[0], layout.columns.axes[0]} == {"r", "t"}


def test_parameters_given_together_stay_on_one_side_and_leave_no_holes():
    shapes = [(0, 0), (1, 1), (2, 0), (3, 3), (0, 4)]
    layout = layout_of([(m, dtype, n) for m, n in shapes for dtype in range(3)])
    assert sorted(layout.cells) == list(range(15))
    assert sorted([layout.rows.axes, layout.columns.axes]) == [["p", "r"], ["q"]]


def test_a_diagonal_is_a_list_and_a_triangle_is_a_table():
    assert not layout_of([(at, at) for at in range(5)]).columns.axes
    assert layout_of([(m, n) for m in range(5) for n in range(m + 1)]).columns.axes
