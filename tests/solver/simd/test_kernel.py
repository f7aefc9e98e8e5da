"""Python traced into vector code computes what numpy does."""

import numpy as np
import pytest

from drapelab.solver.simd.algebra import atan2, maximum, select, sqrt
from drapelab.solver.simd.memory import address_of, allocate, interleave
from drapelab.solver.simd.program import Program

every_width = pytest.mark.parametrize("width", [1, 4, 8])


def formula(a, b, c, d, scale):
    return [atan2(a, b), sqrt(abs(c)) / (2 + d * d), select((a < b) & (c <= d), -a, 1 - b), maximum(c, scale)]


def apply_formula(picks, rows, scale):
    for group in picks.groups():
        (particles,) = picks[group]
        rows[particles] = formula(*rows[particles], scale)


def branch_on_data(rows):
    for group in rows.groups():
        if rows[rows.consecutive(group)][0] > 0:
            pass


def double(rows):
    for group in rows.groups():
        rows[rows.consecutive(group)] = [2 * column for column in rows[rows.consecutive(group)]]


@every_width
def test_gather_compute_scatter(width):
    random = np.random.default_rng(0)
    rows, chosen = random.normal(size=(40, 4)), random.permutation(40)[:24]
    expected = rows.copy()
    expected[chosen] = np.column_stack(formula(*rows[chosen].T, 0.25))
    picks = interleave(chosen.astype(np.int32)[:, None], np.arange(24).reshape(-1, width))
    program = Program(width)
    program.add(apply_formula, picks, rows, 0.25)
    program.run()
    assert rows == pytest.approx(expected, rel=1e-14)


def test_an_address_is_the_one_that_numpy_gives():
    rows = allocate((5, 4))
    for array in (rows, rows[2:], rows[:0], np.zeros(3, "i4, f8"), np.broadcast_to(rows[1], (2, 4))):
        assert address_of(array) == array.ctypes.data


def test_a_program_replays_its_parts_as_often_as_asked():
    rows, program = np.ones((8, 4)), Program(4)
    part = program.part()
    part.add(double, rows)
    program.extend(part)
    program.extend(part)
    program.run(3)
    assert (rows == 2**6).all()


@pytest.mark.parametrize(
    "array",
    [np.zeros((8, 4), order="F"), np.zeros((16, 4))[::2], np.zeros((8, 4), np.float32), np.zeros((2, 3, 8))],
    ids=["fortran", "strided", "float32", "other width"],
)
def test_an_array_of_another_layout_is_refused(array):
    with pytest.raises(TypeError, match="C-contiguous"):
        Program(4).add(double, array)


def test_a_python_branch_on_data_is_refused():
    with pytest.raises(TypeError, match="cannot branch"):
        Program(4).add(branch_on_data, np.zeros((8, 4)))


def test_arrays_start_on_a_cache_line():
    assert {allocate((count, 3)).ctypes.data % 64 for count in range(1, 20)} == {0}
