"""The changes of keys that move, turn, scale and pin a scene's entries."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from drapelab.scenes.build.meshing import select
from drapelab.scenes.runtime.run import Run
from drapelab.scenes.schema.bodies import Deformable, Selection
from drapelab.scenes.schema.scene import data_of, raw_of
from drapelab.solver.model.parameters import rotation_matrix

_REGIONS = ("box", "ball", "top")
_DIGITS = 5

Changes = dict[str, Any]


def _tidy(values: Any) -> Any:
    return (np.round(values, _DIGITS) + 0.0).tolist()


def _rough(values: Any) -> Any:
    """To four digits."""
    return np.vectorize(lambda value: float(f"{value:.4g}"))(values).tolist()


def raw_entry(run: Run, name: str) -> dict[str, Any]:
    section, index = data_of(run.scene).places[name]
    return raw_of(run.scene)[section][index]


def _chosen(run: Run, name: str, keys: dict[str, Any]) -> np.ndarray:
    """The vertices that a pin, a weight or a joint selects."""
    selection = Selection.model_validate({key: keys[key] for key in ("vertices", *_REGIONS) if key in keys})
    mesh = run.built.meshes[name]
    return np.flatnonzero(select(selection, mesh, run.built.model.named[name].rest, "")[: mesh.whole_count])


def _listed(keys: dict[str, Any], vertices: np.ndarray) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if key not in _REGIONS} | {
        "vertices": vertices.tolist()
    }


def _carried(run: Run, name: str, keys: dict[str, Any], shift: np.ndarray | None) -> dict[str, Any]:
    """A selection that takes the same vertices after a shift, or if that is None after any move."""
    if not any(keys.get(region) is not None for region in _REGIONS):
        return keys
    if shift is None:
        return _listed(keys, _chosen(run, name, keys))
    moved = {"box": np.round(keys["box"] + shift, 12).tolist()} if keys.get("box") else {}
    if ball := keys.get("ball"):
        moved["ball"] = ball | {"centre": np.round(ball["centre"] + shift, 12).tolist()}
    return keys | moved


def _angles(matrix: np.ndarray) -> list[float]:
    from scipy.spatial.transform import Rotation  # slow to import

    with warnings.catch_warnings(action="ignore"):  # at gimbal lock, any of the answers will do
        return (np.round(Rotation.from_matrix(matrix).as_euler("xyz", degrees=True), 2) + 0.0).tolist()


def _scaled(entry: Any, factors: np.ndarray) -> dict[str, Any]:
    if hasattr(entry, "scale"):
        scale = _rough(entry.scale * factors)
        return {"scale": scale[0] if len(set(scale)) == 1 else scale}
    across = factors[[0, 2]] if hasattr(entry, "height") else factors
    widening = across[np.abs(np.log(across)).argmax()]
    by_key = {
        "size": factors,
        "radius": widening,
        "tube_radius": widening,
        "height": factors[1],
        "rounding": factors.min(),
    }
    return {
        key: _rough(np.multiply(value, by))
        for key, by in by_key.items()
        if np.any(value := getattr(entry, key, 0))
    }


def placed(run: Run, name: str, keys: dict[str, Any]) -> Changes:
    """Set an entry's position, rotation or size. A body's pins, weights and joints stay on their vertices."""
    data = data_of(run.scene)
    changes = {f"{name}.{key}": value for key, value in keys.items()}
    if not isinstance(entry := data.bodies.get(name), Deformable):
        return changes
    shift = np.subtract(keys["position"], entry.position) if set(keys) == {"position"} else None
    for key in ("pins", "weights"):
        if selections := raw_entry(run, name).get(key):
            changes[f"{name}.{key}"] = [_carried(run, name, each, shift) for each in selections]
    for joint in (joint for joint, own in data.joints.items() if own.body == name and own.box):
        carried = _carried(run, name, raw_entry(run, joint), shift)
        changes |= {f"{joint}.{key}": carried.get(key) for key in ("vertices", "box")}
    return changes


def keys_after(entry: Any, pivot: np.ndarray, matrix: np.ndarray, tool: str) -> dict[str, Any]:
    """`matrix` began as the entry's axes at the pivot, and a tool has since moved, rotated or scaled it."""
    linear, axes = matrix[:3, :3], rotation_matrix(entry.rotation)
    keys = {"position": _tidy(matrix[:3, 3] + linear @ axes.T @ (entry.position - pivot))}
    if tool == "rotate":
        keys["rotation"] = _angles(linear)
    return keys | (
        _scaled(entry, np.maximum(np.linalg.norm(linear, axis=0), 1e-3)) if tool == "scale" else {}
    )


def pinning(run: Run, name: str, wanted: np.ndarray) -> Changes:
    """Make those vertices the body's pins. Any that were pinned already keep their motion."""
    pins, fresh = [], wanted.copy()
    for pin in raw_entry(run, name).get("pins", ()):
        chosen = _chosen(run, name, pin)
        fresh[chosen] = False
        if wanted[chosen].any():
            pins.append(pin if wanted[chosen].all() else _listed(pin, chosen[wanted[chosen]]))
    if fresh.any():
        if pins and set(pins[-1]) == {"vertices"}:
            fresh[pins.pop()["vertices"]] = True
        pins.append({"vertices": np.flatnonzero(fresh).tolist()})
    return {f"{name}.pins": pins or None}


def _repinned(run: Run) -> Iterator[tuple[str, np.ndarray]]:
    for body in run.built.model.bodies:
        rows = slice(body.first, body.first + run.built.meshes[body.name].whole_count)
        if (run.engine.host_state.pinned[rows] != run.built.start.pinned[rows]).any():
            yield body.name, run.engine.host_state.pinned[rows]


def has_live_pins(run: Run) -> bool:
    return any(_repinned(run))


def live_pins(run: Run) -> Changes:
    """Write into the scene the pins that were made or undone while it ran."""
    return {key: pins for name, wanted in _repinned(run) for key, pins in pinning(run, name, wanted).items()}
