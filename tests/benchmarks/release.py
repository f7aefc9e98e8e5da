"""Times a frame against the first release, which is taken from this repository's history.

Each side runs in a process of its own, on the release's own scene files, and the two take turns.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
import warnings
from pathlib import Path

from measuring import FRAMES_IN_A_TURN, Row

RELEASE = "d105f81"
ROOT = Path(__file__).parents[2]
SCENES = "tablecloth", "pile", "jelly", "flag", "balloons", "crates", "bridge", "basketball"
WORK = "cloth 64", "beam 40", "drape 64", *SCENES
SLOWEST = 1.05  # times the release


class Side:
    """A process that imports the package from one checkout, and steps it when it is told to."""

    def __init__(self, checkout, scenes):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        environment = os.environ | {"PYTHONPATH": str(checkout / ".pkg")}
        self.process = subprocess.Popen([sys.executable, __file__, scenes], env=environment, **pipes)

    def ask(self, *order):
        print(json.dumps(order), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


def serve(scenes):
    """Start a simulation for each order that names one, and time a turn of frames for each empty order."""
    import workloads

    import drapelab

    warnings.simplefilter("ignore")
    for order in map(json.loads, sys.stdin):
        if order:
            work, method = order
            made = workloads.WORKLOADS.get(work)
            scene = made() if made else drapelab.load_scene(next(Path(scenes).glob(f"*-{work}.toml")))
            simulation = drapelab.Simulation(scene, solver=method, threads=1)
        started = time.perf_counter()
        simulation.step(1 if order else FRAMES_IN_A_TURN)
        print(1e3 * (time.perf_counter() - started) / FRAMES_IN_A_TURN, flush=True)


def rows(options):
    release = Path(tempfile.gettempdir(), f"drapelab-{RELEASE}")  # Its kernels stay cached there.
    if not release.exists():
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(release, filter="data")
    sides = [Side(checkout, release / "scenes" / "bundled") for checkout in (ROOT, release)]
    for work in WORK:
        for method in ("xpbd", "vbd"):
            for side in sides:
                side.ask(work, method)
            turns = [[side.ask() for side in sides] for _ in range(options.turns)]
            ours, theirs = (sum(own) / len(own) for own in zip(*turns, strict=True))
            yield Row(f"{method.upper()} {work}", RELEASE, ours, theirs, most=SLOWEST)
    for side in sides:
        side.process.communicate()


if __name__ == "__main__":
    serve(sys.argv[1])
