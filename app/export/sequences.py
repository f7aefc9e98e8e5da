"""Writes a file for each frame, with all the bodies in it: OBJ, PLY, and VTK with its strain."""

import json
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from drapelab.app.export.parts import ExportedPart, parts_of, spelt_names
from drapelab.app.export.source import ExportSource
from drapelab.scenes.mesh import topology

_VTK_CELLS = {2: "line", 3: "triangle", 4: "tetra"}


def numbered(path: Path, frame: int) -> Path:
    """Returns the name of one frame's file, such as NAME_0007.obj."""
    suffix = ".vtu" if path.suffix.lower() == ".pvd" else path.suffix
    return path.with_name(f"{path.stem}_{frame:04}{suffix}")


def _present(parts: list[ExportedPart], frame: int) -> list[tuple[ExportedPart, np.ndarray]]:
    return [(part, points) for part in parts if (points := part.points(frame)) is not None]


def _lines(pattern: str, rows: np.ndarray) -> str:
    return (pattern + "\n") * len(rows) % tuple(rows.ravel().tolist())


def _word(name: str) -> str:
    return "_".join(name.replace("#", " ").split()).encode(errors="ignore").decode() or "_"


def _write_materials(parts: list[ExportedPart], path: Path) -> str:
    """Writes the MTL file, and returns its name.

    That has no spaces, since OBJ has no quotes, and ends in "_frames" so as not to replace a model's own.
    Where spaces were replaced, a checksum keeps "a b.obj" from taking the materials of "a_b.obj".
    """
    word = _word(path.stem)
    checksum = "" if word == path.stem else f"_{zlib.crc32(os.fsencode(path.stem)):08x}"
    stem, text = f"{word}{checksum}_frames", ""
    for index, part in enumerate(parts):
        png = part.png()
        red, green, blue = (1, 1, 1) if png else part.track.colour
        text += f"newmtl body{index}\nKd {red:.3f} {green:.3f} {blue:.3f}\n"
        if png:
            path.with_name(image := f"{stem}_texture{index}.png").write_bytes(png)
            text += f"map_Kd {image}\n"
    path.with_name(f"{stem}.mtl").write_text(text, encoding="utf-8")
    return f"{stem}.mtl"


def write_obj(source: ExportSource, path: Path) -> Iterator[float]:
    parts = parts_of(source, colliders=False)
    materials, names = _write_materials(parts, path), spelt_names(parts, _word)
    unwelded = {part: part.texture.unwelded(part.cells)[1:] for part in parts if part.texture}
    for frame in range(len(source.times)):
        text, first, first_uv = [f"mtllib {materials}\n"], 1, 1
        for part, points in _present(parts, frame):
            text += [f"o {names[part]}\n", _lines("v %.9g %.9g %.9g", points)]
            text.append(f"usemtl body{parts.index(part)}\n")
            if part in unwelded:
                uv, corners = unwelded[part]
                pairs = np.dstack([part.cells + first, corners + first_uv])
                text += [_lines("vt %.7g %.7g", uv), _lines("f %d/%d %d/%d %d/%d", pairs)]
                first_uv += len(uv)
            else:
                text.append(_lines("l %d %d" if part.is_lines else "f %d %d %d", part.cells + first))
            first += len(points)
        numbered(path, frame).write_text("".join(text), encoding="utf-8")
        yield frame / len(source.times)


def _stacked(meshes: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """Joins several meshes. Returns all the points, and the cells grouped by their count of corners."""
    starts = np.cumsum([0, *(len(points) for points, _ in meshes)])
    shifted = [cells + start for (_, cells), start in zip(meshes, starts, strict=False)]
    kinds = sorted({cells.shape[1] for cells in shifted})
    blocks = {kind: np.vstack([cells for cells in shifted if cells.shape[1] == kind]) for kind in kinds}
    return np.vstack([points for points, _ in meshes]), blocks


def write_ply(source: ExportSource, path: Path) -> Iterator[float]:
    parts = parts_of(source, colliders=False)
    for frame in range(len(source.times)):
        present = _present(parts, frame)
        points, blocks = _stacked([(points, part.cells) for part, points in present])
        colour = np.repeat([part.track.colour for part, _ in present], [len(x) for _, x in present], axis=0)
        vertices = np.zeros(len(points), [("xyz", "<f4", 3), ("rgb", "u1", 3)])
        vertices["xyz"], vertices["rgb"] = points, np.rint(255 * colour)
        faces = np.zeros(len(blocks.get(3, ())), [("count", "u1"), ("corners", "<i4", 3)])
        faces["count"], faces["corners"] = 3, blocks.get(3, 0)
        edges = np.array(blocks.get(2, ()), "<i4")
        header = [
            "ply\nformat binary_little_endian 1.0",
            f"element vertex {len(vertices)}",
            *(f"property float {axis}" for axis in "xyz"),
            *(f"property uchar {channel}" for channel in ("red", "green", "blue")),
            f"element face {len(faces)}\nproperty list uchar int vertex_indices",
        ]
        if len(edges):
            header.append(f"element edge {len(edges)}\nproperty int vertex1\nproperty int vertex2")
        header.append("end_header\n")
        content = "\n".join(header).encode() + vertices.tobytes() + faces.tobytes() + edges.tobytes()
        numbered(path, frame).write_bytes(content)
        yield frame / len(source.times)


def _strain(rest: np.ndarray, edges: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Returns the mean strain of the edges at each vertex, as the window shows it."""
    strains = np.abs(topology.measures(points, edges) / topology.measures(rest, edges) - 1)
    return np.bincount(edges.ravel(), np.repeat(strains, 2)) / np.bincount(edges.ravel())


def _write_index(source: ExportSource, path: Path) -> None:
    """Writes the list of files and times that ParaView opens as one animation."""
    files = [(numbered(path, frame).name, time) for frame, time in enumerate(source.times)]
    if path.suffix.lower() == ".vtk":
        series = {"file-series-version": "1.0", "files": [{"name": name, "time": at} for name, at in files]}
        path.with_name(path.name + ".series").write_text(json.dumps(series))
        return
    root = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    collection = ElementTree.SubElement(root, "Collection")
    for name, time in files:
        ElementTree.SubElement(collection, "DataSet", timestep=repr(time), file=name)
    index = path if path.suffix.lower() == ".pvd" else path.with_suffix(".pvd")
    ElementTree.ElementTree(root).write(index, "utf-8")


def write_vtk(source: ExportSource, path: Path) -> Iterator[float]:
    """Writes the mesh that is simulated: a solid's tets, and not the surface embedded in them."""
    import meshio  # slow to import

    parts = parts_of(source, colliders=False)
    edges = {part: topology.edges(part.track.mesh.cells) for part in parts if part.track.mesh}
    for frame in range(len(source.times)):
        meshes, strains, owners = [], [], []
        for index, part in enumerate(parts):
            mesh = part.track.mesh
            if (points := part.frame(frame) if mesh else part.points(frame)) is not None:
                meshes.append((points, mesh.cells if mesh else part.cells))
                strains.append(_strain(mesh.local, edges[part], points) if mesh else np.zeros(len(points)))
                owners.append(np.full(len(points), index, np.int32))
        points, blocks = _stacked(meshes)
        cells = [(_VTK_CELLS[corners], block) for corners, block in blocks.items()]
        fields = {"strain": np.concatenate(strains), "body": np.concatenate(owners)}
        meshio.write_points_cells(numbered(path, frame), points, cells, fields)
        yield frame / len(source.times)
    _write_index(source, path)
