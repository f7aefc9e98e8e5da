"""Which things collide with which."""

from typing import Annotated

from pydantic import Field

from drapelab.solver.model.parameters import Parameters

Layer = Annotated[int, Field(ge=0, lt=32, strict=True)]


class Layered(Parameters):
    """A collision filter. Two things collide if each is in a layer that the other's mask has."""

    layers: tuple[Layer, ...] = (0,)
    mask: tuple[Layer, ...] | None = None  # the layers that it collides with; all, if not given

    @property
    def bits(self) -> tuple[int, int]:
        """The layers and the mask, each as a 32-bit set."""
        mask = (1 << 32) - 1 if self.mask is None else sum(1 << layer for layer in set(self.mask))
        return sum(1 << layer for layer in set(self.layers)), mask

    def meets(self, other: "Layered") -> bool:
        (layers, mask), (other_layers, other_mask) = self.bits, other.bits
        return bool(layers & other_mask and other_layers & mask)
