"""Contacts between surfaces within vertex blocks: penalty (Chen et al. 2024) or augmented (Giles et al.
2025).

Contacts are not coloured. The blocks of a colour are all summed before any of its vertices moves, so the
contacts within a colour act as in Jacobi's method.
"""

from typing import NamedTuple

import numpy as np
from numba import uint32

from drapelab.solver.simd.algebra import maximum, store, vec
from drapelab.solver.simd.records import Records
from drapelab.solver.simd.scalar import inlined, scalar
from drapelab.solver.terms.contact.pairs import PairContact, contact_point
from drapelab.solver.terms.contact_law import (
    Reaction,
    augmented_reaction,
    normal_force,
    penalty_reaction,
    reaction_block,
)
from drapelab.solver.terms.vertex_blocks import TOUCHED, add_external


class PairBlocks(NamedTuple):
    """The contacts, with their corners listed by the colour of the vertex."""

    contacts: Records[PairContact]
    used: np.ndarray  # (1,) how many contacts there are
    corners: np.ndarray  # (4·capacity,) uint32, each 4·contact + corner
    starts: np.ndarray  # (colours + 3,) uint32 each colour's first entry in `corners`
    places: np.ndarray  # as in `BlockLayout`
    is_augmented: bool
    stiffness: float  # as in `BlockContact`
    creep: float


@inlined
def _reaction(pairs: PairBlocks, contact: PairContact, x: np.ndarray) -> Reaction:
    at, stiffness = contact_point(contact, x), pairs.stiffness * contact.mass
    if pairs.is_augmented:
        return augmented_reaction(at, contact.normal_force, vec(contact.friction_force), stiffness)
    return penalty_reaction(at, normal_force(0.0, at.gap, stiffness), pairs.creep)


@scalar
def sort_corners(pairs: PairBlocks) -> None:
    """A counting sort by colour. An extra colour at the end takes the corners that need no block."""
    contacts, starts, extra = pairs.contacts, pairs.starts, len(pairs.starts) - 3
    for colour in range(len(starts)):
        starts[colour] = 0
    for counting in (True, False):
        for index in range(4 * pairs.used[0]):
            contact, corner = contacts[uint32(index >> 2)], index & 3
            is_idle = contact.weights[corner] == 0
            colour = uint32(min(pairs.places[contact.rows[corner], 2] + extra * is_idle, extra))
            if not counting:
                pairs.corners[starts[colour + 1]] = index
            starts[colour + 1 + counting] += 1
        for colour in range(2, len(starts) if counting else 0):
            starts[colour] += starts[colour - 1]


@scalar
def add_pair_blocks(
    pairs: PairBlocks, colour: int, x: np.ndarray, blocks: np.ndarray, touched: np.ndarray
) -> None:
    for entry in pairs.corners[pairs.starts[colour] : pairs.starts[colour + 1]]:
        contact, corner = pairs.contacts[entry >> 2], entry & 3
        reaction = _reaction(pairs, contact, x)
        force, hessian = reaction_block(vec(contact.normal), reaction, pairs.stiffness * contact.mass)
        group, lane = pairs.places[contact.rows[corner], 0], pairs.places[contact.rows[corner], 1]
        is_pressed = reaction.normal_force > 0  # It multiplies, because a branch on it would be mispredicted.
        weight = contact.weights[corner] * is_pressed
        touched[group, 0, lane] = maximum(touched[group, 0, lane], TOUCHED * is_pressed)
        for field in range(3):
            blocks[group, field, lane] += weight * force[field]
        for field in range(6):
            blocks[group, 3 + field, lane] += abs(weight) * hessian[field]


@scalar
def add_external_pair_blocks(
    pairs: PairBlocks, x: np.ndarray, external: tuple[np.ndarray, ...], components: np.ndarray
) -> None:
    """Contacts within one mesh cancel.

    Two free meshes step at once, so each takes the contact as twice as stiff.
    """
    for contact in pairs.contacts[: pairs.used[0]]:
        first, second = components[contact.rows[0]], components[contact.rows[3]]
        if first == second:
            continue
        reaction = _reaction(pairs, contact, x)
        if reaction.normal_force <= 0:
            continue
        force, hessian = reaction_block(vec(contact.normal), reaction, pairs.stiffness * contact.mass)
        for corner in range(4):
            weight, scale = contact.weights[corner], 2.0 if min(first, second) >= 0 else 1.0
            if components[contact.rows[corner]] >= 0:
                add_external(external, contact.rows[corner], force * weight, hessian, scale * abs(weight))


@scalar
def update_pair_forces(pairs: PairBlocks, x: np.ndarray) -> None:
    """Store each contact's forces after a sweep. For augmented contact, this is the dual update."""
    for index in range(pairs.used[0]):
        contact = pairs.contacts[index]
        contact.normal_force, friction_force, _ = _reaction(pairs, contact, x)
        store(contact.friction_force, friction_force)
