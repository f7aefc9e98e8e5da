"""Sliders' travel, and how numbers are written."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drapelab.app.view.numbers import plain, with_prefix
from drapelab.app.window.gui.fields import scale_of
from drapelab.scenes.schema.sections import CommonSolver
from drapelab.solver.methods import METHODS
from drapelab.solver.model.materials import Cord, Fabric, Solid
from drapelab.solver.model.world import World
from support import quick

SLIDERS = [
    pytest.param(group, name, id=f"{group.__name__}.{name}")
    for group in (Fabric, Solid, Cord, World, CommonSolver, *(method.Options for method in METHODS.values()))
    for name, info in group.model_fields.items()
    if info.json_schema_extra and name != "fps"
]


@pytest.mark.parametrize(("group", "name"), SLIDERS)
@quick
@given(position=st.floats(0, 1))
def test_every_slider_position_is_a_valid_value_that_stays_put(group, name, position):
    scale = scale_of(group.model_fields[name])
    value = scale.value(position)
    assert getattr(group(**{name: value}), name) == value
    assert scale.value(scale.position(value)) == pytest.approx(value)
    assert scale.value(0) <= value <= scale.value(1) == scale.high


def test_numbers():
    assert [plain(value) for value in (0, 0.00383142, 261, 1170, 33333, 1e-7)] == [
        "0",
        "0.00383",
        "261",
        "1170",
        "3.33e4",
        "1e-7",
    ]
    assert [with_prefix(value, "Pa") for value in (0, 2.3e-6, 999.9, 1.5e6)] == [
        "0 Pa",
        "2.3 µPa",
        "1 kPa",
        "1.5 MPa",
    ]
