"""A take's bodies as other programs want them: triangles or lines, with a colour or a texture."""

import io
from functools import cached_property, lru_cache

import numpy as np
from PIL import Image

from drapelab.app.export.take import Take, Track
from drapelab.app.render import templates
from drapelab.scenes.mesh.mesh import Texture
from drapelab.scenes.mesh.reading import Raw
from drapelab.scenes.mesh.repair import repair
from drapelab.solver.model.colliders import Collider


@lru_cache(maxsize=64)
def _tessellated(shape: str, core: tuple[float, ...], skin: float) -> tuple[np.ndarray, np.ndarray]:
    vertices, triangles = templates.COLLIDERS[shape]
    return repair(Raw(vertices[:, :3] * np.array(core) + vertices[:, 3:] * skin, triangles.astype(int)))[:2]


def _solid(shape: Collider) -> tuple[np.ndarray, np.ndarray]:
    if shape.has_field:
        return _tessellated(shape.shape, shape.core, shape.convex_radius)
    return (skeleton := shape.core_features()).points, skeleton.triangles


class Part:
    """A solid has fixed `local` points, which its frame carries."""

    def __init__(self, take: Take, track: Track) -> None:
        self._take, self.track, self.name = take, track, track.name
        self.local: np.ndarray | None = None
        self.finish: Texture | None = None
        if mesh := track.mesh:
            self.cells = mesh.cells if mesh.section == "rope" else (mesh.rider or mesh).triangles
            self.finish = mesh.finish
        else:
            assert track.shape
            self.local, self.cells = _solid(track.shape)

    @property
    def is_lines(self) -> bool:
        return self.cells.shape[1] == 2

    def frame(self, frame: int) -> np.ndarray | None:
        """A solid's origin, and the tips of its axes. None while it is not in the scene."""
        return self._take.rows(self.track, frame)

    def points(self, frame: int) -> np.ndarray | None:
        if (rows := self.frame(frame)) is None:
            return None
        if self.local is not None:
            return rows[0] + self.local @ (rows[1:] - rows[0])
        rider = self.track.mesh and self.track.mesh.rider
        return rider.carry(rows) if rider else rows

    @cached_property
    def presence(self) -> np.ndarray:
        """(frames,) bool"""
        return np.array([self._take.vertex_count(self.track, at) > 0 for at in range(len(self._take.times))])

    def png(self) -> bytes | None:
        if self.finish is None or self.finish.image is None:
            return None
        Image.fromarray(self.finish.image).save(file := io.BytesIO(), "PNG")
        return file.getvalue()


def parts_of(take: Take, colliders: bool) -> list[Part]:
    return [Part(take, track) for track in take.tracks.values() if colliders or len(track.mass)]
