"""Steps a model on the GPU. Its rows stay there until someone asks for `state`."""

import time
from collections.abc import Hashable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from drapelab.solver.collision.detector import Detector, meetings_of
from drapelab.solver.diagnostics.strain import Strain
from drapelab.solver.engine import Engine, Plan
from drapelab.solver.gpu.air import Draught
from drapelab.solver.gpu.device import DeviceArray, current_device
from drapelab.solver.gpu.methods import GPU_METHODS, OnGpu
from drapelab.solver.gpu.passes import Passes
from drapelab.solver.gpu.rows import Frame, Parked, Workspace
from drapelab.solver.gpu.summary import Summary
from drapelab.solver.gpu.surfaces import GpuSurface
from drapelab.solver.gpu.tables import ColliderTable, body_table
from drapelab.solver.methods.base import Substep
from drapelab.solver.model.model import Model
from drapelab.solver.model.state import State
from drapelab.solver.simd.program import Program
from drapelab.solver.terms.grab import steer_hand
from drapelab.solver.terms.kinematics import Rig

_PATIENCE = 0.3  # s after which a frame reports its progress


class _Seat:
    """What a model keeps on one device."""

    def __init__(self, engine: Engine) -> None:
        self.device = current_device()
        self.space = self.device.call(Workspace, self.device, engine.model)
        self.summary = self.device.call(Summary, engine.model, self.space, engine.strain.edges)
        self.draught = Draught(engine.model, self.space)
        self.methods: dict[str, OnGpu] = {}
        self.surfaces: WeakKeyDictionary[Hashable, GpuSurface] = WeakKeyDictionary()


class _Dispatches(NamedTuple):
    opening: Passes
    substep: Passes
    closing: Passes
    colliders: ColliderTable


class GpuEngine(Engine):
    """The model and the plan must be within `coverage`. Any call may raise DeviceError."""

    device = "gpu"

    def __init__(self, model: Model, state: State, plan: Plan) -> None:
        super().__init__(model, state, plan)
        self.detector = Detector(model, seeks_pairs=False)
        self._seated: _Seat | None = None
        self._is_touched = True  # whether `host_state` may differ from the buffers
        self._has_corners = False

    @property
    def state(self) -> State:
        if self.resident:
            self.resident.fill(self.host_state)
        self.resident, self._is_touched = None, True
        return self.host_state

    def snapshot(self) -> State:
        return Parked.of(self.host_state) if self.resident else super().snapshot()

    def restore(self, snapshot: State) -> None:
        super().restore(snapshot)
        self.resident = None

    def edge_strain(self) -> Strain:
        return self.resident.strain if self.resident else super().edge_strain()

    @property
    def _seat(self) -> _Seat:
        """A window lends a device of its own, so the model may have to move."""
        if self._seated is None or self._seated.device is not current_device():
            self._seated = _Seat(self)
            self.invalidate()
        return self._seated

    @property
    def method(self) -> OnGpu:
        return self._method_on(self._seat)

    def _method_on(self, seat: _Seat) -> OnGpu:
        if self.plan.method not in seat.methods:
            seat.methods[self.plan.method] = GPU_METHODS[self.plan.method].create(self.model, seat.space)
        return seat.methods[self.plan.method]

    def prepare(self) -> Substep:
        self._using = self._seat  # the one that the recording belongs to
        return super().prepare()

    def _record_substep(self, program: Program, step: Substep, rig: Rig) -> None:
        if self.on_kernel:
            self.on_kernel("shaders")
        step.state.pairs = step.state.pairs[:0]
        self._has_corners = len(meetings_of(self.model)) > 0
        self._dispatches = self._using.device.call(self._dispatch, self._using, step, rig)

    def _dispatch(self, seat: _Seat, step: Substep, rig: Rig) -> _Dispatches:
        model, device = self.model, seat.device
        colliders = ColliderTable(device, model, rig, step.state.x)
        common = seat.space.buffers | {"bodies": body_table(device, model), "colliders": colliders}
        common |= {"count": seat.space.count, "collider_count": len(model.colliders), "h": step.budget.h}
        opening, substep, closing = (Passes(device, common) for _ in range(3))
        seat.draught.dispatch(opening, substep)
        self._method_on(seat).dispatch(substep, step)
        seat.summary.dispatch(closing, step.state)
        return _Dispatches(opening, substep, closing, colliders)

    def _run_frame(self, substeps: int | None = None) -> None:
        _, step, rig = self._record()
        state = self.state if len(self.host_state.steered) else self.host_state
        rig.plan_frame(steer_hand(self.model, state, self.plan.budget.fps))
        frame = self._using.device.call(self._run_passes, step, substeps or step.budget.substeps)
        frame.watched.fill(state)
        frame.collider_rows.fill(state)
        state.origin = self.resident = frame
        self._is_touched = False

    def _run_passes(self, step: Substep, substeps: int) -> Frame:
        seat, state, (opening, substep, closing, colliders) = self._using, self.host_state, self._dispatches
        if self._is_touched:
            seat.space.upload(state, colliders.carriers)
        started = time.perf_counter()
        if state.grab:
            row = state.grab.particle if state.pinned[state.grab.particle] else self.model.hand.first
            seat.space.set_velocity(row, state.v[row])
        props = colliders.plan_frame(state.x, substeps)
        seat.draught.plan_frame(state.time)
        opening.run()
        for colliders.tick in range(substeps):
            if time.perf_counter() - started > _PATIENCE:
                self.on_progress(colliders.tick / substeps)
            substep.run()
        closing.run()
        frame = seat.summary.frame(props)
        self.step_seconds = time.perf_counter() - started
        if step.targets is not None:
            step.targets[:] = frame.rows.read()[0]
            step.targets[:, :3] += seat.device.read(seat.space.buffers["targets"]).reshape(-1, 4)[:, :3]
        return frame

    def surface(self, key: Hashable, paint: np.ndarray, *shape: Any) -> DeviceArray:
        """Of the `resident` frame. `shape` makes a `GpuSurface`, which lives as long as `key`."""
        seat = self._using
        if key not in seat.surfaces:
            seat.surfaces[key] = seat.device.call(GpuSurface, seat.space, *shape)
        held = seat.device.call(seat.surfaces[key].vertices, paint)
        if not seat.device.is_lent:
            held.read()  # here, or whoever draws it would wait for the next frame
        return held

    def remarks(self) -> list[str]:
        remarks = super().remarks()
        if self._using.device.is_software:
            remarks.append("This GPU is a software renderer, slower than the CPU path.")
        if self._has_corners:
            remarks.append("On the GPU only vertices meet colliders, so a corner can show through.")
        return remarks
