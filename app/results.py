"""Writes the frames of a run as a .npz file, without keeping them in memory."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from drapelab.app.errors import UsageError
from drapelab.scenes.run import Run

FORMAT = 1


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole. A bad path fails at once."""
    try:
        if path.is_dir():
            raise UsageError(f"{path}: is a folder; give a file name")
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".drapelab-") as folder:
            draft = Path(folder) / "draft"
            with draft.open("wb") as file:
                yield file
            draft.replace(path)
    except OSError as error:
        raise UsageError(f"{path}: cannot be written: {error.strerror}") from None


class Results:
    """Positions wait in one scratch file, frame after frame, until `write` sorts them by body."""

    def __init__(self, run: Run, scratch: IO[bytes]) -> None:
        self._run, self._scratch = run, scratch
        self._times: list[float] = []

    def add_frame(self) -> None:
        state = self._run.engine.state
        self._times.append(state.time)
        self._scratch.write(state.x[:, :3].tobytes())

    def write(self, file: IO[bytes]) -> None:
        self._scratch.flush()
        built = self._run.built
        frames = np.memmap(self._scratch, float, "r", shape=(len(self._times), built.model.particle_count, 3))
        arrays: dict[str, Any] = {"format": FORMAT, "time": self._times}
        for body in built.model.bodies:
            mesh = built.meshes[body.name]
            arrays |= {f"{body.name}/positions": frames[:, body.rows], f"{body.name}/mass": body.mass}
            if mesh.section == "rope":
                arrays[f"{body.name}/edges"] = mesh.cells
            else:
                arrays[f"{body.name}/triangles"] = mesh.triangles
            if mesh.section == "soft":
                arrays[f"{body.name}/tets"] = mesh.cells
        np.savez(file, **arrays)
