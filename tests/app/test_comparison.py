"""Commands, without a window: panes, equal time, and the reference's studies."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from drapelab import Scene, Simulation, load_scene
from drapelab.app import commands, pane
from drapelab.app.errors import AbandonedError
from drapelab.scenes.analysis.microscope import dissect
from drapelab.scenes.runtime.run import Run
from drapelab.solver.methods import METHODS, SOLVERS
from support import every_method

BANNER = {"name": "sheet", "resolution": 6, "rotation": [90, 0, 0], "pins": [{"vertices": [0, 5]}]}


def banner(**keys):
    return Scene(**{"cloth": [BANNER], "world": {"drag": 10}, "solver": {"substeps": 6}} | keys)


def pictures(lab):
    lab.prepare()
    return lab.snapshot().pictures


def step(lab, frames):
    assert all(lab.step() for _ in range(frames))


def test_a_grab_meant_for_an_older_mesh_is_dropped(open_lab):
    lab = open_lab(banner(), list(METHODS))
    stale = commands.Aimed(lab.build, commands.Grab(commands.Handle("sheet", 20, 20), (0, 0, 0)))
    lab.apply(commands.Set({"sheet.resolution": 7}))
    lab.apply(stale)
    assert [picture.grab for picture in pictures(lab)] == [None] * 3


def test_a_scene_that_fails_to_load_leaves_the_running_one(open_lab, tmp_path):
    lab = open_lab(load_scene("chain"))
    lab.step()
    lab.apply(commands.Load(str(tmp_path / "gone.toml")))
    assert "cannot be read" in lab.notice
    assert lab.frame == 1


def test_two_panes_of_one_method_each_run_their_own_budget(open_lab):
    lab = open_lab(banner(), ["xpbd", "xpbd", "vbd"])
    lab.obey(commands.Set({"solver.xpbd.substeps": 2, "solver.xpbd.iterations": 3}, pane=1))
    step(lab, 5)
    shown = pictures(lab)
    assert [each.label for each in shown] == ["XPBD", "XPBD 2", "VBD"]
    assert len({each.colour for each in shown}) == 3
    for picture, setting in zip(shown, [("xpbd", 6, 1), ("xpbd", 2, 3), ("vbd", 6, 1)], strict=True):
        alone = Simulation(banner(), *setting)
        alone.step(5)
        assert_array_equal(picture.body_points(), alone.body("sheet").positions)
    lab.obey(commands.UseMethods(("xpbd",), sources=(1,)))
    assert lab.run.engine.plan.budget[1:] == (2, 3)
    assert_array_equal(pictures(lab)[0].x, shown[1].x)


def test_equal_time_gives_the_costlier_method_fewer_substeps(open_lab, monkeypatch):
    lab, clock = open_lab(banner(), ["xpbd", "vbd"], threads=1), [0.0]
    real_step, costs = Run.step, {"xpbd": 1e-4, "vbd": 4e-4}

    def step_on_the_clock(run):
        clock[0] += costs[run.engine.plan.method] * run.engine.plan.budget.substeps
        real_step(run)

    monkeypatch.setattr(Run, "step", step_on_the_clock)
    monkeypatch.setattr(pane.time, "thread_time", lambda: clock[0])
    lab.obey(commands.Choose({"equal_ms": 8.0}))
    step(lab, 40)
    first = pictures(lab)
    assert [(each.budget.substeps, round(each.step_ms)) for each in first] == [(80, 8), (20, 8)]
    costs["xpbd"] = 1e-3  # a replay keeps the budgets of the first run, however the machine is doing
    lab.obey(commands.Seek(0))
    step(lab, 40)
    assert_array_equal([each.x for each in pictures(lab)], [each.x for each in first])


def test_one_frames_error_is_against_the_reference_from_each_panes_own_state(open_lab):
    lab = open_lab(banner(), ["xpbd", "vbd"])
    step(lab, 4)
    lab.obey(commands.Measure("frame"))
    for picture in pictures(lab):
        sim = Simulation(banner(), picture.method)
        sim.step(4)
        sim.solver = "reference"
        sim.step()
        errors = 1e3 * np.linalg.norm(picture.x[:36] - sim.body("sheet").positions, axis=1)
        assert errors.max() > 1e-3
        assert_allclose(picture.finding.field.values[:36], errors, atol=1e-9)
        assert [surface.skin.section for surface in picture.drawing.surfaces] == ["cloth", "ghost"]
    assert (lab.frame, lab.paused) == (5, True)
    lab.step()
    assert lab.snapshot().against is None


def test_an_equilibrium_outlasts_a_change_of_budget_but_not_of_material(open_lab):
    lab = open_lab(banner())
    step(lab, 60)
    lab.obey(commands.Measure("rest"))
    coarse = pictures(lab)[0].finding.field.values.max()
    lab.obey(commands.Set({"solver.substeps": 60}))
    step(lab, 60)
    assert 0 < pictures(lab)[0].finding.field.values.max() < coarse / 20
    lab.obey(commands.Set({"sheet.material.stretch": 10.0}))
    assert pictures(lab)[0].finding.field is None


@pytest.mark.parametrize(
    "command", [commands.Measure("frame"), commands.Measure("rest"), commands.FindBudgets(1)]
)
def test_a_study_can_be_stopped_or_refused_and_changes_nothing(open_lab, command):
    def stop(share):
        raise AbandonedError

    lab = open_lab(banner())
    step(lab, 2)
    before, lab.on_progress = pictures(lab)[0], stop
    lab.apply(command)
    assert (lab.news, lab.frame) == ("Stopped.", 2)
    assert_array_equal(pictures(lab)[0].x, before.x)
    lab.obey(commands.Add("ball"))
    lab.apply(command)
    assert "does not cover rigid bodies" in lab.notice


def test_the_cheapest_budget_that_is_taken_up_meets_the_error(open_lab):
    lab = open_lab(banner(), ["xpbd", "vbd"])
    lab.obey(commands.FindBudgets(0.002))
    assert all(each.budget[1:] != (6, 1) for each in pictures(lab))
    lab.obey(commands.Measure("frame"))
    for picture in pictures(lab):
        assert np.sqrt(np.sum(picture.finding.field.values[:36] ** 2) / 34) <= 0.002


@pytest.mark.parametrize("method", list(SOLVERS))
def test_the_microscope_ends_where_a_real_substep_does(method):
    solver = {"method": method, "substeps": 1, "iterations": 40, "fps": 400}
    run = Run(banner(solver=solver), {})
    for _ in range(3):
        run.step()
    found = dissect(run, lambda _: None)
    run.step()
    assert_array_equal(found.iterates[-1], run.engine.state.x[:, :3])
    errors = found.curves["error"]
    assert len(errors) == 41 or method == "reference"
    assert errors[-1] < errors[0] / (1 if method == "pbd" else 100)


@every_method
def test_a_correction_travels_along_a_rope_a_few_links_a_sweep(method):
    rope = {"points": [[0, 0, 0], [0, -1, 0]], "segments": 40, "pins": [{"vertices": [0]}]}
    solver = {"method": method, "substeps": 1, "vbd": {"adaptive_start": False}}
    found = dissect(Run(Scene(rope=[rope], solver=solver), {}), lambda _: None)
    reach = [np.flatnonzero(found.millimetres("correction", at) > 1e-9).max() for at in (2, 5, 10)]
    assert reach[0] < reach[1] < reach[2] <= 30  # three colours at most, so three links a sweep


def test_the_microscope_shows_corrections_where_the_reference_cannot_go(open_lab):
    lab = open_lab(banner(rigid=[{"shape": "sphere", "position": [3, 0, 0]}]))
    lab.obey(commands.Choose({"iteration": 2, "traces": "error"}))
    (picture,) = pictures(lab)
    assert picture.finding.curve[0] == "correction"
    assert "does not cover rigid bodies" in picture.remark
