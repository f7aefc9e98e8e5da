"""End to end: the window plays, compares and draws."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from drapelab import Simulation, load_scene
from drapelab.app.colours import from_hex
from drapelab.app.views import VIEWS
from drapelab.solver.methods import METHODS
from drapelab.solver.simd import program
from hanging_sheet import CORNER, SIDE, hanging, in_pane, red, red_around


def shows(image, colour):
    return (np.abs(image - 255 * from_hex(colour)).max(axis=2) < 3).any()


def test_contacts_are_counted_timed_and_drawn(open_app):
    user = open_app(load_scene("folding"), list(METHODS))
    user.step(50)

    def marks():
        image = user.image()
        return [(in_pane(user, image, pane) @ [-2, 1, 1] > 220).sum() for pane in range(3)]

    hidden = marks()
    user.click("contacts")
    for picture, before, shown in zip(user.pictures, hidden, marks(), strict=True):
        assert picture.contacts > 20
        assert 0 < picture.contact_ms < picture.step_ms
        assert shown > before + 100


def test_switching_method_keeps_the_motion(open_app):
    scene = hanging(world={"gravity": [0, -9.81, 4]})
    user, twin = open_app(scene), Simulation(scene)
    for number, (name, method) in enumerate(METHODS.items(), 1):
        user.press(f"_{number}")
        user.step(5)
        twin.solver = name
        twin.step(5)
        assert_array_equal(user.pictures[0].body_points(), twin.body("sheet").positions)
        assert shows(in_pane(user, user.image()), method.colour)


def test_the_window_draws_and_says_what_is_compiling(user, monkeypatch):
    compile_kernel, finish = program.compile_kernel, threading.Event()
    monkeypatch.setattr(program, "compile_kernel", lambda *given: finish.wait(60) and compile_kernel(*given))
    try:
        user.tap("_3")
        user.until(lambda: user.app.session.work and "Compiling VBD" in user.app.session.work[0])
        user.send("on_mouse_press", 1050, 700, 1, 0)
        user.send("on_mouse_drag", 950, 700, 0, 0, 1, 0)
        user.look()
        assert user.desk.camera.yaw == pytest.approx(30)
        assert (user.desk.methods, user.pictures[0].method) == (("vbd",), "xpbd")
    finally:
        finish.set()
    user.settle()
    assert user.pictures[0].method == "vbd"


def test_comparing_puts_every_method_under_one_hand(user):
    user.step(3)
    user.press("C")
    assert [picture.method for picture in user.pictures] == list(METHODS)
    start = user.pixel_of(CORNER, pane=2)
    user.hold(start)
    user.move(start + np.array([10, -60]))
    user.step(60)

    image, target = user.image(), user.pictures[0].grab[1]
    for pane, (picture, method) in enumerate(zip(user.pictures, METHODS.values(), strict=True)):
        assert (picture.frame, picture.grab[0]) == (63, CORNER)
        assert_allclose(picture.x[CORNER], target, atol=0.01)
        assert picture.step_ms is not None
        assert shows(in_pane(user, image, pane), method.colour)
        assert red_around(image, user.pixel_of(CORNER - SIDE, pane))

    vbd = user.pictures[2].x
    user.let_go(start)
    user.press("C")
    assert user.desk.methods == ("vbd",)  # the pane last touched, with its own state
    assert_array_equal(user.pictures[0].x, vbd)


def test_play_pause_step_and_reset(user):
    start = user.pictures[0].x
    user.press("SPACE")
    user.until(lambda: user.pictures[0].frame > 10)
    assert user.app.session.speed > 0
    user.click("pause")
    paused = user.pictures[0]
    user.click("forward")
    assert user.pictures[0].frame == paused.frame + 1
    user.press("COMMA")
    assert_array_equal(user.pictures[0].x, paused.x)
    user.press("R")
    assert_array_equal(user.pictures[0].x, start)


def test_a_diverging_run_pauses_on_its_last_good_frame_and_can_go_on(user):
    user.press("C")
    user.step(2)
    good = [picture.body_points() for picture in user.pictures]
    user.desk.set(
        {
            "world.gravity": [0, -1e6, 0],
            "solver.substeps": 1,
            "sheet.material.stretch": 1e-3,
            "floor.position": [0, -1e6, 0],
        }
    )
    user.press("SPACE")
    user.until(lambda: user.desk.snapshot.notice)
    assert "Raise the substeps" in user.desk.snapshot.notice
    assert user.desk.paused
    assert_array_equal([picture.body_points() for picture in user.pictures], good)

    user.desk.set({"world.gravity": [0, -1, 0], "solver.substeps": 30})
    user.step(1)
    assert (user.pictures[0].frame, user.desk.snapshot.notice) == (3, "")


@pytest.mark.parametrize("scene", ["drift", "jelly", "chain"])
def test_every_view_draws_differently_under_every_method(open_app, scene):
    user = open_app(load_scene(scene), list(METHODS))
    user.step(5)
    seen = []
    for view in VIEWS:
        user.click("view")
        user.click(f"view/{view}")
        image = user.image()
        for pane, (picture, lens) in enumerate(user.desk.panes):
            pixels = lens.project(picture.body_points())[0].astype(int)
            (left, top), (right, bottom) = pixels.min(axis=0) - 4, pixels.max(axis=0) + 4
            patch = image[top:bottom, left:right]
            assert np.ptp(patch, axis=2).max() > 60, "nothing colourful where the body is"
            assert not any(np.array_equal(patch, other) for at, other in seen if at == pane)
            assert (picture.drawing.legend is not None) == (view in ("strain", "classes"))
            seen.append((pane, patch))


def test_tab_hides_the_panels_and_f1_shows_help(user):
    user.press("TAB")
    assert user.app.widgets.places == {}
    assert user.desk.panes[0][1].rect.x == 0
    plain = red(user.image()).sum()
    user.press("F1")
    assert red(user.image()).sum() < plain / 2
    user.press("ESCAPE")
    assert red(user.image()).sum() == plain


@pytest.mark.parametrize("size", [(1, 1), (300, 200), (900, 40)])
def test_a_tiny_window_still_steps(open_app, size):
    user = open_app(None, list(METHODS), size=size)
    user.press("V", "V", "V", "F1", "F")
    user.step(2)
    assert user.pictures[0].frame == 2


def test_show_runs_the_callers_simulation_until_the_window_closes(opengl, monkeypatch):
    import drapelab
    from drapelab.app.window import App

    draw = App.draw

    def draw_then_close(app):
        draw(app)
        if app.desk and app.desk.snapshot.pictures[0].frame >= 8:
            app.window.dispatch_event("on_close")

    monkeypatch.setattr(App, "draw", draw_then_close)
    simulation = Simulation(hanging(), solver="vbd")
    simulation.step(3)
    earlier = set(threading.enumerate())  # a GPU's thread lasts as long as the process
    drapelab.show(simulation)
    assert simulation.frame >= 8
    assert set(threading.enumerate()) <= earlier
