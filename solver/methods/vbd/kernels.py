"""The stages of a VBD substep. A lane is a vertex, and a block is its force and its 3×3 Hessian."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from drapelab.solver.elements.base import Corners, Element, Reals, gauss_newton
from drapelab.solver.simd.algebra import TINY, ZERO, Real, Sym, Vec, maximum, minimum, select
from drapelab.solver.simd.memory import IndexTable, Rows, Table
from drapelab.solver.simd.values import Index, Sums, loop

# Three departures from the paper keep a stiff body calm when it has few iterations: the brake, the rein and
# the ballast. None of them moves the converged answer. docs/methods.md has the measurements.
UNSOLVED = 3.0  # the brake and the rein set in where a vertex's tr K passes this many times n·m/h²
BRAKE = 0.15  # share of gravity for each g·h of upward speed; more makes a sagging body slow to recover
REIN = 0.5  # share of a correction that the next guess takes off the velocity
GENTLE = 3.0  # corrections up to this many g·h² go unreined
BALLASTED = 30.0  # the ballast sets in where tr K passes this many times n·m/h²
BALLAST = 0.1  # share of the excess, over n; less lets stiff cloth and ν = 0.49 flutter


@dataclass(frozen=True)
class Vertices:
    rows: IndexTable
    inertia: Table  # the inertial target y, and m/h²
    stiffness: Table  # tr K of the elements around a vertex, N/m
    touched: Table  # 1 once a vertex has met a contact or a joint in this substep; 2 for a rigid body
    x: Rows
    before: Rows

    def within(self: Any, groups: slice) -> "Vertices":
        tables = self.rows, self.inertia, self.stiffness, self.touched
        rows, inertia, stiffness, touched = (table[groups] for table in tables)
        return Vertices(rows, inertia, stiffness, touched, self.x, self.before)

    def position(self, group: Index) -> Vec:
        return Vec.of(self.x[self.rows[group][0]])

    def position_before(self, group: Index) -> Vec:
        return Vec.of(self.before[self.rows[group][0]])

    def move(self, group: Index, step: Vec) -> None:
        """Pinned vertices stay where they are."""
        (rows,) = self.rows[group]
        *position, w = self.x[rows]
        self.x[rows] = *(Vec(*position) + step.where(w > 0, ZERO)), w


@dataclass(frozen=True)
class Neighbourhood:
    """The elements of one batch around the vertices of one colour."""

    kind: type[Element]
    role: str  # the corner that the vertex takes; as text, because it is a constant of the kernel
    damped: bool
    visits: Any  # layout.Visits
    moduli: Reals
    rate: Real  # τ/h

    @property
    def corner(self) -> int:
        return int(self.role)

    def groups(self) -> Iterator[list[Index]]:
        return (self.visits.spans[span] for span in self.visits.spans.groups())

    def elements(
        self, span: list[Index], vertices: Vertices
    ) -> Iterator[tuple[Real, Corners, Corners, Reals]]:
        """Each element's size, its corners now and before the substep, and its rest data."""
        group, first, stop = span
        own, own_before = vertices.position(group), vertices.position_before(group)
        for slot in loop(stop, first):
            others = self.visits.others[slot]
            x = [Vec.of(vertices.x[rows]) for rows in others]
            before = [Vec.of(vertices.before[rows]) for rows in others]
            x.insert(self.corner, own)
            before.insert(self.corner, own_before)
            size, *rest = self.visits.data[self.visits.entries[slot][0]]
            yield size, x, before, rest


def _fall_of(falls: Vec | Table, group: Index) -> Vec:
    """g·h². It comes as a table only where vertices differ in it."""
    return falls if isinstance(falls, Vec) else Vec(*falls[group])


def add_kicks(vertices: Vertices, falls: Vec | Table, kicks: Rows, totals: Table) -> None:
    """The guess treats the air's push as it does gravity, or an unfinished solve would magnify it."""
    for group in vertices.rows.groups():
        totals[group] = list(_fall_of(falls, group) + Vec.of(kicks[vertices.rows[group][0]]))


def start(vertices: Vertices, memory: Table, falls: Vec | Table, per_h_squared: Real) -> None:
    """Note y, and back off from it by the share of gravity that something has been holding up (Eq. 17).

    `memory` holds that share, and the distance by which `look_back` reins in the velocity.
    """
    for group in vertices.rows.groups():
        *target, w = vertices.x[vertices.rows[group][0]]
        vertices.inertia[group] = *target, select(w > 0, per_h_squared / w, 0.0)
        vertices.touched[group] = [0.0]
        share, rein = memory[group]
        travel = Vec(*target) - vertices.position_before(group)
        vertices.move(group, _fall_of(falls, group) * (share - 1) - travel.limited(rein))


def _within_unit(value: Real) -> Real:
    return minimum(maximum(value, 0.0), 1.0)


def look_back(
    vertices: Vertices, memory: Table, falls: Vec | Table, iterations: Real, adaptive: bool
) -> None:
    """Prepare the next guess. What the sweeps leave of a guess acts as a force, so it must not feed motion.

    The gravity share is the acceleration along g, over g. It lags, which pumps any vibration; the brake
    takes that energy back by giving a rising vertex more gravity than a falling one. An unfinished solve
    also has a torque, which spins a whirling body up; the rein takes back part of each violent correction.
    """
    for group in vertices.rows.groups():
        fall = _fall_of(falls, group)
        downward, gentle = fall * (1 / (fall @ fall + TINY)), GENTLE * fall.length()
        position, (*target, weight) = vertices.position(group), vertices.inertia[group]
        correction = position - Vec(*target)
        unsolved = _within_unit(vertices.stiffness[group][0] / (UNSOLVED * iterations * weight + TINY) - 1)
        rise = (vertices.position_before(group) - position) @ downward
        share = _within_unit(maximum(1 + correction @ downward, unsolved * _within_unit(BRAKE * rise)))
        rein = unsolved * REIN * maximum(correction.length() - gentle, 0.0)
        rein = select(vertices.touched[group][0] > 0, 0.0, rein)  # a contact's correction is no error
        share = select(vertices.touched[group][0] > 1, 0.0, share)  # or it trembles under a rigid body
        memory[group] = share if adaptive else 1.0, rein


def add_elements(around: Neighbourhood, vertices: Vertices, blocks: Table) -> None:
    """Eq. 8 and 9. Damping acts on strain rates: the paper's own would also slow a falling body."""
    for span in around.groups():
        block = Sums(blocks.trace, blocks[span[0]])
        for size, x, before, rest in around.elements(span, vertices):
            moduli = [size * modulus for modulus in around.moduli]
            gradient, hessian = around.kind.block(x, rest, moduli, around.corner)
            if around.damped:
                terms = around.kind.viscous_terms(x, before, rest, moduli, around.rate)
                viscous_gradient, viscous_hessian = gauss_newton(terms, around.corner)
                gradient, hessian = gradient + viscous_gradient, hessian + viscous_hessian
            block.add([*-gradient, *hessian])
        blocks[span[0]] = block.values


def ballast(stiffness: Real, weight: Real, iterations: Real) -> Real:
    """N/m added to each axis of a block, from its elements' tr K and its m/h²."""
    return BALLAST / iterations * maximum(stiffness - BALLASTED * iterations * weight, 0.0)


def _with_inertia(vertices: Vertices, group: Index, block: Reals, iterations: Real) -> Reals:
    """Ballast, Levenberg's multiple of the identity, shortens stiff steps.

    Without it a vertex overshoots in its soft directions, and the next guess carries that on as velocity.
    """
    (*target, weight), hessian = vertices.inertia[group], Sym(*block[3:])
    force = Vec(*block[:3]) + (Vec(*target) - vertices.position(group)) * weight
    vertices.stiffness[group] = [hessian.trace()]
    return *force, *(hessian + Sym.identity(weight + ballast(hessian.trace(), weight, iterations)))


def add_inertia(vertices: Vertices, blocks: Table, iterations: Real) -> None:
    for group in vertices.rows.groups():
        blocks[group] = _with_inertia(vertices, group, blocks[group], iterations)


def add_loads(vertices: Vertices, loads: Rows, blocks: Table) -> None:
    for group in vertices.rows.groups():
        block = blocks[group]
        blocks[group] = *(Vec(*block[:3]) + Vec.of(loads[vertices.rows[group][0]])), *block[3:]


def newton_step(vertices: Vertices, blocks: Table, iterations: Real | None) -> None:
    """Δx = H⁻¹ f (Eq. 7), leaving the blocks empty for the next sweep. With `iterations`, inertia too.

    H is at least m/h², so a pivot under half of that means rounding or NaN, and the vertex is skipped.
    """
    for group in vertices.rows.groups():
        block = (
            blocks[group] if iterations is None else _with_inertia(vertices, group, blocks[group], iterations)
        )
        blocks[group] = [0.0] * len(block)
        vertices.move(group, Sym(*block[3:]).solve(Vec(*block[:3]), 0.5 * vertices.inertia[group][3]))


def extrapolate(vertices: Vertices, iterates: Table, omega: Real) -> None:
    """Chebyshev: x(j) = ω (x̄ − x(j−2)) + x(j−2) (Eq. 18), for vertices that have not collided."""
    for group in vertices.rows.groups():
        earlier = iterates[group]
        step = (vertices.position(group) - Vec(*earlier[3:])) * (omega - 1)
        vertices.move(group, step.where((omega > 1) & (vertices.touched[group][0] < 1), ZERO))
        iterates[group] = *vertices.position(group), *earlier[:3]
