"""Mesh generators for the built-in shapes. Lengths are in metres, and tets may be wound either way.

Saved scenes pin vertices by index, so the vertex order of each generator is part of the scene format.
"""

import itertools

import numpy as np

PointsAndCells = tuple[np.ndarray, np.ndarray]  # (V, 3) m, and (C, 3) triangles or (C, 4) tets


def staggered_sheet(size: tuple[float, float], counts: tuple[int, int]) -> PointsAndCells:
    """Generates a rectangle in xz of near-equilateral triangles, with `counts` vertices along x and z.

    The rows are staggered, so each has one half cell, at alternating ends.
    """
    columns, rows = counts
    row, column = np.indices((rows, columns))
    across = np.clip(column - 0.5 * (row % 2), 0, columns - 1.5) / (columns - 1.5)
    return _sheet_points(size, across, row / (rows - 1)), _triangulate_grid(counts, row[:-1, :-1] % 2 == 1)


def square_sheet(size: tuple[float, float], counts: tuple[int, int]) -> PointsAndCells:
    """Generates a rectangle in xz on a regular grid of `counts` vertices, with alternating diagonals."""
    columns, rows = counts
    row, column = np.indices((rows, columns))
    points = _sheet_points(size, column / (columns - 1), row / (rows - 1))
    return points, _triangulate_grid(counts, (row + column)[:-1, :-1] % 2 == 1)


def disc(radius: float, rings: int) -> PointsAndCells:
    """Generates a disc in xz, numbered from the centre out.

    Ring k has 6k vertices. Each ring is rotated, so that no straight line of edges invites a crease.
    """
    from scipy.spatial import Delaunay  # slow to import, and few scenes need it

    ring = np.repeat(np.arange(1, rings + 1), 6 * np.arange(1, rings + 1))
    angles = np.arange(len(ring)) * np.pi / (3 * ring) + 2.4 * ring
    flat = np.append(0, ring * np.exp(1j * angles)) * radius / rings
    points = np.column_stack([flat.real, np.zeros(len(flat)), -flat.imag])
    return points, Delaunay(np.column_stack([flat.real, flat.imag])).simplices.astype(int)


def tube(radii: tuple[float, float], height: float, counts: tuple[int, int]) -> PointsAndCells:
    """Generates an open tube about y, in staggered rings from the top down.

    `radii` are those of the top and the bottom. `counts` are the vertices in a ring, and the rings.
    """
    around, rings = counts
    ring, step = np.indices((rings, around))
    angle, down = (step - 0.5 * (ring % 2)) * 2 * np.pi / around, ring / (rings - 1)
    radius = radii[0] + down * (radii[1] - radii[0])
    points = np.stack([radius * np.sin(angle), height * (0.5 - down), radius * np.cos(angle)], axis=-1)
    row, column = np.divmod(_triangulate_grid((around + 1, rings), ring[:-1] % 2 == 1), around + 1)
    return points.reshape(-1, 3), row * around + column % around


def geodesic_sphere(radius: float, cuts: int) -> PointsAndCells:
    """Generates an icosphere, with each edge of the icosahedron cut in `cuts`. Vertex 0 is at the bottom."""
    turn = np.arange(10) * np.pi / 5
    belt = np.column_stack([2 * np.sin(turn), np.resize([-1, 1], 10), 2 * np.cos(turn)]) / 5**0.5
    corners, k = np.vstack([[0, -1, 0], belt, [0, 1, 0]]), np.arange(10)
    a, b, c = 1 + k, 1 + (k + 1) % 10, 1 + (k + 2) % 10
    faces = np.vstack([np.column_stack([a, b, c]), np.column_stack([a, c, 11 * (k % 2)])])
    faces = np.where(np.linalg.det(corners[faces])[:, None] < 0, faces[:, ::-1], faces)
    i, j = np.indices((cuts + 1, cuts + 1))
    cells = _triangulate_grid((cuts + 1, cuts + 1), np.ones((cuts, cuts), bool))
    cells = cells[((i + j).ravel()[cells] <= cuts).all(axis=1)]
    barycentric = np.column_stack([(cuts - i - j).ravel(), i.ravel(), j.ravel()])[cells]
    # A vertex's key is its integer weights on the twelve corners, so faces that share it give the same key.
    keys = np.einsum("tcs,fsk->ftck", barycentric.astype(np.int16), np.eye(12, dtype=np.int16)[faces])
    keys, triangles = np.unique(-keys.reshape(-1, 12), axis=0, return_inverse=True)
    points = -keys @ corners
    return points * radius / np.linalg.norm(points, axis=1, keepdims=True), triangles.reshape(-1, 3)


def _sheet_points(size: tuple[float, float], u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Maps grid coordinates from 0 to 1 onto a centred rectangle in xz."""
    return np.stack([(u - 0.5) * size[0], np.zeros(u.shape), (v - 0.5) * size[1]], axis=-1).reshape(-1, 3)


def _triangulate_grid(counts: tuple[int, int], flipped: np.ndarray) -> np.ndarray:
    """Splits each cell of a grid of `counts` vertices in two. `flipped` cells take the other diagonal."""
    grid = np.arange(counts[0] * counts[1]).reshape(counts[1], counts[0])
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, :-1], grid[1:, 1:]
    cells = np.where(flipped[..., None], np.stack([a, c, b, b, c, d], -1), np.stack([a, c, d, a, d, b], -1))
    return cells.reshape(-1, 3)


def _cube_tets(cells: tuple[int, ...], mirrored: list[np.ndarray], closed: bool = False) -> np.ndarray:
    """Splits each cell of a grid into six tets about its main diagonal (the Kuhn triangulation).

    `mirrored` says, for each axis, which layers of cells are reflected. `closed` wraps the first axis round.
    """
    origin = np.indices(cells).reshape(3, -1).T
    flips = np.column_stack([layers[origin[:, axis]] for axis, layers in enumerate(mirrored)])
    steps = np.eye(3, dtype=int)[list(itertools.permutations(range(3)))]
    paths = np.pad(steps.cumsum(axis=1), ((0, 0), (1, 0), (0, 0)))
    corners = origin[:, None, None] + (paths ^ flips[:, None, None])
    points = (cells[0] + (not closed), cells[1] + 1, cells[2] + 1)
    return np.ravel_multi_index(tuple(corners.reshape(-1, 3).T), points, mode="wrap").reshape(-1, 4)


def _lattice(cells: tuple[int, ...]) -> np.ndarray:
    """Returns the vertices of a grid of `cells` that spans −1 to 1 on each axis."""
    return np.indices([count + 1 for count in cells]).reshape(3, -1).T / np.array(cells) * 2 - 1


def _cube_to_sphere(points: np.ndarray) -> np.ndarray:
    """Maps concentric squares or cubes to circles or spheres, by the equiangular cube-sphere mapping."""
    shell = np.abs(points).max(axis=1, keepdims=True)
    direction = np.tan(points / np.maximum(shell, 1e-12) * np.pi / 4)
    return direction * shell / np.maximum(np.linalg.norm(direction, axis=1, keepdims=True), 1e-12)


def _alternate(count: int) -> np.ndarray:
    return np.arange(count) % 2 == 1


def _lower_half(count: int) -> np.ndarray:
    """Marks the layers to mirror so that all diagonals point outwards, and no tet lies in the surface."""
    return np.arange(count) < count / 2


def box(size: tuple[float, ...], cells: tuple[int, ...]) -> PointsAndCells:
    """Generates a centred box of tets, with `cells` cubes along each axis."""
    return _lattice(cells) * np.array(size) / 2, _cube_tets(cells, [_alternate(count) for count in cells])


def sphere(radius: float, cells: tuple[int, ...]) -> PointsAndCells:
    """Generates a ball of tets, by mapping a grid of `cells` cubes onto it."""
    tets = _cube_tets(cells, [_lower_half(count) for count in cells])
    return _cube_to_sphere(_lattice(cells)) * radius, tets


def torus(radius: float, tube_radius: float, cells: tuple[int, ...]) -> PointsAndCells:
    """Generates a torus of tets about y. `cells` counts round the ring, then across the tube both ways."""
    lattice = _lattice(cells)[: -(cells[1] + 1) * (cells[2] + 1)]
    angle, (up, out) = np.pi * lattice[:, 0], _cube_to_sphere(lattice[:, 1:]).T * tube_radius
    points = np.column_stack([(radius + out) * np.cos(angle), up, (radius + out) * np.sin(angle)])
    return points, _cube_tets(cells, [_alternate(cells[0]), *map(_lower_half, cells[1:])], closed=True)


def tetrahedron(edge: float) -> PointsAndCells:
    """Generates one regular tet, centred on the origin and standing on a face."""
    angles = np.radians([90, 210, 330])
    base = np.column_stack([np.cos(angles) / 3**0.5, np.full(3, -(24**-0.5)), np.sin(angles) / 3**0.5])
    return np.vstack([base, [0, 3 * 24**-0.5, 0]]) * edge, np.array([[0, 1, 2, 3]])


def octahedron(radius: float) -> PointsAndCells:
    """Generates an octahedron of eight tets that share a central vertex."""
    tips = np.array(list(itertools.product((1, 4), (2, 5), (3, 6))))
    return np.vstack([np.zeros(3), np.eye(3), -np.eye(3)]) * radius, np.pad(tips, ((0, 0), (1, 0)))


def resample(points: np.ndarray, segments: int) -> np.ndarray:
    """Returns `segments` + 1 points at equal arc lengths along a polyline."""
    along = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))])
    wanted = np.linspace(0, along[-1], segments + 1)
    return np.column_stack([np.interp(wanted, along, axis) for axis in points.T])
