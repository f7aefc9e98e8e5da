"""Closest points and CCD, against brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from drapelab.solver.collision import pairs as geometry
from drapelab.solver.simd.kernel import procedural
from drapelab.solver.simd.program import Program
from support import quick

# Coarse coordinates make parallel, touching and collapsed primitives common.
quads = arrays(float, (4, 3), elements=st.integers(-3, 3).map(lambda value: value / 2))
SHARES = np.linspace(0, 1, 61)


@procedural
def impact_kernel(edges, start, end, aim, accept, out):
    start, end = (geometry.quad(points, range(4)) for points in (start, end))
    out[0] = geometry.time_of_impact(edges, start, end, aim, accept)[0]


def closest(edges, points):
    with np.errstate(all="ignore"):
        return geometry.closest(edges, geometry.quad(points, range(4)))


def touches(edges, start, end, aim, accept):
    program, time = Program(1), np.zeros(1)
    program.add(impact_kernel, edges, start, end, aim, accept, time)
    program.run()
    return time[0] <= 1


def sampled_distance(edges, points):
    s, t = (grid.ravel() for grid in np.meshgrid(SHARES, SHARES))
    weights = [1 - s, s, t - 1, -t] if edges else [s * 0 + 1, s - 1, -s * (1 - t), -s * t]
    return np.linalg.norm(np.transpose(weights) @ points, axis=1).min()


@pytest.mark.parametrize("edges", [False, True])
@quick
@given(points=quads)
def test_the_closest_points_are_on_the_primitives_and_no_sample_is_closer(edges, points):
    distance, normal, weights = closest(edges, points)
    first, second = np.split(np.array(weights), [2 if edges else 1])
    assert (first.sum(), second.sum()) == pytest.approx((1, -1))
    assert min(first.min(), -second.max()) > -1e-12
    assert np.array(weights) @ points == pytest.approx(distance * np.array(normal))
    assert distance <= sampled_distance(edges, points) + 1e-12


@pytest.mark.parametrize("edges", [False, True])
def test_ccd_misses_no_approach_and_invents_none(edges):
    hits = 0
    for start, end in np.random.default_rng(0).normal(size=(300, 2, 4, 3)):
        nearest = closest(edges, start[..., None] + np.linspace(0, 1, 200) * (end - start)[..., None])[
            0
        ].min()
        hit = touches(edges, start, end, 0.05, 0.1)
        assert nearest < 0.13 if hit else nearest > 0.05
        hits += hit
    assert 30 < hits < 270
