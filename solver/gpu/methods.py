"""Each method's substep as dispatches. Its laws, its tuning and its remarks are the CPU's."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np

from drapelab.solver.gpu import layout
from drapelab.solver.gpu.layout import ColouredElements, constants_of
from drapelab.solver.gpu.passes import Passes
from drapelab.solver.gpu.rows import GUESS, Workspace
from drapelab.solver.gpu.sources import THREADS, Constants
from drapelab.solver.methods.base import Method, Substep
from drapelab.solver.methods.layout import plan_visits
from drapelab.solver.methods.pbd import PBD
from drapelab.solver.methods.projection import Law, ProjectionMethod
from drapelab.solver.methods.vbd.method import VBD, chebyshev_weights
from drapelab.solver.methods.xpbd import XPBD
from drapelab.solver.model.model import Batch, Model


def _vec4(moduli: Sequence[float]) -> tuple[float, ...]:
    return (*moduli, 0.0, 0.0, 0.0)[:4]


class OnGpu(Method):
    space: Workspace

    @classmethod
    def create(cls, model: Model, space: Workspace) -> Self:
        method = cls(model, THREADS)
        method.space = space
        return method

    def dispatch(self, passes: Passes, step: Substep) -> None:
        """Append the dispatches of one substep."""
        raise NotImplementedError

    def _predict(self, passes: Passes, step: Substep) -> None:
        passes.add("predict", loss=-math.expm1(-self.model.world.drag * step.budget.h))
        if step.targets is not None:
            buffers, gl = self.space.buffers, self.space.device.gl
            passes.tap(lambda: gl.copy_buffer(buffers["targets"], buffers["offsets"]))

    def _show_iterate(self, passes: Passes, step: Substep) -> None:
        if step.iterates.has_room:
            passes.tap(lambda: step.iterates.take(self.space.positions()))

    def _finish(self, passes: Passes, step: Substep) -> None:
        passes.add("finish", slowest_bounce=self.model.slowest_bounce(step.budget.h))


class _Sweep(NamedTuple):
    constants: Constants
    pieces: list[dict[str, Any]]


class _Projecting(OnGpu, ProjectionMethod):
    def groups(self, batch: Batch) -> Any:
        if batch not in self._groups:
            self._groups[batch] = ColouredElements(batch, self.model, self.space.device)  # type: ignore[assignment]
        return self._groups[batch]

    def _sweep(self, batch: Batch, law: Law, **tables: Any) -> _Sweep:
        """With fresh multipliers."""
        elements, sizes = self.groups(batch), constants_of(batch, self.model, law.kind)
        solved = int(sizes["STRAINS" if law.part == "viscous" else "TERMS"])
        parts = {"DAMPED": int(law.part != "elastic"), "ELASTIC": int(law.part != "viscous")}
        multipliers: Any = [self.space.device.zeros(solved * len(members)) for members in elements.members]
        self._passes.setdefault(batch, []).append((law, multipliers))
        tables |= {"corners": elements.corners, "data": elements.data, "multipliers": multipliers}
        numbers = {"moduli": _vec4(law.moduli), "rate": law.rate}
        pieces = [
            {name: table[index] for name, table in tables.items()} | numbers | {"count": len(members)}
            for index, members in enumerate(elements.members)
        ]
        return _Sweep({**sizes, **parts, "SOLVED": solved, "CORNER": 0}, pieces)

    def _solve(self, passes: Passes, step: Substep, sweeps: Sequence[_Sweep]) -> None:
        """A contact's totals matter only to a later iteration, so at one they share a buffer."""
        budget, obstacles, zeros = step.budget, step.contact.obstacles, self.space.device.zeros
        totals = [zeros(4 * self.space.count) for _ in range(len(obstacles) if budget.iterations > 1 else 1)]
        self._predict(passes, step)
        self._show_iterate(passes, step)
        for iteration in range(budget.iterations):
            later = iteration > 0
            for constants, pieces in sweeps:
                for inputs in pieces:
                    passes.add(self.name, constants, is_later=later, per_h_squared=1 / budget.h**2, **inputs)
            for index, collider in enumerate(obstacles):
                passes.add("collide", collider=collider, totals=totals[index % len(totals)], is_later=later)
            self._show_iterate(passes, step)
        self._finish(passes, step)


class GpuPBD(_Projecting, PBD):
    def dispatch(self, passes: Passes, step: Substep) -> None:
        self._passes, sweeps = {}, []
        for batch, material in self.model.stiff_batches():
            fractions, mobilities = self._stiffness(batch, material, step)
            law = Law(batch.kind, "elastic", batch.moduli(material))
            sweeps.append(self._sweep(batch, law, fractions=fractions, rest_mobilities=mobilities))
        for body, fraction in self._dampings(step):
            moments = self.space.device.zeros(16 * THREADS)
            rows = {"first": body.first, "count": len(body.rest), "moments": moments}
            groups = min(-(-len(body.rest) // THREADS), THREADS)
            passes.add("pbd_moments", groups=groups, **rows)
            passes.add("pbd_damp", groups=groups, fraction=fraction, **rows)
        self._solve(passes, step, sweeps)


class GpuXPBD(_Projecting, XPBD):
    def dispatch(self, passes: Passes, step: Substep) -> None:
        self._passes = {}
        laws = [
            (b, law) for b, material in self.model.stiff_batches() for law in self._laws(b, material, step)
        ]
        self._solve(passes, step, [self._sweep(batch, law) for batch, law in laws])


class GpuVBD(OnGpu, VBD):
    # A work group's vertices, and the threads that share the elements of each. The paper's is (1, 32).
    work_group: ClassVar[tuple[int, int]] = THREADS, 1

    def __init__(self, model: Model, width: int) -> None:
        super().__init__(model, self.work_group[0])
        self._colours: list[layout.Colour] = []
        self._buffers: WeakKeyDictionary[Batch, dict[int, list[list[dict]]]] = WeakKeyDictionary()

    def dispatch(self, passes: Passes, step: Substep) -> None:
        options, device, count = step.options, self.space.device, step.budget.iterations
        self._colours = self._colours or [
            piece
            for colour in self._groups.ranges
            for piece in layout.colour_pieces(device, self._groups.vertices[:, 0], colour)
        ]
        if GUESS not in step.state.history:
            step.state.history[GUESS] = np.outer(self._first_shares(step), np.eye(4)[0])
        guessing = {"is_adaptive": options.adaptive_start, "iterations": float(count)}
        kept = {
            name: device.zeros(4 * self.space.count) for name in ("latest", "earlier") if options.chebyshev
        }
        sweep = self._sweep_of(step)

        self._predict(passes, step)
        passes.add("vbd_guess", looks_back=False, **guessing)
        if kept:
            passes.add("vbd_chebyshev", omega=1.0, **kept)  # notes the initial guess
        self._show_iterate(passes, step)
        for omega in chebyshev_weights(options.spectral_radius, count):
            for name, constants, inputs in sweep:
                passes.add(name, constants, **inputs)
            if kept:
                passes.add("vbd_chebyshev", omega=omega, **kept)
            self._show_iterate(passes, step)
        passes.add("vbd_guess", looks_back=True, **guessing)
        self._finish(passes, step)

    def _sweep_of(self, step: Substep) -> list[tuple[str, Constants, dict]]:
        lanes, helpers = self.work_group
        colours: list[list[tuple[str, Constants, dict]]] = [[] for _ in self._colours]
        for batch, material in self.model.stiff_batches():
            constants = {**constants_of(batch, self.model), "LANES": lanes, "HELPERS": helpers}
            constants["DAMPED"] = int(material.damping > 0)
            numbers = {"moduli": _vec4(batch.moduli(material)), "rate": material.damping / step.budget.h}
            for corner, by_colour in self._buffers_of(batch).items():
                for own, colour, pieces in zip(colours, self._colours, by_colour, strict=True):
                    given = constants | {"CORNER": corner}
                    own += [("vbd_elements", given, colour.inputs | numbers | each) for each in pieces]
        for own, colour in zip(colours, self._colours, strict=True):
            own.append(("vbd_step", {"LANES": lanes}, colour.inputs | {"iterations": step.budget.iterations}))
        return [call for own in colours for call in own]

    def _buffers_of(self, batch: Batch) -> dict[int, list[list[dict]]]:
        """By the corner that the vertex takes, and then by colour."""
        if batch not in self._buffers:
            found = {}
            for corner in sorted({corner for corner, _ in batch.kind.symmetries}):
                visits = plan_visits(batch, corner, self.model, self._groups)
                own = (visits.within(colour.groups) for colour in self._colours)
                found[corner] = [list(layout.visit_buffers(self.space.device, each)) for each in own]
            self._buffers[batch] = found
        return self._buffers[batch]

    def carried_history(self, old: Self, history: dict[str, np.ndarray], sources: np.ndarray) -> dict:
        """A new vertex feels all of gravity."""
        return {GUESS: np.vstack([history[GUESS], np.eye(4)[0]])[sources]} if GUESS in history else {}


GPU_METHODS: dict[str, type[OnGpu]] = {method.name: method for method in (GpuPBD, GpuXPBD, GpuVBD)}
