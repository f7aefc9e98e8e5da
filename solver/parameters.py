"""One description of a parameter (unit, range, help) serves the schema, the panel and the docs."""

from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

Coordinate = Annotated[float, Field(ge=-1e6, le=1e6, strict=True)]
Length = Annotated[float, Field(ge=1e-6, le=1e6, strict=True)]
Vector = tuple[Coordinate, Coordinate, Coordinate]
Name = Annotated[str, Field(min_length=1, max_length=80, strict=True)]
Colour = Annotated[str, Field(pattern=r"^#[0-9a-fA-F]{6}$")]


class Parameters(BaseModel):
    """A group of checked values. Changing one means making a new group."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def quantity(
    default: Any,
    unit: str,
    help: str,
    limits: tuple[float, float],
    slider: tuple[float, float] | None = None,
    log: bool = False,
) -> Any:
    """A number. `limits` is what is accepted, and `slider` the useful part that the panel offers."""
    extra: dict[str, Any] = {"unit": unit, "slider": slider or limits, "log": log}
    return Field(default, description=help, ge=limits[0], le=limits[1], strict=True, json_schema_extra=extra)


def switch(default: bool, help: str) -> Any:
    return Field(default, description=help, strict=True)


def rotation_matrix(degrees: tuple[float, float, float]) -> np.ndarray:
    """Turns about x, then y, then z."""
    (cx, cy, cz), (sx, sy, sz) = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    about_x = np.array([[1, 0, 0], [0, cx, -sx], [0, sx, cx]])
    about_y = np.array([[cy, 0, sy], [0, 1, 0], [-sy, 0, cy]])
    return np.array([[cz, -sz, 0], [sz, cz, 0], [0, 0, 1]]) @ about_y @ about_x
