"""A body's mesh: its points, its cells and how it is drawn."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


class Texture(NamedTuple):
    """A file's own looks. They go by corner, so they outlast welding and tearing."""

    uv: np.ndarray  # (T, 3, 2) of the triangles that are drawn
    image: np.ndarray | None  # (rows, columns, 3) bytes, from the top

    def unwelded(self, triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """With a vertex for each place in the image: the one that each copies, its uv, and the triangles."""
        corners = np.column_stack([triangles.ravel(), self.uv.reshape(-1, 2)])
        order = np.lexsort(corners.T[::-1])
        starts, numbers = np.append(True, np.diff(corners[order], axis=0).any(axis=1)), np.empty_like(order)
        numbers[order] = starts.cumsum() - 1
        distinct = corners[order[starts]]
        return distinct[:, 0].astype(int), distinct[:, 1:], numbers.reshape(-1, 3)


class Rider(NamedTuple):
    """A detailed surface that moves with a cage of tets."""

    corners: np.ndarray  # (n, 4) of each vertex's tet
    weights: np.ndarray  # (n, 4)
    triangles: np.ndarray

    def carry(self, values: np.ndarray) -> np.ndarray:
        """From the cage's vertices to the surface's."""
        return np.einsum("nc,nc...->n...", self.weights, values[self.corners])


@dataclass(frozen=True, eq=False)
class Mesh:
    """A body's topology, numbered within the body. Tearing appends copies of vertices."""

    section: str
    local: np.ndarray  # (V, 3) before `rotation` and `position`
    cells: np.ndarray  # links, triangles or tets
    triangles: np.ndarray  # its surface; none for a rope
    parents: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # what each copy was split from
    finish: Texture | None = None
    rider: Rider | None = None
    fill: float = 1.0  # the share of a cage that the body fills, which scales its mass and stiffness

    @property
    def whole_count(self) -> int:
        """Of its vertices before any tear."""
        return len(self.local) - len(self.parents)

    def ancestors(self, count: int) -> np.ndarray:
        """(V,) each vertex's number when there were only `count`."""
        lineage = np.concatenate([np.arange(count), self.parents[count - self.whole_count :]])
        while lineage.max() >= count:
            lineage = lineage[lineage]
        return lineage

    @property
    def roots(self) -> np.ndarray:
        return self.ancestors(self.whole_count)
