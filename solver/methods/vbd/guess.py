"""VBD's adaptive initial guess (Eq. 17), and two kinds of damping that keep it from feeding a stiff body's
motion.

Whatever the sweeps leave of a guess acts as a force. The paper's share of gravity lags the motion, which
pumps any vibration: rise damping takes that energy back, by giving a rising vertex more gravity than a
falling one. An unfinished solve also has a torque, which spins a whirling body up: correction damping takes
back part of each large correction. Neither is in the paper, and neither moves the converged answer.
"""

from dataclasses import dataclass

import numpy as np

from drapelab.solver.methods.base import Substep
from drapelab.solver.model.state import History, Readable, RowMap
from drapelab.solver.simd.algebra import TINY, Vec, clamp, maximum, select
from drapelab.solver.simd.memory import Rows, SavedTable, Table
from drapelab.solver.simd.values import Index, Real
from drapelab.solver.terms.vertex_blocks import TOUCHED, Vertices

DAMPING_ONSET = 3.0  # Both set in where a vertex's tr K passes this many times n·m/h², at n iterations.
# The share of gravity for each g·h of upward speed. More slows a sagging body's recovery.
RISE_DAMPING = 0.15
CORRECTION_DAMPING = 0.5  # The share of a large correction that the next guess takes off the travel.
SMALL_CORRECTION = 3.0  # Corrections of up to this many g·h² are not damped.


@dataclass(frozen=True)
class GuessHistory(History):
    """For each row (n, 2): the share of gravity in its next guess, and how much to shorten its travel."""

    values: Readable

    outdated_by = ("method",)

    def transferred(self, rows: RowMap) -> "GuessHistory":
        """A new vertex starts with all of gravity."""
        return GuessHistory(SavedTable.of(rows.gather(self.values.read(), np.array([1.0, 0.0]))))


def earlier_guess(step: Substep, is_adaptive: bool) -> np.ndarray:
    """(n, 2) as in `GuessHistory`.

    With none, a pinned body starts with no gravity: a stiff one adapts slowly.
    """
    if kept := step.state.recall(GuessHistory):
        return kept.values.read()
    values = np.tile([1.0, 0.0], (step.model.particle_count, 1))
    for body in step.model.bodies:
        if is_adaptive and step.state.pinned[body.rows].any():
            values[body.rows] = 0
    return values


def _fall_of(falls: Vec | Table, group: Index) -> Vec:
    """The distance g·h² that a vertex falls. It comes as a table only where vertices differ in it."""
    return falls if isinstance(falls, Vec) else Vec(*falls[group])


def add_displacements(vertices: Vertices, falls: Vec | Table, displacements: Rows, totals: Table) -> None:
    """The guess treats a term's displacement as it does gravity, or an unfinished solve would magnify it."""
    for group in vertices.rows.groups():
        totals[group] = _fall_of(falls, group) + Vec.of(displacements[vertices.rows[group][0]])


def guess(vertices: Vertices, history: Table, falls: Vec | Table, per_h_squared: Real) -> None:
    """Keep the inertial target y, and back off from it by the share of gravity that has been supported."""
    for group in vertices.rows.groups():
        *target, w = vertices.x[vertices.rows[group][0]]
        vertices.inertia[group] = *target, select(w > 0, per_h_squared / w, 0.0)
        vertices.touched[group] = [0.0]
        share, shortening = history[group]
        travel = Vec(*target) - vertices.position_before(group)
        vertices.move(group, _fall_of(falls, group) * (share - 1) - travel.limited(shortening))


def prepare_next_guess(
    vertices: Vertices, history: Table, falls: Vec | Table, iterations: Real, is_adaptive: bool
) -> None:
    """The next share of gravity is this substep's acceleration along g, over g."""
    for group in vertices.rows.groups():
        fall, (touched,) = _fall_of(falls, group), vertices.touched[group]
        downward, small = fall * (1 / (fall @ fall + TINY)), SMALL_CORRECTION * fall.length()
        position, (*target, inertia) = vertices.position(group), vertices.inertia[group]
        correction = position - Vec(*target)
        unsolved = clamp(
            vertices.stiffness[group][0] / (DAMPING_ONSET * iterations * inertia + TINY) - 1, 0.0, 1.0
        )
        rise = (vertices.position_before(group) - position) @ downward
        share = clamp(
            maximum(1 + correction @ downward, unsolved * clamp(RISE_DAMPING * rise, 0.0, 1.0)), 0.0, 1.0
        )
        shortening = unsolved * CORRECTION_DAMPING * maximum(correction.length() - small, 0.0)
        shortening = select(touched > 0, 0.0, shortening)  # A contact's correction is no error.
        share = select(touched > TOUCHED, 0.0, share)  # Otherwise a vertex trembles under a rigid body.
        history[group] = share if is_adaptive else 1.0, shortening
