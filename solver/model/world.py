"""What surrounds the bodies: gravity, drag and the air."""

from typing import Annotated

from pydantic import Field

from drapelab.solver.model.parameters import Parameters, Vector, quantity

STANDARD_GRAVITY = 9.81  # m/s². Residuals and errors are measured against it, whatever the world's gravity.


class Air(Parameters):
    wind: Annotated[Vector, Field(description="The air's mean velocity, m/s.")] = (0.0, 0.0, 0.0)
    gusts: float = quantity(0.0, "", "The strength of the eddies, over the wind's speed.", (0, 10), (0, 1))
    density: float = quantity(1.225, "kg/m³", "Of the air; water has 1000.", (0, 1e5), (0.1, 1000), log=True)


class World(Parameters):
    gravity: Annotated[Vector, Field(description="Acceleration of free fall, m/s².")] = (0.0, -9.81, 0.0)
    drag: float = quantity(
        0.0,
        "1/s",
        "Every velocity decays by exp(−drag·t). It settles a scene without changing its resting shape.",
        (0, 1e6),
        (0, 20),
        log=True,
    )
    air: Air | None = None
