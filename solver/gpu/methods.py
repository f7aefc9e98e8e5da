"""Each method's substep as dispatches. Its constraints, its tuning and its remarks are the CPU method's."""

import math
from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple
from weakref import WeakKeyDictionary

import moderngl
import numpy as np

from drapelab.solver.collision.distance_fields import colliders_met
from drapelab.solver.gpu import layout
from drapelab.solver.gpu.buffers import StateBuffers
from drapelab.solver.gpu.device import DeviceArray
from drapelab.solver.gpu.frame import GpuFrame
from drapelab.solver.gpu.layout import ColouredElements, constants_of
from drapelab.solver.gpu.passes import Passes
from drapelab.solver.gpu.sources import THREADS, Constants
from drapelab.solver.methods.base import Method, Substep
from drapelab.solver.methods.layout import adjacency_of
from drapelab.solver.methods.multipliers import ConstraintSet, ElementMultipliers
from drapelab.solver.methods.pbd import PBD, damping_fractions
from drapelab.solver.methods.projection import ProjectionMethod, constraint_count
from drapelab.solver.methods.vbd.guess import GuessHistory, earlier_guess
from drapelab.solver.methods.vbd.method import VBD, chebyshev_weights
from drapelab.solver.methods.vbd.options import VBDOptions
from drapelab.solver.methods.vbd.rigid_modes import free_components
from drapelab.solver.methods.xpbd import XPBD
from drapelab.solver.model.bodies import Batch
from drapelab.solver.model.model import Model
from drapelab.solver.model.state import History

Dispatch = tuple[str, Constants, dict]  # a shader's name, its constants, and its inputs


def _vec4(moduli: Sequence[float]) -> tuple[float, ...]:
    return (*moduli, 0.0, 0.0, 0.0)[:4]


class GpuMethod(Method):
    def __init__(self, state: StateBuffers, width: int = THREADS) -> None:
        super().__init__(width)
        self.state, self.device = state, state.device

    def dispatch(self, passes: Passes, step: Substep) -> None:
        """Append the dispatches of one substep."""
        raise NotImplementedError

    def guesses(self, step: Substep) -> np.ndarray:
        """(n, 2) what to upload to the buffer `guesses`."""
        return np.zeros((self.state.count, 2))

    def end_frame(self) -> Iterator[History]:
        """The CPU method's arrays do not exist here; `histories` takes their place."""
        return iter(())

    def histories(self, frame: GpuFrame) -> list[History]:
        """What the method keeps of a frame. It stays on the device, and this runs on the device's thread."""
        raise NotImplementedError

    def _predict(self, passes: Passes, step: Substep) -> None:
        passes.add("predict", loss=-math.expm1(-step.model.world.drag * step.h))
        if step.targets is not None:
            buffers = self.state.by_name
            passes.add_host_call(lambda: self.device.gl.copy_buffer(buffers["targets"], buffers["offsets"]))

    def _keep_iterate(self, passes: Passes, step: Substep) -> None:
        if step.iterates.has_room:
            passes.add_host_call(lambda: step.iterates.take(self.state.positions()))

    def _finish(self, passes: Passes, step: Substep) -> None:
        passes.add("finish", restitution_threshold=step.model.restitution_threshold(step.h))


class _DeviceMultipliers(NamedTuple):
    """A copy of one sweep's multipliers, with its pieces end to end."""

    values: DeviceArray
    members: list[np.ndarray]  # the elements of each piece

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def read(self) -> np.ndarray:
        order, values = np.concatenate(self.members), self.values.read()
        ends = np.cumsum([len(own) for own in self.members]) * (len(values) // len(order))
        pieces = [
            piece.reshape(-1, len(own))
            for piece, own in zip(np.split(values, ends), self.members, strict=False)
        ]
        return np.hstack(pieces).T[order.argsort()].astype(float)


class _GpuProjection(GpuMethod, ProjectionMethod):
    table_names: ClassVar[tuple[str, ...]] = ()  # what the shader calls the tables of a `Sweep`

    def __init__(self, state: StateBuffers) -> None:
        super().__init__(state)
        self._elements: WeakKeyDictionary[Batch, ColouredElements] = WeakKeyDictionary()
        self._buffers: list[tuple[Batch, ConstraintSet, list[moderngl.Buffer]]] = []

    def _sweep_dispatches(self, step: Substep) -> list[Dispatch]:
        """One dispatch for each piece of each colour of each sweep, with new buffers for the multipliers."""
        self._buffers = []
        dispatches: list[Dispatch] = []
        for batch, material in step.batches:
            if batch not in self._elements:
                self._elements[batch] = ColouredElements(batch, self.device)
            elements = self._elements[batch]
            for constraints, _, columns, _ in self.sweeps(batch, material, step):
                count = constraint_count(batch, constraints)
                multipliers = [self.device.zeros(count * len(members)) for members in elements.members]
                self._buffers.append((batch, constraints, multipliers))
                tables = dict(zip(self.table_names, map(elements.table, columns), strict=True))
                tables |= {"corners": elements.corners, "data": elements.data, "multipliers": multipliers}
                parts = {
                    "DAMPED": int(constraints.part != "elastic"),
                    "ELASTIC": int(constraints.part != "viscous"),
                }
                constants = {**constants_of(batch, constraints.kind), **parts, "SOLVED": count, "CORNER": 0}
                numbers = {
                    "moduli": _vec4(constraints.moduli),
                    "rate": constraints.rate,
                    "per_h_squared": 1 / step.h**2,
                }
                for index, members in enumerate(elements.members):
                    inputs = {name: table[index] for name, table in tables.items()}
                    dispatches.append((self.name, constants, inputs | numbers | {"count": len(members)}))
        return dispatches

    def dispatch(self, passes: Passes, step: Substep) -> None:
        sweeps, colliders = self._sweep_dispatches(step), colliders_met(step.model)
        iterations = step.plan.budget.iterations
        # A contact's totals matter only to a later iteration, so at one iteration the colliders share a
        # buffer.
        totals = [
            self.device.zeros(4 * self.state.count) for _ in range(len(colliders) if iterations > 1 else 1)
        ]
        self._predict(passes, step)
        self._keep_iterate(passes, step)
        for iteration in range(iterations):
            for name, constants, inputs in sweeps:
                passes.add(name, constants, is_later=iteration > 0, **inputs)
            for index, collider in enumerate(colliders):
                passes.add(
                    "collide", collider=collider, totals=totals[index % len(totals)], is_later=iteration > 0
                )
            self._keep_iterate(passes, step)
        self._finish(passes, step)

    def histories(self, frame: GpuFrame) -> list[History]:
        kept = ElementMultipliers()
        for batch, constraints, buffers in self._buffers:
            values = _DeviceMultipliers(self.device.joined(buffers, (-1,)), self._elements[batch].members)
            kept.add(batch, constraints, values)
        return [kept]


class GpuPBD(_GpuProjection, PBD):
    table_names = "fractions", "rest_mobilities"

    def dispatch(self, passes: Passes, step: Substep) -> None:
        for body, fraction in damping_fractions(step):
            rows = {"first": body.first, "count": len(body.start), "moments": self.device.zeros(16 * THREADS)}
            groups = min(-(-len(body.start) // THREADS), THREADS)
            passes.add("pbd_moments", None, groups, **rows)
            passes.add("pbd_damp", None, groups, fraction=fraction, **rows)
        super().dispatch(passes, step)


class GpuXPBD(_GpuProjection, XPBD):
    pass


class _DeviceGuesses(NamedTuple):
    """VBD's history, as a view of the frame that has it."""

    frame: GpuFrame
    nbytes: int = 0

    def read(self) -> np.ndarray:
        return self.frame.rows.read()[-1, :, :2].astype(float)


class GpuVBD(GpuMethod, VBD):
    # A work group's vertices, and the threads that share the elements of each. The paper's is (1, 32).
    work_group: ClassVar[tuple[int, int]] = THREADS, 1

    def __init__(self, state: StateBuffers) -> None:
        super().__init__(state, self.work_group[0])
        self._colours: list[layout.ColourPiece] = []
        self._buffers: WeakKeyDictionary[Batch, dict[int, list[list[dict]]]] = WeakKeyDictionary()

    def guesses(self, step: Substep) -> np.ndarray:
        return earlier_guess(step, step.plan.options_as(VBDOptions).adaptive_start)

    def histories(self, frame: GpuFrame) -> list[History]:
        return [GuessHistory(_DeviceGuesses(frame))]

    def remark(self, step: Substep) -> str:
        could_slide = step.model.colliders and (free_components(step) >= 0).any()
        if could_slide and step.plan.options_as(VBDOptions).rigid_modes:
            return "On the GPU, VBD has no rigid modes, so a stiff body slides and brakes too slowly."
        return super().remark(step)

    def dispatch(self, passes: Passes, step: Substep) -> None:
        options, count, groups = (
            step.plan.options_as(VBDOptions),
            step.plan.budget.iterations,
            self.groups(step.model),
        )
        self._colours = self._colours or [
            piece
            for colour in groups.ranges
            for piece in layout.colour_pieces(self.device, groups.vertices[:, 0], colour)
        ]
        guessing = {"is_adaptive": options.adaptive_start, "iterations": float(count)}
        kept = {
            name: self.device.zeros(4 * self.state.count)
            for name in ("latest", "earlier")
            if options.chebyshev
        }
        sweep = self._sweep_dispatches(step)

        self._predict(passes, step)
        passes.add("vbd_guess", None, None, is_end=False, **guessing)
        if kept:
            passes.add("vbd_chebyshev", omega=1.0, **kept)  # It only notes the initial guess.
        self._keep_iterate(passes, step)
        for omega in chebyshev_weights(options.spectral_radius, count):
            for name, constants, inputs in sweep:
                passes.add(name, constants, **inputs)
            if kept:
                passes.add("vbd_chebyshev", omega=omega, **kept)
            self._keep_iterate(passes, step)
        passes.add("vbd_guess", None, None, is_end=True, **guessing)
        self._finish(passes, step)

    def _sweep_dispatches(self, step: Substep) -> list[Dispatch]:
        lanes, helpers = self.work_group
        colours: list[list[Dispatch]] = [[] for _ in self._colours]
        for batch, material in step.batches:
            constants = {
                **constants_of(batch),
                "LANES": lanes,
                "HELPERS": helpers,
                "DAMPED": int(material.damping > 0),
            }
            numbers = {"moduli": _vec4(batch.moduli(material)), "rate": material.damping / step.h}
            for corner, by_colour in self._buffers_of(batch, step.model).items():
                for own, colour, pieces in zip(colours, self._colours, by_colour, strict=True):
                    given = constants | {"CORNER": corner}
                    own += [("vbd_elements", given, colour.inputs | numbers | each) for each in pieces]
        for own, colour in zip(colours, self._colours, strict=True):
            own.append(
                ("vbd_step", {"LANES": lanes}, colour.inputs | {"iterations": step.plan.budget.iterations})
            )
        return [call for own in colours for call in own]

    def _buffers_of(self, batch: Batch, model: Model) -> dict[int, list[list[dict]]]:
        """A batch's adjacency buffers, by the corner that the vertex is at and then by colour."""
        if batch not in self._buffers:
            found = {}
            for corner in sorted({corner for corner, _ in batch.kind.symmetries}):
                adjacency = adjacency_of(batch, corner, self.groups(model))
                own = (adjacency.within(colour.groups) for colour in self._colours)
                found[corner] = [list(layout.adjacency_buffers(self.device, each)) for each in own]
            self._buffers[batch] = found
        return self._buffers[batch]


GPU_METHODS: dict[str, type[GpuMethod]] = {method.name: method for method in (GpuPBD, GpuXPBD, GpuVBD)}
