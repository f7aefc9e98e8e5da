"""End to end: the panes, the error, the microscope and the timeline, through the real window."""

import time

import numpy as np
from numpy.testing import assert_array_equal

from drapelab import Scene
from drapelab.app.view.colours import from_hex

SHEET = {"name": "sheet", "resolution": 6, "rotation": [90, 0, 0], "pins": [{"vertices": [0, 5]}]}
SCENE = Scene(
    cloth=[SHEET | {"colour": "#c02020"}],
    world={"drag": 8},
    solver={"substeps": 2},
    camera={"yaw": 0, "pitch": 0, "target": [0, -0.2, 0], "radius": 1},
)


def colour_at(user, point, pane=0):
    x, y = np.rint(user.workspace.panes[pane][1].project(np.array(point))[0]).astype(int)
    return user.image()[y, x] / 255


def hue(colour):
    chroma = colour - colour.mean()
    return chroma / np.linalg.norm(chroma)


def test_xpbd_faces_xpbd_and_they_overlay_in_their_colours(open_window):
    user = open_window(SCENE, ["xpbd", "vbd"])
    user.click("add pane")
    user.type("solver.substeps", "1")
    user.click("pane/1")
    user.click("close pane")
    assert [(p.label, p.budget.substeps) for p in user.frame_views] == [("XPBD", 2), ("XPBD 2", 1)]
    user.step(60)
    user.click("overlay")
    short, long = user.frame_views
    assert user.workspace.panes[0][1].rect == user.workspace.panes[1][1].rect
    hems = [frame_view.x[32:34].mean(axis=0) for frame_view in (short, long)]
    assert hems[1][1] < hems[0][1] - 0.02
    assert hue(colour_at(user, np.mean(hems, axis=0))) @ hue(from_hex(long.colour)) > 0.9


def test_the_ghost_shows_where_the_cloth_should_be(open_window):
    user = open_window(SCENE, ["pbd"])
    user.type("solver.substeps", "40")  # too stiff, so the answer hangs below it
    user.workspace.set({"sheet.material.stretch": 5.0})
    user.step(60)
    below = user.frame_views[0].x[32:34].mean(axis=0) - [0, 0.04, 0]
    bare = colour_at(user, below)
    user.click("accuracy")
    user.click("measure/rest")
    assert "From equilibrium" in user.frame_views[0].analysis.line
    assert user.frame_views[0].drawing.legend.title == "Error, mm"
    assert (colour_at(user, below) > bare + 0.05).all()
    user.click("measure/rest")
    assert_array_equal(colour_at(user, below), bare)
    user.click("cheapest")
    assert "Within 0.1 mm" in user.workspace.published.message


def test_the_microscope_scrubs_iterations_and_leaves_the_run_alone(open_window):
    user = open_window(SCENE, ["xpbd", "vbd"])
    user.step(2)
    before = user.frame_views[0].x
    user.press("M")
    user.click("traces/error")
    early = user.frame_views[1].analysis.field.values.max()
    user.slide("iteration", 1)
    user.press("COMMA")
    assert (user.workspace.mode.iteration, user.frame_views[0].frame) == (39, 2)
    assert user.frame_views[1].analysis.field.values.max() < early / 2
    strip = user.image()[-200:, 700:]
    for frame_view in user.frame_views:
        assert np.sum(np.abs(strip - 255 * from_hex(frame_view.colour)).max(axis=2) < 40) > 100
    user.press("ESCAPE")
    assert_array_equal(user.frame_views[0].x, before)


def test_a_drag_is_rewound_saved_and_replayed(open_window, tmp_path):
    user = open_window(SCENE)
    start = user.pixel_of(35)
    user.hold(start)
    user.step(5)
    user.move(start + np.array([60, -90]))
    user.step(15)
    user.let_go(start)
    dragged = user.frame_views[0].x
    user.click("timeline")
    assert (user.frame_views[0].frame, user.frame_views[0].grab[0]) == (10, 35)
    user.press("HOME")
    user.step(20)
    assert_array_equal(user.frame_views[0].x, dragged)

    (tmp_path / "drag.drape").write_text("precious")
    user.click("record")
    user.write(tmp_path / "drag")
    assert (tmp_path / "drag.drape").read_text() == "precious"
    user.click("choose")
    user.workspace.load(str(tmp_path / "drag.drape"))
    user.until(lambda: user.frame_views[0].frame > 20)
    user.workspace.seek(20)
    user.settle()
    assert_array_equal(user.frame_views[0].x, dragged)


def test_an_untouched_window_redraws_only_the_panes_and_then_nothing(open_window):
    user = open_window(SCENE)
    before, app = user.image(), user.app
    app._touched = -np.inf
    user.until(lambda: not app.update(app._drawn + 0.01))
    user.workspace.set({"sheet.colour": "#2020c0"})
    while not app.worker.settled:
        time.sleep(0.01)
    assert app.update(app._drawn + 0.01)
    quick = np.asarray(app.screen.image()).astype(int)
    assert not app.update(app._drawn + 0.02)
    assert np.mean(quick != before) > 0.01
    assert_array_equal(quick, user.image())
    assert sum(app.update(app._drawn + 10) for _ in range(10)) <= 2
