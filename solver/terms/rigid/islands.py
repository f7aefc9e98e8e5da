"""A coarse correction for a block descent: each island of rigid bodies takes a Newton step as one.

A body's block takes its neighbours to be fixed, so bodies that stick together or are joined hold each other
back, as if they were heavier. But the forces between them cancel over the island, so its inertia and what
acts on it from outside determine its translation. At the converged answer the step is zero.
"""

from typing import Annotated

import numpy as np

from drapelab.solver.collision.posed_shapes import PosedShape
from drapelab.solver.simd.algebra import store, vec, vec_at
from drapelab.solver.simd.dense import RHS, eliminate, substitute
from drapelab.solver.simd.records import Int32, Record, Records, Triple
from drapelab.solver.simd.scalar import inlined, scalar
from drapelab.solver.terms.rigid.blocks import Incidence, evaluate_group
from drapelab.solver.terms.rigid.constraints import ConstraintRow, Constraints


class Island(Record):
    """There is one for each rigid body. Only that of an island's root has the sums."""

    parent: Int32
    size: Int32
    force: Triple  # N, and then the step, m
    hessian: Annotated[np.ndarray, "(3,3)f8"]  # N/m


@inlined
def _root(islands: Records[Island], index: int) -> int:
    while islands[index].parent != index:
        islands[index].parent = islands[islands[index].parent].parent
        index = islands[index].parent
    return index


@inlined
def _rigid_at(system: Constraints, lists: Incidence, count: int, particle: int) -> int:
    """The index of the free rigid body that has its centre at this row, or a negative number."""
    return lists.owners[particle] - (len(lists.heads) - count) if system.x[particle, 3] > 0 else -1


@inlined
def _free_sides(system: Constraints, lists: Incidence, count: int, row: ConstraintRow) -> tuple[int, int]:
    """The slots of the first and the last free rigid body in a constraint, or −1."""
    first, last = -1, -1
    for slot in range(row.used_slots):
        if _rigid_at(system, lists, count, row.particles[slot]) >= 0:
            first, last = slot if first < 0 else first, slot
    return first, last


@scalar
def _find_islands(system: Constraints, lists: Incidence, islands: Records[Island]) -> bool:
    """Join the bodies that share a joint or press on each other. Returns whether any do."""
    count, first, has_joined = len(islands), 0, False
    for index in range(count):
        islands[index].parent, islands[index].size = index, 1
    while first < system.counts[0].total:
        row = system.all[first]
        slot, other = _free_sides(system, lists, count, row)
        if slot != other and (first < system.counts[0].joints or row.trial_force > 0):
            a = _root(islands, _rigid_at(system, lists, count, row.particles[slot]))
            b = _root(islands, _rigid_at(system, lists, count, row.particles[other]))
            if a != b:
                islands[b].parent, has_joined = a, True
                islands[a].size += islands[b].size
        first += row.group_size
    return has_joined


@inlined
def _add_external(island: Island, group: Records[ConstraintRow], slot: int) -> None:
    for row in group:
        for i in range(3):
            island.force[i] += row.trial_force * row.jacobian[slot, i]
            for j in range(3):
                island.hessian[i, j] += row.trial_stiffness * row.jacobian[slot, i] * row.jacobian[slot, j]


@scalar
def shift_islands(
    system: Constraints,
    lists: Incidence,
    rigids: Records[PosedShape],
    islands: Records[Island],
    matrix: np.ndarray,
) -> None:
    x, count = system.x, len(islands)
    if not _find_islands(system, lists, islands):
        return
    for island in islands:
        for i in range(3):
            island.force[i] = island.hessian[i, 0] = island.hessian[i, 1] = island.hessian[i, 2] = 0.0
    for index, rigid in enumerate(rigids):
        island = islands[_root(islands, index)]
        for i in range(3 if island.size > 1 else 0):
            inertia = 1 / (x[rigid.row, 3] * system.h**2)
            island.force[i] += inertia * (rigid.target[0, i] - x[rigid.row, i])
            island.hessian[i, i] += inertia
    first = 0
    while first < system.counts[0].total:
        row = system.all[first]
        slot, other = _free_sides(system, lists, count, row)
        if slot >= 0 and slot == other:
            island = islands[_root(islands, _rigid_at(system, lists, count, row.particles[slot]))]
            if island.size > 1:
                evaluate_group(system.all, first, first >= system.counts[0].joints, x, system.h, True)
                _add_external(island, system.all[first : first + row.group_size], slot)
        first += row.group_size
    for index, island in enumerate(islands):
        if island.parent == index and island.size > 1:
            for i in range(3):
                matrix[i, RHS] = island.force[i]
                for j in range(3):
                    matrix[i, j] = island.hessian[i, j]
            eliminate(matrix, 3, 3)
            substitute(matrix, 3, 3)
            for i in range(3):
                island.force[i] = matrix[i, RHS]
    for index, rigid in enumerate(rigids):
        store(x[rigid.row], vec_at(x, rigid.row) + vec(islands[_root(islands, index)].force))
