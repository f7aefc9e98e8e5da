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
# Names and results are of no use here, and meshio refuses some of them or prints warnings.
_GMSH_EXTRAS = re.compile(rb"\$(PhysicalNames|Comments|\w+Data)\s.*?\$End\1\s*", re.DOTALL)
_VTK_EXTRAS = re.compile(rb"(?:POINT|CELL)_DATA +\d+\s+[A-Z].*", re.DOTALL)
_MEDIT_EXTRAS = re.compile(rb"(?ms)^(?:Required|Ridges|Tangent|Normal|Corners|Edges).*?(?=^[A-Z])")
_VTU_PIECE = re.compile(rb"<Piece\s.*?</Piece>", re.DOTALL)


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


def _tetgen_table(content: bytes, widths: tuple[int, ...]) -> np.ndarray:
    """Returns each row's index and its first `widths[0]` numbers. TetGen too ignores any others."""
    header, *lines = _without_comments(content)
    count, width = map(int, header.split()[:2])
    if width not in widths:
        raise MeshError("is not a mesh of tets in three dimensions")
    if len(lines) < count:
        raise MeshError(f"is cut short: its header promises {count:,} lines, and {len(lines):,} follow")
    return np.loadtxt(lines[:count], usecols=range(1 + widths[0]), ndmin=2)


def read_tetgen(node: bytes, ele: bytes) -> RawMesh:
    """Reads TetGen's two tables. meshio would refuse real-valued attributes and second-order tets."""
    nodes, elements = _tetgen_table(node, (3,)), _tetgen_table(ele, (4, 10))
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
        content = _MEDIT_EXTRAS.sub(b"", content.replace(b"Formatted\n", b"Formatted "))
    elif suffix == ".msh":
        content = _GMSH_EXTRAS.sub(b"", content)
    elif suffix == ".vtk":
        content = _VTK_EXTRAS.sub(b"", re.sub(rb"\n.*", b"\ntitle", content, count=1))
        if re.search(rb"(?i)DATASET\s+POLYDATA", content[:1000]):
            raise MeshError("is VTK polygon data; save it as PLY, or as an unstructured grid")
    else:  # meshio refuses the versions from 2.0 on, which only add to the format
        content = re.sub(rb'(<VTKFile[^>]*) version="2[.\d]*"', rb"\1", content, count=1)
    reader = {".mesh": meshio.medit, ".msh": meshio.gmsh, ".vtk": meshio.vtk, ".vtu": meshio.vtu}[suffix]
    try:
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "mesh" + suffix)
            copy.write_bytes(content if suffix == ".vtu" else content + b"\n")
            mesh = reader.read(str(copy))
    except OSError as error:
        raise MeshError(f"cannot be copied to the temporary folder to be read: {error.strerror}") from None
    # meshio passes over the cells that a VTK file lacks, and those of a type that it does not know.
    declared = re.search(rb'(?:\nCELL_TYPES\s+|NumberOfCells=")(\d+)', content)
    if declared and (lost := int(declared[1]) - sum(len(block) for block in mesh.cells)) > 0:
        raise MeshError(f"is cut short, or has {counted(lost, 'cell')} of a kind that is not read")
    return mesh


def _parse_pieces(content: bytes) -> "Mesh":
    """Parses a VTU file a piece at a time, since meshio keeps the cells of only the last one."""
    import meshio

    if len(pieces := list(_VTU_PIECE.finditer(content))) < 2:
        return _parse(content, ".vtu")
    head, tail = content[: pieces[0].start()], content[pieces[-1].end() :]
    meshes = [_parse(head + piece[0] + tail, ".vtu") for piece in pieces]
    starts = np.cumsum([0, *(len(mesh.points) for mesh in meshes)])
    cells = [
        (b.type, b.data + start) for mesh, start in zip(meshes, starts, strict=False) for b in mesh.cells
    ]
    return meshio.Mesh(np.vstack([mesh.points for mesh in meshes]), cells)


def read_volume(content: bytes, suffix: str) -> RawMesh:
    """Reads a file's solid cells as tets or, if it has none, its faces as triangles."""
    mesh = _parse_pieces(content) if suffix == ".vtu" else _parse(content, suffix)
    points = np.pad(mesh.points, ((0, 0), (0, 3 - mesh.points.shape[1])))
    dimension = max((block.dim for block in mesh.cells if len(block)), default=0)
    if dimension < 2:
        raise MeshError("has no tets and no faces: it is cut short, or holds only points or lines")
    # A higher-order type ends in its count of nodes, of which the corners come first.
    blocks = [(b.type.rstrip(string.digits), b.data) for b in mesh.cells if b.dim == dimension and len(b)]
    cells, counts = [], Counter[str]()
    for kind, nodes in blocks:
        counts[kind] += len(nodes)
    if other := counts.keys() - {*_SIMPLICES, *_FACES, "polygon"}:
        raise MeshError(f"has {min(other)} cells; mesh it with tets or triangles")
    if counts.keys() & _FACES:  # cells that meet at doubled vertices must cut their common face alike too
        welded = topology.weld(points, topology.weld_tolerance(points))
        if any(nodes.min() < 0 or nodes.max() >= len(points) for _, nodes in blocks):
            raise MeshError(f"is damaged: an element uses a vertex that is not among its {len(points):,}")
        blocks = [(kind, welded[nodes]) for kind, nodes in blocks]
    for kind, nodes in blocks:
        if kind in _FACES:
            cells.append(_split_into_tets(nodes[:, _FACES[kind]]))
        elif kind == "polygon":
            pairs = zip(nodes, polygons.triangulate(points, list(nodes)), strict=True)
            cells += [polygon[triangles] for polygon, triangles in pairs]
        else:
            cells += [nodes[:, corners] for corners in _SIMPLICES[kind]]
    notes = [f"split {counted(counts[kind], kind)} into tets" for kind in _FACES if kind in counts]
    split = counts["quad"] + sum(
        len(nodes) for kind, nodes in blocks if kind == "polygon" and nodes.shape[1] > 3
    )
    return RawMesh(points, np.vstack(cells), notes=(*notes, *polygons.split_note(split)))
