"""A run's bodies as other programs want them: triangles or lines, with a colour or a texture."""

import io
from collections.abc import Callable
from functools import cached_property, lru_cache
from itertools import chain, count

import numpy as np
from PIL import Image

from drapelab.app.export.source import ExportSource, Track
from drapelab.app.render import templates
from drapelab.scenes.mesh.mesh import RawMesh, Texture
from drapelab.scenes.mesh.repair import repair
from drapelab.solver.model.colliders import Collider


@lru_cache(maxsize=64)
def _tessellated(shape: str, core: tuple[float, ...], radius: float) -> tuple[np.ndarray, np.ndarray]:
    vertices, triangles = templates.COLLIDERS[shape]
    points = vertices[:, :3] * np.array(core) + vertices[:, 3:] * radius
    return repair(RawMesh(points, triangles.astype(int)))[:2]


def _shape_mesh(shape: Collider) -> tuple[np.ndarray, np.ndarray]:
    if shape.has_field:
        return _tessellated(shape.shape, shape.core, shape.convex_radius)
    return (features := shape.core_features()).points, features.triangles


class ExportedPart:
    """One exported object.

    A rigid body or a collider has fixed `local` points that its pose carries; for others `local` is None.
    """

    def __init__(self, source: ExportSource, track: Track) -> None:
        self._source, self.track, self.name = source, track, track.name
        self.local: np.ndarray | None = None
        self.texture: Texture | None = None
        if mesh := track.mesh:
            self.cells = mesh.cells if mesh.section == "rope" else (mesh.embedded or mesh).triangles
            self.texture = mesh.texture
        else:
            assert track.shape
            self.local, self.cells = _shape_mesh(track.shape)

    @property
    def is_lines(self) -> bool:
        return self.cells.shape[1] == 2

    def frame(self, frame: int) -> np.ndarray | None:
        """Returns the track's rows at a frame: for a rigid body or a collider, its origin and its axes' tips.

        None if it is absent.
        """
        return self._source.rows(self.track, frame)

    def points(self, frame: int) -> np.ndarray | None:
        """Returns the (n, 3) vertices in the world at a frame, or None if the body is absent."""
        if (rows := self.frame(frame)) is None:
            return None
        if self.local is not None:
            return rows[0] + self.local @ (rows[1:] - rows[0])
        embedded = self.track.mesh and self.track.mesh.embedded
        return embedded.interpolate(rows) if embedded else rows

    @cached_property
    def presence(self) -> np.ndarray:
        """Whether the body is in the scene at each frame, (frames,) bool."""
        frames = range(len(self._source.times))
        return np.array([self._source.vertex_count(self.track, frame) > 0 for frame in frames])

    def png(self) -> bytes | None:
        """Returns its texture as a PNG file, or None."""
        if self.texture is None or self.texture.image is None:
            return None
        Image.fromarray(self.texture.image).save(file := io.BytesIO(), "PNG")
        return file.getvalue()


def spelt_names(parts: list[ExportedPart], spell: Callable[[str], str]) -> dict[ExportedPart, str]:
    """Returns the parts' names as a format can spell them, with a number where two would be the same.

    A name that the format can hold as it is stays with its own part.
    """
    names = {part: part.name for part in parts if spell(part.name) == part.name}
    taken = set(names.values())
    for part in (part for part in parts if part not in names):
        stem = spell(part.name)
        candidates = chain([stem], (f"{stem}_{number}" for number in count(2)))
        names[part] = next(name for name in candidates if name not in taken)
        taken.add(names[part])
    return names


def parts_of(source: ExportSource, colliders: bool) -> list[ExportedPart]:
    return [ExportedPart(source, track) for track in source.tracks.values() if colliders or len(track.mass)]
