"""The frames of a run, kept in a scratch file until a writer reads them back body by body."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import count
from typing import IO, NamedTuple

import numpy as np

from drapelab.scenes.meshes import Mesh
from drapelab.scenes.run import Run
from drapelab.solver.model import Model, Prop

_ROW_BYTES = 24


@dataclass(eq=False)
class Track:
    """One body, as it last was."""

    name: str
    mass: np.ndarray
    mesh: Mesh | None  # a rigid body has none. Its rows are its centre and the tips of its axes.


class _Stretch(NamedTuple):
    """Frames in which no body tears, comes or goes."""

    first: int
    offset: int  # rows before it in the file
    size: int  # rows in a frame
    places: dict[Track, slice]


class Take:
    def __init__(self, scratch: IO[bytes]) -> None:
        self.times: list[float] = []
        self.tracks: dict[str, Track] = {}
        self._scratch, self._written = scratch, 0
        self._stretches: list[_Stretch] = []
        self._model: Model | None = None
        self._present: dict[str, Track] = {}

    def _track(self, name: str, mass: np.ndarray, mesh: Mesh | None) -> Track:
        """A body that takes the name of one that has gone is told apart by a number."""
        if name not in self._present:
            names = (name if number == 1 else f"{name}.{number}" for number in count(1))
            free = next(each for each in names if each not in self.tracks)
            self._present[name] = self.tracks[free] = Track(free, mass, mesh)
        track = self._present[name]
        track.mass, track.mesh = mass, mesh
        return track

    def _lay_out(self, run: Run) -> None:
        self._model = model = run.built.model
        meshes, places = run.built.meshes, {}
        self._present = {
            name: track
            for name, track in self._present.items()
            if name in model.named and _descends(meshes.get(name), track.mesh)
        }
        for body in model.everything:
            mesh = meshes.get(body.name)
            places[self._track(body.name, body.mass, mesh)] = (
                body.rows if mesh else slice(body.first, body.first + Prop.FRAME)
            )
        self._stretches.append(_Stretch(len(self.times), self._written, model.particle_count, places))

    def add_frame(self, run: Run) -> None:
        if run.built.model is not self._model:
            self._lay_out(run)
        state = run.engine.state
        self.times.append(state.time)
        self._scratch.write(state.x[:, :3].tobytes())
        self._written += len(state.x)

    def _stretch(self, frame: int) -> _Stretch:
        return self._stretches[bisect_right(self._stretches, frame, key=lambda each: each.first) - 1]

    def vertex_count(self, track: Track, frame: int) -> int:
        rows = self._stretch(frame).places.get(track, slice(0, 0))
        return rows.stop - rows.start

    def rows(self, track: Track, frame: int) -> np.ndarray | None:
        """(V, 3), or None while it is not in the scene. Until it splits off, a vertex is at its parent."""
        stretch, size = self._stretch(frame), self.vertex_count(track, frame)
        if not size:
            return None
        self._scratch.seek(
            _ROW_BYTES
            * (stretch.offset + (frame - stretch.first) * stretch.size + stretch.places[track].start)
        )
        rows = np.frombuffer(self._scratch.read(_ROW_BYTES * size)).reshape(-1, 3)
        return rows[track.mesh.ancestors(size)] if track.mesh and size < len(track.mesh.local) else rows


def _descends(mesh: Mesh | None, earlier: Mesh | None) -> bool:
    if mesh is None or earlier is None:
        return mesh is earlier
    same_tears = np.array_equal(mesh.parents[: len(earlier.parents)], earlier.parents)
    return mesh.whole_count == earlier.whole_count and same_tears
