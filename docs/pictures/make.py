"""Makes the gallery and the README's animation: python docs/pictures/make.py [SCENE ... | readme]"""

import sys
from contextlib import closing
from pathlib import Path

import numpy as np

from drapelab import load_scene
from drapelab.app import commands
from drapelab.app.comparison import Comparison
from drapelab.app.still import Studio
from drapelab.scenes.runtime.run import Run
from drapelab.scenes.schema.scene import bundled_names
from drapelab.solver.methods import METHODS

HERE = Path(__file__).parent
FRAMES = {
    "projectile": 9,
    "basketball": 58,
    "tear": 32,
    "squashed": 14,
    "chain": 20,
    "twist": 200,
    "slab": 60,
    "barrel": 45,
}
THUMBNAIL = 288, 192


def thumbnail(name):
    with (
        closing(Comparison(Run(load_scene(name), {}), rewinds=False)) as lab,
        Studio.offscreen((864, 576)) as studio,
    ):
        lab.mode = lab.mode._replace(labels=False)
        for _ in range(FRAMES.get(name, 120)):
            lab.step()
        studio.photograph(lab.snapshot()).resize(THUMBNAIL).save(HERE / "scenes" / f"{name}.jpg", quality=85)


def animation():
    """The tablecloth falls, and one hand lifts its hem in every pane."""
    run, pictures, hem = Run(load_scene("tablecloth"), {}), [], None
    with (
        closing(Comparison(run, list(METHODS), rewinds=False)) as lab,
        Studio.offscreen((1200, 440)) as studio,
    ):
        for frame in range(252):
            x = lab.run.engine.state.x[lab.run.built.model.bodies[0].rows, :3]
            if frame == 80:
                hem = int(np.argmax(x[:, 2] + 0.5 * x[:, 0] - x[:, 1]))
                start = x[hem].copy()
            if 80 <= frame < 160:
                target = start + np.array([0.12, 0.72, 0.2]) * np.sin(np.pi / 2 * min((frame - 80) / 55, 1))
                lab.obey(commands.Grab(commands.Handle("sheet", hem, hem), tuple(target)))
            if frame == 160:
                lab.obey(commands.Release())
            lab.step()
            if frame % 4 == 0:
                pictures.append(studio.photograph(lab.snapshot()))
    path = HERE / "compare.webp"
    pictures[0].save(path, save_all=True, append_images=pictures[1:], duration=67, loop=0, quality=45)


if __name__ == "__main__":
    for name in sys.argv[1:] or [*bundled_names(), "readme"]:
        animation() if name == "readme" else thumbnail(name)
