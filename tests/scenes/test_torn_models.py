"""A torn cloth is derived from the whole one. It must be what its mesh describes, whatever led to it."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from drapelab.scenes.build import splitting
from drapelab.scenes.build.builder import build
from drapelab.scenes.mesh import topology
from drapelab.scenes.schema.scene import data_of
from drapelab.solver.collision.bvh import LEAF, primitives_of, sorted_primitives
from drapelab.solver.methods.layout import ElementGroups
from support import FLOOR, cloth, engine_of, every_method, pins, rope, simulate

FIN = {  # Three triangles meet at the edge from vertex 0 to vertex 1.
    "vertices": [[0, 0, 0], [0, 0, 1], [1, 0, 0.5], [0, 1, 0.5], [-1, 0, 0.5]],
    "triangles": [[0, 1, 2], [0, 1, 3], [1, 0, 4]],
}


def slashed(method="xpbd", **keys):
    """A sheet after three cuts, which cross each other and its pins."""
    weights = [{"vertices": range(90, 100), "mass": 0.1}]
    sheet = cloth(10, rotation=[90, 0, 0], pins=pins(*range(20)), weights=weights, **keys)
    others = cloth(3, name="patch", position=[3, 0, 0]), rope([(5, 0, 0), (6, 0, 0)], name="cord", segments=4)
    sim = simulate(method, sheet, *others, colliders=[FLOOR | {"position": [0, -0.55, 0]}])
    for normal in [1, 0.2, 0], [0.3, 1, 0], [1, -1, 0]:
        sim.step(2)
        sim.body("body").cut([0.1, 0, 0], normal)
    return sim


def in_order(rows):
    return np.lexsort(rows.T)


@pytest.mark.parametrize("keys", [{}, {"model": "rubber"}, {"material": {"weft": 200}}])
def test_it_is_the_cloth_that_is_built_anew_on_its_mesh(keys, monkeypatch):
    run = slashed(**keys)._guard.run
    monkeypatch.setattr(splitting, "can_split", lambda *_: False)
    derived, anew = run.built.model, build(data_of(run.scene), "", run.built.meshes).model
    assert (derived.bodies[0].lineage is None, anew.bodies[0].lineage is None) == (False, True)
    assert_array_equal(derived.start, anew.start)
    for ours, theirs in zip(derived.bodies, anew.bodies, strict=True):
        for name in ("edges", "triangles", "rest_lengths", "mass", "clamps", "filter_pose", "closed"):
            assert_array_equal(getattr(ours, name), getattr(theirs, name))
        for a, b in zip(ours.batches, theirs.batches, strict=True):
            tables = [np.column_stack([c.corners, c.size, *c.rest()])[in_order(c.corners)] for c in (a, b)]
            assert a.key == b.key
            assert_allclose(*tables, rtol=1e-14)


def test_its_layouts_have_every_element_and_every_primitive():
    model = slashed()._guard.run.built.model
    for batch in model.bodies[0].batches:
        groups = ElementGroups.of(batch, 4, threads=2)
        assert_array_equal(np.unique(groups.elements), np.arange(len(batch.corners)))
        assert_array_equal(groups.data, groups.table([1 / batch.size, *batch.rest_columns()]))
        for lanes in map(np.unique, groups.elements):
            assert len(np.unique(batch.corners[lanes])) == batch.corners[lanes].size
    for found, wanted in zip(sorted_primitives(model, LEAF)[0], primitives_of(model.bodies[0]), strict=True):
        assert_array_equal(found[in_order(found)], wanted[in_order(wanted)])


@every_method
@pytest.mark.parametrize("keys", [{}, {"self_collision": True}])
def test_a_copy_that_never_saw_the_earlier_cuts_goes_on_bit_for_bit(keys, method):
    sim = slashed(method, **keys)
    sim.body("body").pin(range(10, 20), False)
    sim.body("cord").cut([5.4, 0, 0], [1, 0, 0])
    copy = pickle.loads(pickle.dumps(sim))
    for each in (sim, copy):
        each.step(15)
    for name in ("body", "patch", "cord"):
        assert_array_equal(sim.body(name).positions, copy.body(name).positions)


def test_the_two_triangles_that_a_cut_leaves_at_a_non_manifold_edge_are_hinged():
    sim = simulate("xpbd", ("cloth", {"name": "body", **FIN}))
    sim.body("body").cut([0, 0.2, 0], [0, 1, 0])
    (body,) = sim._guard.run.built.model.bodies
    assert_array_equal(body.batches[1].corners, topology.hinges(body.triangles))
    assert len(body.batches[1].corners) == 1


def test_what_a_term_has_cached_may_inherit_across_cuts():
    class Capacity:
        def __init__(self, model):
            self.rows = 1

        def inherit(self, earlier):
            self.rows = earlier.rows

    def capacity():
        return engine_of(sim).prepare().terms[0].context.cached(Capacity)

    sim = simulate("xpbd", cloth(6))
    (first := capacity()).rows = 64
    for normal in [1, 0, 0], [0, 0, 1]:
        sim.body("body").cut([0, 0, 0], normal)
    assert (capacity() is first, capacity().rows) == (False, 64)
