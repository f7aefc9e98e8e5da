"""A scene for a mesh file on its own."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from drapelab.scenes.mesh.library import MeshFile
from drapelab.solver.model.parameters import rotation_matrix

_SOLID_SIZE, _CLOTH_SIZE = 0.5, 1.0  # m along the longest side
_ALIKE = 5  # times the size, within which two files may be in the same units
_FLAT = 0.1  # of that, under which a cloth is a sheet to drop, and not a garment to hang
MATERIALS: dict[str, dict[str, Any]] = {
    "cloth": {"material": "cotton"},
    "soft": {"material": {"density": 1000, "young": 2e5, "poisson": 0.3}},
    "collider": {},
}
_FLOOR = {"name": "floor", "shape": "plane"}


def name_for(path: Path, reserved: tuple[str, ...]) -> str:
    name = re.sub(r"[\W_]+", "_", path.stem).strip("_")[:60] or "mesh"
    return name + "_mesh" * (name in reserved)


def fitted(written: str, file: MeshFile, size: float) -> dict[str, Any]:
    """The keys that stand it on its position at about that size. STL files come from CAD, where z is up."""
    scale = float(f"{size / np.ptp(file.points, axis=0).max():.2g}")
    up = {"up": "z"} if written.lower().endswith(".stl") else {}
    return {"mesh": written, "scale": min(max(scale, 1e-6), 1e6), **up, "recentre": True}


def beside(written: str, file: MeshFile, other: Any) -> dict[str, Any] | None:
    """The keys that move it as another entry's file was moved, if they overlap as garment and model do."""
    lows, highs = (
        np.array([bound(each.points, axis=0) for each in (file, other.file)]) for bound in (np.min, np.max)
    )
    sizes = (highs - lows).max(axis=1)
    if (
        file is other.file
        or (lows.max(axis=0) > highs.min(axis=0)).any()
        or sizes.max() > _ALIKE * sizes.min()
    ):
        return None
    shift = (other.upright(np.zeros((1, 3)))[0] * other.scale) @ rotation_matrix(other.rotation).T
    position = (np.add(other.position, shift).round(9) + 0.0).tolist()
    scale = other.scale[0] if len(set(other.scale)) == 1 else list(other.scale)
    return {
        "mesh": written,
        "scale": scale,
        "up": other.up,
        "rotation": list(other.rotation),
        "position": position,
    }


def bare_scene(written: str, file: MeshFile, reserved: tuple[str, ...]) -> dict[str, Any]:
    """A solid drops on the floor, a flat sheet on a ball, and any other cloth hangs by its top."""
    name = name_for(Path(written), (*reserved, "floor", "ball"))
    keys = {"name": name} | fitted(written, file, _SOLID_SIZE if file.is_solid else _CLOTH_SIZE)
    advice = "Drag it, or press T to pin it and give it something to fall on."
    scene: dict[str, Any] = {"title": Path(written).stem[:200], "description": advice, "world": {"drag": 1}}
    if file.is_solid:
        return scene | {
            "soft": [keys | {"position": [0, 0.1, 0]} | MATERIALS["soft"]],
            "collider": [_FLOOR],
        }
    extent = np.ptp(file.points, axis=0)
    if extent.min() < _FLAT * extent.max() and extent["xyz".index(keys.get("up", "y"))] == extent.min():
        ball = {"name": "ball", "shape": "sphere", "radius": 0.25, "position": [0, 0.25, 0], "friction": 1}
        return scene | {
            "cloth": [keys | {"position": [0, 0.55, 0]} | MATERIALS["cloth"]],
            "collider": [ball, _FLOOR],
        }
    hung = {"position": [0, 0.3, 0], "pins": [{"top": 0.03}]} | MATERIALS["cloth"]
    return scene | {"cloth": [keys | hung], "collider": [_FLOOR]}
