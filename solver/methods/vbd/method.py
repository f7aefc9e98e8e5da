"""Vertex block descent (Chen, Liu, Yang and Yuksel 2024), Algorithm 1."""

from collections.abc import Iterator
from typing import Any, Literal, Self
from weakref import WeakKeyDictionary

import numpy as np
from pydantic import Field

from drapelab.solver.methods.base import Method, Substep
from drapelab.solver.methods.layout import VertexGroups, Visits, plan_visits
from drapelab.solver.methods.vbd import kernels, line_search
from drapelab.solver.methods.vbd.anderson import Anderson
from drapelab.solver.methods.vbd.contact import VertexContact
from drapelab.solver.model.model import Batch, DeformableBody, Model
from drapelab.solver.model.parameters import Parameters, quantity, switch
from drapelab.solver.simd.algebra import Vec
from drapelab.solver.simd.memory import allocate, interleave
from drapelab.solver.simd.program import Program
from drapelab.solver.simd.team import Team

_GUESS = "vbd.guess"
_CHUNK = 256  # groups of vertices, whose blocks fit in the cache


class VBDOptions(Parameters):
    adaptive_start: bool = switch(
        True,
        "Start each substep with only the share of gravity that a vertex has been feeling. "
        "It holds resting shapes.",
    )
    chebyshev: bool = switch(False, "Extrapolate between iterations. It needs two or more, and can diverge.")
    spectral_radius: float = quantity(
        0.8, "", "Chebyshev's ρ. Higher converges faster, until it overshoots.", (0, 0.999), (0, 0.99)
    )
    anderson: bool = switch(
        False, "Mix the last few iterations, where that lowers the energy. It pays with many."
    )
    anderson_period: int = quantity(1, "sweeps", "Between two of Anderson's mixes.", (1, 10_000), (1, 20))
    line_search: bool = switch(
        False, "Shorten any step that raises a vertex's energy. It about triples the cost."
    )
    contact: Literal["hard", "augmented", "penalty"] = Field(
        "hard",
        description="Hard contact is exact on a collider's field, and augmented between surfaces. "
        "Both stick. The paper's penalty contact sinks in and creeps.",
    )
    contact_stiffness: float = quantity(
        1e6,
        "N/m/kg",
        "Penalty contact's spring, per mass of a vertex. Softer sinks in; stiffer chatters.",
        (1, 1e15),
        (1e4, 1e9),
        log=True,
    )
    creep_speed: float = quantity(
        0.01,
        "m/s",
        "Penalty contact's friction is smoothed under this speed, ε_v.",
        (1e-9, 100),
        (1e-4, 0.1),
        log=True,
    )


def chebyshev_weights(rho: float, count: int) -> Iterator[float]:
    """ω for each iteration (Eq. 19)."""
    omega = 1.0
    for iteration in range(count):
        yield omega
        omega = 4 / (4 - rho**2 * omega) if iteration else 2 / (2 - rho**2)


class VBD(Method):
    name = "vbd"
    colour = "#6fd68a"
    summary = "Vertex block descent takes a Newton step a vertex. Short of iterations, it is sluggish."
    Options = VBDOptions

    def __init__(self, model: Model, width: int, team: Team | None = None) -> None:
        super().__init__(model, width, team)
        self._groups = VertexGroups(model, width)
        self._visits: WeakKeyDictionary[Batch, dict[int, Visits]] = WeakKeyDictionary()

    def record(self, program: Program, step: Substep) -> None:
        options, state, h = step.options, step.state, step.budget.h
        tables = self._table(4), self._table(1), self._table(1)
        arrays: list[Any] = [self._groups.vertices, *tables, state.x, state.before]
        lanes = kernels.Vertices(*arrays)
        falls = self._falls(h)
        if _GUESS not in state.history:
            state.history[_GUESS] = self._table(2)
            state.history[_GUESS][:, 0] = self._first_shares(step)[self._groups.vertices[:, 0]]
        memory = state.history[_GUESS]
        contact = VertexContact(self.model, step, self._groups, lanes)

        self.predict(program, step)
        if self.model.world.air:
            falls, of_gravity = self._table(3), falls
            program.add(kernels.add_kicks, lanes, of_gravity, step.breeze.kicks, falls)

        def on_groups(kernel: Any, *numbers: object) -> None:
            program.add_over(
                slice(0, len(memory)),
                lambda own: (
                    kernel,
                    lanes.within(own),
                    memory[own],
                    falls if isinstance(falls, Vec) else falls[own],
                    *numbers,
                ),
            )

        on_groups(kernels.start, 1 / h**2)
        step.balloons.aim(program, warm=True)
        step.linkage.start_blocks(program, self._groups, options.adaptive_start)
        contact.find(program)
        self._iterate(program, step, lanes, self._sweep(program.part(), step, lanes, contact))
        on_groups(kernels.look_back, float(step.budget.iterations), options.adaptive_start)
        step.linkage.look_back(program)
        self.finish(program, step)

    def _iterate(self, program: Program, step: Substep, lanes: kernels.Vertices, sweep: Program) -> None:
        options, count, iterates = step.options, step.budget.iterations, self._table(6)
        anderson = Anderson(self.model, step, self._groups, lanes, program) if options.anderson else None
        chebyshev = options.chebyshev and not anderson
        if chebyshev:
            program.add(kernels.extrapolate, lanes, iterates, 1.0)  # notes the initial guess
        step.iterates.record(program)
        for iteration, omega in enumerate(chebyshev_weights(options.spectral_radius, count)):
            if iteration:
                step.linkage.straighten(program)
            if anderson:
                anderson.before_sweep(program)
            program.extend(sweep)
            if anderson and iteration < count - 1:
                anderson.after_sweep(program, iteration)
            if chebyshev:
                program.add(kernels.extrapolate, lanes, iterates, omega)
            step.iterates.record(program)

    def _sweep(
        self, sweep: Program, step: Substep, lanes: kernels.Vertices, contact: VertexContact
    ) -> Program:
        step.balloons.load(sweep)
        for colour in self._groups.ranges:
            self._record_colour(sweep, step, lanes, colour, contact)
        step.tethers.pull(sweep, step.state, step.budget.h)
        step.balloons.project(sweep)
        step.linkage.end_sweep(sweep)
        contact.end_sweep(sweep)
        return sweep

    def _falls(self, h: float) -> Vec | np.ndarray:
        model = self.model
        if not any(body.gravity for body in model.bodies):
            return Vec(*model.world.gravity) * h**2
        falls = model.spread([np.multiply(model.gravity_of(body), h**2) for body in model.bodies], (3,))
        return interleave(falls, self._groups.vertices[:, 0])

    def carried_history(self, old: Self, history: dict[str, np.ndarray], sources: np.ndarray) -> dict:
        rows = sources[self._groups.vertices[:, 0]]
        places = np.where(rows >= 0, old._groups.place[rows], -1)
        carried = {}
        for key, table in history.items():
            if key.startswith("vbd."):
                lanes = table.transpose(0, 2, 1).reshape(-1, table.shape[1])
                fresh = np.eye(1, table.shape[1]) * (key == _GUESS)  # a new vertex feels all of gravity
                carried[key] = interleave(np.vstack([lanes, fresh]), places)
        return carried

    def _first_shares(self, step: Substep) -> np.ndarray:
        """A free body starts with all of gravity and a pinned one with none: a stiff one adapts slowly."""
        share = np.ones(self.model.particle_count)
        for body in self.model.bodies:
            if step.options.adaptive_start and step.state.pinned[body.rows].any():
                share[body.rows] = 0
        return share

    def _record_colour(
        self,
        program: Program,
        step: Substep,
        everything: kernels.Vertices,
        colour: slice,
        contact: VertexContact,
    ) -> None:
        """All blocks of a colour are summed before any vertex moves, as with the paper's auxiliary buffer."""
        options, lanes = step.options, everything.within(colour)
        blocks = allocate((colour.stop - colour.start, 9, self.width))
        between, iterations = program.part(), float(step.budget.iterations)
        if step.balloons.loads is not None:
            between.add(kernels.add_loads, lanes, step.balloons.loads, blocks)
        step.linkage.add_blocks(between, self._groups.ranges.index(colour), blocks, lanes.touched)
        contact.add_blocks(between, colour, blocks)
        at_once = not (between or options.line_search)  # each share then moves while it is in the cache
        sums, moves = [], []
        for share in program.shares(colour, most=_CHUNK):
            own = everything.within(share), blocks[share.start - colour.start : share.stop - colour.start]
            sums.append(program.part())
            for neighbourhood in self._neighbourhoods(share, step.budget.h):
                sums[-1].add(kernels.add_elements, neighbourhood, *own)
            sums[-1].add(kernels.newton_step if at_once else kernels.add_inertia, *own, iterations)
            if not at_once:
                moves.append(program.part())
                moves[-1].add(kernels.newton_step, *own, None)
        program.together(sums)
        program.extend(between)
        (move := program.part()).together(moves)
        if options.line_search:
            line_search.record(program, move, self._neighbourhoods(colour, step.budget.h), lanes, len(blocks))
        else:
            program.extend(move)

    def _neighbourhoods(self, groups: slice, h: float) -> list[kernels.Neighbourhood]:
        return [
            kernels.Neighbourhood(
                batch.kind,
                str(corner),
                material.damping > 0,
                local,
                batch.moduli(material),
                material.damping / h,
            )
            for batch, material in self.model.stiff_batches()
            for corner, visits in self._visits_of(batch).items()
            if len((local := visits.within(groups)).spans)
        ]

    def _table(self, fields: int) -> np.ndarray:
        return allocate((len(self._groups.vertices), fields, self.width))

    def _visits_of(self, batch: Batch) -> dict[int, Visits]:
        if batch not in self._visits:
            corners = sorted({corner for corner, _ in batch.kind.symmetries})
            self._visits[batch] = {c: plan_visits(batch, c, self.model, self._groups) for c in corners}
        return self._visits[batch]

    def colour_classes(self, body: DeformableBody) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(body.rows.start, body.rows.stop)[:, None], self._groups.colours[body.rows]

    def remark(self, step: Substep) -> str:
        if step.options.anderson and step.budget.iterations < step.options.anderson_period + 2:
            return f"Anderson acceleration does nothing under {step.options.anderson_period + 2} iterations."
        if step.options.anderson and step.options.chebyshev:
            return "Anderson acceleration takes the place of Chebyshev's."
        if step.options.chebyshev and step.budget.iterations == 1:
            return "Chebyshev acceleration does nothing at one iteration."
        if step.options.contact == "penalty" and self.model.rigids:
            return "Rigid bodies always have augmented contact."
        if step.options.contact == "penalty" and step.contact.bounces:
            return "Penalty contact rebounds by its own spring, so restitution is not met."
        return ""
