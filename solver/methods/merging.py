"""Merges the batches of many small bodies, so that they fill the SIMD lanes and share their kernel calls."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from drapelab.solver.model.bodies import MERGED, Batch, Batches, MaterialShape
from drapelab.solver.model.materials import Material
from drapelab.solver.model.model import Model

_SMALL = 2048  # A batch with this many elements is efficient by itself.
_FEWEST = 8  # Fewer small batches than this cost too little to be worth merging.


def _likeness(batch: Batch, material: Material) -> object:
    """Batches can merge if this is equal.

    XPBD picks one form for a batch of tets, by its smallest element.
    """
    if len(batch.corners) >= _SMALL:
        return batch
    smallest = f"{batch.size.min():.2g} {material.density}" if batch.kind.small_step_form() else ""
    return batch.key[1], batch.kind, batch.moduli(material), material.damping, smallest


def _merge(batches: Sequence[Batch], number: int) -> Batch:
    firsts = accumulate((len(batch.shape.points) for batch in batches), initial=0)
    shape = MaterialShape(
        np.concatenate([batch.shape.points for batch in batches]),
        np.concatenate([batch.shape.corners + first for batch, first in zip(batches, firsts, strict=False)]),
    )
    spans = pairwise(accumulate((len(batch.corners) for batch in batches), initial=0))
    grains = [batch.grain for batch in batches if batch.grain is not None]
    return Batch(
        batches[0].kind,
        np.concatenate([batch.corners for batch in batches]),
        shape,
        np.concatenate([batch.size for batch in batches]),
        batches[0].moduli,
        np.concatenate(grains) if grains else None,
        key=(MERGED, number),
        members={batch.key: slice(*span) for batch, span in zip(batches, spans, strict=True)},
    )


class BatchMerger:
    """It keeps its latest merged batches, because the methods cache their layouts by batch."""

    def __init__(self) -> None:
        self._merged: dict[tuple[Batch, ...], Batch] = {}
        self._count = 0

    def body_batches(self, model: Model) -> Batches:
        """The bodies' batches that exert a force. Each body's stay in their order."""
        each = [pair for body in model.bodies for pair in body.stiff_batches()]
        alike: dict[object, list[tuple[Batch, Material]]] = {}
        for batch, material in each:
            alike.setdefault(_likeness(batch, material), []).append((batch, material))
        earlier, self._merged, merged = self._merged, {}, []
        for group in (group for group in alike.values() if len(group) >= _FEWEST):
            batches, self._count = tuple(batch for batch, _ in group), self._count + 1
            self._merged[batches] = earlier.get(batches) or _merge(batches, self._count)
            merged.append((batches[0].key[1], self._merged[batches], group[0][1]))
        if not merged:
            return each
        taken = {batch for batches in self._merged for batch in batches}
        merged += [(batch.key[1], batch, material) for batch, material in each if batch not in taken]
        return [(batch, material) for _, batch, material in sorted(merged, key=lambda entry: entry[0])]
