"""Makes the entries that the window adds to a scene, sized to fit it."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from drapelab.app.session.commands import Insert, RawTable
from drapelab.app.view.environment import Environment
from drapelab.scenes.errors import MeshError, SceneError
from drapelab.scenes.runtime.run import Run
from drapelab.scenes.schema.editing import free_name
from drapelab.scenes.schema.mesh_scene import MATERIALS, aligned_keys, fitted_keys, name_for
from drapelab.scenes.schema.scene import Scene, data_of, library_of
from drapelab.scenes.schema.sections import TOP_KEYS
from drapelab.scenes.schema.validation import to_builtins
from drapelab.solver.model.model import Model

MOST_THROWN = 12  # balls at a time; the oldest is removed
_THROWN = "#e8b04a"
_FLIGHT = 0.35  # s that a thrown ball flies, in an environment of radius 1 m

Entry = tuple[str, RawTable]


def _solid(size: float, mass: float) -> dict[str, float]:
    density = mass / size**3
    return {"density": density, "young": 400 * density * size, "damping": 0.001}


# Each takes a size in m and a mass in kg, and gives a section and its keys.
BODY_KINDS: dict[str, Callable[[float, float], Entry]] = {
    "ball": lambda size, mass: (
        "rigid",
        {"shape": "sphere", "radius": size / 2, "mass": mass, "restitution": 0.3},
    ),
    "crate": lambda size, mass: (
        "rigid",
        {"shape": "box", "size": size, "rounding": size / 30, "mass": mass},
    ),
    "capsule": lambda size, mass: (
        "rigid",
        {"shape": "capsule", "radius": size / 4, "height": 1.6 * size, "mass": mass, "rotation": [0, 30, 70]},
    ),
    "cloth": lambda size, mass: ("cloth", {"size": 3 * size, "resolution": 16, "material": "cotton"}),
    "jelly": lambda size, mass: ("soft", {"size": size, "resolution": 3, "material": _solid(size, mass)}),
    "balloon": lambda size, mass: (
        "cloth",
        {"shape": "sphere", "radius": size / 2, "resolution": 4, "model": "rubber", "inflate": 2},
    ),
    "rope": lambda size, mass: (
        "rope",
        {
            "points": [[-2 * size, 0, 0], [2 * size, 0, 0]],
            "segments": 24,
            "material": {"thickness": size / 12},
        },
    ),
}


# Each takes a size in m, and gives a collider's keys.
COLLIDER_KINDS: dict[str, Callable[[float], RawTable]] = {
    "floor": lambda size: {"shape": "plane"},
    "sphere collider": lambda size: {"shape": "sphere", "radius": size / 2},
    "box collider": lambda size: {"shape": "box", "size": size},
    "cylinder collider": lambda size: {"shape": "cylinder", "radius": size / 2, "height": size},
    "capsule collider": lambda size: {"shape": "capsule", "radius": size / 4, "height": size},
    "torus collider": lambda size: {"shape": "torus", "radius": size / 2, "tube_radius": size / 8},
}


def _typical_mass(model: Model) -> float:
    return float(np.clip(np.median([body.mass.sum() for body in model.all_bodies]), 1e-6, 1e9))


def dropped(kind: str, run: Run, environment: Environment) -> Insert:
    """Returns the edit that adds a body above the middle of the scene, clear of everything."""
    model, x, size = run.built.model, run.engine.state.x, 0.2 * environment.radius
    points = np.vstack(
        [environment.centre, environment.at(model, x).outline(), *(x[body.rows, :3] for body in model.bodies)]
    )
    top = min(points[:, 1].max(), environment.centre[1] + 3 * environment.radius)
    section, keys = BODY_KINDS[kind](size, _typical_mass(model))
    position = [environment.centre[0], top + size, environment.centre[2]]
    return Insert(section, to_builtins(keys | {"name": free_name(run.scene, kind), "position": position}))


def thrown(run: Run, environment: Environment, start: np.ndarray, target: np.ndarray) -> Insert:
    """Returns the edit that adds a ball whose arc passes through the target.

    It allows for drag, but not air.
    """
    model, flight = run.built.model, _FLIGHT * environment.radius**0.5
    section, keys = BODY_KINDS["ball"](0.14 * environment.radius, _typical_mass(model))
    drag = max(model.world.drag, 1e-3)
    coasting = -np.expm1(-drag * flight) / drag  # m for each m/s at the start
    velocity = (target - start - np.multiply(model.world.gravity, (flight - coasting) / drag)) / coasting
    keys |= {
        "name": free_name(run.scene, "thrown"),
        "position": start,
        "velocity": velocity,
        "colour": _THROWN,
    }
    return Insert(section, to_builtins(keys))


def thrown_names(scene: Scene, written: Scene) -> list[str]:
    """Returns the names of the balls that have been thrown, the oldest first."""
    return [
        name
        for name in data_of(scene).rigids
        if name.startswith("thrown") and name not in data_of(written).places
    ]


def thrown_to_clear(scene: Scene, written: Scene) -> list[str]:
    """Returns the thrown balls that a reset removes: all, unless the scene would be left without a body."""
    names = thrown_names(scene, written)
    has_other_bodies = len(names) < len(data_of(scene).bodies | data_of(scene).rigids)
    return names if has_other_bodies else names[1:]


def created(kind: str, run: Run, environment: Environment) -> Insert:
    """Returns the edit that adds a body or a collider.

    A collider stands on the ground, or under the bodies.
    """
    if kind in BODY_KINDS:
        drop = dropped(kind, run, environment)
        return Insert(drop.section, drop.keys | {"position": _rounded(drop.keys["position"], environment)})
    size = float(f"{0.4 * environment.radius:.2g}")
    keys = COLLIDER_KINDS[kind](size)
    lowest = min(float(body.start[:, 1].min()) for body in run.built.model.all_bodies)
    base = lowest - 1.2 * size if environment.ground is None or kind == "floor" else environment.ground
    height = 0.0 if kind == "floor" else keys.get("tube_radius", size / 2)
    position = _rounded([environment.centre[0], base + height, environment.centre[2]], environment)
    name = free_name(run.scene, kind if kind == "floor" else keys["shape"])
    return Insert("collider", keys | {"name": name, "position": position})


def _rounded(position: list[float], environment: Environment) -> list[float]:
    return (np.round(position, 3 - int(np.floor(np.log10(environment.radius)))) + 0.0).tolist()


def imported(path: Path, run: Run, environment: Environment) -> Insert:
    """Returns the edit that adds a mesh file.

    A closed mesh becomes a collider on the ground, for the bodies to fall on, and any other drops from above.
    One that was modelled to fit a mesh of the scene keeps that fit.
    """
    library = library_of(run.scene)
    written, in_use = str(path.absolute()), [each.file for each in data_of(run.scene).imported.values()]
    library.evict(written, unless_in=in_use)
    try:
        file = library.open(written)
    except MeshError as error:
        raise SceneError(f"{path}: {error}") from None
    section = "soft" if file.has_tets else "collider" if file.is_solid else "cloth"
    on_ground = [environment.centre[0], environment.ground or 0.0, environment.centre[2]]
    position = on_ground if section == "collider" else dropped("cloth", run, environment).keys["position"]
    places = (aligned_keys(written, file, entry) for entry in data_of(run.scene).imported.values())
    place = next(filter(None, places), None)
    place = place or fitted_keys(written, file, environment.radius) | {
        "position": _rounded(position, environment)
    }
    return Insert(
        section, {"name": free_name(run.scene, name_for(path, TOP_KEYS))} | place | MATERIALS[section]
    )
