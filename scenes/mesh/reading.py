"""Reads the points and cells of a mesh file, unrepaired. trimesh reads surfaces, and meshio reads tets."""

import codecs
import contextlib
import io
import re
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

import numpy as np

from drapelab.scenes.errors import MeshError
from drapelab.scenes.mesh import polygons
from drapelab.scenes.mesh.mesh import Texture
from drapelab.scenes.mesh.obj import normalise_obj

if TYPE_CHECKING:
    from PIL.Image import Image
    from trimesh import Trimesh

MAX_MESH_BYTES = 256 << 20
SURFACES = {".obj": "OBJ", ".ply": "PLY", ".stl": "STL", ".glb": "GLB", ".gltf": "glTF"}
VOLUMES = {  # the format's name, and meshio's module for it
    ".msh": ("Gmsh", "gmsh"),
    ".node": ("TetGen", "tetgen"),
    ".ele": ("TetGen", "tetgen"),
    ".vtk": ("VTK", "vtk"),
    ".vtu": ("VTU", "vtu"),
    ".mesh": ("Medit", "medit"),
}
SUFFIXES = (*SURFACES, *VOLUMES)
_MAX_TEXTURE_SIZE = 2048  # pixels a side
_STL_HEAD, _STL_FACE = 84, 50  # bytes in a binary STL file's header, and in each of its faces
_GLTF_COMPRESSION = re.compile(rb'"extensionsRequired"[^]]*(draco|meshopt)')


class RawMesh(NamedTuple):
    """A mesh as its file gives it, before any repair."""

    points: np.ndarray  # (V, 3) in the file's units
    cells: np.ndarray  # (C, 3) triangles or (C, 4) tets
    texture: Texture | None = None
    notes: tuple[str, ...] = ()  # what the reader changed or left out, for the user
    file_vertex_count: int | None = None  # given if the points past this many are only trimesh's copies


def is_mesh_file(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def files_of(path: Path) -> list[Path]:
    """Returns the files that make up a mesh: the .node and the .ele for TetGen, and otherwise just `path`."""
    if path.suffix.lower() not in (".node", ".ele"):
        return [path]
    suffixes = (".NODE", ".ELE") if path.suffix.isupper() else (".node", ".ele")
    return [path.with_suffix(suffix) for suffix in suffixes]


def read_bytes(path: Path, prefix: str = "") -> bytes:
    """Returns a file's content without a byte order mark, or raises a MeshError that starts with `prefix`."""
    try:
        if path.stat().st_size > MAX_MESH_BYTES:
            raise MeshError(f"{prefix}is past the limit of {MAX_MESH_BYTES >> 20} MB; use a coarser mesh")
        if not (path.is_file() or path.is_dir()):  # a pipe or a device would never end
            raise MeshError(f"{prefix}is not a file")
        content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except MeshError:
        raise
    except (OSError, ValueError) as error:
        raise MeshError(f"{prefix}cannot be read: {getattr(error, 'strerror', error)}") from None
    if not content.strip():
        raise MeshError(f"{prefix}is empty")
    return content


@contextlib.contextmanager
def _parsing(kind: str) -> Iterator[None]:
    """Turns whatever trimesh or meshio raises on a damaged file into a MeshError, and hides warnings."""
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            yield
    except MeshError:
        raise
    except Exception as error:
        detail = " ".join(str(error).split())[:100] or type(error).__name__
        raise MeshError(f"is cut short, damaged, or not in the {kind} format ({detail})") from None


class Resolver:
    """Finds the buffers, materials and images that a mesh file refers to, as a trimesh resolver.

    It records what was found and what was missing, for saving the scene and for the notes to the user.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.found: dict[Path, bytes] = {}
        self.missing: list[str] = []

    def get(self, written: str) -> bytes:
        """Returns a file's content, trying its name as written, URL-decoded, and without its folders."""
        name = re.sub(r"^(?:-\w+(?: +(?:[-+.\d]+|on|off))+ +)+", "", written.strip())  # drops MTL options
        name = name.replace("\\", "/")
        for path in (self._folder / each for each in (name, unquote(name), name.rpartition("/")[2])):
            with contextlib.suppress(MeshError):
                self.found[path] = read_bytes(path)
                return self.found[path]
        self.missing.append(unquote(name))
        raise FileNotFoundError(name)

    __getitem__ = get


def _check_truncation(suffix: str, content: bytes) -> None:
    """Refuses a truncated file, which trimesh or meshio might otherwise read as a smaller mesh."""
    if suffix == ".stl":
        binary_size = _STL_HEAD + _STL_FACE * int.from_bytes(content[80:_STL_HEAD], "little")
        if len(content) != binary_size and b"endsolid" not in content[-1000:].lower():
            raise MeshError("is cut short, or not in the STL format")
    elif suffix == ".ply" and b"format ascii" in content[:200]:
        head, _, body = content.partition(b"end_header")
        declared = sum(int(count) for count in re.findall(rb"\nelement\s+\S+\s+(\d+)", head))
        last = body.strip().rpartition(b"\n")[2].split()
        ends_in_a_face = last and head.rpartition(b"\nelement")[2].split()[:1] == [b"face"]
        last_is_partial = bool(ends_in_a_face and len(last) <= float(last[0]))
        found = sum(1 for line in body.splitlines() if line.strip()) - last_is_partial
        if found < declared:
            raise MeshError(f"is cut short: its header promises {declared:,} lines, and {found:,} follow")
    elif suffix == ".msh" and b"$MeshFormat" in content[:1000]:
        last_line = content.rstrip()[-40:].rpartition(b"\n")[2]
        if b"$End" not in last_line:
            raise MeshError("is cut short: its last section has no end")


def _image_of(part: "Trimesh") -> "Image | None":
    """Returns the base colour texture of a part that has UVs, or None."""
    material = getattr(part.visual, "material", None)
    image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
    # trimesh puts in a 2×2 image where the texture's file is missing.
    return image if image and max(image.size) > 2 and part.visual.uv is not None else None


def _concatenate(parts: list["Trimesh"]) -> RawMesh:
    """Joins a file's parts into one mesh. It keeps the UVs only if every part has them."""
    import trimesh

    textured = any(_image_of(part) for part in parts)
    if textured and len(parts) > 1:
        parts = [trimesh.util.concatenate(parts)]  # this packs the textures into one atlas
    starts = np.cumsum([0, *(len(part.vertices) for part in parts)])
    cells = np.vstack([part.faces + start for part, start in zip(parts, starts, strict=False)])
    uvs = [getattr(part.visual, "uv", None) for part in parts]
    points, texture = np.vstack([part.vertices for part in parts]), None
    if all(uv is not None and len(uv) == len(part.vertices) for uv, part in zip(uvs, parts, strict=True)):
        image = _image_of(parts[0]) if textured else None
        if image:
            image = image.convert("RGB")
            image.thumbnail((_MAX_TEXTURE_SIZE,) * 2)
        texture = Texture(np.nan_to_num(np.vstack(uvs))[cells], np.asarray(image) if image else None)  # type: ignore[arg-type]
    return RawMesh(points, cells, texture)


def _read_mixed_ply(content: bytes) -> RawMesh:
    """Reads a binary PLY file whose faces differ in their number of corners, which trimesh cannot."""
    import meshio

    mesh = meshio.ply.read(io.BytesIO(content))
    faces = [face for block in mesh.cells for face in block.data]
    if len(faces) != int(re.findall(rb"\nelement face (\d+)", content)[0]):
        raise MeshError("is cut short")
    triangles = polygons.triangulate(mesh.points, faces)
    return RawMesh(
        mesh.points, np.vstack([face[local] for face, local in zip(faces, triangles, strict=True)])
    )


def _load_with_trimesh(content: bytes, suffix: str, resolver: Resolver, materials: bool) -> RawMesh:
    import trimesh  # slow to import, and few scenes need it

    stream, kind = io.BytesIO(content), SURFACES[suffix]
    scene = trimesh.load_scene(stream, suffix[1:], resolver, process=False, skip_materials=not materials)
    parts = [part for part in scene.dump() if isinstance(part, trimesh.Trimesh) and len(part.faces)]
    if not parts:
        raise MeshError(f"has no faces: it is cut short, is only points or lines, or is not {kind}")
    return _concatenate(parts)


def _read_surface(path: Path, content: bytes, resolver: Resolver) -> RawMesh:
    suffix, notes = path.suffix.lower(), []
    if suffix == ".obj":
        content, vertices, ngons = normalise_obj(content)
        notes += [f"split {ngons:,} quads and n-gons"] * bool(ngons)
    elif suffix in (".glb", ".gltf") and (codec := _GLTF_COMPRESSION.search(content)):
        raise MeshError(f"is compressed with {codec[1].decode()}; export it again without compression")
    try:
        raw = _load_with_trimesh(content, suffix, resolver, materials=True)
    except FileNotFoundError:
        raise MeshError(f"needs {resolver.missing[-1]}, which is not beside it") from None
    except OSError:  # Pillow could not decode an image
        raw = _load_with_trimesh(content, suffix, resolver, materials=False)
        notes.append("left out a damaged texture")
    except ValueError as error:
        if suffix != ".ply" or "unexpected length" not in str(error):
            raise
        raw = _read_mixed_ply(content)
    raw = raw._replace(notes=(*notes, *(f"did without {name}" for name in dict.fromkeys(resolver.missing))))
    if suffix != ".obj":
        return raw
    # trimesh renumbers the vertices. Welding keeps the first copy, so prepending the file's restores them.
    points, count = np.vstack([vertices, raw.points]), len(vertices)
    return raw._replace(points=points, cells=raw.cells + count, file_vertex_count=count)


def _read_volume(path: Path, contents: list[bytes]) -> RawMesh:
    """Reads the tets of a file in one of the `VOLUMES` formats or, if it has no solid cells, its faces."""
    import meshio

    reader = getattr(meshio, VOLUMES[path.suffix.lower()][1])
    with tempfile.TemporaryDirectory() as folder:
        for part, content in zip(files_of(path), contents, strict=True):
            if reader in (meshio.tetgen, meshio.medit):  # these fail on comments, blank lines and tabs
                lines = (b" ".join(line.partition(b"#")[0].split()) for line in content.splitlines())
                if not (content := b"\n".join(line for line in lines if line)):
                    raise MeshError("has nothing but comments")
            copy = Path(folder, "mesh" + part.suffix.lower())
            copy.write_bytes(content if reader is meshio.vtu else content + b"\n")
        mesh = reader.read(str(copy))
    declared = re.search(rb"\nCELL_TYPES\s+(\d+)", contents[0]) if reader is meshio.vtk else None
    if declared and sum(len(block) for block in mesh.cells) < int(declared[1]):
        raise MeshError(f"is cut short: it promises {int(declared[1]):,} cells, and has fewer")
    points = np.pad(mesh.points, ((0, 0), (0, 3 - mesh.points.shape[1])))
    solids, faces = ({block.type for block in mesh.cells if block.dim == dim} for dim in (3, 2))
    kinds = solids or faces
    if not kinds:
        raise MeshError("has no tets and no faces: it is cut short, or holds only points or lines")
    if other := kinds - {"tetra", "tetra10", "triangle", "triangle6", "quad"}:
        raise MeshError(f"has {min(other)} cells; mesh it with tets or triangles")
    corners = {"tet": [[0, 1, 2, 3]], "tri": [[0, 1, 2]], "qua": [[0, 1, 2], [0, 2, 3]]}
    blocks = [b.data[:, columns] for b in mesh.cells if b.type in kinds for columns in corners[b.type[:3]]]
    return RawMesh(points, np.vstack(blocks))


def read_mesh(path: Path, contents: list[bytes], resolver: Resolver) -> RawMesh:
    """Parses a mesh file. `contents` holds the bytes of each of `files_of(path)`."""
    suffix, first = path.suffix.lower(), contents[0]
    with _parsing(SURFACES.get(suffix) or VOLUMES[suffix][0]):
        _check_truncation(suffix, first)
        raw = _read_volume(path, contents) if suffix in VOLUMES else _read_surface(path, first, resolver)
        return raw._replace(points=np.asarray(raw.points, float), cells=np.asarray(raw.cells, np.int64))
