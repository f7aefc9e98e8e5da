"""Nothing that shares a colour may touch, or its lanes would overwrite each other."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from drapelab.solver.methods.colouring import colour_elements, colour_vertices
from support import cloth, engine_of, every_method, quick, simulate

VERTICES = 20


def element_sets(corners):
    element = st.lists(st.integers(0, VERTICES - 1), min_size=corners, max_size=corners, unique=True)
    return st.lists(element, min_size=1, max_size=40).map(np.array)


def all_differ(values):
    return len(np.unique(values)) == np.size(values)


@quick
@given(st.integers(2, 4).flatmap(element_sets))
def test_elements_of_a_colour_share_no_vertex(corners):
    colours = colour_elements(corners)
    assert all(all_differ(corners[colours == colour]) for colour in set(colours))


@quick
@given(element_sets(2), element_sets(4))
def test_vertices_of_a_colour_share_no_element(links, tets):
    colours = colour_vertices([links, tets], VERTICES)
    assert all(all_differ(colours[element]) for element in [*links, *tets])


@every_method
def test_a_sheet_needs_few_colour_classes(method):
    engine = engine_of(simulate(method, cloth(30)))
    rows, colours = engine.method.colour_classes(engine.model, engine.model.bodies[0])
    assert len(np.unique(rows)) == 900
    assert all(all_differ(rows[colours == colour]) for colour in set(colours))
    assert len(set(colours)) <= 8
