"""Pairs in VBD: penalty contact (Chen et al. 2024, Sections 3.5, 3.6) and augmented (Giles et al. 2025).

Contacts are not coloured. A colour's blocks are all summed before any of its vertices moves, so contacts
within a colour act as Jacobi's method does.
"""

from typing import Any, NamedTuple

from numba import uint32

from drapelab.solver.collision.closest import Point, along, greater, length, scaled, store, stored
from drapelab.solver.simd.scalar import inlined, scalar
from drapelab.solver.terms.contact.pairs import gap_and_slip, reaction


class ContactLaw(NamedTuple):
    augmented: bool
    stiffness: float  # N/m for each kg of a contact's mass
    creep: float  # m: ε_v·h, for penalty contact


@inlined
def _forces(contact: Any, x: Any, law: ContactLaw) -> tuple[float, Point, float]:
    """The push, the hold, and the hold's stiffness."""
    stiffness = law.stiffness * contact.mass
    if law.augmented:
        push, hold, kept = reaction(contact, x, stiffness)
        return push, hold, stiffness * kept
    gap, slip = gap_and_slip(contact, x)
    push, slid = max(-stiffness * gap, 0.0), length(slip)
    drag = contact.friction * push * ((2 - slid / law.creep) / law.creep if slid < law.creep else 1 / slid)
    return push, scaled(slip, -drag), drag


@scalar
def sort_corners(contacts: Any, tally: Any, places: Any, starts: Any, corners: Any) -> None:
    """List 4·contact + corner by the colour of the vertex, which is the last column of `places`.

    `starts` gains each colour's first entry. The last colour takes the corners that need no block.
    """
    count, spare = tally[0].contacts, len(starts) - 3
    for colour in range(len(starts)):
        starts[colour] = 0
    for counting in (True, False):
        for index in range(4 * count):
            contact, corner = contacts[uint32(index >> 2)], index & 3
            colour = uint32(
                min(places[contact.rows[corner], 2] + spare * (contact.weights[corner] == 0), spare)
            )
            if not counting:
                corners[starts[colour + 1]] = index
            starts[colour + 1 + counting] += 1
        for colour in range(2, len(starts) if counting else 0):
            starts[colour] += starts[colour - 1]


@scalar
def add_pair_blocks(
    contacts: Any, span: Any, corners: Any, x: Any, law: ContactLaw, places: Any, blocks: Any, touched: Any
) -> None:
    """For one colour. `places` starts with each row's group, counted within its colour, and its lane."""
    for entry in corners[span[0] : span[1]]:
        contact, corner = contacts[entry >> 2], entry & 3
        push, hold, across = _forces(contact, x, law)
        n, extra = stored(contact.normal), law.stiffness * contact.mass - across
        group, lane = places[contact.rows[corner], 0], places[contact.rows[corner], 1]
        force, weight, field = along(hold, n, push), contact.weights[corner] * (push > 0), 3
        touched[group, 0, lane] = greater(touched[group, 0, lane], 1.0 * (push > 0))
        for row in range(3):
            blocks[group, row, lane] += weight * force[row]
            for column in range(row + 1):
                stiffness = extra * n[row] * n[column] + (across if row == column else 0.0)
                blocks[group, field, lane] += abs(weight) * stiffness
                field += 1


@scalar
def update_pair_forces(contacts: Any, tally: Any, x: Any, law: ContactLaw) -> None:
    """After a sweep. For augmented contact, this is the update of the multipliers."""
    for index in range(tally[0].contacts):
        push, hold, _ = _forces(contacts[index], x, law)
        contacts[index].push = push
        store(contacts[index].hold, hold)
