"""Writes an animated GLB. A deformable body has a morph target for each frame, and others have keyframes."""

import json
import shutil
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from drapelab.app.errors import UsageError
from drapelab.app.export.parts import ExportedPart, parts_of
from drapelab.app.export.source import ExportSource
from drapelab.app.session.commands import RawTable
from drapelab.app.view.appearance import creased, vertex_normals
from drapelab.solver.model.rigid import quaternions_of

MAX_BYTES = 2**32 - (64 << 20)  # the format's lengths are 32 bits, and the JSON needs room
_DENSE_FRAMES = 600  # the weights are frames × frames, so past this they are stored sparse
_FLOAT, _UNSIGNED, _LINES, _TRIANGLES, _VERTICES, _INDICES = 5126, 5125, 1, 4, 34962, 34963


class _GltfBuilder:
    """Collects a glTF's JSON in memory, and its binary buffer in a file."""

    def __init__(self, binary: IO[bytes], times: list[float]) -> None:
        self.json: RawTable = {"asset": {"version": "2.0", "generator": "Drapelab"}, "scene": 0}
        self.binary, self.animation = binary, dict[str, list[RawTable]](channels=[], samplers=[])
        self.times = self.accessor(np.subtract(times, times[0]))

    def add(self, kind: str, entry: RawTable) -> int:
        """Appends an entry to one of the top-level lists, and returns its index."""
        self.json.setdefault(kind, []).append(entry)
        return len(self.json[kind]) - 1

    def view(self, content: bytes, **more: int) -> int:
        offset = self.binary.tell()
        if offset + len(content) > MAX_BYTES:
            raise UsageError("A GLB file holds 4 GB at most. Export fewer frames, or use USD.")
        self.binary.write(content + bytes(-len(content) % 4))
        entry = {"buffer": 0, "byteOffset": offset, "byteLength": len(content), **more}
        return self.add("bufferViews", entry)

    def accessor(self, values: np.ndarray, **use: int) -> int:
        is_whole = values.dtype.kind in "iu"
        rows = values.astype("<u4" if is_whole else "<f4").reshape(len(values), -1)
        entry = {
            "bufferView": self.view(rows.tobytes(), **use),
            "componentType": _UNSIGNED if is_whole else _FLOAT,
            "count": len(rows),
            "type": f"VEC{rows.shape[1]}" if rows.shape[1] > 1 else "SCALAR",
        }
        bounds = {"min": rows.min(axis=0).tolist(), "max": rows.max(axis=0).tolist()}
        return self.add("accessors", entry | bounds)

    def attributes(self, arrays: dict[str, np.ndarray]) -> dict[str, int]:
        return {name: self.accessor(values, target=_VERTICES) for name, values in arrays.items()}

    def weights(self, frames: int) -> int:
        """Stores the morph weights: frame k has all of target k − 1, and frame 0 has none."""
        if frames <= _DENSE_FRAMES:
            return self.accessor(np.eye(frames, frames - 1, -1).ravel())
        ones = np.arange(1, frames) * frames - 1
        sparse = {
            "count": len(ones),
            "indices": {"bufferView": self.view(ones.astype("<u4").tobytes()), "componentType": _UNSIGNED},
            "values": {"bufferView": self.view(np.ones(len(ones), "<f4").tobytes())},
        }
        entry = {"componentType": _FLOAT, "count": frames * (frames - 1), "type": "SCALAR", "sparse": sparse}
        return self.add("accessors", entry)

    def animate(self, node: int, path: str, output: int, interpolation: str = "LINEAR") -> None:
        samplers = self.animation["samplers"]
        self.animation["channels"].append({"sampler": len(samplers), "target": {"node": node, "path": path}})
        samplers.append({"input": self.times, "output": output, "interpolation": interpolation})


def _material(document: _GltfBuilder, part: ExportedPart) -> int:
    surface: RawTable = {"metallicFactor": 0, "roughnessFactor": 0.8}
    if png := part.png():
        image = document.add("images", {"bufferView": document.view(png), "mimeType": "image/png"})
        surface["baseColorTexture"] = {"index": document.add("textures", {"source": image})}
    else:
        surface["baseColorFactor"] = [*(part.track.colour**2.2).tolist(), 1]
    material = {"name": part.name, "pbrMetallicRoughness": surface, "doubleSided": True}
    return document.add("materials", material)


def _primitive(
    document: _GltfBuilder, part: ExportedPart, arrays: dict[str, np.ndarray], cells: np.ndarray
) -> RawTable:
    attributes, indices = document.attributes(arrays), document.accessor(cells.ravel(), target=_INDICES)
    return {"attributes": attributes, "indices": indices, "material": _material(document, part)}


def _normals(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    normals = vertex_normals(points, triangles)
    return np.where(np.linalg.norm(normals, axis=1, keepdims=True) > 0.5, normals, [0, 1, 0])


def _add_posed_shape(document: _GltfBuilder, part: ExportedPart) -> None:
    assert part.local is not None
    vertices, triangles = creased(part.local, part.cells, smooth=False)
    shape = {"POSITION": part.local[vertices], "NORMAL": _normals(part.local[vertices], triangles)}
    primitive = _primitive(document, part, shape, triangles)
    present = np.flatnonzero(part.presence)
    poses = np.array([part.frame(at) for at in np.clip(range(len(part.presence)), *present[[0, -1]])])
    turns = quaternions_of(poses[:, 1:] - poses[:, :1])
    # q and −q are the same rotation. Keep neighbours on one side, so that players interpolate the short way.
    flips = np.where(np.sum(turns[1:] * turns[:-1], axis=1) < 0, -1, 1)
    turns[1:] *= np.cumprod(flips)[:, None]
    pose = {"translation": poses[:, 0], "rotation": turns}
    mesh = document.add("meshes", {"name": part.name, "primitives": [primitive]})
    start = {path: keys[0].tolist() for path, keys in pose.items()}
    node = document.add("nodes", {"name": part.name, "mesh": mesh} | start)
    for path, keys in pose.items():
        if np.ptp(keys, axis=0).any():
            document.animate(node, path, document.accessor(keys))


def _add_deformable(document: _GltfBuilder, part: ExportedPart) -> Iterator[int]:
    """Adds a body with its morph targets, and yields each frame's number as it is stored."""
    copies, uv, cells = part.texture.unwelded(part.cells) if part.texture else (slice(None), None, part.cells)
    present, frames = np.flatnonzero(part.presence), len(part.presence)

    def shape(frame: int) -> dict[str, np.ndarray]:
        points = part.points(int(np.clip(frame, *present[[0, -1]])))
        assert points is not None
        normals = {} if part.is_lines else {"NORMAL": _normals(points, part.cells)[copies]}
        return {"POSITION": points[copies]} | normals

    base, targets = shape(0), []
    fixed = base if uv is None else base | {"TEXCOORD_0": uv * (1, -1) + (0, 1)}
    primitive = _primitive(document, part, fixed, cells) | {"mode": _LINES if part.is_lines else _TRIANGLES}
    for frame in range(1, frames):
        shifts = {name: now - base[name] for name, now in shape(frame).items()}
        targets.append(document.attributes(shifts))
        yield frame
    mesh = {"name": part.name, "primitives": [primitive | ({"targets": targets} if targets else {})]}
    node = document.add("nodes", {"name": part.name, "mesh": document.add("meshes", mesh)})
    if targets:
        document.animate(node, "weights", document.weights(frames))


def write_glb(source: ExportSource, path: Path) -> Iterator[float]:
    parts = parts_of(source, colliders=True)
    with tempfile.TemporaryFile(dir=path.parent) as binary, path.open("wb") as file:
        document = _GltfBuilder(binary, source.times)
        for node, part in enumerate(parts):
            if part.local is None:
                for frame in _add_deformable(document, part):
                    yield (node + frame / len(source.times)) / len(parts)
            else:
                _add_posed_shape(document, part)
            if not part.presence.all():  # the format has no visibility, so an absent body has no size
                scales = np.outer(part.presence, np.ones(3))
                document.animate(node, "scale", document.accessor(scales), "STEP")
        document.add("scenes", {"nodes": list(range(len(parts)))})
        document.add("buffers", {"byteLength": (size := binary.tell())})
        if document.animation["channels"]:
            document.add("animations", document.animation)
        text = json.dumps(document.json, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 4)
        file.write(struct.pack("<4sIII4s", b"glTF", 2, 28 + len(text) + size, len(text), b"JSON") + text)
        file.write(struct.pack("<I4s", size, b"BIN"))
        binary.seek(0)
        shutil.copyfileobj(binary, file)
