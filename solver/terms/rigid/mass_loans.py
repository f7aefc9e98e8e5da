"""Lends some of a heavy rigid body's mass to the light vertices that carry it, for a projection method.

A sweep over the elements moves a vertex under the load N by N h²/m, and the contact then moves it back. Under
a heavy body that is many edge lengths, so neither linearisation holds, and the mesh chatters. A loan makes
the vertex heavy enough to stay near its contact. The momentum that the lent mass gains in a substep goes back
to the body, so the total is kept. At rest, that also hands back the lent weight.
"""

from typing import NamedTuple

import numpy as np

from drapelab.solver.model.model import Model
from drapelab.solver.simd.algebra import ZERO, maximum, minimum, store, vec, vec_at
from drapelab.solver.simd.records import Int32, Record, Records, Triple
from drapelab.solver.simd.scalar import inlined, scalar
from drapelab.solver.terms.rigid.constraints import Constraints

_RATE = 0.02  # A loan makes up this share of what it lacks in a substep, so that an impact barely raises it.
_MOST = 0.1  # A body lends at most this share of its mass.
_LEAST = 0.01  # A loan ends when it is under this share of the vertex's own mass.


class Loan(Record):
    row: Int32  # the vertex's row of the state
    lender: Int32  # the row of the rigid body's centre
    mass: float  # kg that is lent
    needed: float  # kg that the vertex needs in all for its contacts in this substep
    inverse_mass: float  # 1/kg of the vertex itself
    free_velocity: Triple  # m/s that the vertex would have if no force but gravity acted in this substep
    force: Triple  # N that the loan put on the lender


class Loans(NamedTuple):
    all: Records[Loan]  # (vertices,)
    used: np.ndarray  # (1,) int64 how many are open
    indices: np.ndarray  # (n,) int32 each row's loan, or −1
    totals: np.ndarray  # (n,) kg, scratch for the sum of each lender's loans
    gravity: np.ndarray  # (n, 3) m/s²


def open_loans(model: Model, earlier: Records[Loan]) -> Loans:
    """Allocate the loans, starting from those that the state has."""
    every, indices = Loan.zeros(model.body_rows.stop), np.full(model.particle_count, -1, np.int32)
    every[: len(earlier)], indices[earlier["row"]] = earlier, np.arange(len(earlier))
    gravity = model.spread([model.gravity_of(body) for body in model.bodies], (3,))
    return Loans(every, np.array([len(earlier)]), indices, np.zeros(len(indices)), gravity)


@scalar
def lend_masses(loans: Loans, x: np.ndarray, v: np.ndarray, decay: float, h: float) -> None:
    """Make the vertices heavier for the substep."""
    for loan in loans.all[: loans.used[0]]:
        loan.inverse_mass = w = x[loan.row, 3]
        if w == 0 or x[loan.lender, 3] == 0:
            loan.mass = 0.0
        x[loan.row, 3] = w / (1 + w * loan.mass)
        store(loan.free_velocity, vec_at(v, loan.row) * decay + vec_at(loans.gravity, loan.row) * h)


@scalar
def repay_masses(loans: Loans, x: np.ndarray, v: np.ndarray, h: float) -> None:
    """Give each vertex its own mass back, and each lender the momentum that its mass gained."""
    for loan in loans.all[: loans.used[0]]:
        impulse = (vec_at(v, loan.row) - vec(loan.free_velocity)) * loan.mass
        store(v[loan.lender], vec_at(v, loan.lender) + impulse * x[loan.lender, 3])
        store(loan.force, impulse * (1 / h))
        x[loan.row, 3], loan.needed = loan.inverse_mass, 0.0


@inlined
def _note_needs(system: Constraints, loans: Loans) -> None:
    """Add up the mass that would keep each vertex within its contacts' `stride`, and open any new loans."""
    x, counts = system.x, system.counts[0]
    for first in range(counts.joints, counts.total, 3):
        contact = system.all[first]
        if contact.trial_force == 0 or contact.stride == 0:
            continue
        lender, needed = (
            contact.particles[contact.used_slots - 2],
            contact.trial_force * system.h**2 / contact.stride,
        )
        for slot in range(contact.used_slots - 2 if x[lender, 3] > 0 else 0):
            row, share = contact.particles[slot], vec_at(contact.jacobian, slot) @ vec(contact.direction)
            if loans.indices[row] < 0:
                if needed * share * x[row, 3] < 1:
                    continue
                loans.indices[row], new = loans.used[0], loans.all[loans.used[0]]
                new.row, new.mass, new.needed, new.inverse_mass = row, 0.0, 0.0, x[row, 3]
                store(new.force, ZERO)
                loans.used[0] += 1
            loan = loans.all[loans.indices[row]]
            if needed * share > loan.needed:
                loan.lender = lender
            loan.needed += needed * share


@scalar
def revise_loans(system: Constraints, loans: Loans) -> None:
    """Move each loan towards what its vertex needed in this substep, and close those that are spent."""
    _note_needs(system, loans)
    every, totals, kept = loans.all[: loans.used[0]], loans.totals, 0
    for loan in every:
        totals[loan.lender] = 0.0
    for loan in every:
        loan.mass += _RATE * (maximum(loan.needed - 1 / loan.inverse_mass, 0.0) - loan.mass)
        totals[loan.lender] += loan.mass * system.x[loan.lender, 3]
    for loan in every:
        loan.mass *= minimum(_MOST / totals[loan.lender], 1.0)
        loans.indices[loan.row] = -1
        if loan.mass * loan.inverse_mass > _LEAST:
            loans.indices[loan.row], every[kept] = kept, loan
            kept += 1
    loans.used[0] = kept
