"""The small linear algebra, against numpy's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drapelab.solver.simd.algebra import Sym, Vec, atan2, solve_symmetric, wrap_angle
from support import quick

seeds = st.integers(0, 2**32)


def positive_definite(seed, size):
    root = np.random.default_rng(seed).normal(size=(size, size))
    return root @ root.T + 0.1 * np.eye(size)


def sym(matrix):
    return Sym(*matrix[np.tril_indices(3)])


@pytest.mark.parametrize("radius", [1e-30, 1.0, 1e30])
def test_atan2_is_accurate_all_the_way_round(radius):
    angles = np.linspace(-np.pi, np.pi, 10_001)[1:]
    assert atan2(radius * np.sin(angles), radius * np.cos(angles)) == pytest.approx(angles, abs=1e-12)


@quick
@given(st.floats(-9, 9))
def test_a_wrapped_angle_is_the_same_direction_within_half_a_turn(angle):
    assert abs(wrap_angle(angle)) <= np.pi
    assert np.exp(1j * wrap_angle(angle)) == pytest.approx(np.exp(1j * angle))


@quick
@given(seeds, st.integers(1, 6))
def test_symmetric_solve(seed, size):
    matrix, b = positive_definite(seed, size), np.arange(1.0, size + 1)
    solution, pivots = solve_symmetric([row[: index + 1] for index, row in enumerate(matrix)], b)
    assert solution == pytest.approx(np.linalg.solve(matrix, b))
    assert np.prod(pivots) == pytest.approx(np.linalg.det(matrix))


@quick
@given(seeds)
def test_largest_eigenvalue_across_an_axis(seed):
    matrix, axis = positive_definite(seed, 3), np.array([2, -3, 6]) / 7
    onto_plane = np.eye(3) - np.outer(axis, axis)
    expected = np.linalg.eigvalsh(onto_plane @ matrix @ onto_plane).max()
    assert sym(matrix).largest_across(Vec.of(axis)) == pytest.approx(expected)


@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e12])
def test_a_block_is_skipped_only_for_a_pivot_that_is_too_small_at_its_own_scale(scale):
    def solved(last_pivot):
        return list(sym(np.diag([1e9, 1, last_pivot]) * scale).solve(Vec(0, scale, 0), 0.5 * scale))

    assert solved(1.0) == pytest.approx([0, 1, 0])
    assert solved(0.4) == solved(np.nan) == [0, 0, 0]
