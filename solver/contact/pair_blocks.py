"""Pairs in VBD: penalty contact (Chen et al. 2024, Sections 3.5, 3.6) and augmented (Giles et al. 2025).

Contacts are not coloured. A colour's blocks are all summed before any of its vertices moves, so contacts
within a colour act as Jacobi's method does.
"""

from typing import Any, NamedTuple

from drapelab.solver.contact.closest import Point, along, length, scaled, store, stored
from drapelab.solver.contact.pairs import gap_and_slip, reaction
from drapelab.solver.lanes.scalar import inlined, scalar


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
def add_pair_blocks(
    contacts: Any, tally: Any, x: Any, law: ContactLaw, places: Any, first: int, blocks: Any, touched: Any
) -> None:
    """`places` has each row's group and lane, and `blocks` starts at the group `first`."""
    for index in range(tally[0].contacts):
        contact, wanted = contacts[index], 0
        for corner in range(4):
            ours = 0 <= places[contact.rows[corner], 0] - first < len(blocks)
            wanted |= (ours & (contact.weights[corner] != 0)) << corner
        if not wanted:
            continue
        push, hold, across = _forces(contact, x, law)
        n, extra = stored(contact.normal), law.stiffness * contact.mass - across
        force = along(hold, n, push)
        for corner in range(4 if push > 0 else 0):
            if wanted >> corner & 1:
                group, lane = places[contact.rows[corner], 0] - first, places[contact.rows[corner], 1]
                weight, field = contact.weights[corner], 3
                touched[group, 0, lane] = 1.0
                for row in range(3):
                    blocks[group, row, lane] += weight * force[row]
                    for column in range(row + 1):
                        entry = extra * n[row] * n[column] + (across if row == column else 0.0)
                        blocks[group, field, lane] += abs(weight) * entry
                        field += 1


@scalar
def update_pair_forces(contacts: Any, tally: Any, x: Any, law: ContactLaw) -> None:
    """After a sweep. For augmented contact, this is the update of the multipliers."""
    for index in range(tally[0].contacts):
        push, hold, _ = _forces(contacts[index], x, law)
        contacts[index].push = push
        store(contacts[index].hold, hold)
