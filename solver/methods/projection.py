"""What PBD and XPBD share: coloured Gauss–Seidel sweeps over constraints, followed by contacts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from drapelab.solver.elements.base import Constraint, Corners, Element, Reals
from drapelab.solver.methods.base import ElementForce, Method, Substep
from drapelab.solver.methods.layout import ElementGroups
from drapelab.solver.model.materials import Material
from drapelab.solver.model.model import Batch, DeformableBody, Model
from drapelab.solver.model.state import State
from drapelab.solver.simd.algebra import Real, Vec, combine, select
from drapelab.solver.simd.memory import IndexTable, Rows, Table, allocate
from drapelab.solver.simd.program import Program
from drapelab.solver.simd.team import Team
from drapelab.solver.simd.values import Index
from drapelab.solver.terms.rigid.constraints import TieLaw


@dataclass(frozen=True)
class Law:
    """Which terms a pass over a batch projects."""

    kind: type[Element]
    part: Literal["elastic", "viscous", "both"]
    moduli: Reals
    rate: Real = 0.0  # τ/h

    def terms(self, x: Corners, before: Corners, rest: Reals) -> list[Constraint]:
        if self.part == "elastic":
            return self.kind.constraints(x, rest, self.moduli)
        viscous = self.kind.viscous_terms(x, before, rest, self.moduli, self.rate)
        if self.part == "viscous":
            return viscous
        # Two squares with one gradient add up to one square: Eq. 26 of the XPBD paper, rearranged.
        share = 1 / (1 + self.rate)
        return [
            Constraint((e.value + self.rate * v.value) * share, e.gradients, e.modulus + v.modulus)
            for e, v in zip(self.kind.constraints(x, rest, self.moduli), viscous, strict=True)
        ]


@dataclass(frozen=True)
class Pass:
    """One sweep over a batch, as its kernel sees it."""

    law: Law
    corners: IndexTable
    data: Table
    multipliers: Table  # λ, kg·m per unit of C

    def within(self: Any, groups: slice) -> "Pass":
        return Pass(self.law, self.corners[groups], self.data[groups], self.multipliers[groups])

    def gather(self, group: Index, x: Rows, before: Rows) -> "Group":
        rows = self.corners[group]
        particles = [x[corner] for corner in rows]
        points = [Vec.of(particle) for particle in particles]
        per_size, *rest = self.data[group]
        terms = self.law.terms(points, [Vec.of(before[corner]) for corner in rows], rest)
        return Group(
            partial(self.corners.again, group),
            points,
            [particle[3] for particle in particles],
            terms,
            per_size,
        )

    def totals(self, group: Index, iteration: Real) -> Reals:
        """The multipliers so far. They start each substep at zero."""
        return [select(iteration > 0, total, 0.0) for total in self.multipliers[group]]


@dataclass(frozen=True)
class Group:
    rows: Callable[[], Sequence[Sequence[Index]]]
    points: Corners
    w: Reals
    terms: Sequence[Constraint]
    per_size: Real

    def move(self, x: Rows, steps: Reals) -> None:
        """Δx = w Σ ∇C Δλ"""
        for corner, (point, w) in enumerate(zip(self.points, self.w, strict=True)):
            x[self.rows()[corner]] = (
                *(point + combine(steps, (term.gradients[corner] for term in self.terms)) * w),
                w,
            )


class Sweep(NamedTuple):
    """A call of `kernel(pass, *tables, x, before, *numbers, is_later)`."""

    batch: Batch
    kernel: Callable[..., None]
    over: Pass
    tables: tuple[np.ndarray, ...] = ()
    numbers: tuple[float, ...] = ()


class ProjectionMethod(Method):
    def __init__(self, model: Model, width: int, team: Team | None = None) -> None:
        super().__init__(model, width, team)
        self._groups: WeakKeyDictionary[Batch, ElementGroups] = WeakKeyDictionary()
        self._passes: dict[Batch, list[tuple[Law, np.ndarray]]] = {}

    def groups(self, batch: Batch) -> ElementGroups:
        if batch not in self._groups:
            self._groups[batch] = ElementGroups(
                batch, self.model, self.width, self.team.members if self.team else 1
            )
        return self._groups[batch]

    def plan(self, batch: Batch, law: Law) -> Pass:
        """A pass with fresh multipliers."""
        groups = self.groups(batch)
        sample = [Vec.of(point) for point in self.model.rest[batch.corners[0]]]
        count = len(law.terms(sample, sample, batch.kind.rest(sample)))
        multipliers = allocate((len(groups.corners), count, self.width))
        self._passes.setdefault(batch, []).append((law, multipliers))
        return Pass(law, groups.corners, groups.data, multipliers)  # type: ignore[arg-type]

    def record(self, program: Program, step: Substep) -> None:
        self._passes = {}
        step.linkage.adopt(self.tie_law(step))

    def tie_law(self, step: Substep) -> TieLaw:
        return TieLaw(step.budget.h)

    def _add_sweep(self, program: Program, sweep: Sweep, state: State, is_later: bool) -> None:
        groups, tasks = self.groups(sweep.batch), []
        for span in (*groups.shares, groups.seam):
            tasks.append(program.part())
            if span.start < span.stop:
                tables = sweep.over.within(span), *(table[span] for table in sweep.tables)
                tasks[-1].add(sweep.kernel, *tables, state.x, state.before, *sweep.numbers, float(is_later))
        program.together(tasks[:-1])
        program.extend(tasks[-1])

    def iterate(self, program: Program, step: Substep, sweeps: Sequence[Sweep]) -> None:
        """Each iteration has the sweeps, then the ties and the contacts."""
        first, later, held = program.part(), program.part(), len(self.model.hand.batches)
        step.balloons.aim(program, warm=False)
        for part, contacts in zip((first, later), step.contact.projections(program), strict=True):
            for index, sweep in enumerate(sweeps):
                if index == held:  # after the hand, whose torque is real
                    step.balloons.note(part)
                self._add_sweep(part, sweep, step.state, part is later)
            step.balloons.project(part)
            step.balloons.untwist(part)
            step.tethers.pull(part, step.state, step.budget.h)
            if part is first:
                step.linkage.find(part)
            step.linkage.project(part)
            part.extend(contacts)
        step.iterates.record(program)
        for iteration in range(step.budget.iterations):
            program.extend(later if iteration else first)
            step.iterates.record(program)

    def loads(self, batch: Batch, material: Material, step: Substep) -> list[ElementForce]:
        x, before = batch.points(step.state.x), batch.points(step.state.before)
        rest = batch.rest(self.model.rest)
        loads: list[ElementForce] = []
        for law, multipliers in self._passes[batch]:
            forces = self.groups(batch).columns(multipliers) / -(step.budget.h**2)  # force = −λ/h²
            loads += map(ElementForce, forces, law.terms(x, before, rest))
        return loads

    def colour_classes(self, body: DeformableBody) -> tuple[np.ndarray, np.ndarray]:
        return body.batches[0].corners, self.groups(body.batches[0]).colours
