"""Commands, without a window."""

from contextlib import closing

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from drapelab import load_scene
from drapelab.app import commands, comparison
from drapelab.app.comparison import Comparison
from drapelab.scenes.run import Run
from drapelab.solver.methods import METHODS


@pytest.fixture
def start():
    made = []

    def make(threads=None):
        made.append(Comparison(Run(load_scene("drift"), {}), list(METHODS), threads))
        return made[-1]

    yield make
    for each in made:
        each.close()


def positions(lab):
    return np.array([picture.x for picture in lab.snapshot().pictures])


def test_the_log_replays_bit_for_bit_on_any_number_of_threads(start):
    played, replayed = start(), start(threads=1)
    for command in (
        commands.Grab(commands.Handle(played.build, "band", 400, 400), (0.3, 0.8, 0.2)),
        commands.Set({"band.material.stretch": 90.0}),
        commands.TogglePin(commands.Handle(played.build, "band", 300, 300)),
        commands.UseMethods(("vbd",)),
        commands.UseMethods(("pbd", "vbd")),
        commands.Release(),
    ):
        played.step()
        played.apply(command)
        played.step()
    for frame, command in played.log:
        while replayed.run.engine.state.frame < frame:
            replayed.step()
        replayed.apply(command)
    replayed.step()
    assert_array_equal(positions(replayed), positions(played))


def test_stepping_back_and_on_again_repeats_the_frames(start):
    lab = start()
    for _ in range(6):
        lab.step()
    sixth = positions(lab)
    for command in [commands.StepBack()] * 3 + [commands.StepForward()] * 3:
        lab.apply(command)
    assert_array_equal(positions(lab), sixth)


def test_rewind_keeps_within_its_memory(start, monkeypatch):
    lab = start()
    lab.step()
    monkeypatch.setattr(comparison, "REWIND_BYTES", 4 * sum(p.run.engine.state.nbytes for p in lab.panes))
    for _ in range(9):
        lab.step()
    for _ in range(9):
        lab.apply(commands.StepBack())
    assert (lab.run.engine.state.frame, lab.notice) == (6, "No earlier frame is kept.")


def test_a_grab_meant_for_an_older_mesh_is_dropped(start):
    lab = start()
    stale = commands.Grab(commands.Handle(lab.build, "band", 400, 400), (0, 0, 0))
    lab.apply(commands.Set({"band.resolution": [4, 4]}))
    lab.apply(stale)
    assert [picture.grab for picture in lab.snapshot().pictures] == [None] * 3


def test_a_scene_that_fails_to_load_leaves_the_running_one(tmp_path):
    with closing(Comparison(Run(load_scene("chain"), {}))) as lab:
        lab.step()
        lab.apply(commands.Load(str(tmp_path / "gone.toml")))
        assert "cannot be read" in lab.notice
        assert lab.snapshot().pictures[0].frame == 1
