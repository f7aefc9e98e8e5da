"""From a new process to the first stepped frame of `cloth 64` under VBD, with empty caches and with full."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np


def first_frame(side, folder):
    """Newton is given the mesh in a file, so that it does not wait for Drapelab to build it."""
    if side == "ours":
        from workloads import BUDGET, FABRIC

        from drapelab import Scene, Simulation

        cloth = {"resolution": 64, "pins": [{"vertices": [0, 63]}], "material": FABRIC}
        Simulation(Scene(cloth=[cloth], solver=BUDGET), "vbd").step()
    else:
        from contenders import NewtonVBD

        NewtonVBD(SimpleNamespace(**np.load(Path(folder, "body.npz")))).advance()


def rows(options):
    from contenders import Drapelab, NewtonVBD
    from measuring import Row, timed
    from workloads import hanging_cloth

    body = Drapelab(hanging_cloth(64), "vbd").body
    with tempfile.TemporaryDirectory() as folder:
        np.savez(
            Path(folder, "body.npz"),
            **{key: getattr(body, key) for key in ("positions", "triangles", "tets", "pinned")},
        )
        caches = os.environ | dict.fromkeys(("NUMBA_CACHE_DIR", "WARP_CACHE_PATH"), folder)

        def seconds(side):
            command = [sys.executable, __file__, side, folder]
            return timed(lambda: subprocess.run(command, env=caches, check=True, capture_output=True)) / 1e3

        cold, *warm = [[seconds(side) for side in ("ours", "theirs")] for _ in range(4)]
    yield Row("First frame, cold", NewtonVBD.title, *cold, most=1, unit="s")
    yield Row("First frame, warm", NewtonVBD.title, *np.median(warm, axis=0), most=0.5, unit="s")


if __name__ == "__main__":
    first_frame(*sys.argv[1:])
