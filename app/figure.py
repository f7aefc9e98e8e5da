"""What stays the same about a body's looks from frame to frame."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from drapelab.app import colours
from drapelab.scenes.bodies import Deformable
from drapelab.scenes.meshes import Mesh
from drapelab.scenes.run import Run
from drapelab.scenes.scene import data_of
from drapelab.solver.model import Body, Model

DYES = ("#c2402f", "#2f7f9f", "#d9a030", "#5b9153", "#8a5aa8", "#d0708c")
_CREASE = np.cos(np.radians(40))
_MOST_CHECKS = 14  # repeats of the pattern along a finely meshed cloth
_STEEL_DENSITY = 7800.0  # kg/m³: weights are drawn as steel balls


def _face_normals(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """(3, triangles), as long as twice the area."""
    a, b, c = (np.take(points, corner, axis=0).T for corner in triangles.T)
    return np.cross(b - a, c - a, axis=0)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.sqrt((vectors * vectors).sum(axis=0)) + 1e-30)


def vertex_normals(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    faces = _face_normals(points, triangles)
    sums = [np.bincount(triangles.ravel(), np.repeat(axis, 3), len(points)) for axis in faces]
    return _unit(np.array(sums)).T


@dataclass(frozen=True, eq=False)
class Skin:
    """Triangles to draw. Its vertices repeat rows of the state along sharp edges."""

    section: str
    rows: np.ndarray  # (n,)
    triangles: np.ndarray  # (T, 3) int32 into `rows`
    pattern: np.ndarray  # (n, 3) float32 rest position, in repeats of the check

    @staticmethod
    def loose(rows: np.ndarray) -> "Skin":
        """Separate flat triangles, one for every three rows."""
        triangles = np.arange(len(rows), dtype=np.int32).reshape(-1, 3)
        return Skin("soft", rows, triangles, np.zeros((len(rows), 3), np.float32))

    @staticmethod
    def of(mesh: Mesh, first: int, rubber: bool = False) -> "Skin":
        faces = _unit(_face_normals(mesh.local, mesh.triangles)).T
        agreement = np.einsum("tcx,tx->tc", vertex_normals(mesh.local, mesh.triangles)[mesh.triangles], faces)
        sharp = np.zeros(len(mesh.local), bool)
        sharp[mesh.triangles[agreement < _CREASE]] = mesh.section != "cloth"
        side = np.concatenate([faces, -faces], axis=1).argmax(axis=1)  # which of a cube's six it faces most
        keys = mesh.triangles * 6 + sharp[mesh.triangles] * side[:, None]
        keys, triangles = np.unique(keys, return_inverse=True)
        vertices = keys // 6

        extent = np.ptp(mesh.local, axis=0)
        checks = np.clip(np.sqrt(mesh.whole_count) / 3.5, 4, _MOST_CHECKS) if mesh.section == "cloth" else 3
        repeat = np.sqrt(np.sort(extent)[1:].prod()) / checks
        pattern = (mesh.local[vertices] - mesh.local.min(axis=0) - extent / 2) / repeat + 0.25
        if mesh.section != "soft":
            pattern[:, extent.argmin() if mesh.section == "cloth" else slice(None)] = 0
        triangles = triangles.reshape(-1, 3).astype(np.int32)
        return Skin(
            "rubber" if rubber else mesh.section, vertices + first, triangles, pattern.astype(np.float32)
        )


def _is_cord(mesh: Mesh, edges: np.ndarray) -> np.ndarray:
    """A net is knotted in diamonds, so the edges along a row of a sheet or a ring of a tube are not drawn."""
    spans = np.abs(np.subtract(*mesh.local[edges.T]))
    across = spans[:, 1] if spans[:, 1].any() else spans[:, 2]
    return across > 1e-9 * spans.max()


class Figure:
    def __init__(self, body: Body, mesh: Mesh, entry: Deformable, dye: str, scene_size: float) -> None:
        self.body, self.paint, self.roots = body, colours.from_hex(entry.colour or dye), mesh.roots
        rubber = getattr(entry, "model", "") == "rubber"
        self.skin = Skin.of(mesh, body.first, rubber) if len(mesh.triangles) else None
        self.edges = body.edges + body.first
        self.cords = self.edges[_is_cord(mesh, body.edges)] if getattr(entry, "look", "") == "net" else None
        self.spacing = body.spacing
        self._least_radius = 0.003 * scene_size
        self.weighted = np.flatnonzero(body.added_mass)
        steel = np.cbrt(body.added_mass[self.weighted] / _STEEL_DENSITY * 3 / (4 * np.pi))
        self.weight_radii = np.clip(steel, 3 * self._least_radius, 35 * self._least_radius)

    @cached_property
    def ghost(self) -> Skin:
        assert self.skin
        return replace(self.skin, section="ghost")

    @property
    def rope_radius(self) -> float:
        return max(self.body.material.thickness / 2, self._least_radius)

    @property
    def overhang(self) -> float:
        """Metres that anything drawn may reach past the vertices."""
        return float(self.weight_radii.max(initial=max(self.pin_radius, self.spacing / 3)))

    @property
    def pin_radius(self) -> float:
        return 1.6 * (self._least_radius if self.skin else self.rope_radius)


def shells_of(model: Model) -> dict[int, Skin]:
    """The skins of the mesh colliders, by their index."""
    return {
        index: Skin.of(Mesh("collider", model.rest[prop.rows], prop.triangles, prop.triangles), prop.first)
        for index, prop in enumerate(model.props)
        if len(prop.triangles)
    }


def figures_of(run: Run) -> list[Figure]:
    model, meshes, entries = run.built.model, run.built.meshes, data_of(run.scene).bodies
    if not model.bodies:
        return []
    size = float(np.linalg.norm(np.ptp(np.concatenate([body.rest for body in model.bodies]), axis=0)))
    return [
        Figure(body, meshes[body.name], entries[body.name], DYES[index % len(DYES)], size)
        for index, body in enumerate(model.bodies)
    ]
