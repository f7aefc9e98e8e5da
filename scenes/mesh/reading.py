"""A mesh file's points and cells, as the file has them. trimesh reads surfaces, and meshio reads tets."""

import codecs
import contextlib
import io
import re
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np

from drapelab.scenes.errors import MeshError
from drapelab.scenes.mesh import polygons
from drapelab.scenes.mesh.mesh import Texture
from drapelab.scenes.mesh.obj import tidy_obj

MAX_MESH_BYTES = 256 << 20
SURFACES = {".obj": "OBJ", ".ply": "PLY", ".stl": "STL", ".glb": "GLB", ".gltf": "glTF"}
VOLUMES = {
    ".msh": ("Gmsh", "gmsh"),
    ".node": ("TetGen", "tetgen"),
    ".ele": ("TetGen", "tetgen"),
    ".vtk": ("VTK", "vtk"),
    ".vtu": ("VTU", "vtu"),
    ".mesh": ("Medit", "medit"),
}
SUFFIXES = (*SURFACES, *VOLUMES)
_LARGEST_TEXTURE = 2048  # pixels a side
_STL_HEAD, _STL_FACE = 84, 50  # bytes


class Raw(NamedTuple):
    points: np.ndarray
    cells: np.ndarray  # triangles or tets
    finish: Texture | None = None
    notes: tuple[str, ...] = ()
    stated: int | None = None  # of the points, if the rest are only the reader's copies


def is_mesh_file(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def parts_of(path: Path) -> list[Path]:
    """TetGen's meshes are two files."""
    if path.suffix.lower() not in (".node", ".ele"):
        return [path]
    return [
        path.with_suffix(suffix.upper() if path.suffix.isupper() else suffix) for suffix in (".node", ".ele")
    ]


def read_bytes(path: Path, whose: str = "") -> bytes:
    try:
        if path.stat().st_size > MAX_MESH_BYTES:
            raise MeshError(f"{whose}is past the limit of {MAX_MESH_BYTES >> 20} MB; use a coarser mesh")
        if not (path.is_file() or path.is_dir()):  # a pipe or a device would never end
            raise MeshError(f"{whose}is not a file")
        content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except (OSError, ValueError) as error:
        raise MeshError(
            str(error)
            if isinstance(error, MeshError)
            else f"{whose}cannot be read: {getattr(error, 'strerror', error)}"
        ) from None
    if not content.strip():
        raise MeshError(f"{whose}is empty")
    return content


@contextlib.contextmanager
def _parsing(kind: str) -> Iterator[None]:
    """The libraries raise whatever a damaged file happens to cause, and warn of some damage."""
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            yield
    except MeshError:
        raise
    except Exception as error:
        detail = " ".join(str(error).split())[:100] or type(error).__name__
        raise MeshError(f"is cut short, damaged, or not in the {kind} format ({detail})") from None


class Companions:
    """trimesh's resolver: the buffers, materials and pictures that a file refers to."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.found: dict[Path, bytes] = {}
        self.missing: list[str] = []

    def get(self, written: str) -> bytes:
        name = re.sub(r"^(?:-\w+(?: +(?:[-+.\d]+|on|off))+ +)+", "", written.strip())  # a map's options
        name = name.replace("\\", "/")
        for path in (self._folder / each for each in (name, unquote(name), name.rpartition("/")[2])):
            with contextlib.suppress(MeshError):
                self.found[path] = read_bytes(path)
                return self.found[path]
        self.missing.append(unquote(name))
        raise FileNotFoundError(name)

    __getitem__ = get


def _check_whole(suffix: str, content: bytes) -> None:
    """The libraries read some files that are cut short as smaller meshes."""
    if suffix == ".stl" and len(content) != _STL_HEAD + _STL_FACE * int.from_bytes(
        content[80:_STL_HEAD], "little"
    ):
        if b"endsolid" not in content[-1000:].lower():
            raise MeshError("is cut short, or not in the STL format")
    elif suffix == ".ply" and b"format ascii" in content[:200]:
        head, _, body = content.partition(b"end_header")
        promised = sum(int(count) for count in re.findall(rb"\nelement\s+\S+\s+(\d+)", head))
        last = body.strip().rpartition(b"\n")[2].split()
        ends_in_a_face = last and head.rpartition(b"\nelement")[2].split()[:1] == [b"face"]
        found = sum(1 for line in body.splitlines() if line.strip()) - bool(
            ends_in_a_face and len(last) <= float(last[0])
        )
        if found < promised:
            raise MeshError(f"is cut short: its header promises {promised:,} lines, and {found:,} follow")
    elif (
        suffix == ".msh"
        and b"$MeshFormat" in content[:1000]
        and b"$End" not in content.rstrip()[-40:].rpartition(b"\n")[2]
    ):
        raise MeshError("is cut short: its last section has no end")


def _image_of(part: Any) -> Any:
    material = getattr(part.visual, "material", None)
    image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
    # trimesh puts in a 2×2 image where the texture's file is missing.
    return image if image and max(image.size) > 2 and part.visual.uv is not None else None


def _joined(parts: list[Any]) -> Raw:
    import trimesh

    textured = any(_image_of(part) for part in parts)
    if textured and len(parts) > 1:
        parts = [trimesh.util.concatenate(parts)]  # which packs the textures into one
    starts = np.cumsum([0, *(len(part.vertices) for part in parts)])
    cells = np.vstack([part.faces + start for part, start in zip(parts, starts, strict=False)])
    uvs = [getattr(part.visual, "uv", None) for part in parts]
    points, finish = np.vstack([part.vertices for part in parts]), None
    if all(uv is not None and len(uv) == len(part.vertices) for uv, part in zip(uvs, parts, strict=True)):
        image = _image_of(parts[0]) if textured else None
        if image:
            image = image.convert("RGB")
            image.thumbnail((_LARGEST_TEXTURE,) * 2)
        finish = Texture(np.nan_to_num(np.vstack(uvs))[cells], np.asarray(image) if image else None)  # type: ignore[arg-type]
    return Raw(points, cells, finish)


def _read_mixed_ply(content: bytes) -> Raw:
    """trimesh needs all the faces of a binary file to have one count of corners."""
    import meshio

    mesh = meshio.ply.read(io.BytesIO(content))
    faces = [face for block in mesh.cells for face in block.data]
    if len(faces) != int(re.findall(rb"\nelement face (\d+)", content)[0]):
        raise MeshError("is cut short")
    return Raw(
        mesh.points,
        np.vstack([face[own] for face, own in zip(faces, polygons.split(mesh.points, faces), strict=True)]),
    )


def _parts(content: bytes, suffix: str, companions: Companions, looks: bool) -> Raw:
    import trimesh  # slow to import, and few scenes need it

    scene = trimesh.load_scene(
        io.BytesIO(content), suffix[1:], companions, process=False, skip_materials=not looks
    )
    if not (
        parts := [part for part in scene.dump() if isinstance(part, trimesh.Trimesh) and len(part.faces)]
    ):
        raise MeshError(
            f"has no faces: it is cut short, is only points or lines, or is not {SURFACES[suffix]}"
        )
    return _joined(parts)


def _read_surface(path: Path, content: bytes, companions: Companions) -> Raw:
    suffix, notes = path.suffix.lower(), []
    if suffix == ".obj":
        content, own, wide = tidy_obj(content)
        notes += [f"split {wide:,} quads and n-gons"] * bool(wide)
    if suffix in (".glb", ".gltf") and (
        packing := re.search(rb'"extensionsRequired"[^]]*(draco|meshopt)', content)
    ):
        raise MeshError(f"is compressed with {packing[1].decode()}; export it again without compression")
    try:
        raw = _parts(content, suffix, companions, looks=True)
    except FileNotFoundError:
        raise MeshError(f"needs {companions.missing[-1]}, which is not beside it") from None
    except OSError:  # Pillow's
        raw, notes = _parts(content, suffix, companions, looks=False), [*notes, "left out a damaged texture"]
    except ValueError as error:
        if suffix != ".ply" or "unexpected length" not in str(error):
            raise
        raw = _read_mixed_ply(content)
    raw = raw._replace(notes=(*notes, *(f"did without {name}" for name in dict.fromkeys(companions.missing))))
    if suffix != ".obj":
        return raw
    # trimesh numbers the vertices anew. Listing the file's first gives them their own numbers once welded.
    return raw._replace(points=np.vstack([own, raw.points]), cells=raw.cells + len(own), stated=len(own))


def _read_volume(path: Path, contents: list[bytes]) -> Raw:
    import meshio

    reader = getattr(meshio, VOLUMES[path.suffix.lower()][1])
    with tempfile.TemporaryDirectory() as folder:
        for part, content in zip(parts_of(path), contents, strict=True):
            if reader in (meshio.tetgen, meshio.medit):  # which trip on comments, blank lines and tabs
                lines = (b" ".join(line.partition(b"#")[0].split()) for line in content.splitlines())
                if not (content := b"\n".join(line for line in lines if line)):
                    raise MeshError("has nothing but comments")
            (copy := Path(folder, "mesh" + part.suffix.lower())).write_bytes(
                content + b"\n" * (reader is not meshio.vtu)
            )
        mesh = reader.read(str(copy))
    promised = re.search(rb"\nCELL_TYPES\s+(\d+)", contents[0]) if reader is meshio.vtk else None
    if promised and sum(len(block) for block in mesh.cells) < int(promised[1]):
        raise MeshError(f"is cut short: it promises {int(promised[1]):,} cells, and has fewer")
    points = np.pad(mesh.points, ((0, 0), (0, 3 - mesh.points.shape[1])))
    kinds = {block.type for block in mesh.cells if block.dim == 3} or {
        block.type for block in mesh.cells if block.dim == 2
    }
    if not kinds:
        raise MeshError("has no tets and no faces: it is cut short, or holds only points or lines")
    if other := kinds - {"tetra", "tetra10", "triangle", "triangle6", "quad"}:
        raise MeshError(f"has {min(other)} cells; mesh it with tets or triangles")
    corners = {"tet": [[0, 1, 2, 3]], "tri": [[0, 1, 2]], "qua": [[0, 1, 2], [0, 2, 3]]}
    blocks = [
        block.data[:, part] for block in mesh.cells if block.type in kinds for part in corners[block.type[:3]]
    ]
    return Raw(points, np.vstack(blocks))


def read_mesh(path: Path, contents: list[bytes], companions: Companions) -> Raw:
    """`contents` are those of `parts_of(path)`."""
    suffix = path.suffix.lower()
    with _parsing(SURFACES.get(suffix) or VOLUMES[suffix][0]):
        _check_whole(suffix, contents[0])
        raw = (
            _read_surface(path, contents[0], companions)
            if suffix in SURFACES
            else _read_volume(path, contents)
        )
        return raw._replace(points=np.asarray(raw.points, float), cells=np.asarray(raw.cells, np.int64))
