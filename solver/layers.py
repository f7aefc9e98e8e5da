"""Which things collide with which."""

from typing import Annotated

from pydantic import Field

from drapelab.solver.parameters import Parameters

Layer = Annotated[int, Field(ge=0, lt=32, strict=True)]


class Layered(Parameters):
    layers: tuple[Layer, ...] = (0,)
    mask: tuple[Layer, ...] | None = None  # the layers that it collides with; all, if not given

    def _accepts(self, other: "Layered") -> bool:
        return bool(set(other.layers) if self.mask is None else set(other.layers) & set(self.mask))

    def meets(self, other: "Layered") -> bool:
        return self._accepts(other) and other._accepts(self)
