"""The frames in which something tears or is cut, against the other frames of the same run."""

import time

import numpy as np
from measuring import Row, apart

from drapelab import Scene, load_scene
from drapelab.scenes.runtime.run import Run

FRAMES, RUNS = 60, 3
FLOOR = {"shape": "plane", "position": [0, -0.8, 0]}


def laden(side, colliders=(), **keys):
    """A hanging sheet, which 10 kg on its hem tear."""
    hem = {"vertices": range(side * (side - 1), side * side), "mass": 10 / side}
    sheet = {"name": "sheet", "resolution": side, "rotation": [90, 0, 0], "pins": [{"vertices": range(side)}]}
    sheet |= {"weights": [hem], "tear": 0.2, "material": {"stretch": 500, "thickness": 0.002}}
    return Scene(cloth=[sheet | keys], collider=colliders, solver={"substeps": 30})


def ropes():
    """Each bears more than the one before, and so parts earlier."""
    line = {"points": [[0, 0, 0], [0, -1, 0]], "segments": 100, "pins": [{"vertices": [0]}], "tear": 0.1}
    loads = ({"vertices": [100], "mass": 2 * 1.5**index} for index in range(4))
    each = [
        line | {"position": [index, 0, 0], "weights": [load], "material": {"stretch": 200}}
        for index, load in enumerate(loads)
    ]
    return Scene(rope=each, solver={"substeps": 30})


def cut_now_and_then(run):
    if (frame := run.engine.state.frame) % 10 == 5:
        point = np.array([frame / FRAMES - 0.5, 0, 0])
        run.cut(["sheet"], point, np.array([1.0, 0, 0]), lambda x: x[:, 1] < 0.3)


CASES = {
    "tear": (lambda: load_scene("tear"), None),
    "32² sheet": (lambda: laden(32), None),
    "100² sheet": (lambda: laden(100), None),
    "64² on a floor": (lambda: laden(64, [FLOOR]), None),
    "64² self-colliding": (lambda: laden(64, self_collision=True), None),
    "64² cut": (lambda: laden(64, tear=None, weights=[]), cut_now_and_then),
    "ropes": (ropes, None),
}


def frames(case, method):
    """For each frame, its ms of this thread's time and whether it tore. A tear's new recording counts."""
    scene, edit = CASES[case]
    run = Run(scene(), {"solver.method": method}, threads=1)
    run.step()
    for _ in range(FRAMES):
        meshes, started = run.built.meshes, time.thread_time()
        run.step()
        if edit:
            edit(run)
        run.engine.prepare()
        yield 1e3 * (time.thread_time() - started), run.built.meshes is not meshes


def cost(case, method):
    """The median ms of the frames that tear and of the others, and how many tear in a run."""
    _, *runs = (list(frames(case, method)) for _ in range(RUNS + 1))  # The first loads the kernels.
    times, tore = np.min(runs, axis=0).T
    return np.median(times[tore > 0]), np.median(times[tore == 0]), int(tore.sum())


def rows(_):
    for case in CASES:
        for method in ("xpbd", "vbd", "pbd"):
            tearing, others, count = apart(cost, case, method)
            note = f"{count} of {FRAMES} frames tear"
            yield Row(f"{method.upper()} {case}", "the other frames", tearing, others, most=2, note=note)
