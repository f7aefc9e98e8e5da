"""Reads the formats that hold solid cells, and splits the cells into tets. meshio parses all but TetGen."""

import re
import string
import tempfile
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from drapelab.scenes.errors import MeshError, counted
from drapelab.scenes.mesh import polygons, topology
from drapelab.scenes.mesh.mesh import RawMesh

if TYPE_CHECKING:
    from meshio import Mesh

# The faces of each solid cell, by meshio's order of its corners. A triangle repeats its last corner.
_FACES = {
    "hexahedron": [[0, 3, 2, 1], [4, 5, 6, 7], [0, 1, 5, 4], [1, 2, 6, 5], [2, 3, 7, 6], [3, 0, 4, 7]],
    "wedge": [[0, 2, 1, 1], [3, 4, 5, 5], [0, 1, 4, 3], [1, 2, 5, 4], [2, 0, 3, 5]],
    "pyramid": [[0, 3, 2, 1], [0, 1, 4, 4], [1, 2, 4, 4], [2, 3, 4, 4], [3, 0, 4, 4]],
}
_SIMPLICES = {"tetra": [[0, 1, 2, 3]], "triangle": [[0, 1, 2]], "quad": [[0, 1, 2], [0, 2, 3]]}
_GMSH_PROSE = re.compile(rb"\$(PhysicalNames|Comments)\s.*?\$End\1\s*", re.DOTALL)


def _split_into_tets(faces: np.ndarray) -> np.ndarray:
    """Splits solid cells, given as the (C, F, 4) vertices of their faces, into tets that add no vertex.

    Each quad is cut through its lowest-numbered vertex, so that the two cells which share it cut it alike. A
    cell's own lowest vertex is then joined to each triangle that does not touch it (Dompierre et al. 1999).
    """
    turned = np.take_along_axis(faces, (faces.argmin(axis=2, keepdims=True) + np.arange(4)) % 4, axis=2)
    triangles = turned[..., _SIMPLICES["quad"]].reshape(len(faces), -1, 3)
    apexes = np.broadcast_to(faces.min(axis=(1, 2), keepdims=True), (*triangles.shape[:2], 1))
    tets = np.concatenate([apexes, triangles], axis=2).reshape(-1, 4)
    return tets[np.diff(np.sort(tets, axis=1)).all(axis=1)]


def _without_comments(content: bytes) -> list[bytes]:
    """Returns the lines that are not blank, with single spaces between their words."""
    lines = (b" ".join(line.partition(b"#")[0].split()) for line in content.splitlines())
    if not (kept := [line for line in lines if line]):
        raise MeshError("has nothing but comments")
    return kept


def read_tetgen(node: bytes, ele: bytes) -> RawMesh:
    """Reads TetGen's two tables. meshio would refuse real-valued attributes and second-order tets."""
    tables = []
    for header, *lines in map(_without_comments, (node, ele)):
        count, *widths = map(int, header.split())  # the widths of the groups of columns after the index
        numbers = np.fromstring(b" ".join(lines), sep=" ")[: count * (1 + sum(widths))]
        tables.append((widths[0], numbers.reshape(count, 1 + sum(widths))))
    (dimension, nodes), (corners, elements) = tables
    if dimension != 3 or corners not in (4, 10):
        raise MeshError("is not a mesh of tets in three dimensions")
    if (np.diff(nodes[:, 0]) != 1).any() or (elements[:, 1:5] % 1).any():
        raise MeshError("is damaged: its nodes are not numbered one after another")
    return RawMesh(nodes[:, 1:4], elements[:, 1:5] - nodes[0, 0])


def _parse(content: bytes, suffix: str) -> "Mesh":
    """Has meshio parse a file, without the free text in it, which may be in any encoding."""
    import meshio  # slow to import
    from meshio._mesh import topological_dimension

    topological_dimension.update(wedge15=3, pyramid13=3)  # it reads these, but its table lacks them
    if suffix == ".mesh":  # meshio needs a section's count on a line of its own
        content = re.sub(rb"(?m)^(?!Mesh)([A-Z]\w+) (?=\d)", rb"\1\n", b"\n".join(_without_comments(content)))
    elif suffix == ".msh":
        content = _GMSH_PROSE.sub(b"", content)
    elif suffix == ".vtk":
        content = re.sub(rb"\n.*", b"\ntitle", content, count=1)
    reader = {".mesh": meshio.medit, ".msh": meshio.gmsh, ".vtk": meshio.vtk, ".vtu": meshio.vtu}[suffix]
    with tempfile.TemporaryDirectory() as folder:
        (copy := Path(folder, "mesh" + suffix)).write_bytes(content if suffix == ".vtu" else content + b"\n")
        mesh = reader.read(str(copy))
    # meshio passes over the cells that a VTK file lacks, and those of a type that it does not know.
    declared = re.search(rb'(?:\nCELL_TYPES\s+|NumberOfCells=")(\d+)', content)
    if declared and (lost := int(declared[1]) - sum(len(block) for block in mesh.cells)) > 0:
        raise MeshError(f"is cut short, or has {counted(lost, 'cell')} of a kind that is not read")
    return mesh


def read_volume(content: bytes, suffix: str) -> RawMesh:
    """Reads a file's solid cells as tets or, if it has none, its faces as triangles."""
    mesh = _parse(content, suffix)
    points = np.pad(mesh.points, ((0, 0), (0, 3 - mesh.points.shape[1])))
    dimension = max((block.dim for block in mesh.cells if len(block)), default=0)
    if dimension < 2:
        raise MeshError("has no tets and no faces: it is cut short, or holds only points or lines")
    # A higher-order type ends in its count of nodes, of which the corners come first.
    blocks = [(b.type.rstrip(string.digits), b.data) for b in mesh.cells if b.dim == dimension and len(b)]
    cells, counts = [], Counter[str]()
    for kind, nodes in blocks:
        counts[kind] += len(nodes)
    if other := counts.keys() - {*_SIMPLICES, *_FACES}:
        raise MeshError(f"has {min(other)} cells; mesh it with tets or triangles")
    if counts.keys() & _FACES:  # cells that meet at doubled vertices must cut their common face alike too
        welded = topology.weld(points, topology.weld_tolerance(points))
        if any(nodes.min() < 0 or nodes.max() >= len(points) for _, nodes in blocks):
            raise MeshError(f"is damaged: an element uses a vertex that is not among its {len(points):,}")
        blocks = [(kind, welded[nodes]) for kind, nodes in blocks]
    for kind, nodes in blocks:
        if kind in _FACES:
            cells.append(_split_into_tets(nodes[:, _FACES[kind]]))
        else:
            cells += [nodes[:, corners] for corners in _SIMPLICES[kind]]
    notes = [f"split {counted(counts[kind], kind)} into tets" for kind in _FACES if kind in counts]
    return RawMesh(points, np.vstack(cells), notes=(*notes, *polygons.split_note(counts["quad"])))
