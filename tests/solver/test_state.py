"""The model is never written to, the state is complete, and reading or recording changes nothing."""

import gc
import pickle
import weakref
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from drapelab.solver.engine import Engine
from drapelab.solver.model.model import Model
from support import (
    WEIGHTLESS,
    G,
    after,
    busy,
    cloth,
    engine_of,
    every_contact_law,
    every_method,
    pins,
    rope,
    simulate,
)


def read_everything(simulation):
    engine = engine_of(simulation)
    engine.invalidate()
    gauges = engine.gauges()
    return [
        *(simulation.body(name).forces for name in simulation.bodies),
        simulation.body("balloon").pressure,
        simulation.contacts,
        simulation.grab_force,
        gauges.energy(),
        gauges.residual(),
        len(engine.remarks()),
    ]


@every_contact_law
def test_reading_and_recording_change_nothing(method, options):
    watched, left_alone = busy(method, options), busy(method, options)
    for _ in range(12):
        before = pickle.dumps(engine_of(watched).state)
        read_everything(watched)
        assert pickle.dumps(engine_of(watched).state) == before
        watched.step()
    left_alone.step(12)
    assert len(left_alone.contacts) > 10
    assert_array_equal(engine_of(watched).state.x, engine_of(left_alone).state.x)


@every_contact_law
def test_a_snapshot_gives_the_same_readings_and_the_same_future(method, options):
    first, second = busy(method, options), busy(method, options)
    first.step(12)
    engine_of(second).restore(engine_of(first).snapshot())
    for _ in range(2):
        for ours, theirs in zip(read_everything(first), read_everything(second), strict=True):
            assert_array_equal(ours, theirs)
        first.step(5)
        second.step(5)


def arrays_in(value):
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from arrays_in(item)
    elif hasattr(value, "__dataclass_fields__"):
        yield from arrays_in(vars(value))


def test_a_model_cannot_be_written_to_and_a_change_makes_another():
    simulation = busy("xpbd")
    simulation.step()
    model = engine_of(simulation).model
    assert len(arrays := list(arrays_in(model))) > 30
    assert not any(array.flags.writeable for array in arrays)
    with pytest.raises(FrozenInstanceError):
        model.bodies[0].material = None
    simulation.set("body.material.stretch", 7)
    assert [each.bodies[0].material.stretch for each in (model, engine_of(simulation).model)] == [260, 7]


def _recolour(simulation):
    simulation.set("body.colour", "#102030")


def _cut_another_body(simulation):
    simulation.body("other").cut([2, 0.5, 0], [0, 1, 0])


def _switch_method(simulation):
    simulation.solver = "pbd" if simulation.solver == "vbd" else "vbd"


@every_method
@pytest.mark.parametrize(
    "change",
    [
        _recolour,
        _cut_another_body,
        _switch_method,
        lambda simulation: simulation.settle(),
        lambda simulation: simulation.release(),
        lambda simulation: simulation.body("other").pin(1),
        lambda simulation: simulation.set("solver.substeps", 7),
        lambda simulation: simulation.add("rigid", shape="sphere", position=[9, 0, 0]),
    ],
)
def test_a_cord_reads_its_load_after_any_change(method, change):
    keys = {"segments": 4, "pins": pins(0), "material": {"density": 0.01, "stretch": 1000}}
    cord = rope([(0, 1, 0), (0, 0, 0)], weights=[{"vertices": [4], "mass": 2}], **keys)
    simulation = simulate(method, cord, rope([(2, 1, 0), (2, 0, 0)], name="other", **keys), drag=10)
    simulation.step(150)
    change(simulation)
    assert simulation.body("body").tensions[-1] == pytest.approx(2 * G, rel=0.01)


def with_body(simulation, **fields):
    """An engine whose one body has some fields replaced, as no scene key can yet do."""
    engine = engine_of(simulation)
    model = Model.assemble([replace(engine.model.bodies[0], **fields)], {}, {}, engine.model.world)
    return Engine(model, engine.state.copy(), engine.plan)


@every_method
def test_elements_relax_to_their_material_shape_and_not_to_the_start_pose(method):
    simulation = simulate(method, cloth(4), gravity=WEIGHTLESS, drag=20)
    (body,) = engine_of(simulation).model.bodies
    smaller = 0.9 * body.start
    batches = tuple(replace(batch, shape=batch.shape._replace(points=smaller)) for batch in body.batches)
    engine = with_body(simulation, batches=batches, rest_lengths=0.9 * body.rest_lengths)
    assert engine.edge_strain().mean == pytest.approx(1 / 0.9 - 1)
    assert all(engine.step() for _ in range(60))
    assert engine.edge_strain().largest < 1e-3


@every_method
def test_only_the_filter_pose_keeps_a_thick_sheet_from_repelling_itself(method):
    thick = cloth(5, self_collision=True, material={"thickness": 0.3, "stretch": 1})
    simulation = simulate(method, thick, gravity=WEIGHTLESS, drag=20)
    unfiltered = with_body(simulation, filter_pose=10 * simulation.body("body").positions)
    assert all(unfiltered.step() for _ in range(30))
    assert unfiltered.edge_strain().mean > 0.1
    after(30, simulation)
    assert engine_of(simulation).edge_strain().largest < 1e-9


@every_method
def test_an_engine_is_freed_without_the_cycle_collector(method):
    """Every tear replaces the engine, so one that lingered would keep all of its arrays."""
    simulation = busy(method)
    simulation.step()
    read_everything(simulation)
    gc.disable()
    try:
        rows = weakref.ref(engine_of(simulation).state.x)
        simulation.reset()
        assert rows() is None
    finally:
        gc.enable()
