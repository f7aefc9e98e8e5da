"""End to end: real events in, and the simulation and the picture out."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from drapelab import Scene, Simulation, load_scene
from drapelab.app.colours import from_hex
from drapelab.app.settings import Settings
from drapelab.app.views import VIEWS
from drapelab.scenes.scene import bundled_names, data_of
from drapelab.solver.lanes import program
from drapelab.solver.methods import METHODS
from support import every_method
from user import MIDDLE, RIGHT

SIDE = 12
CORNER = SIDE * SIDE - 1
SHIFT, CTRL = 1, 2
SKY = (1050, 150)


def hanging(**keys):
    sheet = {
        "name": "sheet",
        "resolution": SIDE,
        "position": [0, 1, 0],
        "rotation": [90, 0, 0],
        "colour": "#c02020",
        "pins": [{"box": [[-1, 1.49, -1], [1, 2, 1]]}],
    }
    floor = {"name": "floor", "shape": "plane"}
    camera = {"yaw": 0, "pitch": 0, "target": [0, 0.9, 0], "radius": 1.1}
    return Scene(**{"cloth": [sheet], "collider": [floor], "world": {"drag": 8}, "camera": camera} | keys)


@pytest.fixture
def open_app(open_window):
    return lambda scene=None, *arguments, **keys: open_window(scene or hanging(), *arguments, **keys)


@pytest.fixture
def user(open_app):
    return open_app()


def in_pane(user, image, pane=0):
    x, y, width, height = user.desk.panes[pane][1].rect
    return image[y : y + height, x : x + width]


def red(image):
    return (image[..., 0] > 1.3 * image[..., 2] + 10) & (image[..., 1] < 1.15 * image[..., 2])


def red_around(image, at, reach=25):
    x, y = np.rint(at).astype(int)
    return red(image[y - reach : y + reach, x - reach : x + reach]).any()


def shows(image, colour):
    return (np.abs(image - 255 * from_hex(colour)).max(axis=2) < 3).any()


@every_method
def test_dragging_a_particle_pulls_it_to_the_pointer(open_app, method):
    user = open_app(None, [method])
    start = user.pixel_of(CORNER)
    end = start + np.array([55, -190])
    assert not red_around(user.image(), end)

    user.hold(start)
    user.move(end)
    user.step(60)
    assert user.pictures[0].grab[0] == CORNER
    assert_allclose(user.pixel_of(CORNER), end, atol=4)
    assert 0.05 < user.pictures[0].grab_force < 5  # the sheet weighs 1.5 N
    assert red_around(user.image(), end)

    user.let_go(end)
    user.step(240)
    assert user.pictures[0].grab is None
    assert user.pixel_of(CORNER)[1] > end[1] + 80


def test_a_click_grabs_what_is_under_it_at_double_scale(open_app):
    user = open_app(size=(800, 500), scale=2.0)
    _, top, _, bottom = user.app.widgets.places["compare"]
    assert bottom - top >= 40
    user.hold(user.pixel_of(80))
    assert user.pictures[0].grab[0] == 80


def test_the_wheel_moves_the_hand_in_depth_and_otherwise_zooms(user):
    at, distance = user.pixel_of(CORNER), user.desk.camera.distance
    user.hold(at)
    user.mouse("scroll", at, 0, 3)
    assert user.pictures[0].grab[1][2] < -0.2
    assert user.desk.camera.distance == distance
    user.let_go(at)
    user.mouse("scroll", at, 0, 3)
    assert user.desk.camera.distance < 0.8 * distance


def test_the_hand_stays_above_the_floor(user):
    user.hold(user.pixel_of(CORNER))
    user.move((user.pixel_of(CORNER)[0], 850))
    assert 0 <= user.pictures[0].grab[1][1] < 0.02


def test_losing_focus_or_a_second_button_leaves_nothing_stuck(user):
    at = user.pixel_of(CORNER)
    user.hold(at)
    user.hold(at, RIGHT)
    user.let_go(at, RIGHT)
    assert user.pictures[0].grab
    user.send("on_deactivate")
    user.settle()
    assert user.pictures[0].grab is None


@every_method
@pytest.mark.parametrize(
    "shape",
    [
        {"shape": "sphere", "radius": 0.15},
        {"shape": "mesh", "vertices": [[0, 0.2, 0], [0, -0.2, 0], [0.3, 0, 0.1]], "triangles": [[0, 1, 2]]},
    ],
    ids=["field", "mesh"],
)
def test_a_dragged_collider_pushes_the_cloth(open_app, shape, method):
    sheet = {
        "name": "sheet",
        "resolution": 8,
        "rotation": [0, 0, 90],
        "position": [0, 1, 0],
        "pins": [{"box": [[-1, 1.49, -1], [1, 2, 1]]}],
    }
    pusher = shape | {"position": [-0.6, 0.9, 0], "colour": "#c02020"}
    user = open_app(hanging(cloth=[sheet | {"colour": "#2020c0"}], collider=[pusher]), [method])
    origin = user.pictures[0].stage.pieces[0].prop.first
    start = user.pixel_of(origin) + np.array([15, 0])
    end = start + np.array([220, 0])
    user.hold(start)
    user.move(end)
    user.step(40)
    user.let_go(end)
    assert_allclose(user.pixel_of(origin) + np.array([15, 0]), end, atol=1)
    assert user.pictures[0].body_points()[:, 0].max() > 0.15
    assert not red_around(user.image(), start)
    user.press("R")
    assert red_around(user.image(), start)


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


def test_self_collision_is_a_live_switch(user):
    user.step(3)
    user.click("sheet.self_collision")
    assert user.comparison.run.engine.model.bodies[0].self_collision
    assert user.pictures[0].frame == 3


def test_orbit_pan_and_frame(user):
    camera, before = user.desk.camera, user.pixel_of(CORNER)
    for button, modifiers in ((RIGHT, 0), (MIDDLE, 0), (1, SHIFT)):
        user.drag(SKY, np.add(SKY, (-20, 10)), button, modifiers)
    assert_allclose(user.pixel_of(CORNER) - before, (-60, 30), atol=0.5)
    user.drag(SKY, np.add(SKY, (-100, 50)))
    assert (camera.yaw, camera.pitch) == pytest.approx((30, 15))

    user.drag(SKY, (-2000, 150), RIGHT)
    assert not red(in_pane(user, user.image())[100:]).any()
    user.press("F")
    assert all(user.desk.panes[0][1].rect.holds(user.pixel_of(row)) for row in range(CORNER + 1))


def test_ctrl_click_pins_and_unpins(user):
    for pinned in (True, False):
        at = user.pixel_of(CORNER)
        user.drag(at, at, modifiers=CTRL)
        assert user.pictures[0].pinned[CORNER] == pinned


@every_method
def test_a_compliance_slider_softens_the_cloth_without_a_reset(open_app, method):
    user = open_app(None, [method])
    user.step(30)
    hem, before = user.pictures[0].x[CORNER, 1], user.image()
    user.slide("sheet.material.stretch", 0.9)
    stretch = user.desk.get("sheet.material.stretch")
    assert 2 < stretch < 6
    assert user.pictures[0].frame == 30

    user.step(120)
    # A sheet hung by one edge extends by σ g L² / 2Y at small strain, and StVK stiffens beyond.
    assert 0.5 < (hem - user.pictures[0].x[CORNER, 1]) / (0.15 * 9.81 / 2 / stretch) < 1
    lowest = [np.flatnonzero(red(in_pane(user, image)).any(axis=1))[-1] for image in (before, user.image())]
    assert lowest[1] - lowest[0] > 40


def test_typing_a_value(user):
    user.type("sheet.material.stretch", "0.002")
    assert user.desk.get("sheet.material.stretch") == 500
    user.type("solver.substeps", "321")
    assert user.pictures[0].budget.substeps == 321
    user.type("solver.substeps", "7", finish="ESCAPE")
    assert user.pictures[0].budget.substeps == 321
    assert not user.app.window.has_exit


def test_keys_go_to_a_text_box_alone(user):
    user.click("solver.substeps", RIGHT)
    user.press("_1")
    assert user.desk.methods == ("xpbd",)


@pytest.mark.parametrize(
    ("control", "words"),
    [("sheet.material.poisson", "0.7"), ("sheet.material.stretch", "0"), ("world.gravity", "1e9")],
)
def test_a_refused_value_changes_nothing_and_says_why(user, control, words):
    before = user.desk.get(control)
    user.type(control, words)
    assert control in user.desk.snapshot.notice
    assert user.desk.get(control) == before


def test_every_control_changes_its_key(open_app):
    user = open_app(size=(700, 1000))
    for method in METHODS:
        user.click(f"method/{method}")
        if "options" in user.app.widgets.places:
            user.click("options")
        for option, info in METHODS[method].Options.model_fields.items():
            key = f"solver.{method}.{option}"
            user.slide(key, 0.1)
            if isinstance(info.default, str):
                user.click(
                    next(
                        name
                        for name in user.app.widgets.places
                        if name.startswith(f"{key}/") and not name.endswith(info.default)
                    )
                )
            assert getattr(user.comparison.run.engine.plan.options, option) != info.default
        if "options" in user.app.widgets.places:
            user.click("options")

    user.click("more material")
    user.click("colliders")
    material = [
        f"sheet.material.{key}" for key in data_of(hanging()).cloth[0].material.model_dump(exclude_none=True)
    ]
    for key in [
        "solver.substeps",
        "solver.iterations",
        "world.gravity",
        "world.drag",
        "floor.friction",
        "floor.restitution",
        *material,
    ]:
        before = user.desk.get(key)
        user.slide(key, 0.2)
        assert user.desk.get(key) != before, key
    assert user.desk.snapshot.notice == ""


def test_a_preset_sets_the_material(user):
    user.click("preset")
    user.click("preset/denim")
    assert user.comparison.run.engine.model.bodies[0].material.density == 0.324


def test_resolution_rebuilds_the_mesh_and_keeps_the_camera(user):
    user.drag(SKY, np.add(SKY, (-50, 0)))
    user.type("resolution", "20")
    assert len(user.pictures[0].body_points()) == 400
    assert user.pictures[0].pinned.sum() == 20
    assert user.desk.camera.yaw == pytest.approx(15)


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


def test_each_pane_can_have_its_own_budget(user):
    user.click("compare")
    user.click("pane/0")
    user.click("close pane")
    user.click("pane/1")
    user.click("shared budget")
    user.type("solver.substeps", "8")
    assert [(p.method, p.budget.substeps) for p in user.pictures] == [("xpbd", 30), ("vbd", 8)]
    user.click("shared budget")
    assert [p.budget.substeps for p in user.pictures] == [8, 8]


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


def test_the_scene_picker_and_the_bracket_keys(user):
    user.click("scene")
    user.click("scene/chain")
    assert user.desk.snapshot.scene.title == "Heavy-tipped chain"
    user.press("BRACKETRIGHT")
    assert user.desk.scene == bundled_names()[bundled_names().index("chain") + 1]
    user.click("scene")
    user.click("scene/tablecloth")
    user.press("BRACKETLEFT")  # round to the scene that was built in code
    assert user.pictures[0].figures[0].body.name == "sheet"
    assert user.desk.snapshot.notice == ""


def test_tab_hides_the_panels_and_f1_shows_help(user):
    user.press("TAB")
    assert user.app.widgets.places == {}
    assert user.desk.panes[0][1].rect.x == 0
    plain = red(user.image()).sum()
    user.press("F1")
    assert red(user.image()).sum() < plain / 2
    user.press("ESCAPE")
    assert red(user.image()).sum() == plain


def test_names_stay_text(open_app):
    names = ["100%s %n", "a##b"]
    user = open_app(Scene(title="%s##%d", cloth=[{"name": name, "resolution": 4} for name in names]))
    user.click("body")
    user.click("body/a##b")
    user.slide("a##b.material.bend", 0.1)
    assert user.desk.get("a##b.material.bend") > 100 * user.desk.get("100%s %n.material.bend")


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


@every_method
@pytest.mark.parametrize("scale", [1, 2])
def test_the_first_panel_is_whole_at_720_points(open_app, method, scale):
    settings = Settings.model_construct(size=(1280 * scale, 720 * scale))
    user = open_app(load_scene("tablecloth"), [method], scale=scale, settings=settings)
    assert user.app.widgets.places["plots"][3] <= (720 - 10) * scale


def test_fine_rendering_is_under_the_plots_and_changes_the_picture(open_app):
    user = open_app(size=(1100, 1100))
    before = in_pane(user, user.image())[200:-200]
    user.click("plots")
    user.click("fine")
    assert (in_pane(user, user.image())[200:-200] != before).mean() > 0.005
