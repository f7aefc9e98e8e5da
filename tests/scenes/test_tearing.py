"""Tearing and cutting keep mass and momentum, and leave a sound mesh."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array, csgraph

from drapelab import SceneError
from drapelab.scenes.mesh import generators, tearing, topology
from drapelab.scenes.mesh.mesh import Mesh
from support import (
    FLOOR,
    WEIGHTLESS,
    after,
    cloth,
    engine_of,
    every_method,
    intersection_judge,
    joint,
    pins,
    quick,
    rigid,
    rope,
    simulate,
    soft,
    strain,
)

TOP = pins(*range(10))


def pieces(edges):
    count = edges.max() + 1
    return csgraph.connected_components(coo_array((np.ones(len(edges)), edges.T), (count, count)))[0]


def laden(method, tear, **keys):
    hem = [{"vertices": range(90, 100), "mass": 2}]
    sheet = cloth(10, rotation=[90, 0, 0], pins=TOP, weights=hem, tear=tear, **keys)
    return simulate(method, sheet, drag=1, colliders=[FLOOR | {"position": [0, -2, 0]}])


@every_method
@pytest.mark.parametrize(
    "keys", [{}, {"self_collision": True}, {"model": "rubber"}, {"material": {"weft": 200}}]
)
def test_a_load_tears_a_sheet_in_two_and_no_mass_is_lost(keys, method):
    sim = laden(method, 0.3, **keys)
    mass, triangles = sim.body("body").mass.sum(), len(sim.body("body").triangles)
    body = after(120, sim)
    assert pieces(body.edges) > 1
    assert (body.mass.sum(), len(body.triangles)) == (pytest.approx(mass, rel=1e-12), triangles)
    assert body.positions[90:100, 1].max() < -1.9
    assert strain(sim).mean < 0.014


@every_method
def test_under_its_threshold_it_holds(method):
    assert len(after(90, laden(method, 5)).positions) == 100


@every_method
def test_a_reset_restores_it_and_it_tears_the_same_way_again(method):
    sim = laden(method, 0.3)
    first = after(40, sim).positions
    sim.reset()
    assert len(sim.body("body").positions) == 100 < len(first)
    assert np.array_equal(after(40, sim).positions, first)


@every_method
def test_a_rope_snaps(method):
    weight = [{"vertices": [8], "mass": 50}]
    line = rope(
        [(0, 0, 0), (0, -1, 0)], segments=8, pins=pins(0), weights=weight, tear=0.02, material={"bend": 0.01}
    )
    body = after(60, simulate(method, line))
    assert (pieces(body.edges) > 1, len(body.tensions)) == (True, 8)
    assert body.positions[8, 1] == pytest.approx(-1 - 9.81 / 2, rel=0.03)


@every_method
def test_a_cut_keeps_momentum_and_the_halves_go_their_ways(method):
    sim = simulate(method, cloth(12, angular_velocity=[0, 3, 0], velocity=[1, 0, 0]), gravity=WEIGHTLESS)
    body = after(5, sim)
    momentum = body.mass @ body.velocities
    body.cut(body.positions.mean(axis=0), [1, 0, 0.2])
    assert body.mass @ body.velocities == pytest.approx(momentum, abs=1e-12)
    assert pieces(body.edges) == 2
    assert np.ptp(after(60, sim).positions, axis=0).max() > 1.8


@every_method
def test_a_cut_piece_falls_past_the_rest_without_intersecting_it(method):
    sheet = cloth(10, rotation=[90, 0, 0], pins=TOP, self_collision=True, material={"thickness": 0.01})
    sim = simulate(method, sheet, colliders=[FLOOR | {"position": [0, -0.6, 0]}], air={"wind": [0, 0, 1]})
    after(10, sim).cut([0, 0, 0], [0, 1, 0])
    assert np.median(after(120, sim).positions[90:100, 1]) < -0.55
    assert not intersection_judge(sim)()
    assert engine_of(sim).remarks() == []


@every_method
def test_copies_of_a_vertex_keep_its_pin_its_joint_and_the_grab(method):
    hem = joint(vertices=range(90, 100), to="bar")
    bar = rigid("rod", name="bar", height=1, mass=0.1, position=[0, -0.5, 0], rotation=[0, 0, 90])
    sim = simulate(method, cloth(10, rotation=[90, 0, 0], pins=TOP), bar, hem, drag=5)
    body = sim.body("body")
    body.grab(55, body.positions[55] + [0, 0, 0.05])
    after(5, sim).cut([0, 0, 0], [1, 0, 0])
    assert after(30, sim).pinned.sum() == 11
    assert np.sum(np.abs(body.positions[:, 1] - sim.body("bar").positions[0, 1]) < 0.02) == 11
    assert np.linalg.norm(sim.grab_force) > 0.1


@pytest.mark.parametrize("body", [soft(), rigid(), cloth(model="springs")], ids=["soft", "rigid", "springs"])
def test_what_cannot_be_cut_says_so(body):
    with pytest.raises(SceneError, match="body: only ropes, and cloth"):
        simulate("xpbd", body).body("body").cut([0, 0, 0], [1, 0, 0])


@quick
@given(st.integers(0, 2**32))
def test_any_run_of_tears_leaves_every_triangle_as_it_was_and_no_fan_hanging_by_a_point(seed):
    random, (points, cells) = np.random.default_rng(seed), generators.staggered_sheet((1, 1), (7, 7))
    mesh = Mesh("cloth", points, cells, cells)
    for _ in range(4):
        x = mesh.local + random.normal(scale=0.04, size=mesh.local.shape)
        mesh = tearing.tear(mesh, topology.edges(mesh.cells), x, 0.2)
    assert np.array_equal(mesh.original_indices[mesh.cells], cells)
    assert np.array_equal(mesh.local, points[mesh.original_indices])
    spokes, blades = np.bincount(topology.edges(mesh.cells).ravel()), np.bincount(mesh.cells.ravel())
    assert set(spokes - blades) <= {0, 1}
