"""Carries a motion over to another model: one with a body more or fewer, or with split vertices."""

from dataclasses import replace

import numpy as np

from drapelab.solver.engine import Engine
from drapelab.solver.model.model import Model
from drapelab.solver.terms.pressure import gas_key


def _places(old: list[str], new: list[str]) -> np.ndarray:
    """The old index of each new name, or −1."""
    indices = {name: index for index, name in enumerate(old)}
    return np.array([indices.get(name, -1) for name in new], int)


def _sources(old: Model, new: Model, ancestors: dict[str, np.ndarray]) -> np.ndarray:
    """The old row that each new row goes on from, or −1."""
    sources = np.full(new.particle_count, -1)
    sources[new.hand.first] = old.hand.first
    firsts = dict(zip(old.part_names, (part.first for part in old.parts), strict=True))
    firsts |= {rigid.name: rigid.first for rigid in old.rigids}
    spans = [*(part.rows for part in new.parts), *(rigid.padded_rows for rigid in new.rigids)]
    for name, rows in zip([*new.part_names, *(rigid.name for rigid in new.rigids)], spans, strict=True):
        if name in firsts:
            sources[rows] = firsts[name] + ancestors.get(name, np.arange(rows.stop - rows.start))
    return sources


def carry(old: Engine, new: Engine, ancestors: dict[str, np.ndarray]) -> None:
    """Fill in `new`'s first state by name. `ancestors` has the old number of each vertex of a torn body."""
    was, state = old.state, new.state
    sources = _sources(old.model, new.model, ancestors)
    kept = np.flatnonzero(sources >= 0)
    for name in ("x", "v", "before", "pinned"):
        getattr(state, name)[kept] = getattr(was, name)[sources[kept]]
    heirs = np.full(len(was.x), -1)
    heirs[sources[kept[::-1]]] = kept[::-1]  # a vertex, not its copies

    colliders = _places(old.model.collider_names, new.model.collider_names)
    state.offsets[colliders >= 0] = was.offsets[colliders[colliders >= 0]]
    state.frame, state.time, state.ties = was.frame, was.time, was.ties.copy()
    state.pairs = was.pairs[(heirs[was.pairs["rows"]] >= 0).all(axis=1)]
    state.pairs["rows"] = heirs[state.pairs["rows"]]
    steered = np.flatnonzero(np.isin(sources, was.steered))
    state.steered, state.goals = steered, was.goals[np.searchsorted(was.steered, sources[steered])]
    if was.grab and heirs[was.grab.particle] >= 0:
        state.grab = replace(was.grab, particle=int(heirs[was.grab.particle]))
    else:
        state.v[new.model.hand.first] = 0

    parts = _places(new.model.part_names, old.model.part_names).tolist()
    if was.intersecting is not None and set(new.model.part_names) <= set(old.model.part_names):
        state.intersecting = {
            (parts[a], parts[b]) for a, b in was.intersecting if min(parts[a], parts[b]) >= 0
        }
    gases = {gas_key(body) for body in new.model.bodies}
    state.history = {key: gas.copy() for key, gas in was.history.items() if key in gases}
    state.history |= new.method.carried_history(old.method, was.history, sources)
