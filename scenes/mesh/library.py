"""The mesh files of a scene. Each is read once, so a scene never changes with the disk."""

import hashlib
import os
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PrivateAttr, ValidationInfo, model_validator

from drapelab.scenes.errors import MeshError
from drapelab.scenes.mesh import topology
from drapelab.scenes.mesh.cage import cage_for, ride
from drapelab.scenes.mesh.conforming import conforming_tets
from drapelab.scenes.mesh.mesh import Mesh
from drapelab.scenes.mesh.reading import SUFFIXES, Companions, is_mesh_file, parts_of, read_bytes, read_mesh
from drapelab.scenes.mesh.repair import repair
from drapelab.solver.model.bodies import volume_of
from drapelab.solver.model.parameters import Parameters, switch

CAGE_CELLS, MOST_CAGE_CELLS = 12, 64  # along the longest side
_HOLLOW = 1e-6  # volume over the cube of the size, under which a surface has no inside
_UPRIGHT = {"x": [[0, 1, 0], [-1, 0, 0], [0, 0, 1]], "y": np.eye(3), "z": [[1, 0, 0], [0, 0, -1], [0, 1, 0]]}


class MeshFile:
    def __init__(self, path: Path) -> None:
        if not is_mesh_file(path.name):
            raise MeshError(f"is not a kind of mesh that is read; those are {', '.join(SUFFIXES)}")
        self.paths = parts_of(path)
        contents = [
            read_bytes(part, "" if part == path else f"needs {part.name}, which ") for part in self.paths
        ]
        companions = Companions(path.parent)
        raw = read_mesh(path, contents, companions)
        self.points, self.cells, self.finish, self.open_edges, self.pieces, self.notes = repair(raw)
        self.paths += companions.found
        buffers = [content for part, content in companions.found.items() if part.suffix.lower() == ".bin"]
        self.digest = hashlib.sha256(b"".join([*contents, *buffers])).hexdigest()[:16]
        self.has_tets = self.cells.shape[1] == 4
        self._solid: tuple[object, Mesh] | None = None

    @cached_property
    def triangles(self) -> np.ndarray:
        return topology.surface(self.cells) if self.has_tets else self.cells

    @cached_property
    def is_solid(self) -> bool:
        volume = abs(volume_of(self.points, self.triangles))
        return self.has_tets or (
            not self.open_edges and volume > _HOLLOW * np.ptp(self.points, axis=0).max() ** 3
        )

    @cached_property
    def shell(self) -> Mesh:
        used, triangles = np.unique(self.triangles, return_inverse=True)
        triangles = triangles.reshape(-1, 3)
        return Mesh("cloth", self.points[used], triangles, triangles, finish=self.finish)

    def solid(self, resolution: int, conforming: bool) -> Mesh:
        """The latest is kept, since every change of a key checks the scene again."""
        if self._solid is None or self._solid[0] != (resolution, conforming):
            self._solid = (resolution, conforming), self._fill(resolution, conforming)
        return self._solid[1]

    def _fill(self, resolution: int, conforming: bool) -> Mesh:
        if self.has_tets:
            return Mesh("soft", self.points, self.cells, self.triangles)
        if not (self.is_solid or (conforming and self.open_edges)):
            cause = f"{self.open_edges:,} open edges" if self.open_edges else "no inside"
            raise MeshError(
                f"is a surface with {cause}; a soft body needs tets or a closed surface, so use [[cloth]]"
            )
        points, tets = (conforming_tets if conforming else cage_for)(self.points, self.cells, resolution)
        rider, finish = ride(self.points, self.cells, self.finish, points, tets)
        fill = (
            1.0
            if conforming
            else abs(volume_of(self.points, self.cells)) / topology.measures(points, tets).sum()
        )
        fill = min(fill, 1.0) if self.pieces > 1 else fill  # one may be a cavity, or overlap another
        return Mesh("soft", points, tets, topology.surface(tets), finish=finish, rider=rider, fill=fill)


class Library:
    """Scenes that are derived from one another share one."""

    def __init__(self, folder: Path) -> None:
        self.folder = Path(os.path.abspath(folder))  # noqa: PTH100 (links stay as the user has them)
        self._files: dict[Path, MeshFile] = {}

    def locate(self, written: str) -> Path:
        return self.folder / os.path.expanduser(written.replace("\\", "/"))  # noqa: PTH111

    def forget(self, written: str, unless_in: list[MeshFile]) -> None:
        """So that it is read afresh."""
        if self._files.get(path := self.locate(written)) not in unless_in:
            self._files.pop(path, None)

    def open(self, written: str) -> MeshFile:
        if (path := self.locate(written)) not in self._files:
            self._files[path] = MeshFile(path)
        return self._files[path]


class FromFile(Parameters):
    """The keys of an entry that can take its mesh from a file."""

    excludes: ClassVar[tuple[str, ...]] = ()  # keys that a file takes the place of

    mesh: str | None = Field(None, min_length=1, max_length=4096, strict=True)
    up: Literal["x", "y", "z"] = Field("y", description="The file's axis that is to point up.")
    recentre: bool = switch(False, "Put the middle of the mesh's base at its position.")
    _file: MeshFile | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _read(self, info: ValidationInfo) -> Self:
        if self.mesh is None:
            if self.up != "y" or self.recentre:
                raise ValueError("`up` and `recentre` need a `mesh`")
            return self
        if given := [key for key in self.excludes if getattr(self, key) is not None]:
            raise ValueError(f"`{given[0]}` does not apply to a `mesh`; remove it")
        library: Any = info.context
        try:
            self._file = library.open(self.mesh)
            self.shaped()
        except MeshError as error:
            raise ValueError(f"{self.mesh} {error}") from None
        return self

    @property
    def file(self) -> MeshFile:
        assert self._file
        return self._file

    def shaped(self) -> Mesh:
        """In the file's own coordinates."""
        return self.file.shell

    def upright(self, points: np.ndarray) -> np.ndarray:
        turn = np.array(_UPRIGHT[self.up], float)
        if not self.recentre:
            return points @ turn
        low, high = (bound(self.file.points @ turn, axis=0) for bound in (np.min, np.max))
        return points @ turn - (low + high) / 2 + [0, (high[1] - low[1]) / 2, 0]
