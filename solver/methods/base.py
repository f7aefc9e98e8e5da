"""What a method provides, and the first and last stage of a substep, which all methods share."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from drapelab.solver.elements.base import Constraint
from drapelab.solver.methods.iterates import Iterates
from drapelab.solver.model.materials import Material
from drapelab.solver.model.model import Batch, DeformableBody, Model
from drapelab.solver.model.parameters import Parameters
from drapelab.solver.model.state import State
from drapelab.solver.simd.algebra import Real, Vec
from drapelab.solver.simd.memory import Rows
from drapelab.solver.simd.program import Program
from drapelab.solver.simd.team import Team
from drapelab.solver.terms.air import Breeze
from drapelab.solver.terms.contact.field_kernels import copy_rows
from drapelab.solver.terms.contact.term import Contact
from drapelab.solver.terms.pressure import Balloons
from drapelab.solver.terms.rigid.term import Linkage
from drapelab.solver.terms.tethers import Tethers

_STINT = 1_500_000  # vertices times sweeps between two reports of progress: a few tenths of a second


class Budget(NamedTuple):
    fps: float
    substeps: int
    iterations: int

    @property
    def h(self) -> float:
        """The substep, s."""
        return 1 / (self.fps * self.substeps)


@dataclass(frozen=True)
class Substep:
    """What a method records its kernel calls against."""

    state: State
    contact: Contact
    linkage: Linkage
    balloons: Balloons
    tethers: Tethers
    breeze: Breeze
    budget: Budget
    written_budget: Budget  # the scene's own, whatever flags and sliders have done since
    options: Any
    targets: np.ndarray | None  # (n, 4) y of the latest substep, if it is to be kept
    iterates: Iterates


class ElementForce(NamedTuple):
    """One constraint of every element of a batch, and the force k·C that it carries."""

    force: np.ndarray
    term: Constraint


class Method:
    name: ClassVar[str]
    colour: ClassVar[str]
    summary: ClassVar[str]
    Options: ClassVar[type[Parameters]] = Parameters
    converges: ClassVar[bool] = False  # whether it iterates until done, and so has no count of iterations

    def __init__(self, model: Model, width: int, team: Team | None = None) -> None:
        self.model, self.width, self.team = model, width, team

    def record(self, program: Program, step: Substep) -> None:
        """Append the calls of one substep. Python runs this once for each change of settings."""
        raise NotImplementedError

    def run(self, program: Program, step: Substep, progress: Callable[[float], None]) -> float:
        """One frame. Returns contact's share of the time. A slow one reports its progress."""
        _, substeps, iterations = step.budget
        stint, share = max(_STINT // (self.model.particle_count * iterations), 1), 0.0
        for done in range(0, substeps, stint):
            if done:
                progress(done / substeps)
            share += program.run(count := min(stint, substeps - done), self.team) * count / substeps
        return share

    def loads(self, batch: Batch, material: Material, step: Substep) -> list[ElementForce]:
        """The forces in a batch over the latest substep: by default, from its strains."""
        x, before = batch.points(step.state.x), batch.points(step.state.before)
        rest, moduli = batch.rest(self.model.rest), batch.moduli(material)
        terms = batch.kind.constraints(x, rest, moduli)
        if material.damping:
            terms += batch.kind.viscous_terms(x, before, rest, moduli, material.damping / step.budget.h)
        return [ElementForce(batch.size * term.modulus * term.value, term) for term in terms]

    def colour_classes(self, body: DeformableBody) -> tuple[np.ndarray, np.ndarray]:
        """The rows (n, corners) of each thing that this method colours, and their colours (n,)."""
        return np.arange(body.rows.start, body.rows.stop)[:, None], np.zeros(len(body.rest), int)

    def remark(self, step: Substep) -> str:
        """Anything about the current settings that the user should know."""
        return ""

    def carried_history(self, old: Self, history: dict[str, np.ndarray], sources: np.ndarray) -> dict:
        """This method's part of another model's history. `sources` has the old row of each row, or −1."""
        return {}

    def predict(self, program: Program, step: Substep) -> None:
        h, model, state = step.budget.h, self.model, step.state
        spans = [(model.lane_rows, model.world.gravity)]
        if any(body.gravity for body in model.bodies):
            spans = [(body.padded_rows, model.gravity_of(body)) for body in model.bodies]
            spans.append((slice(model.body_rows.stop, model.lane_rows.stop), model.world.gravity))
        for rows, gravity in spans:
            program.add_over(
                rows,
                partial(_on_rows, _predict, state, (Vec(*gravity), math.exp(-model.world.drag * h), h)),
                self.width,
            )
        if step.targets is not None:
            program.add(copy_rows, state.x[model.lane_rows], step.targets[model.lane_rows])
        step.linkage.predict(program)

    def finish(self, program: Program, step: Substep) -> None:
        """Undo any crossing, and take the velocities from the distance moved."""
        step.contact.prevent_crossings(program)
        program.add_over(
            self.model.lane_rows,
            partial(_on_rows, _update_velocities, step.state, (1 / step.budget.h,)),
            self.width,
        )
        step.linkage.finish(program)
        step.contact.bounce(program)


def _on_rows(kernel: Callable[..., None], state: State, numbers: tuple, rows: slice) -> tuple:
    return kernel, state.x[rows], state.v[rows], state.before[rows], *numbers


def _predict(x: Rows, v: Rows, before: Rows, gravity: Vec, decay: Real, h: Real) -> None:
    """y = x + h v + h² g"""
    for group in x.groups():
        rows = x.consecutive(group)
        before[rows] = *position, w = x[rows]
        velocity = Vec.of(v[rows])
        velocity = (velocity * decay + gravity * h).where(w > 0, velocity)
        x[rows] = *(Vec(*position) + velocity * h), w


def _update_velocities(x: Rows, v: Rows, before: Rows, per_second: Real) -> None:
    for group in x.groups():
        rows = x.consecutive(group)
        v[rows] = *((Vec.of(x[rows]) - Vec.of(before[rows])) * per_second), 0.0
