"""The lists of candidates hold every pair that comes near, against brute force."""

from itertools import combinations, product

import numpy as np
import pytest

from drapelab.solver.collision.detector import Detector
from drapelab.solver.collision.pairs import as_quad, closest
from drapelab.solver.collision.surface_properties import SPECULATIVE
from drapelab.solver.simd.algebra import Vec
from support import cloth, engine_of, simulate

THICKNESS = 0.01


def all_pairs(body):
    """The rows (k, 4) of every vertex and triangle, and of every two edges, that share no vertex."""
    corners = [[vertex, *face] for vertex, face in product(range(len(body.start)), body.triangles.tolist())]
    edges = [[*first, *second] for first, second in combinations(body.edges.tolist(), 2)]
    return [np.array([rows for rows in each if len(set(rows)) == 4]) for each in (corners, edges)]


def listed(lists, edges):
    """Each listed pair of one kind, as the sets of its two primitives' rows."""
    chunks = np.split(lists.chunks, 2)[edges]
    spans = (slice(chunk["first"], chunk["first"] + chunk["count"]) for chunk in chunks)
    return [sides(rows, edges) for span in spans for rows in lists.pairs["rows"][span].tolist()]


def sides(rows, edges):
    return frozenset([frozenset(rows[: 1 + edges]), frozenset(rows[1 + edges :])])


@pytest.mark.parametrize(("distance", "speed"), [(0, 0), (1e6, 0), (0, 1e3)], ids=["near", "far", "fast"])
def test_no_pair_is_missed_or_listed_twice_as_rows_wander(distance, speed):
    simulation = simulate("xpbd", cloth(9, size=0.5, self_collision=True, material={"thickness": THICKNESS}))
    engine, random = engine_of(simulation), np.random.default_rng(0)
    model, state, (body,), h = engine.model, engine.state, engine.model.bodies, 1e-3
    detector, program = Detector(model), engine.new_program()
    detector.start(model, state.x)
    detector.update(program, state, h)
    x, v, kinds, near_pairs = state.x[body.rows, :3], state.v[body.rows, :3], all_pairs(body), 0
    x[:, 0], v[:] = abs(x[:, 0]) + distance, random.normal(0, 2, x.shape) + speed
    for _ in range(25):
        state.before[:], kicked = state.x, random.integers(len(x), size=3)
        v[kicked] += random.normal(0, 5, (3, 3))
        x += h * v + random.normal(0, 5e-4, x.shape)
        program.run()
        assert not detector.fault
        for edges, rows in enumerate(kinds):
            found = listed(detector.lists, edges)
            assert len(found) == len(set(found))
            for points in (state.before, (state.before + state.x) / 2, state.x):
                distances = closest(bool(edges), as_quad(Vec.of(points[corner]) for corner in rows.T))[0]
                near = {
                    sides(own, edges) for own in rows[distances <= (1 + SPECULATIVE) * THICKNESS].tolist()
                }
                assert near <= set(found)
                near_pairs += len(near)
            assert len(found) < len(rows) / 4
        detector.paths.window["left"][:] -= 1
    assert near_pairs > 5000
