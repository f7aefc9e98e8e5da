"""What a click lands on."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from drapelab import Scene
from drapelab.app.session.pane import Pane
from drapelab.app.view.camera import Camera, Rect
from drapelab.app.view.frame_view import AnalysisResult
from drapelab.app.view.mode import Mode
from drapelab.app.view.picking import pick
from drapelab.scenes.runtime.run import Run
from support import quick

SHEET = {"resolution": 3, "rotation": [90, 0, 0], "model": "springs"}


def view(**keys):
    pane = Pane(Run(Scene(**{"camera": {"yaw": 0, "pitch": 0}} | keys), {}))
    environment = pane.environment()
    return (
        pane.frame_view(Mode(), environment, ("XPBD", "#ffffff"), AnalysisResult(), False),
        environment,
        Camera(environment).through(Rect(50, 20, 600, 400), (40, 10)),
    )


def click(point, offset=(0, 0), **keys):
    frame_view, _, viewport = view(**keys)
    hit = pick(
        frame_view,
        viewport,
        viewport.project(np.array(point))[0] + offset,
        slack=8,
    )
    row = hit and hit[1]
    return None if row is None else frame_view.x[row].round(9).tolist()


def test_the_nearest_surface_wins():
    assert click([0.05, 0, 0.3], cloth=[SHEET, SHEET | {"position": [0, 0, 0.3]}]) == [0, 0, 0.3]


@pytest.mark.parametrize(("miss", "found"), [(6, [0.5, 0, 0]), (12, None)])
def test_a_near_miss_still_takes_the_edge(miss, found):
    assert click([0.5, 0.02, 0], (miss, 0), cloth=[SHEET]) == found


def test_a_rope_is_taken_between_its_particles():
    assert click([0.7, 0, 0], (0, 5), rope=[{"points": [[0, 0, 0], [1, 0, 0]]}]) == [1, 0, 0]


@pytest.mark.parametrize(("z", "found"), [(0.5, [0, 0, 0.5]), (-0.5, [0, 0, 0])])
def test_a_collider_in_front_is_taken_in_place_of_the_body(z, found):
    assert (
        click([0, 0, 0], cloth=[SHEET], collider=[{"shape": "sphere", "radius": 0.2, "position": [0, 0, z]}])
        == found
    )


@quick
@given(yaw=st.floats(-180, 180), pitch=st.floats(-89, 89))
def test_rays_pixels_and_the_renderers_matrix_agree_and_show_the_whole_body(yaw, pitch):
    frame_view, _, viewport = view(
        soft=[{"resolution": 1, "size": [3, 1, 2]}], camera={"yaw": yaw, "pitch": pitch}
    )
    for point in frame_view.body_points():
        pixel, depth = viewport.project(point)
        x, y, _, w = viewport.view_projection @ [*point, 1]
        assert viewport.rect.holds(pixel)
        assert_allclose(viewport.eye + viewport.ray(pixel) * depth, point, atol=1e-9)
        assert_allclose([50 + 300 * (1 + x / w), 20 + 200 * (1 - y / w)], pixel, atol=1e-6)
