"""The bodies that the window can add, sized to the scene: dropped from above, or thrown."""

from collections.abc import Callable
from typing import Any

import numpy as np

from drapelab.app.commands import Insert
from drapelab.app.stage import Stage
from drapelab.scenes.editing import free_name
from drapelab.scenes.run import Run
from drapelab.scenes.scene import data_of
from drapelab.scenes.validation import plain
from drapelab.solver.model import Model

MOST_THROWN = 12  # at a time; the oldest makes way
_FLIGHT = 0.35  # s to the middle of a stage of 1 m

Entry = tuple[str, dict[str, Any]]


def _solid(size: float, mass: float) -> dict[str, float]:
    density = mass / size**3
    return {"density": density, "young": 400 * density * size, "damping": 0.001}


# Each takes a size, m, and a mass, kg.
SPAWNS: dict[str, Callable[[float, float], Entry]] = {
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


def _typical_mass(model: Model) -> float:
    return float(np.clip(np.median([body.mass.sum() for body in model.everything]), 1e-6, 1e9))


def dropped(kind: str, run: Run, stage: Stage) -> Insert:
    """Over the middle of the stage, clear of everything."""
    model, x, size = run.built.model, run.engine.state.x, 0.2 * stage.radius
    points = np.vstack(
        [stage.centre, stage.at(model, x).outline(), *(x[body.rows, :3] for body in model.bodies)]
    )
    top = min(points[:, 1].max(), stage.centre[1] + 3 * stage.radius)
    section, keys = SPAWNS[kind](size, _typical_mass(model))
    position = [stage.centre[0], top + size, stage.centre[2]]
    return Insert(section, plain(keys | {"name": free_name(run.scene, kind), "position": position}))


def thrown(run: Run, stage: Stage, start: np.ndarray, target: np.ndarray) -> Insert:
    """On the arc that passes through the target, but for the air."""
    model, flight = run.built.model, _FLIGHT * stage.radius**0.5
    section, keys = SPAWNS["ball"](0.14 * stage.radius, _typical_mass(model))
    drag = max(model.world.drag, 1e-3)
    coasting = -np.expm1(-drag * flight) / drag  # m for each m/s at the start
    velocity = (target - start - np.multiply(model.world.gravity, (flight - coasting) / drag)) / coasting
    keys |= {
        "name": free_name(run.scene, "thrown"),
        "position": start,
        "velocity": velocity,
        "colour": "#e8b04a",
    }
    return Insert(section, plain(keys))


def thrown_names(run: Run) -> list[str]:
    """The oldest first."""
    written = data_of(run.written).places
    return [name for name in data_of(run.scene).rigids if name.startswith("thrown") and name not in written]
