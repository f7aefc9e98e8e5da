"""Ties under PBD and XPBD (Müller et al. 2020), and the velocity pass that ends any method's substep."""

from typing import Any

import numpy as np

from drapelab.solver.collision.closest import greater, lesser, minus, point, scaled, store
from drapelab.solver.model.rigid import TURN
from drapelab.solver.simd.scalar import inlined, scalar
from drapelab.solver.terms.rigid.constraints import (
    Ties,
    coupling,
    note_slips,
    push,
    remember,
    value,
    within_cone,
)
from drapelab.solver.terms.rigid.dense import LARGEST, eliminate, substitute
from drapelab.solver.terms.rigid.joints import Joints, straighten
from drapelab.solver.terms.rigid.solids import take_turn

_BLOW_SWEEPS = 10  # more, or a box that lands flat is spun by whichever corner comes first


@scalar
def _press(ties: Any, first: int, rows: Any, x: Any, scale: float) -> None:
    """Solve one contact, on positions with `scale` = h² or on velocities with h."""
    normal, a, b = ties[first], ties[first + 1], ties[first + 2]
    force = greater(normal.force - value(normal, rows) * normal.mass / scale, 0.0)
    if force == 0 and normal.force == 0:
        return
    push(normal, rows, x, (force - normal.force) * scale)
    normal.force, stiffness = (
        force,
        lesser(a.mass, b.mass) / scale,
    )  # one for both, so friction opposes the slip
    along, across = a.force - stiffness * value(a, rows), b.force - stiffness * value(b, rows)
    kept = within_cone(along, across, normal.friction * force)
    push(a, rows, x, (along * kept - a.force) * scale)
    push(b, rows, x, (across * kept - b.force) * scale)
    a.force, b.force = along * kept, across * kept


@scalar
def press_blows(ties: Ties, rows: Any, scale: float) -> None:
    for _ in range(_BLOW_SWEEPS):
        blows = 0
        for first in range(ties.tally[0].joints, ties.tally[0].ties, 3):
            if ties.all[first].blow:
                _press(ties.all, first, rows, ties.x, scale)
                blows += ties.all[first].force > 0
        if not blows:
            return


@scalar
def project_touches(ties: Ties) -> None:
    """Solids are swept there and back. One way only, the error is not symmetric, and sets a tower swaying."""
    for first in range(ties.tally[0].joints, ties.tally[0].ties, 3):
        _press(ties.all, first, ties.x, ties.x, ties.law.h**2)
    for first in range(ties.tally[0].ties - 3, ties.tally[0].joints - 1, -3):
        if ties.all[first].solid:
            _press(ties.all, first, ties.x, ties.x, ties.law.h**2)
    press_blows(ties, ties.x, ties.law.h**2)


@inlined
def _solve_bounded(group: Any, free: int, system: Any) -> None:
    """One projected Gauss–Seidel sweep over what elimination has left: the motor, and then the limits."""
    for row in range(free, len(group)):
        tie = group[row]
        wanted = tie.force + system[row, LARGEST] / system[row, row]
        system[row, LARGEST] = change = lesser(greater(wanted, tie.low), tie.high) - tie.force
        for later in range(row + 1, len(group)):
            system[later, LARGEST] -= system[row, later] * change


@scalar
def project_joints(ties: Ties, solids: Any, joints: Joints, system: Any) -> None:
    """A joint's ties are solved together: (h² ∇C W ∇Cᵀ + α) Δf = −C − α f."""
    x, scale = ties.x, ties.law.h**2
    for joint in joints.all:
        straighten(ties, solids, joint, joints.measures)
        group, free = ties.all[joint.first : joint.first + joint.size], 0
        for row, tie in enumerate(group):
            for column in range(row, len(group)):
                system[row, column] = scale * coupling(tie, group[column], x)
            system[row, row] = system[row, row] * (1 + 1e-10) + tie.compliance if tie.mass else np.inf
            system[row, LARGEST] = -value(tie, x) - tie.compliance * tie.force * ties.law.accumulates
            free += tie.high - tie.low == np.inf and tie.low == -tie.high
        eliminate(system, len(group), free)
        _solve_bounded(group, free, system)
        substitute(system, len(group), free)
        for row, tie in enumerate(group):
            tie.force += system[row, LARGEST]
            push(tie, x, x, system[row, LARGEST] * scale)


@inlined
def _correct_velocities(ties: Ties) -> None:
    """Solids part at the speed that restitution gives, not at the one that undid their overlap."""
    every, tally, h = ties.all, ties.tally[0], ties.law.h
    for first in range(tally.joints, tally.ties, 3):
        normal = every[first]
        for tie in every[first : first + 3]:
            tie.trial, tie.force = tie.force, tie.force + tie.absorbed
        touches = normal.force > 0 or value(normal, ties.x) < 0.05 * normal.rebound * h
        settles = normal.solid and not ties.law.memory  # a resting multiplier must not be disturbed
        normal.solid = touches and normal.mass > 0 and (settles or normal.blow or normal.rebound > 0)
        normal.blow &= normal.solid
        if normal.solid:
            for tie in every[first : first + 3]:
                tie.offset, tie.mass = tie.drift / h, 1 / coupling(tie, tie, ties.x)
            normal.offset -= normal.rebound
            _press(every, first, ties.v, ties.x, h)
    for first in range(tally.ties - 3, tally.joints - 1, -3):
        if every[first].solid:
            _press(every, first, ties.v, ties.x, h)
    press_blows(ties, ties.v, h)


@scalar
def end_substep(ties: Ties, rigids: Any) -> None:
    """After the particles' velocities have been updated."""
    x, v, h = ties.x, ties.v, ties.law.h
    for rigid in rigids:
        for row in (rigid.row + 0, rigid.row + TURN):
            store(v[row], scaled(minus(point(x, row), point(ties.before, row)), 1 / h))
    note_slips(ties)
    _correct_velocities(ties)
    remember(ties)
    for rigid in rigids:
        take_turn(rigid, x, v, h)
