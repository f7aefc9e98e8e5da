"""Generated meshes, and the topology of any mesh."""

import itertools
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


class Finish(NamedTuple):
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
    finish: Finish | None = None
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


def staggered_sheet(size: tuple[float, float], counts: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """A rectangle in xz of near-equilateral triangles. Each row has one half cell, at alternating ends."""
    columns, rows = counts
    row, column = np.indices((rows, columns))
    across = np.clip(column - 0.5 * (row % 2), 0, columns - 1.5) / (columns - 1.5)
    return _sheet(size, across, row / (rows - 1)), _split_cells(counts, row[:-1, :-1] % 2 == 1)


def square_sheet(size: tuple[float, float], counts: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """A rectangle in xz on a square grid, with alternating diagonals."""
    columns, rows = counts
    row, column = np.indices((rows, columns))
    points = _sheet(size, column / (columns - 1), row / (rows - 1))
    return points, _split_cells(counts, (row + column)[:-1, :-1] % 2 == 1)


def disc(radius: float, rings: int) -> tuple[np.ndarray, np.ndarray]:
    """In xz, from the centre out. Ring k has 6k vertices, and is turned so that no crease runs straight."""
    from scipy.spatial import Delaunay  # slow to import, and few scenes need it

    ring = np.repeat(np.arange(1, rings + 1), 6 * np.arange(1, rings + 1))
    angles = np.arange(len(ring)) * np.pi / (3 * ring) + 2.4 * ring
    flat = np.append(0, ring * np.exp(1j * angles)) * radius / rings
    points = np.column_stack([flat.real, np.zeros(len(flat)), -flat.imag])
    return points, Delaunay(np.column_stack([flat.real, flat.imag])).simplices.astype(int)


def tube(radii: tuple[float, float], height: float, counts: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """About the y axis, in staggered rings from the top down."""
    around, rings = counts
    ring, step = np.indices((rings, around))
    angle, down = (step - 0.5 * (ring % 2)) * 2 * np.pi / around, ring / (rings - 1)
    radius = radii[0] + down * (radii[1] - radii[0])
    points = np.stack([radius * np.sin(angle), height * (0.5 - down), radius * np.cos(angle)], axis=-1)
    row, column = np.divmod(_split_cells((around + 1, rings), ring[:-1] % 2 == 1), around + 1)
    return points.reshape(-1, 3), row * around + column % around


def geodesic_sphere(radius: float, cuts: int) -> tuple[np.ndarray, np.ndarray]:
    """An icosahedron with each edge cut in so many. Vertex 0 is at the bottom."""
    turn = np.arange(10) * np.pi / 5
    belt = np.column_stack([2 * np.sin(turn), np.resize([-1, 1], 10), 2 * np.cos(turn)]) / 5**0.5
    corners, k = np.vstack([[0, -1, 0], belt, [0, 1, 0]]), np.arange(10)
    a, b, c = 1 + k, 1 + (k + 1) % 10, 1 + (k + 2) % 10
    faces = np.vstack([np.column_stack([a, b, c]), np.column_stack([a, c, 11 * (k % 2)])])
    faces = np.where(np.linalg.det(corners[faces])[:, None] < 0, faces[:, ::-1], faces)
    i, j = np.indices((cuts + 1, cuts + 1))
    cells = _split_cells((cuts + 1, cuts + 1), np.ones((cuts, cuts), bool))
    cells = cells[((i + j).ravel()[cells] <= cuts).all(axis=1)]
    shares = np.column_stack([(cuts - i - j).ravel(), i.ravel(), j.ravel()])[cells]
    # A vertex is named by its whole-number shares of the twelve corners, which every face agrees on.
    names = np.einsum("tcs,fsk->ftck", shares.astype(np.int16), np.eye(12, dtype=np.int16)[faces])
    names, triangles = np.unique(-names.reshape(-1, 12), axis=0, return_inverse=True)
    points = -names @ corners
    return points * radius / np.linalg.norm(points, axis=1, keepdims=True), triangles.reshape(-1, 3)


def _sheet(size: tuple[float, float], u: np.ndarray, v: np.ndarray) -> np.ndarray:
    return np.stack([(u - 0.5) * size[0], np.zeros(u.shape), (v - 0.5) * size[1]], axis=-1).reshape(-1, 3)


def _split_cells(counts: tuple[int, int], flipped: np.ndarray) -> np.ndarray:
    grid = np.arange(counts[0] * counts[1]).reshape(counts[1], counts[0])
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, :-1], grid[1:, 1:]
    cells = np.where(flipped[..., None], np.stack([a, c, b, b, c, d], -1), np.stack([a, c, d, a, d, b], -1))
    return cells.reshape(-1, 3)


def _cube_tets(cells: tuple[int, ...], mirrored: list[np.ndarray], closed: bool = False) -> np.ndarray:
    """Six tets a cell about its main diagonal. `mirrored` says, for each axis, which layers are reflected."""
    origin = np.indices(cells).reshape(3, -1).T
    flips = np.column_stack([layers[origin[:, axis]] for axis, layers in enumerate(mirrored)])
    steps = np.eye(3, dtype=int)[list(itertools.permutations(range(3)))]
    paths = np.pad(steps.cumsum(axis=1), ((0, 0), (1, 0), (0, 0)))
    corners = origin[:, None, None] + (paths ^ flips[:, None, None])
    points = (cells[0] + (not closed), cells[1] + 1, cells[2] + 1)
    return np.ravel_multi_index(tuple(corners.reshape(-1, 3).T), points, mode="wrap").reshape(-1, 4)


def _lattice(cells: tuple[int, ...]) -> np.ndarray:
    """Points from −1 to 1."""
    return np.indices([count + 1 for count in cells]).reshape(3, -1).T / np.array(cells) * 2 - 1


def _round_off(points: np.ndarray) -> np.ndarray:
    """Concentric squares or cubes become circles or spheres, with evenly spread points."""
    shell = np.abs(points).max(axis=1, keepdims=True)
    direction = np.tan(points / np.maximum(shell, 1e-12) * np.pi / 4)
    return direction * shell / np.maximum(np.linalg.norm(direction, axis=1, keepdims=True), 1e-12)


def _alternate(count: int) -> np.ndarray:
    return np.arange(count) % 2 == 1


def _lower_half(count: int) -> np.ndarray:
    """Mirroring these makes every diagonal point outwards, so no tet lies flat in the surface."""
    return np.arange(count) < count / 2


def box(size: tuple[float, ...], cells: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    return _lattice(cells) * np.array(size) / 2, _cube_tets(cells, [_alternate(count) for count in cells])


def sphere(radius: float, cells: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    return _round_off(_lattice(cells)) * radius, _cube_tets(cells, [_lower_half(count) for count in cells])


def torus(radius: float, tube_radius: float, cells: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """About the y axis. The cells go round the ring, then across the tube both ways."""
    lattice = _lattice(cells)[: -(cells[1] + 1) * (cells[2] + 1)]
    angle, (up, out) = np.pi * lattice[:, 0], _round_off(lattice[:, 1:]).T * tube_radius
    points = np.column_stack([(radius + out) * np.cos(angle), up, (radius + out) * np.sin(angle)])
    return points, _cube_tets(cells, [_alternate(cells[0]), *map(_lower_half, cells[1:])], closed=True)


def tetrahedron(edge: float) -> tuple[np.ndarray, np.ndarray]:
    """Regular, centred, and standing on a face."""
    angles = np.radians([90, 210, 330])
    base = np.column_stack([np.cos(angles) / 3**0.5, np.full(3, -(24**-0.5)), np.sin(angles) / 3**0.5])
    return np.vstack([base, [0, 3 * 24**-0.5, 0]]) * edge, np.array([[0, 1, 2, 3]])


def octahedron(radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Eight tets about a vertex in the middle."""
    tips = np.array(list(itertools.product((1, 4), (2, 5), (3, 6))))
    return np.vstack([np.zeros(3), np.eye(3), -np.eye(3)]) * radius, np.pad(tips, ((0, 0), (1, 0)))


def resample(points: np.ndarray, segments: int) -> np.ndarray:
    """Points at equal distances along a polyline."""
    along = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))])
    wanted = np.linspace(0, along[-1], segments + 1)
    return np.column_stack([np.interp(wanted, along, axis) for axis in points.T])


def runs(count: int, length: int) -> np.ndarray:
    """Every `length` consecutive indices under `count`."""
    return np.arange(max(count - length + 1, 0))[:, None] + np.arange(length)


def measures(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Lengths, areas or signed volumes."""
    edges = points[cells[:, 1:]] - points[cells[:, :1]]
    if cells.shape[1] == 2:
        return np.linalg.norm(edges[:, 0], axis=1)
    normals = np.cross(edges[:, 0], edges[:, 1])
    if cells.shape[1] == 3:
        return np.linalg.norm(normals, axis=1) / 2
    return np.einsum("ij,ij->i", normals, edges[:, 2]) / 6


def components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(count,) a label for each node, shared by those that the links join."""
    from scipy.sparse import coo_array, csgraph  # slow to import, and few scenes need it

    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1]


def edge_keys(pairs: np.ndarray) -> np.ndarray:
    return pairs.min(axis=1).astype(np.int64) << 32 | pairs.max(axis=1)


def edges(cells: np.ndarray) -> np.ndarray:
    pairs = list(itertools.combinations(range(cells.shape[1]), 2))
    keys = np.unique(edge_keys(cells[:, pairs].reshape(-1, 2)))
    return np.column_stack([keys >> 32, keys & 0xFFFFFFFF])


def hinges(triangles: np.ndarray) -> np.ndarray:
    """An edge and its two wings. Where more than two triangles meet, each is hinged to the next."""
    sides = triangles[:, [[0, 1, 2], [1, 2, 0], [2, 0, 1]]].reshape(-1, 3)
    keys = edge_keys(sides[:, :2])
    order = np.argsort(keys, kind="stable")
    shared = np.flatnonzero(np.diff(keys[order]) == 0)
    found = np.column_stack([sides[order[shared]], sides[order[shared + 1], 2]])
    return found[found[:, 2] != found[:, 3]]


def is_closed(triangles: np.ndarray) -> bool:
    """Whether each edge runs once each way: the triangles enclose a volume, and agree on its outside."""
    start, end = triangles.ravel().astype(np.int64), triangles[:, [1, 2, 0]].ravel().astype(np.int64)
    return len(start) > 0 and np.array_equal(np.sort(start << 32 | end), np.sort(end << 32 | start))


def surface(tets: np.ndarray) -> np.ndarray:
    """The outward faces that belong to one positive tet only."""
    faces = tets[:, [[0, 2, 1], [0, 1, 3], [1, 2, 3], [0, 3, 2]]].reshape(-1, 3)
    names = np.sort(faces, axis=1)
    order = np.lexsort(names.T)
    twin = np.concatenate([[False], (np.diff(names[order], axis=0) == 0).all(axis=1), [False]])
    return faces[np.sort(order[~(twin[:-1] | twin[1:])])]
