"""Writes the frames of a run as a .npz file, without keeping them in memory."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from drapelab.app.errors import UsageError
from drapelab.scenes.run import Run
from drapelab.solver.rigid.parts import quaternions_of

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
    """The state's rows wait in a scratch file, frame after frame, until `write` sorts them by body."""

    def __init__(self, run: Run, scratch: IO[bytes]) -> None:
        self._run, self._scratch = run, scratch
        self._times: list[float] = []
        # From a frame on: the count of rows, and each body's.
        self._layouts: list[tuple[int, int, dict[str, slice]]] = []

    def _body_rows(self) -> dict[str, slice]:
        return {name: body.rows for name, body in self._run.built.model.named.items()}

    def add_frame(self) -> None:
        state, model = self._run.engine.state, self._run.built.model
        layout = model.particle_count, self._body_rows()
        if not self._layouts or self._layouts[-1][1:] != layout:
            self._layouts.append((len(self._times), *layout))
        self._times.append(state.time)
        self._scratch.write(state.x[:, :3].tobytes())

    def _stretches(self) -> Iterator[tuple[slice, np.ndarray, dict[str, slice]]]:
        """The frames between two tears: their numbers, their rows, and each body's."""
        rows, start = np.memmap(self._scratch, float, "r").reshape(-1, 3), 0
        stops = [*(layout[0] for layout in self._layouts[1:]), len(self._times)]
        for (first, count, bodies), stop in zip(self._layouts, stops, strict=True):
            size = (stop - first) * count
            yield slice(first, stop), rows[start : start + size].reshape(-1, count, 3), bodies
            start += size

    def _in_final_layout(self, scratch: IO[bytes]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """All frames, and each body's vertex counts. Until it splits off, a vertex is at its parent."""
        built, stretches = self._run.built, list(self._stretches())
        counts = {name: np.zeros(len(self._times), int) for name in built.meshes}
        if len(stretches) == 1 and stretches[0][2] == self._body_rows():
            return stretches[0][1], counts
        frames = np.memmap(scratch, float, "w+", shape=(len(self._times), built.model.particle_count, 3))
        for numbers, rows, bodies in stretches:
            sources = np.zeros(built.model.particle_count, int)
            for name, mesh in built.meshes.items():
                counts[name][numbers] = count = bodies[name].stop - bodies[name].start
                sources[built.model.named[name].rows] = bodies[name].start + mesh.ancestors(count)
            for rigid in built.model.rigids:
                sources[rigid.first : rigid.first + 4] = bodies[rigid.name].start + np.arange(4)
            for number, frame in enumerate(rows, numbers.start):
                frames[number] = frame[sources]
        return frames, counts

    def write(self, file: IO[bytes], scratch: IO[bytes]) -> None:
        self._scratch.flush()
        built, (frames, counts) = self._run.built, self._in_final_layout(scratch)
        arrays: dict[str, Any] = {"format": FORMAT, "time": self._times}
        for body in built.model.everything:
            arrays |= {f"{body.name}/positions": frames[:, body.rows], f"{body.name}/mass": body.mass}
        for rigid in built.model.rigids:
            axes = frames[:, rigid.first + 1 : rigid.first + 4] - frames[:, rigid.rows]
            arrays[f"{rigid.name}/orientation"] = quaternions_of(np.asarray(axes))
        for name, mesh in built.meshes.items():
            if mesh.section == "rope":
                arrays[f"{name}/edges"] = mesh.cells
            else:
                arrays[f"{name}/triangles"] = mesh.triangles
            if mesh.section == "soft":
                arrays[f"{name}/tets"] = mesh.cells
            if len(mesh.parents):
                arrays |= {f"{name}/parents": mesh.parents, f"{name}/vertex_counts": counts[name]}
        np.savez(file, **arrays)
