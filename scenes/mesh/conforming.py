"""Conforming tetrahedralisation by fTetWild. It runs in a subprocess, as it leaves files and may crash."""

import importlib.util
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from drapelab.scenes.errors import MeshError
from drapelab.scenes.mesh.generators import PointsAndCells
from drapelab.scenes.mesh.mesh import RawMesh
from drapelab.scenes.mesh.repair import repair


def conforming_tets(points: np.ndarray, triangles: np.ndarray, resolution: int) -> PointsAndCells:
    """Fills a surface with tets that follow it, with about `resolution` edges along its longest side."""
    if importlib.util.find_spec("pytetwild") is None:
        raise MeshError('needs pytetwild to be `conforming`; run: pip install "drapelab[tets]"')
    with tempfile.TemporaryDirectory() as folder:
        edge = np.ptp(points, axis=0).max() / resolution
        np.savez(Path(folder, "surface.npz"), points=points, triangles=triangles, edge=edge)
        done = subprocess.run([sys.executable, "-m", __name__], cwd=folder, capture_output=True, text=True)
        if done.returncode:
            cause = done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}"
            raise MeshError(f"could not be filled by pytetwild ({cause}); leave out `conforming`")
        with np.load(Path(folder, "tets.npz")) as found:
            return repair(RawMesh(found["points"], found["tets"].astype(int)))[:2]


def _main() -> None:
    """Runs in the subprocess: reads surface.npz from the working folder, and writes tets.npz there."""
    import pytetwild

    with np.load("surface.npz") as given:
        surface, edge = (given["points"], given["triangles"].astype(np.int32)), float(given["edge"])
    # It runs on one thread, so that a scene gives the same mesh each time.
    points, tets = pytetwild.tetrahedralize(*surface, edge_length_abs=edge, epsilon=3e-3, num_threads=1)
    np.savez("tets.npz", points=points, tets=tets)


if __name__ == "__main__":
    _main()
