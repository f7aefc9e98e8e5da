"""Steps a model on the GPU. Its rows stay there until someone asks for `state`."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from drapelab.solver.collision.parts import has_pairs
from drapelab.solver.diagnostics.strain import Strain
from drapelab.solver.engine import Engine
from drapelab.solver.gpu.air import GpuAerodynamics
from drapelab.solver.gpu.buffers import StateBuffers
from drapelab.solver.gpu.device import current_device
from drapelab.solver.gpu.frame import GpuFrame, GpuSnapshot
from drapelab.solver.gpu.methods import GPU_METHODS, GpuMethod
from drapelab.solver.gpu.passes import Passes
from drapelab.solver.gpu.summary import FrameSummary
from drapelab.solver.gpu.tables import ColliderTable, body_table
from drapelab.solver.methods.base import Substep
from drapelab.solver.model.model import Model
from drapelab.solver.model.plan import Plan
from drapelab.solver.model.state import History, State
from drapelab.solver.simd.program import Program
from drapelab.solver.terms.contact.term import Contact
from drapelab.solver.terms.grab import GrabSpring
from drapelab.solver.terms.kinematics import KinematicDriver

_SLOW_FRAME = 0.3  # s after which a frame reports its progress


class _FieldContact(Contact):
    """The shaders collide only vertices with distance fields. This term just reads those contacts."""

    sees_every_frame = False

    def _needs_pairs(self) -> bool:
        return False


class _Resources:
    """What a model keeps on one device."""

    def __init__(self, model: Model) -> None:
        self.device = current_device()
        self.buffers = self.device.call(StateBuffers, self.device, model)
        self.summary = self.device.call(FrameSummary, model, self.buffers)
        self.air = GpuAerodynamics(self.buffers)
        self.methods: dict[str, GpuMethod] = {}


class _Dispatches(NamedTuple):
    resources: _Resources
    method: GpuMethod
    opening: Passes  # runs at the start of a frame
    substep: Passes
    closing: Passes  # runs at its end
    colliders: ColliderTable


class GpuEngine(Engine):
    """The model and the plan must be within `coverage`. Any call may raise DeviceError."""

    device = "gpu"
    term_kinds = GrabSpring, KinematicDriver, _FieldContact  # They run on the host; shaders do all the rest.
    resident: GpuFrame | None

    def __init__(self, model: Model, state: State, plan: Plan) -> None:
        super().__init__(model, state, plan)
        self._resources: _Resources | None = None
        self._needs_upload = True  # whether `host_state` may differ from the buffers

    @property
    def state(self) -> State:
        if self.resident:
            self.resident.fill(self.host_state)
        self.resident, self._needs_upload = None, True
        return self.host_state

    def snapshot(self) -> State:
        return GpuSnapshot.of(self.host_state) if self.resident else super().snapshot()

    def restore(self, snapshot: State) -> None:
        super().restore(snapshot)
        # A resident frame has the inverse masses only in float32, and PBD's stiffness derives from them.
        self.host_state.x[:, 3] = self.model.inverse_masses(self.host_state.pinned)
        self.resident = None

    def edge_strain(self) -> Strain:
        return self.resident.strain if self.resident else super().edge_strain()

    def _current_resources(self) -> _Resources:
        """A window lends a device of its own, so the model may have to move to another."""
        if self._resources is None or self._resources.device is not current_device():
            self._resources = _Resources(self.model)
            self.invalidate()
        return self._resources

    @property
    def method(self) -> GpuMethod:
        resources = self._current_resources()
        if self.plan.method not in resources.methods:
            resources.methods[self.plan.method] = GPU_METHODS[self.plan.method](resources.buffers)
        return resources.methods[self.plan.method]

    def step(self) -> bool:
        self._current_resources()
        return super().step()

    def _record_substep(self, program: Program, step: Substep) -> None:
        if self.new_program.on_kernel:
            self.new_program.on_kernel("shaders")
        resources, method = self._current_resources(), self.method
        self._has_pairs = has_pairs(self.model)
        self._dispatches = resources.device.call(self._record_dispatches, resources, method, step)

    def _record_dispatches(self, resources: _Resources, method: GpuMethod, step: Substep) -> _Dispatches:
        model, device = self.model, resources.device
        (driver,) = (term for term in step.terms if isinstance(term, KinematicDriver))
        colliders = ColliderTable(device, model, driver, step.state.x)
        common = {**resources.buffers.by_name, "bodies": body_table(device, model), "colliders": colliders}
        common |= {"count": model.particle_count, "collider_count": len(model.colliders), "h": step.h}
        opening, substep, closing = (Passes(device, common) for _ in range(3))
        resources.air.dispatch(model, opening, substep)
        method.dispatch(substep, step)
        resources.summary.dispatch(closing, step.state)
        return _Dispatches(resources, method, opening, substep, closing, colliders)

    def _run_frame(self, substeps: int) -> None:
        step = self.prepare()
        state = self.state if len(self.host_state.steered) else self.host_state
        for term in step.terms:
            term.begin_frame()
        frame = self._dispatches.resources.device.call(self._run_passes, step, substeps)
        frame.watched.fill(state)
        frame.collider_rows.fill(state)
        self.resident, self._needs_upload = frame, False

    def _run_passes(self, step: Substep, substeps: int) -> GpuFrame:
        (resources, method, opening, substep, closing, colliders), state = self._dispatches, self.host_state
        buffers = resources.buffers
        if self._needs_upload:
            earlier = state.recall(GpuFrame)
            buffers.upload(
                state, colliders.carriers, method.guesses(step), earlier.rows.read() if earlier else None
            )
        started = time.perf_counter()
        if state.grab:
            row = state.grab.particle if state.pinned[state.grab.particle] else self.model.hand_row
            buffers.set_velocity(row, state.v[row])
        collider_rows = colliders.begin_frame(state.x, substeps)
        resources.air.begin_frame(state.time)
        opening.run()
        for colliders.substep in range(substeps):
            if time.perf_counter() - started > _SLOW_FRAME:
                self.on_progress(colliders.substep / substeps)
            substep.run()
        closing.run()
        frame = resources.summary.frame(collider_rows)
        self.step_seconds = time.perf_counter() - started
        if step.targets is not None:
            step.targets[:] = frame.rows.read()[0]
            step.targets[:, :3] += resources.device.read(buffers.by_name["targets"]).reshape(-1, 4)[:, :3]
        return frame

    def _histories(self, step: Substep) -> Iterator[History]:
        assert self.resident
        yield self.resident
        yield from self._dispatches.resources.device.call(self._dispatches.method.histories, self.resident)
        yield from super()._histories(step)

    def remarks(self) -> list[str]:
        remarks = super().remarks()
        if self._dispatches.resources.device.is_software:
            remarks.append("This GPU is a software renderer, slower than the CPU path.")
        if self._has_pairs:
            remarks.append("On the GPU only vertices meet colliders, so a corner can show through.")
        return remarks
