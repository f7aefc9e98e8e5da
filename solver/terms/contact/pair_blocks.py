"""Contacts between surfaces within vertex blocks: penalty (Chen et al. 2024) or augmented (Giles et al.
2025).

Contacts are not coloured. The blocks of a colour are all summed before any of its vertices moves, so the
contacts within a colour act as in Jacobi's method.
"""

from typing import NamedTuple

import numpy as np

from drapelab.solver.simd.algebra import maximum, minimum, select, vec
from drapelab.solver.simd.control import span, when
from drapelab.solver.simd.kernel import procedural
from drapelab.solver.simd.records import Records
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


def _reaction(pairs: PairBlocks, contact: PairContact, x: np.ndarray) -> Reaction:
    at, stiffness = contact_point(contact, x), pairs.stiffness * contact.mass
    if pairs.is_augmented:
        return augmented_reaction(at, contact.normal_force, vec(contact.friction_force), stiffness)
    return penalty_reaction(at, normal_force(0.0, at.gap, stiffness), pairs.creep)


@procedural
def sort_corners(pairs: PairBlocks) -> None:
    """A counting sort by colour. An extra colour at the end takes the corners that need no block."""
    contacts, starts, extra = pairs.contacts, pairs.starts, pairs.starts.shape[0] - 3
    for colour in span(0, extra + 3):
        starts[colour] = 0
    for counting in (True, False):
        for index in span(0, pairs.used[0]):
            for corner, (row, weight) in enumerate(
                zip(contacts[index].rows, contacts[index].weights, strict=True)
            ):
                colour = select(weight == 0, extra, minimum(pairs.places[row, 2], extra))
                if not counting:
                    pairs.corners[starts[colour + 1]] = 4 * index + corner
                starts[colour + 1 + counting] += 1
        for colour in span(2, extra + 3 if counting else 0):
            starts[colour] += starts[colour - 1]


@procedural
def add_pair_blocks(
    pairs: PairBlocks, colour: int, x: np.ndarray, blocks: np.ndarray, touched: np.ndarray
) -> None:
    for slot in span(pairs.starts[colour], pairs.starts[colour + 1]):
        contact, corner = pairs.contacts[pairs.corners[slot] >> 2], pairs.corners[slot] & 3
        reaction = _reaction(pairs, contact, x)
        force, hessian = reaction_block(vec(contact.normal), reaction, pairs.stiffness * contact.mass)
        group, lane, _ = pairs.places[contact.rows[corner]]
        is_pressed = reaction.normal_force > 0  # A branch on it would be mispredicted.
        weight = select(is_pressed, contact.weights[corner], 0.0)
        touched[group, 0, lane] = maximum(touched[group, 0, lane], select(is_pressed, TOUCHED, 0.0))
        for field, value in enumerate((*(force * weight), *(entry * abs(weight) for entry in hessian))):
            blocks[group, field, lane] += value


@procedural
def add_external_pair_blocks(
    pairs: PairBlocks, x: np.ndarray, external: tuple[np.ndarray, ...], components: np.ndarray
) -> None:
    """Contacts within one mesh cancel. Two free meshes step at once, so each takes a contact as twice as stiff."""
    for index in span(0, pairs.used[0]):
        contact = pairs.contacts[index]
        first, second = components[contact.rows[0]], components[contact.rows[3]]
        with when(first != second):
            reaction, scale = _reaction(pairs, contact, x), select(minimum(first, second) >= 0, 2.0, 1.0)
            force, hessian = reaction_block(vec(contact.normal), reaction, pairs.stiffness * contact.mass)
            for corner in span(0, select(reaction.normal_force > 0, 4, 0)):
                row, weight = contact.rows[corner], contact.weights[corner]
                with when(components[row] >= 0):
                    add_external(external, row, force * weight, hessian, scale * abs(weight))


@procedural
def update_pair_forces(pairs: PairBlocks, x: np.ndarray) -> None:
    """Store each contact's forces after a sweep. For augmented contact, this is the dual update."""
    for index in span(0, pairs.used[0]):
        contact = pairs.contacts[index]
        contact.normal_force, contact.friction_force[:], _ = _reaction(pairs, contact, x)
